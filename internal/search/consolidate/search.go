package consolidate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/policy"
)

const (
	// trialWork, divided by the number of pods, is how many trials the search spends on one step.
	trialWork          = 200_000
	minTries, maxTries = 3, 16
)

// errEnoughSteps ends the search early, as at [Rules.MaxSteps].
var errEnoughSteps = errors.New("enough steps")

// A searcher finds steps. Each saving is the one that gains most under a [policy.Objective].
type searcher struct {
	*state
	steps []Step
	// fresh is the price of a fresh plan for the movable pods, and conceded what they give up even there.
	fresh    float64
	conceded sets.Set[concession]
	bestGain float64
	// appraisedAll is set if no node stayed in the request for that plan.
	appraisedAll, finished bool
}

// run works in rounds until one finds nothing. A later call begins with just such a round, and so finds nothing either.
func (s *searcher) run(ctx context.Context) error {
	for !s.finished {
		before := len(s.steps)
		for _, h := range s.nodes {
			if h.pinned.cause == keptNoRoom {
				h.pinned = objection{} // the last round may have made room
			}
		}
		for _, phase := range []func(context.Context) error{s.replaceMustGo, s.replaceOutdated, s.makeRoom, s.partReplicas, s.removeEmpty, s.appraise, s.save} {
			if err := phase(ctx); errors.Is(err, errEnoughSteps) {
				return nil
			} else if err != nil {
				return err
			}
		}
		s.finished = !s.releaseBought() && len(s.steps) == before
	}
	return nil
}

// releaseBought lets the next round try the nodes that steps have launched, and reports whether there were any.
func (s *searcher) releaseBought() (released bool) {
	for _, h := range s.nodes {
		released, h.bought = released || h.bought, false
	}
	return released
}

func (s *searcher) take(t *trial) error {
	step, err := s.apply(t)
	if err != nil {
		return err
	}
	if s.steps = append(s.steps, step); len(s.steps) == s.rules.MaxSteps {
		return errEnoughSteps
	}
	return nil
}

func (s *searcher) objective() policy.Objective {
	return policy.Objective{EvictionCost: s.rules.EvictionCost, AtRest: len(s.steps) == 0}
}

func (s *searcher) tries() int { return min(max(trialWork/(s.podCount()+1), minTries), maxTries) }

// where returns the nodes that may go and pass the test.
func (s *searcher) where(test func(*host) bool) []*host {
	return lo.Filter(s.nodes, func(h *host, _ int) bool { return h.pinned.none() && test(h) && h.overBudget(0).none() })
}

// movable returns the nodes whose pods might be moved for a saving.
func (s *searcher) movable() []*host {
	return s.where(func(h *host) bool { return len(h.tenants) > 0 })
}

func (s *searcher) removeEmpty(ctx context.Context) error {
	empty := s.where(func(h *host) bool { return len(h.tenants) == 0 && (h.price > 0 || s.rules.Autoscaled) })
	slices.SortStableFunc(empty, func(a, b *host) int { return cmp.Compare(b.price, a.price) })
	lost := map[*poolSize]int{}
	empty = slices.DeleteFunc(empty, func(h *host) bool {
		lost[h.pool]++
		return lost[h.pool] > h.pool.spare()
	})
	if s.Engine.NeedsSpareRoom(s.rest) {
		return s.removeNeedless(ctx, empty)
	}
	for group := s.group(empty, len(empty)); len(group) > 0; group = s.group(empty, len(empty)) {
		if err := s.take(s.newTrial(group)); err != nil {
			return err
		}
		empty = lo.Without(empty, group...)
	}
	return nil
}

// group returns the first nodes that may all go, and whose pods may all be down, at once. A node that alone is too much
// for a budget makes a group of its own, and is drained in waves.
func (s *searcher) group(hosts []*host, width int) []*host {
	width = min(width, cmp.Or(s.rules.MaxNodesPerStep, width))
	var group []*host
	used := newAllowance()
	for _, h := range hosts {
		switch {
		case len(group) == width:
			return group
		case used.take(h):
			group = append(group, h)
		case len(group) == 0 && h.overBudget(0).none():
			return []*host{h}
		}
	}
	return group
}

// An allowance is what one step has used of the pods' budgets and the pools'.
type allowance struct {
	down cluster.Tally
	lost map[*poolSize]int
}

func newAllowance() allowance { return allowance{cluster.Tally{}, map[*poolSize]int{}} }

// take counts the nodes in, unless a budget has no room for them all.
func (a allowance) take(hosts ...*host) bool {
	down, lost := cluster.Tally{}, map[*poolSize]int{}
	for _, h := range hosts {
		if !h.overBudget(a.lost[h.pool] + lost[h.pool]).none() {
			return false
		}
		lost[h.pool]++
		for _, t := range h.tenants {
			down.Take(t.budget)
		}
	}
	if !a.down.TakeAll(down) {
		return false
	}
	for pool, n := range lost {
		a.lost[pool] += n
	}
	return true
}

// kept says why each of the request's nodes that is left stays.
func (s *searcher) kept() []Kept {
	fallback := objection{keptUnexamined, "the search ended before it came to this node"}
	if s.finished {
		fallback = objectionf(keptNoSaving,
			"no step was found that pays for its moves, at %.4g each: the nodes that may go cost %.6g an hour, and a fresh plan for their pods %.6g",
			s.rules.EvictionCost, priceOf(s.movable()), s.fresh)
	}
	kept := []Kept{}
	for _, h := range s.nodes {
		if !s.names.Has(h.node.Name) {
			continue
		}
		why := cmp.Or(h.pinned, h.tried, fallback)
		if h.pinned.none() && !h.mustGo {
			if over := h.overBudget(0); !over.none() {
				why = over
			} else if h.price == 0 {
				why = objection{keptNoSaving, "it costs nothing"}
			} else if len(h.tenants) == 0 && h.pool.spare() == 0 {
				why = h.pool.atLeastSize()
			}
		}
		kept = append(kept, Kept{Node: h.node.Name, Cause: why.cause, Reason: why.reason})
	}
	return kept
}
