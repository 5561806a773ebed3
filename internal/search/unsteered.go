package search

import (
	"cmp"
	"context"
	"math"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
	"github.com/nodepack/nodepack/internal/search/fleet"
	"github.com/nodepack/nodepack/internal/search/forecast"
)

// forecastWork is, by effort and for each pod, how many times the forecasts of one plan may look at a node.
var forecastWork = map[solver.Effort]int{solver.Fast: 5_000, solver.Default: 10_000, solver.Thorough: 60_000}

// The budget counts extraPods more, so that a few pods get enough scenarios too, and so many running nodes as one pod.
const extraPods, nodesPerPod = 100, 4

// refusalWork is about what it costs, in the same unit, to find that a fleet has no valid plan.
const refusalWork = 3_000

// loosen returns the cheapest plan that it can find for the scheduler to fill, which may be the tight one.
func (e Engine) loosen(ctx context.Context, compiled *compile.Compiled, result *solver.Result, tight *model.Plan) (*model.Plan, error) {
	if len(tight.Packings) == 0 || len(tight.Order) == 0 || result.Interrupted {
		return tight, nil
	}
	view, err := compiled.View(sets.New(tight.Order...).Has)
	if err != nil {
		return nil, err
	}
	refit, stopped, best := compiled.NewRefit(result), stopper(ctx), tight
	solve := func(problem *solver.Problem) *solver.Result {
		if result, err := solver.Solve(problem, solver.Fast, stopped); err == nil && !result.Interrupted {
			return result
		}
		return nil
	}
	search := fleet.Search{
		Budget:   forecastWork[e.Effort] * (len(tight.Order) + extraPods + len(view.Nodes)/nodesPerPod),
		Refusal:  refusalWork * len(tight.Order),
		Forecast: fleetForecast(ctx, view, refit), Allowed: refit.Allowed,
		Holds: func(f compile.Fleet) bool {
			plan := refit.Place(f, solve)
			best = cmp.Or(plan, best)
			return plan != nil
		},
	}
	_, stranded := search.Run(ctx, refit.Parts)
	best.Stranded = math.Round(stranded*1e4) / 1e4
	result.Interrupted = stopped()
	return best, nil
}

// fleetForecast returns a function that plays the scheduler on a fleet, and lays the pods left pending to its parts.
func fleetForecast(ctx context.Context, view *compile.View, refit *compile.Refit) func(compile.Fleet, int) fleet.Outcome {
	forecaster, stakes := forecast.New(view), refit.Stakes(view)
	// Each pod weighs its CPU and a little more, so that one without requests counts too.
	add := func(sums []float64, workload, pods int) {
		weight := float64(float64(pods) * float64(view.Workloads[workload].Load.Requested.MilliCPU+1))
		for _, stake := range stakes[workload] {
			sums[stake.Part] += float64(stake.Share * weight)
		}
	}
	totals := make([]float64, len(refit.Parts))
	for i := range view.Workloads {
		add(totals, i, view.Workloads[i].Count)
	}
	return func(f compile.Fleet, scenario int) fleet.Outcome {
		outcome := forecaster.Run(ctx, lo.Map(f, func(offer *compile.Offer, _ int) *compile.Host { return view.Offer(offer) }), scenario)
		shortfalls := make([]float64, len(totals))
		for _, workload := range outcome.Pending {
			add(shortfalls, workload, 1)
		}
		for i, total := range totals {
			shortfalls[i] /= max(total, 1)
		}
		return fleet.Outcome{Stranded: outcome.Stranded, Shortfalls: shortfalls, Work: outcome.Work}
	}
}

// FewStranded is the share of pending pods that a forecast may show by chance.
const FewStranded = 0.008

// Stranded returns the share of the pods for which the scheduler, left to itself, would find no place on the snapshot's nodes,
// on average over several orders of arrival. A malformed snapshot strands them all.
func (e Engine) Stranded(ctx context.Context, snapshot cluster.Snapshot, pods []string) float64 {
	const scenarios = 8
	view, err := e.Catalog.View(snapshot, e.DeviceMatcher, sets.New(pods...).Has)
	if err != nil {
		return 1
	}
	// Pods are evicted only once their new nodes are up.
	for _, node := range view.Nodes {
		node.Starting = false
	}
	forecaster, stranded := forecast.New(view), 0.0
	for scenario := range scenarios {
		stranded += float64(forecaster.Run(ctx, nil, scenario).Stranded / scenarios)
	}
	return stranded
}
