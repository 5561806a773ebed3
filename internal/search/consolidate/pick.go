package consolidate

import (
	"context"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/solver"
	"github.com/nodepack/nodepack/internal/policy"
)

const (
	// pickTries is how many proposals are packed for one step.
	pickTries = 8
	// exposureInMoves is how many moves it is worth to keep a workload's replicas from all sharing one node.
	exposureInMoves = 20
	// mostStranded is the share of a step's pods that the scheduler may be expected to leave pending. Each then gets a small node
	// at strandedPrice times its share of the old ones, and its wait and its likely next move count as strandedMoves.
	mostStranded, strandedPrice, strandedMoves = 0.3, 1.25, 2
)

// pick takes the one step that saves most beyond what [Rules.MinSavingPerPod] asks. It does not aim at a fresh plan,
// which is worth little if each move has a price: it packs only the groups that a sketch finds promising.
func (s *shrinker) pick(ctx context.Context) error {
	if len(s.movable()) == 0 {
		return nil
	}
	hosts, terms := s.sketch(), policy.Terms{PerPod: s.rules.MinSavingPerPod, RoomWorth: s.rules.RoomWorth}
	at := func(indices []int) []*host { return lo.Map(indices, func(i, _ int) *host { return s.nodes[i] }) }
	proposals := policy.Propose(hosts, terms, func(group []int) bool { return len(s.group(at(group), len(group))) == len(group) })

	var best *trial
	top := 0.0
	for _, p := range proposals[:min(len(proposals), pickTries)] {
		if p.Gain <= top {
			break
		}
		t, stranded, err := s.tryTightly(ctx, at(p.Hosts))
		if err != nil {
			return err
		}
		for h, why := range t.stuck {
			h.tried = why
		}
		if len(t.stuck) > 0 || t.removed-t.added < s.rules.MinSaving {
			continue
		}
		swap := policy.Swap{Added: t.added}
		for _, i := range p.Hosts {
			swap.Without(&hosts[i])
		}
		for _, packing := range t.plan.Packings {
			swap.RoomAdded += policy.LoadOf(packing.Allocatable).Minus(policy.LoadOf(packing.DaemonSets)).Size()
		}
		swap.Added += float64(stranded * strandedPrice * swap.Removed)
		swap.RoomAdded += float64(stranded * strandedPrice * swap.RoomRemoved)
		harm := float64(exposureInMoves*s.exposedBy(t)) + float64(stranded*strandedMoves*float64(t.moves))
		if gain := terms.Gain(swap) - float64(terms.PerPod*harm); gain > top {
			best, top = t, gain
		}
	}
	if best == nil {
		return nil
	}
	return s.take(best)
}

// tryTightly makes a tight plan even where nobody steers, and returns the share of its pods that the scheduler would then
// leave pending. Small nodes for those cost less than a margin on every step.
func (s *shrinker) tryTightly(ctx context.Context, group []*host) (t *trial, stranded float64, err error) {
	unsteered := s.Engine.Unsteered
	s.Engine.Unsteered = false
	t, err = s.tryConceding(ctx, group)
	if s.Engine.Unsteered = unsteered; err != nil || len(t.stuck) > 0 || !unsteered {
		return t, 0, err
	}
	stranded, err = s.stickStranded(ctx, t, mostStranded)
	return t, stranded, err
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
