package search

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
	"github.com/nodepack/nodepack/internal/search/fleet"
	"github.com/nodepack/nodepack/internal/search/forecast"
)

// forecastWork is, by effort, how many times the forecasts of one plan may look at a node.
var forecastWork = map[solver.Effort]int{solver.Fast: 10e6, solver.Default: 60e6, solver.Thorough: 300e6}

// refusalWork is about what it costs, in the same unit and for each pod, to find that a fleet has no valid plan.
const refusalWork = 1500

// loosen returns the cheapest plan that it can find for the scheduler to fill, which may be the tight one.
func (e Engine) loosen(
	ctx context.Context, snapshot cluster.Snapshot, compiled *compile.Compiled, result *solver.Result, tight *model.Plan,
) (*model.Plan, error) {
	if len(tight.Packings) == 0 || result.Interrupted {
		return tight, nil
	}
	refit, stopped := compiled.NewRefit(result), stopper(ctx)
	snapshot.Nodes = refit.Existing()
	model := newForecaster(compiled.Counted(snapshot), tight.Order, refit.Starting)
	best, templates := tight, map[*compile.Offer]*corev1.Node{}
	solve := func(problem *solver.Problem) *solver.Result {
		if result, err := solver.Solve(problem, solver.Fast, stopped); err == nil && !result.Interrupted {
			return result
		}
		return nil
	}
	var failure error
	search := fleet.Search{
		Budget: forecastWork[e.Effort], Refusal: refusalWork * len(tight.Order), Hardest: forecast.Hardest, Allowed: refit.Allowed,
		Forecast: func(f compile.Fleet, scenario int) (float64, int) {
			nodes := make([]*corev1.Node, len(f))
			for i, offer := range f {
				if templates[offer] == nil && failure == nil {
					templates[offer], failure = refit.Template(offer)
					templates[offer] = compiled.CountedNode(templates[offer], offer.ID)
				}
				if nodes[i] = templates[offer]; failure != nil {
					return 0, 0
				}
			}
			forecast := model.Run(ctx, nodes, scenario)
			return forecast.Stranded, forecast.Work
		},
		Holds: func(f compile.Fleet) bool {
			plan := refit.Place(f, solve)
			best = cmp.Or(plan, best)
			return plan != nil
		},
	}
	search.Run(ctx, refit.Groups)
	result.Interrupted = stopped()
	return best, failure
}

// newForecaster models the scheduler for the pods that a plan places.
func newForecaster(snapshot cluster.Snapshot, placed []string, starting func(*corev1.Node) bool) *forecast.Model {
	seen := forecast.Cluster{
		DaemonSets: snapshot.DaemonSets, Namespaces: snapshot.Namespaces, Claims: snapshot.Claims, Volumes: snapshot.Volumes,
	}
	seen.Starting, seen.Nodes = lo.FilterReject(snapshot.Nodes, func(node *corev1.Node, _ int) bool { return starting(node) })
	pods := slices.SortedFunc(slices.Values(snapshot.Pods), func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	isPlaced := sets.New(placed...)
	for _, pod := range pods {
		switch {
		case cluster.Finished(pod):
		case pod.Spec.NodeName != "":
			seen.Bound = append(seen.Bound, pod)
		case isPlaced.Has(cluster.Key(pod)):
			seen.Pending = append(seen.Pending, pod)
		}
	}
	return forecast.New(seen)
}

// FewStranded is the share of pending pods that a forecast may show by chance.
const FewStranded = 2 * fleet.Tolerance

// Stranded returns the share of the pods for which the scheduler, left to itself, would find no place on the snapshot's nodes,
// on average over several orders of arrival.
func (e Engine) Stranded(ctx context.Context, snapshot cluster.Snapshot, pods []string) float64 {
	const scenarios = 8
	if len(snapshot.Devices.Classes) > 0 {
		if compiled, err := e.Compile(snapshot); err == nil { // packing has found no fault in the same objects
			snapshot = compiled.Counted(snapshot)
		}
	}
	snapshot.Nodes = lo.Map(snapshot.Nodes, func(node *corev1.Node, _ int) *corev1.Node {
		if snapshot.Closed.Has(node.Name) {
			node = new(*node)
			node.Status.Allocatable = nil
		}
		return node
	})
	// Pods are evicted only once their new nodes are up.
	model, stranded := newForecaster(snapshot, pods, func(*corev1.Node) bool { return false }), 0.0
	for scenario := range scenarios {
		stranded += model.Run(ctx, nil, scenario).Stranded / scenarios
	}
	return stranded
}
