package consolidate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/solver"
	"github.com/nodepack/nodepack/internal/policy"
	"github.com/nodepack/nodepack/internal/search"
)

const (
	// leastShare is the part of its nodes' price that a step must save.
	leastShare = 0.02
	// priceDrift is the move in prices, either way, that must not wake consolidation up.
	priceDrift = 0.02
	// underused is the fullness below which a node is tried even in a cluster that is close to a fresh plan.
	underused = 0.5
	// crumb is the part of an average node's price below which a saving does not wake up such a cluster.
	crumb = 0.25
	// clearlyBetter is how much more a small step must save for each pod that it moves, to be preferred to a large one.
	clearlyBetter = 1.25
	// trialWork, divided by the number of pods, is how many trials the search spends before it gives an idea up.
	trialWork          = 200_000
	minTries, maxTries = 2, 24
)

// errEnoughSteps ends the search at [Rules.MaxSteps].
var errEnoughSteps = errors.New("enough steps")

// A shrinker searches for steps. It packs all movable pods afresh to learn what they should cost, ranks the nodes by how
// far they are from that, and removes the shortest run of the worst that gets close. Each attempt is a call of the packer.
type shrinker struct {
	*state
	steps []Step
	// fresh is the price of a fresh plan for the movable pods, and conceded what they give up even there.
	fresh    float64
	conceded sets.Set[concession]
	// measuredAll is set if no node stayed in the request for that plan.
	measuredAll, finished bool
	// ceiling, if set, limits the search to the nodes of pools that are no heavier.
	ceiling *int32
}

// run ends after a round that finds nothing. That round is the first of a later call, which so finds nothing either.
func (s *shrinker) run(ctx context.Context) error {
	for !s.finished {
		before := len(s.steps)
		for _, h := range s.nodes {
			if h.pinned.cause == keptNoRoom {
				h.pinned = objection{} // the last round may have made room
			}
		}
		for _, phase := range s.phases() {
			if err := phase(ctx); errors.Is(err, errEnoughSteps) {
				return nil
			} else if err != nil {
				return err
			}
		}
		s.finished = len(s.steps) == before && !s.releaseBought()
	}
	return nil
}

func (s *shrinker) phases() []func(context.Context) error {
	first := []func(context.Context) error{s.replaceMustGo, s.replaceOutdated, s.removeEmpty}
	if s.rules.MinSavingPerPod > 0 {
		return append(first, s.pick)
	}
	return append(first, s.measure, s.shrink, s.shrinkLighter)
}

func (s *shrinker) take(t *trial) error {
	step, err := s.apply(t)
	if err != nil {
		return err
	}
	if s.steps = append(s.steps, step); len(s.steps) == s.rules.MaxSteps {
		return errEnoughSteps
	}
	return nil
}

