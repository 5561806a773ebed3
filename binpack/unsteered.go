package binpack

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/compile"
	"github.com/nodepack/nodepack/internal/eviction"
	"github.com/nodepack/nodepack/internal/fleet"
	"github.com/nodepack/nodepack/internal/predict"
	"github.com/nodepack/nodepack/internal/solver"
)

// WithUnsteered makes plans that kube-scheduler's default profile can fill by itself, for callers who launch the nodes
// and do not bind the pods. The packer forecasts the scheduler's choices for several orders of arrival, and buys
// larger or more nodes only if too many pods would stay pending. Consolidation then proposes only what the scheduler can follow.
//
// Such a plan is as valid and repeatable as any, and its lower bound is the same, so the gap shows the price of not steering.
// It is a forecast and no promise, and a large one takes seconds. The room it adds is the cheapest, whatever the objective.
func WithUnsteered() Option {
	return func(c *config) { c.unsteered = true }
}

// steered returns a packer whose plans are tight.
func (p *Packer) steered() *Packer {
	copied := *p
	copied.unsteered = false
	return &copied
}

// forecastWork is, by effort, how many times the forecasts of one plan may look at a node.
var forecastWork = map[Effort]int{EffortFast: 10e6, EffortDefault: 60e6, EffortThorough: 300e6}

// loosen returns the cheapest plan that it can find for the scheduler to fill, which may be the tight one.
func loosen(ctx context.Context, req Request, compiled *compile.Compiled, result *solver.Result, tight *compile.Plan, effort Effort) (*compile.Plan, error) {
	if len(tight.Packings) == 0 || result.Interrupted {
		return tight, nil
	}
	refit, stopped := compiled.NewRefit(result), stopper(ctx)
	model := newForecaster(req, refit.Existing(), tight.Order)
	best, templates := tight, map[*fleet.Offer]*corev1.Node{}
	var failure error
	search := fleet.Search{
		Budget: forecastWork[effort], Hardest: predict.Hardest, Allowed: refit.Allowed,
		Forecast: func(f fleet.Fleet, scenario int) (float64, int) {
			nodes := make([]*corev1.Node, len(f))
			for i, offer := range f {
				if templates[offer] == nil && failure == nil {
					templates[offer], failure = refit.Template(offer)
				}
				if nodes[i] = templates[offer]; failure != nil {
					return 0, 0
				}
			}
			forecast := model.Run(ctx, nodes, scenario)
			return forecast.Stranded, forecast.Work
		},
		Holds: func(f fleet.Fleet) bool {
			plan := refit.Place(f, stopped)
			best = cmp.Or(plan, best)
			return plan != nil
		},
	}
	search.Run(ctx, refit.Groups)
	result.Interrupted = stopped()
	return best, failure
}

// newForecaster models the scheduler for the pods that a plan places.
func newForecaster(req Request, nodes []*corev1.Node, placed []string) *predict.Model {
	cluster := predict.Cluster{DaemonSets: req.DaemonSets, Nodes: nodes, Namespaces: req.Namespaces, Claims: req.Claims, Volumes: req.Volumes}
	pods := slices.SortedFunc(slices.Values(req.Pods), func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	isPlaced := sets.New(placed...)
	for _, pod := range pods {
		switch {
		case eviction.Finished(pod):
		case pod.Spec.NodeName != "":
			cluster.Bound = append(cluster.Bound, pod)
		case isPlaced.Has(keyOf(pod)):
			cluster.Pending = append(cluster.Pending, pod)
		}
	}
	return predict.New(cluster)
}

// stickStranded keeps the nodes of a trial whose pods the scheduler would not find all places for.
// Buying for them again would undo the step.
func (c *cluster) stickStranded(ctx context.Context, t *trial) error {
	const scenarios = 8
	added, err := c.newHosts(c.stepOf(t))
	if err != nil {
		return err
	}
	req, restore := c.request(sets.New(t.nodes...), true)
	defer restore()
	for _, h := range added {
		req.Nodes = append(req.Nodes, h.node)
	}
	model, stranded := newForecaster(req, req.Nodes, t.plan.Order), 0.0
	for scenario := range scenarios {
		stranded += model.Run(ctx, nil, scenario).Stranded / scenarios
	}
	if stranded > 2*fleet.Tolerance {
		for _, h := range t.nodes {
			t.stick(h, objection{KeptNoRoom, "kube-scheduler would likely leave some of its pods pending"})
		}
	}
	return ctx.Err()
}
