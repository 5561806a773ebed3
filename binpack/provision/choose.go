package provision

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/policy"
)

const (
	// thoroughEvery is the least time between searches that aim at a fresh plan, unless the cluster is far from one.
	thoroughEvery = 30 * time.Minute
	// largeCluster is the number of nodes above which the quick search may be too slow to follow a fall in demand.
	largeCluster = 100
	// thoroughShare is the part of the whole bill that a step of such a search must save.
	thoroughShare = 0.1
	// roomWorth is the share of its price that free room is worth, since new pods soon use much of it.
	roomWorth = 0.5
	// lodgerSize, in cores, is from where a pod saves enough in a job's node to pay for having to move again.
	lodgerSize = 1.7
)

// passingTaint is only ever in a request, on a node that is there for jobs.
var passingTaint = corev1.Taint{Key: "nodepack/passing", Effect: corev1.TaintEffectNoSchedule}

// bestMove returns the step that saves most beyond the cost of its evictions, or nil.
// The quick search sees only small groups of nodes. The thorough one competes where those are too few for the work,
// and now and then while it finds nothing.
func (s *searcher) bestMove(ctx context.Context, req binpack.Request, rules binpack.Disruption) (*binpack.Step, error) {
	for name, n := range s.steward.Nodes {
		if !n.EmptySince.IsZero() {
			rules.Protected = append(rules.Protected, name)
		}
	}
	req = s.withoutPassingRoom(req, nil)
	quick := s.priced(rules)
	best, kept, err := s.consolidate(ctx, req, quick)
	s.steward.learn(kept, rules.Protected)
	outgrown := best != nil && len(best.Remove) > policy.Suspects/2 && len(s.steward.Nodes) > largeCluster
	stalled := best == nil && s.searched.at.Sub(s.thorough.at) >= thoroughEvery
	if err != nil || s.thorough.input == s.searched.input || !outgrown && !stalled {
		return best, err
	}
	s.thorough = s.searched
	other, _, err := s.consolidate(ctx, req, rules)
	if other != nil && s.outdoes(other, best, quick) {
		best, s.thorough = other, search{}
	}
	return best, err
}

// outdoes reports whether a step of the thorough search, which knows no price for a move, is clearly the one to take.
func (s *searcher) outdoes(step, quick *binpack.Step, rules binpack.Disruption) bool {
	// A sum of fractions depends on its order.
	bill := lo.Sum(slices.Sorted(slices.Values(lo.MapToSlice(s.steward.Nodes, func(_ string, n *policy.Node) float64 { return n.Price }))))
	gain := func(step binpack.Step) float64 {
		return (1-rules.RoomWorth)*step.Saving - rules.MinSavingPerPod*float64(len(step.Moves))
	}
	return step.Saving >= thoroughShare*bill && gain(*step) > 2*gain(lo.FromPtr(quick))
}

// priced returns the rules with a price on moves.
func (s *searcher) priced(rules binpack.Disruption) binpack.Disruption {
	rules.MinSavingPerPod = max(rules.MinSavingPerPod, s.steward.minSavingPerPod())
	rules.RoomWorth = cmp.Or(rules.RoomWorth, roomWorth)
	return rules
}

// withoutPassingRoom keeps moved pods off the nodes that are about to go: the empty ones, those whose jobs end soon,
// and for all but large pods any that are there for jobs.
func (s *searcher) withoutPassingRoom(req binpack.Request, except []string) binpack.Request {
	passing := false
	req.Nodes = slices.Clone(req.Nodes)
	for i, node := range req.Nodes {
		n := s.steward.Nodes[node.Name]
		switch {
		case n == nil || slices.Contains(except, n.Name):
		case n.EndsSoon(), !n.EmptySince.IsZero() && !s.steward.stays[n.Name] && !slices.Contains(s.guard.latest.Protected, n.Name):
			req.Closed = append(slices.Clip(req.Closed), n.Name)
		case n.IsPassing():
			req.Nodes[i], passing = tainted(node, passingTaint), true
		}
	}
	if passing {
		req.Pods = lo.Map(req.Pods, func(pod *corev1.Pod, _ int) *corev1.Pod {
			if pod.Spec.NodeName != "" && policy.PodLoad(pod).Size() < lodgerSize {
				return pod
			}
			lodger := *pod
			lodger.Spec.Tolerations = append(slices.Clip(pod.Spec.Tolerations), corev1.Toleration{Key: passingTaint.Key, Operator: corev1.TolerationOpExists})
			return &lodger
		})
	}
	return req
}

// withSpares plans the step again if it would buy a node like one that stands empty, as after a step that was cut short.
// It reports whether that worked. The node is paid for meanwhile, so such a step does not wait.
func (s *searcher) withSpares(ctx context.Context, v *view, req binpack.Request, rules binpack.Disruption, step *binpack.Step) (*binpack.Step, bool, error) {
	var spares []string
	for name, n := range s.steward.Nodes {
		isWanted := func(p binpack.Packing) bool { return p.InstanceType == v.offering(name).InstanceType }
		if !n.EmptySince.IsZero() && slices.ContainsFunc(step.Launch, isWanted) {
			spares = append(spares, name)
		}
	}
	if len(spares) == 0 {
		return nil, false, nil
	}
	rules.Protected = append(rules.Protected, lo.Without(lo.Keys(v.nodes), step.Remove...)...)
	other, _, err := s.consolidate(ctx, s.withoutPassingRoom(req, spares), s.priced(rules))
	if other == nil {
		return nil, false, err
	}
	filled := lo.Filter(spares, func(name string, _ int) bool {
		return slices.ContainsFunc(other.Moves, func(m binpack.Move) bool { return m.To == name })
	})
	saving := other.Saving - lo.SumBy(filled, func(name string) float64 { return s.steward.Nodes[name].Price })
	return other, len(filled) > 0 && saving > step.Saving*0.99, nil
}

func (s *searcher) consolidate(ctx context.Context, req binpack.Request, rules binpack.Disruption) (*binpack.Step, []binpack.KeptNode, error) {
	result, err := s.planner.silent.Consolidate(ctx, req, rules)
	switch {
	case err != nil:
		return nil, nil, err
	case len(result.Steps) == 0:
		return nil, result.Kept, nil
	}
	return &result.Steps[0], result.Kept, nil
}
