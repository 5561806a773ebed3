package provision

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/policy"
)

// bestMove returns the step that saves most beyond the cost of its evictions, or nil.
func (s *searcher) bestMove(ctx context.Context, req binpack.Request, rules binpack.Disruption) (*binpack.Step, error) {
	for name, n := range s.usage.Nodes {
		if !n.EmptySince.IsZero() {
			rules.Protected = append(rules.Protected, name)
		}
	}
	rules.PartReplicas = true
	best, kept, err := s.consolidate(ctx, s.withoutPassingRoom(req, nil), rules)
	s.usage.learn(kept, rules.Protected)
	return best, err
}

// withoutPassingRoom keeps moved pods off the nodes that are about to go: the empty ones, and those that are there for jobs.
func (s *searcher) withoutPassingRoom(req binpack.Request, except []string) binpack.Request {
	req.Closed = slices.Clip(req.Closed)
	for name, n := range s.usage.Nodes {
		isIdle := !n.EmptySince.IsZero() && !s.usage.stays[name] && !slices.Contains(s.guard.latest.Protected, name)
		isAwaited := slices.ContainsFunc(s.steps, func(other *step) bool { return other.destinations[name] })
		if (isIdle || n.IsPassing()) && !isAwaited && !slices.Contains(except, name) {
			req.Closed = append(req.Closed, name)
		}
	}
	return req
}

// withSpares plans the step again if it would buy a node like one that stands empty, as after a step that was cut short.
// It reports whether that worked. The node is paid for meanwhile, so such a step does not wait.
func (s *searcher) withSpares(ctx context.Context, v *view, req binpack.Request, rules binpack.Disruption, step *binpack.Step) (*binpack.Step, bool, error) {
	var spares []string
	for name, n := range s.usage.Nodes {
		isWanted := func(p binpack.Packing) bool { return p.InstanceType == v.offering(name).InstanceType }
		if !n.EmptySince.IsZero() && slices.ContainsFunc(step.Launch, isWanted) {
			spares = append(spares, name)
		}
	}
	if len(spares) == 0 {
		return nil, false, nil
	}
	rules.Protected = append(rules.Protected, lo.Without(lo.Keys(v.nodes), step.Remove...)...)
	other, _, err := s.consolidate(ctx, s.withoutPassingRoom(req, spares), rules)
	if other == nil {
		return nil, false, err
	}
	filled := lo.Filter(spares, func(name string, _ int) bool {
		return slices.ContainsFunc(other.Moves, func(m binpack.Move) bool { return m.To == name })
	})
	saving := other.Saving - lo.SumBy(filled, func(name string) float64 { return s.usage.Nodes[name].Price })
	return other, len(filled) > 0 && saving > step.Saving*0.99, nil
}

// partWithSpares prefers, to a step that buys a node to part replicas, one that uses a node that stands empty.
func (s *searcher) partWithSpares(ctx context.Context, req binpack.Request, rules binpack.Disruption, step *binpack.Step) (*binpack.Step, error) {
	spares := lo.Keys(lo.PickBy(s.usage.Nodes, func(_ string, n *policy.Node) bool { return !n.EmptySince.IsZero() }))
	if len(step.Launch) == 0 || len(spares) == 0 {
		return step, nil
	}
	rules.Protected, rules.PartReplicas = append(rules.Protected, spares...), true
	other, _, err := s.consolidate(ctx, s.withoutPassingRoom(req, spares), rules)
	if other == nil || other.Reason != binpack.StepExposed {
		return step, err
	}
	return other, nil
}

func (s *searcher) consolidate(ctx context.Context, req binpack.Request, rules binpack.Disruption) (*binpack.Step, []binpack.KeptNode, error) {
	rules.EvictionCost, rules.Autoscaled = cmp.Or(rules.EvictionCost, s.usage.evictionCost), true
	result, err := s.planner.silent.Consolidate(ctx, req, rules)
	switch {
	case err != nil:
		return nil, nil, err
	case len(result.Steps) == 0:
		return nil, result.Kept, nil
	}
	return &result.Steps[0], result.Kept, nil
}