// where returns the nodes that may go and pass the test.
func (s *shrinker) where(test func(*host) bool) []*host {
	var hosts []*host
	for _, h := range s.nodes {
		if h.pinned.none() && test(h) && h.overBudget(0).none() {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

func (s *shrinker) removeEmpty(ctx context.Context) error {
	empty := s.where(func(h *host) bool { return len(h.tenants) == 0 && h.price > 0 })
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

// movable returns the nodes whose pods might be moved for a saving.
func (s *shrinker) movable() []*host {
	return s.where(func(h *host) bool { return len(h.tenants) > 0 && (s.ceiling == nil || h.pool.Weight <= *s.ceiling) })
}

// measure packs the movable pods as if their nodes had never been bought.
func (s *shrinker) measure(ctx context.Context) error {
	for again := true; ; again = false {
		t := s.newTrial(s.movable())
		// Steps change the request only through the nodes that stay in it.
		if len(t.nodes) == 0 || (s.measuredAll && len(t.nodes) == len(s.nodes)) {
			return nil
		}
		s.measuredAll = len(t.nodes) == len(s.nodes)
		req := s.request(t.nodes, false)
		// With the pods that it left out, this is the very request that a new cluster was planned for.
		for _, pod := range s.unplaceable {
			req.Pods = append(req.Pods, pod.pod)
		}
		plan, err := s.Engine.PackWhole(ctx, req)
		if err != nil {
			return err
		}
		// A pod that only lost the contest for a limit or a domain may find a place when fewer pods move.
		t.stickUnplaced(slices.DeleteFunc(plan.Left, func(u model.Exclusion) bool {
			return u.Cause == model.CauseLimits || u.Cause == model.CauseTopology
		}))
		for h, why := range t.stuck {
			h.pin(why)
		}
		if len(t.stuck) == 0 || !again {
			s.appraise(t, plan)
			return nil
		}
	}
}

// appraise shares the price of each packing of the fresh plan among its pods, by size.
func (s *shrinker) appraise(t *trial, plan *model.Plan) {
	s.fresh, s.conceded = plan.Cost, sets.New[concession]()
	for _, r := range plan.Relaxed {
		s.conceded.Insert(t.concessionOf(r))
	}
	share := func(price float64, pods []*tenant) {
		var total policy.Load
		for _, pod := range pods {
			total = total.Plus(pod.load)
		}
		for _, pod := range pods {
			pod.value = float64(price*pod.load.Size()) / total.Size()
		}
	}
	// Pods that need no new node keep a share of what is paid today.
	var all []*tenant
	for _, h := range t.nodes {
		all = append(all, h.tenants...)
	}
	share(cmp.Or(plan.Cost, t.removed), all)
	for _, packing := range plan.Packings {
		var pods []*tenant
		for _, node := range packing.Nodes {
			for _, key := range node {
				pods = append(pods, t.pods[key])
			}
		}
		share(packing.Price*float64(len(packing.Nodes)), pods)
	}
	for _, pod := range s.unplaceable {
		s.fresh, pod.value = s.fresh-pod.value, 0
	}
}

// worth reports whether paying added in place of removed saves enough. Until there is a step, it must do so even if
// prices have just drifted in its favour. What a finished search left alone therefore cannot start the next.
func (s *shrinker) worth(removed, added float64) bool {
	if len(s.steps) == 0 {
		removed, added = removed/(1+priceDrift), added/(1-priceDrift)
	}
	return removed > added && removed-added >= max(removed*leastShare, s.rules.MinSaving)
}

func (s *shrinker) isCrumb(t *trial) bool {
	hosts := s.movable()
	cost := priceOf(hosts)
	return len(s.steps) == 0 && !s.worth(cost, s.fresh) && t.removed-t.added < crumb*cost/float64(len(hosts))
}

// candidates returns the nodes to try, the worst buy first.
func (s *shrinker) candidates(tried sets.Set[*host]) []*host {
	hosts := s.movable()
	cost := priceOf(hosts)
	if len(s.steps) == 0 && hourly(cost-s.fresh) <= 0 {
		return nil
	}
	near := !s.worth(cost, s.fresh)
	hosts = slices.DeleteFunc(hosts, func(h *host) bool {
		return h.price == 0 || h.bought || tried.Has(h) || (near && h.fullness() >= underused)
	})
	rank := make(map[*host]float64, len(hosts))
	for _, h := range hosts {
		rank[h] = hourly(h.value() / h.price)
	}
	slices.SortStableFunc(hosts, func(a, b *host) int { return cmp.Or(cmp.Compare(rank[a], rank[b]), len(a.tenants)-len(b.tenants)) })
	return hosts
}

func (s *shrinker) tries() int { return min(max(trialWork/(s.podCount()+1), minTries), maxTries) }

// shrink sweeps with large groups, then pairs, then single nodes.
func (s *shrinker) shrink(ctx context.Context) error {
	for _, width := range []int{len(s.nodes), 2, 1} {
		if err := s.sweep(ctx, width); err != nil {
			return err
		}
	}
	return nil
}

// shrinkLighter serves pods that sit in a light pool although a heavier one could take them at a higher price. A fresh plan
// is no guide for those, so each lighter weight gets a search of its own, in which no pool counts for more.
func (s *shrinker) shrinkLighter(ctx context.Context) error {
	hosts := s.movable()
	if hourly(s.fresh-priceOf(hosts)) <= 0 {
		return nil
	}
	defer func(whole search.Engine) { s.Engine = whole }(s.Engine)
	for _, weight := range s.lighterWeights(hosts) {
		var err error
		if s.Engine, err = s.withWeightsUpTo(weight); err != nil {
			return err
		}
		tier := &shrinker{state: s.state, steps: s.steps, ceiling: &weight}
		if err = tier.measure(ctx); err == nil {
			err = tier.shrink(ctx)
		}
		if s.steps = tier.steps; err != nil {
			return err
		}
	}
	return nil
}

// sweep works through the candidates in groups of at most width nodes, until too many in a row have failed.
func (s *shrinker) sweep(ctx context.Context, width int) error {
	tried := sets.New[*host]()
	for misses := 0; misses < s.tries(); {
		group := s.group(s.candidates(tried), width)
		if len(group) == 0 {
			return nil
		}
		t, err := s.towardsTheEnd(ctx, group)
		if err != nil {
			return err
		}
		if t == nil {
			tried.Insert(group...)
			misses++
			continue
		}
		if err := s.take(t); err != nil {
			return err
		}
		misses = 0
	}
	return nil
}

// group returns the first nodes that may all go, and whose pods may all be down, at once. A node that alone is too much
// for a budget makes a group of its own, and is drained in waves.
func (s *shrinker) group(hosts []*host, width int) []*host {
	width = min(width, cmp.Or(s.rules.MaxNodesPerStep, width))
	var group []*host
	down, own, lost := cluster.Tally{}, cluster.Tally{}, map[*poolSize]int{}
	for _, h := range hosts {
		if len(group) == width {
			break
		}
		if !h.overBudget(lost[h.pool]).none() {
			continue
		}
		clear(own)
		for _, t := range h.tenants {
			own.Take(t.budget)
		}
		if down.TakeAll(own) {
			group = append(group, h)
			lost[h.pool]++
		} else if len(group) == 0 {
			return []*host{h}
		}
	}
	return group
}

// best returns a step that removes the first nodes of the group, or nil. To move few pods,
// it bisects for the fewest nodes that bring the cluster close to a fresh plan.
func (s *shrinker) best(ctx context.Context, group []*host) (*trial, error) {
	cost := priceOf(s.movable())
	arrives := func(t *trial) bool { return t != nil && (cost-t.removed+t.added)*(1-leastShare) <= s.fresh }
	low := len(group)
	if s.worth(cost, s.fresh) {
		low = s.fewestLikely(group, cost, s.tries() == minTries)
	}
	few, err := s.attempt(ctx, group[:low])
	// In a very large cluster a further step costs less work than bisecting.
	if err != nil || arrives(few) || low == len(group) || (few != nil && s.tries() == minTries) {
		return few, err
	}
	many, err := s.attempt(ctx, group)
	if err != nil {
		return nil, err
	}
	if !arrives(many) {
		if many == nil || (few != nil && few.yield() > clearlyBetter*many.yield()) {
			return few, nil
		}
		return many, nil
	}
	for high, tries := len(group), s.tries(); high-low > 1+high/32 && tries > 0; tries-- {
		middle := (low + high) / 2
		t, err := s.attempt(ctx, group[:middle])
		if err != nil {
			return nil, err
		}
		if arrives(t) {
			many, high = t, middle
		} else {
			low = middle
		}
	}
	return many, nil
}

// fewestLikely guesses how many of the group's nodes must go: those that stay must cost no more than a fresh plan.
// To be sure, as where there is little work to spend on a second guess, they must also be good buys once they are full.
func (s *shrinker) fewestLikely(group []*host, cost float64, toBeSure bool) int {
	overprice := func(h *host) float64 { return max(0, h.price-h.valueWhenFull()) }
	excess, overpriced := cost-s.fresh, 0.0
	if toBeSure {
		for _, h := range s.movable() {
			overpriced += overprice(h)
		}
	}
	for i, h := range group {
		if i > 0 && excess < h.price && overpriced <= s.fresh*leastShare {
			return i
		}
		excess, overpriced = excess-h.price, overpriced-overprice(h)
	}
	return len(group)
}

// yield is the saving for each pod moved.
func (t *trial) yield() float64 { return (t.removed - t.added) / float64(t.moves) }

// attempt returns a trial that is worth taking, or nil. Nodes that are stuck are left out for a second try.
func (s *shrinker) attempt(ctx context.Context, group []*host) (*trial, error) {
	for range 2 {
		effort := s.Engine.Effort
		if len(group) <= 2 {
			effort = solver.Fast
		}
		t, err := s.try(ctx, group, effort, s.conceded)
		switch {
		case err != nil:
			return nil, err
		case len(t.stuck) == 0 && s.worth(t.removed, t.added) && !s.isCrumb(t) && !s.isPiecemeal(t):
			return t, nil
		case len(t.stuck) == 0:
			if len(group) == 1 {
				group[0].tried = objectionf(keptNoSaving,
					"it costs %.4g an hour, and other room for its pods would cost %.4g: the saving, if any, is too small", t.removed, t.added)
			}
			return nil, nil
		}
		for h, why := range t.stuck {
			h.tried = why
		}
		if group = slices.DeleteFunc(slices.Clone(group), func(h *host) bool { return !t.stuck[h].none() }); len(group) == 0 {
			break
		}
	}
	return nil, nil
}

// kept says why each of the request's nodes that is left stays.
func (s *shrinker) kept() []Kept {
	fallback := objection{keptUnexamined, "the search ended before it came to this node"}
	if s.finished && s.rules.MinSavingPerPod > 0 {
		fallback = objectionf(keptNoSaving, "no step was found that saves %.4g an hour for each pod that it moves", s.rules.MinSavingPerPod)
	} else if s.finished {
		fallback = objectionf(keptNoSaving, "no step was found that saves enough: the nodes that may go cost %.6g an hour, and a fresh plan for their pods %.6g",
			priceOf(s.movable()), s.fresh)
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
