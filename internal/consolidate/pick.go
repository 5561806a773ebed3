package consolidate

import (
	"context"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/cluster"
	"github.com/nodepack/nodepack/internal/solver"
	"github.com/nodepack/nodepack/internal/thrift"
)

const (
	// pickTries is how many proposals are packed for one step.
	pickTries = 8
	// exposureInMoves is how many moves it is worth to keep a workload's replicas from all sharing one node.
	exposureInMoves = 20
	// mostStranded is how many pods of a step the scheduler may be expected to leave pending.
	mostStranded = 0.5
)

// pick takes the one step that saves most beyond what [Rules.MinSavingPerPod] asks. It does not aim at a fresh plan,
// which is worth little if each move has a price: it packs only the groups that a sketch finds promising.
func (s *shrinker) pick(ctx context.Context) error {
	if len(s.movable()) == 0 {
		return nil
	}
	hosts, terms := s.sketch(), thrift.Terms{PerPod: s.rules.MinSavingPerPod, RoomWorth: s.rules.RoomWorth}
	at := func(indices []int) []*host { return lo.Map(indices, func(i, _ int) *host { return s.nodes[i] }) }
	proposals := thrift.Propose(hosts, terms, func(group []int) bool { return len(s.group(at(group), len(group))) == len(group) })

	var best *trial
	top := 0.0
	for _, p := range proposals[:min(len(proposals), pickTries)] {
		if p.Gain <= top {
			break
		}
		t, err := s.tryTightly(ctx, at(p.Hosts))
		if err != nil {
			return err
		}
		for h, why := range t.stuck {
			h.tried = why
		}
		if len(t.stuck) > 0 || t.removed-t.added < s.rules.MinSaving {
			continue
		}
		swap := thrift.Swap{Added: t.added}
		for _, i := range p.Hosts {
			swap.Without(&hosts[i])
		}
		for _, packing := range t.plan.Packings {
			swap.RoomAdded += thrift.LoadOf(packing.Allocatable).Minus(thrift.LoadOf(packing.DaemonSets)).Size()
		}
		if gain := terms.Gain(swap) - float64(terms.PerPod*float64(exposureInMoves*s.exposedBy(t))); gain > top {
			best, top = t, gain
		}
	}
	if best == nil {
		return nil
	}
	return s.take(best)
}

// tryTightly takes a tight plan even where nobody steers, if the scheduler would follow it more often than not.
// A pod that it does leave over costs one small node, which is less than a margin on every step.
func (s *shrinker) tryTightly(ctx context.Context, group []*host) (*trial, error) {
	if !s.Engine.Unsteered {
		return s.tryConceding(ctx, group)
	}
	s.Engine.Unsteered = false
	t, err := s.tryConceding(ctx, group)
	if s.Engine.Unsteered = true; err != nil || len(t.stuck) > 0 {
		return t, err
	}
	req := s.request(group, true)
	added, err := s.newHosts(s.stepOf(t))
	if err != nil {
		return nil, err
	}
	for _, h := range added {
		req.Nodes = append(req.Nodes, h.node)
	}
	if s.Engine.Stranded(ctx, req, t.plan.Order)*float64(t.moves) < mostStranded {
		return t, ctx.Err()
	}
	return s.tryConceding(ctx, group)
}

// tryConceding only works out what a fresh plan concedes once a trial needs to know.
func (s *shrinker) tryConceding(ctx context.Context, group []*host) (*trial, error) {
	t, err := s.try(ctx, group, solver.Fast, s.conceded)
	if err != nil || len(t.plan.Relaxed) == 0 || s.conceded != nil {
		return t, err
	}
	defer func(effort solver.Effort) { s.Engine.Effort = effort }(s.Engine.Effort)
	s.Engine.Effort = solver.Fast
	if err := s.measure(ctx); err != nil {
		return nil, err
	}
	return s.try(ctx, group, solver.Fast, s.conceded)
}

// exposedBy counts the replicated workloads that a trial would bring together on one node.
func (c *state) exposedBy(t *trial) int {
	to := lo.SliceToMap(c.stepOf(t).Moves, func(m Move) (string, string) { return m.Pod, m.To })
	type spread struct {
		before, after     string
		wasApart, isApart bool
	}
	workloads := map[cluster.Workload]*spread{}
	for _, h := range c.nodes {
		for _, pod := range h.tenants {
			workload, after := cluster.WorkloadOf(pod.pod), lo.ValueOr(to, pod.key, h.node.Name)
			if w := workloads[workload]; w != nil {
				w.wasApart, w.isApart = w.wasApart || w.before != h.node.Name, w.isApart || w.after != after
			} else if workload.Kind != "Job" {
				workloads[workload] = &spread{before: h.node.Name, after: after}
			}
		}
	}
	return lo.CountBy(lo.Values(workloads), func(w *spread) bool { return w.wasApart && !w.isApart })
}
