package consolidate

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
	"github.com/nodepack/nodepack/internal/policy"
)

// partReplicas takes a step that moves one replica of each service that a single failure would take down.
func (s *searcher) partReplicas(ctx context.Context) error {
	if !s.rules.PartReplicas || s.rules.AllowDowntime {
		return nil
	}
	inUse := priceOf(lo.Filter(s.nodes, func(h *host, _ int) bool { return len(h.tenants) > 0 }))
	// Nothing is bought while room that is paid for can part some.
	for _, buysNothing := range [...]bool{true, false} {
		pods, caps := s.exposed()
		for len(pods) > 0 {
			plan, err := s.packApart(ctx, pods, caps, buysNothing)
			if err != nil {
				return err
			}
			failed := lo.Keyify(slices.Concat(
				lo.Map(plan.Left, func(e model.Exclusion, _ int) string { return e.Pod }),
				lo.FilterMap(plan.Relaxed, func(r model.Relaxation, _ int) (string, bool) { return r.Pod, !r.IsExemption() })))
			rest := lo.Reject(pods, func(pod *tenant, _ int) bool { return lo.HasKey(failed, pod.key) })
			if len(rest) == len(pods) && plan.Cost > policy.SafetyPremium*inUse {
				rest = pods[:len(pods)/2]
			}
			if len(rest) == len(pods) {
				t := s.newTrial(nil)
				t.plan, t.added = plan, plan.Cost
				return s.take(t)
			}
			pods = rest
		}
	}
	return nil
}

// exposed returns one pod of each such service, as far as the budgets let them all move at once, and the caps that would part them.
func (c *state) exposed() (pods []*tenant, caps map[cluster.Workload][]compile.ReplicaCap) {
	caps = map[cluster.Workload][]compile.ReplicaCap{}
	down := cluster.Tally{}
	for _, h := range c.nodes {
		if h.frozen || h.bought || !h.overBudget(0).none() {
			continue
		}
		for _, t := range h.tenants {
			if t.pace == nil || t.stays || t.gang != nil || caps[t.service] != nil {
				continue
			}
			replicas := c.replicas[t.service]
			// A service that is rolling or starting is left to settle.
			if lo.SomeBy(replicas, func(other *tenant) bool { return other.workload != t.workload || !cluster.PodReady(other.pod) }) {
				continue
			}
			var keys []string
			if !inSeveral(replicas, corev1.LabelHostname) {
				keys = append(keys, corev1.LabelHostname)
			}
			if !inSeveral(replicas, corev1.LabelTopologyZone) && lo.EveryBy(replicas, func(other *tenant) bool { return other.host.isSpot() }) {
				keys = append(keys, corev1.LabelTopologyZone)
			}
			if len(keys) > 0 && t.charge(down) {
				pods = append(pods, t)
				caps[t.service] = lo.Map(keys, func(key string, _ int) compile.ReplicaCap {
					return compile.ReplicaCap{Key: key, Most: len(replicas) - 1}
				})
			}
		}
	}
	return pods, caps
}

func (c *state) packApart(ctx context.Context, pods []*tenant, caps map[cluster.Workload][]compile.ReplicaCap, buysNothing bool) (*model.Plan, error) {
	req := c.requestMoving(pods)
	engine := c.Engine.Steered().At(solver.Fast)
	engine.Apart, req.BuysNothing = caps, buysNothing
	plan, err := engine.PackWhole(ctx, req)
	if err != nil {
		return nil, err
	}
	// A pod that has no other zone to go to gets no wish for one, and so gives none up.
	t := c.newTrial(nil)
	t.plan = plan
	step := c.stepOf(t)
	zones := c.zonesWith(step)
	for _, move := range step.Moves {
		byZoneAlone := caps[c.tenants[move.Pod].service][0].Key == corev1.LabelTopologyZone
		if move.To == move.From || byZoneAlone && zones[move.To] == zones[move.From] {
			plan.Relaxed = append(plan.Relaxed, model.Relaxation{Pod: move.Pod, Rule: compile.NotGathered})
		}
	}
	return plan, nil
}
