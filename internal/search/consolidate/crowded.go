package consolidate

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
	"github.com/nodepack/nodepack/internal/policy"
)

// makeRoom moves pods off the nodes on which a DaemonSet's pod waits for room. It takes one step for each such pod.
func (s *searcher) makeRoom(ctx context.Context) error {
	for _, daemon := range slices.Clone(s.unplaceable) {
		h, found := lo.Find(s.nodes, func(h *host) bool { return h.node.Name == cluster.DaemonNode(daemon.pod) })
		if !found || h.frozen || h.closed {
			continue
		}
		pods := h.makingWayFor(daemon)
		if len(pods) == 0 {
			continue
		}
		req := s.requestMoving(pods)
		req.Pods = append(req.Pods, daemon.pod)
		engine := s.Engine.Steered().At(solver.Fast)
		engine.Apart = s.apart(pods)
		plan, err := engine.PackWhole(ctx, req)
		if err != nil {
			return err
		}
		if t := s.trialWithout(plan, daemon); t != nil {
			h.others, s.unplaceable = append(h.others, standIn(daemon.pod, h.node.Name)), lo.Without(s.unplaceable, daemon)
			if err := s.take(t); err != nil {
				return err
			}
		}
	}
	return nil
}

// makingWayFor returns a few pods that may all move at once, and whose room would hold a daemon's pod. It is empty if there are none.
func (h *host) makingWayFor(daemon *tenant) (pods []*tenant) {
	short := map[corev1.ResourceName]float64{}
	for _, r := range daemon.requests {
		allocatable := h.node.Status.Allocatable[r.resource]
		short[r.resource] = r.amount - allocatable.AsApproximateFloat64()
	}
	count := func(pod *corev1.Pod, sign float64, amounts map[corev1.ResourceName]float64) {
		asked := cluster.Charge(pod)
		for name := range amounts {
			quantity := asked[name]
			amounts[name] += sign * quantity.AsApproximateFloat64()
		}
	}
	for _, pod := range slices.Concat(h.others, lo.Map(h.tenants, func(t *tenant, _ int) *corev1.Pod { return t.pod })) {
		count(pod, 1, short)
	}
	// lackWithout is the part of the daemon's requests that would still be missing.
	lackWithout := func(t *tenant) float64 {
		after := maps.Clone(short)
		if t != nil {
			count(t.pod, -1, after)
		}
		return units.Money(lo.SumBy(daemon.requests, func(r request) float64 { return max(0, after[r.resource]) / r.amount }))
	}
	// An only replica that restarts could come back to this node, which stays open.
	movable := lo.Filter(h.tenants, func(t *tenant, _ int) bool { return !t.stays && !t.restarts && len(t.harms) == 0 && t.gang == nil })
	for down := (cluster.Tally{}); lackWithout(nil) > 0; {
		movable = lo.Filter(movable, func(t *tenant, _ int) bool { return lackWithout(t) < lackWithout(nil) })
		if len(movable) == 0 {
			return nil
		}
		best := slices.MinFunc(movable, func(a, b *tenant) int {
			return cmp.Or(cmp.Compare(lackWithout(a), lackWithout(b)), cmp.Compare(policy.PodLoad(a.pod).Size(), policy.PodLoad(b.pod).Size()))
		})
		if movable = lo.Without(movable, best); best.charge(down) {
			pods = append(pods, best)
			count(best.pod, -1, short)
		}
	}
	return pods
}

// trialWithout turns a plan for some pods and a daemon's into a step for those pods alone, or returns nil if it harms any.
func (s *searcher) trialWithout(plan *model.Plan, daemon *tenant) *trial {
	plan.Relaxed = lo.Filter(plan.Relaxed, func(r model.Relaxation, _ int) bool { return r.Rule != compile.NotGathered })
	if len(plan.Left) > 0 || lo.SomeBy(plan.Relaxed, func(r model.Relaxation) bool { return !r.IsExemption() }) {
		return nil
	}
	plan.Order = lo.Without(plan.Order, daemon.key)
	t := s.newTrial(nil)
	t.plan, t.added = plan, plan.Cost
	step := s.stepOf(t)
	step.Reason = model.StepCrowded
	if s.blockGathering(t); len(t.blocked) > 0 || lo.SomeBy(step.Moves, func(m model.Move) bool { return m.To == m.From }) {
		return nil
	}
	return t
}
