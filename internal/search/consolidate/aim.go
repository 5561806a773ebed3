package consolidate

import (
	"context"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// Budgets can break one large step into many. Left to themselves, those would fill nodes that later ones
// remove, and buy nodes that later ones merge, so that a pod moves a dozen times. These rules aim them at one end state.

// piecemealShare is the part of an average pod's price that a merger must save for each pod that it moves,
// where budgets break the work into pieces.
const piecemealShare = 0.2

// towardsTheEnd returns a step for the group that fills no node that is likely to go later, or else any step for it, or nil.
func (s *shrinker) towardsTheEnd(ctx context.Context, group []*host) (*trial, error) {
	var doomed []*host
	if cost := priceOf(s.movable()); s.worth(cost, s.fresh) && s.isSplitByBudgets() {
		hosts := s.candidates(nil)
		doomed = lo.Without(hosts[:s.fewestLikely(hosts, cost, true)], group...)
		doomed = lo.Reject(doomed, func(h *host, _ int) bool { return h.closed })
	}
	if len(doomed) > 0 {
		setClosed := func(closed bool) {
			for _, h := range doomed {
				h.closed = closed
			}
		}
		setClosed(true)
		t, err := s.best(ctx, group)
		if setClosed(false); t != nil || err != nil {
			return t, err
		}
	}
	return s.best(ctx, group)
}

// releaseBought lets the search try the nodes that it has launched, and reports whether there were any.
// It must do so in the end, or a second run would.
func (s *shrinker) releaseBought() bool {
	released := false
	for _, h := range s.nodes {
		released, h.bought = released || h.bought, false
	}
	return released
}

// isPiecemeal reports whether a trial only shuffles pods from several nodes to slightly cheaper ones, under budgets that rule out
// doing that once for all. Each such step would make room for the next. The rule reads nothing of the run, so a second one agrees.
func (s *shrinker) isPiecemeal(t *trial) bool {
	hosts := s.movable()
	averagePod := priceOf(hosts) / float64(max(1, lo.SumBy(hosts, func(h *host) int { return len(h.tenants) })))
	return len(t.nodes) > 1 && !s.worth(t.removed-float64(piecemealShare*averagePod*float64(t.moves)), t.added) && s.isSplitByBudgets()
}

// isSplitByBudgets reports whether PodDisruptionBudgets keep the movable pods from all being down at once.
func (s *shrinker) isSplitByBudgets() bool {
	down := cluster.Tally{}
	return lo.SomeBy(s.movable(), func(h *host) bool {
		return lo.SomeBy(h.tenants, func(pod *tenant) bool { return !down.Take(pod.budget) })
	})
}
