package solver

import (
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// A clan is the classes that counters tie together, directly or not. Pods of different clans meet only in their need for room.

// clans returns, for each class, the least class of its clan.
func (m *model) clans() []int {
	if m.clanOf != nil {
		return m.clanOf
	}
	// The classes stand first, and then the counters.
	l := &linker{parent: lo.Range(len(m.Classes) + len(m.Counters))}
	for c := range m.Classes {
		cl := &m.Classes[c]
		wished := lo.Map(cl.Preferences, func(p Preference, _ int) int { return p.Counter })
		for _, k := range slices.Concat(cl.Owns, cl.Feeds, wished) {
			if k != NoCounter {
				l.join(c, len(m.Classes)+k)
			}
		}
	}
	m.clanOf = lo.Times(len(m.Classes), l.root)
	return m.clanOf
}

// kinOf returns a test for the classes that are in the clan of one of the pods.
func (m *model) kinOf(pods []load) func(*class) bool {
	clans, present := m.clans(), bitset.New(len(m.Classes))
	for _, l := range pods {
		present.Add(clans[l.item.class.root])
	}
	return func(c *class) bool { return present.Has(clans[c.root]) }
}

// gainers returns those of before's leftovers of whose class, and of whose clan as a whole, p places more.
func (m *model) gainers(p, before *plan) []load {
	clans, gain := m.clans(), map[[2]int]int{}
	eachClass(before.left, func(c *class, n int) { gain[[2]int{clans[c.root], c.rank}] += n })
	eachClass(p.left, func(c *class, n int) { gain[[2]int{clans[c.root], c.rank}] -= n })
	// The highest priority at which a clan fares differently decides.
	decisive := map[int]int{}
	for at, n := range gain {
		if rank, known := decisive[at[0]]; n != 0 && (!known || at[1] < rank) {
			decisive[at[0]] = at[1]
		}
	}
	return lo.Filter(m.leftOnlyBy(before, p), func(l load, _ int) bool {
		clan := clans[l.item.class.root]
		return gain[[2]int{clan, decisive[clan]}] > 0
	})
}

// untangle solves a small clan with leftovers by itself, and packs the other pods around it. The exact search can find
// a way through rules that interlock, which the clan should not lose because unrelated pods make the batch too large for it.
func (pl *planner) untangle(best *plan, pods []load) *plan {
	if len(best.left) == 0 || len(pl.Hints) > 0 {
		return best
	}
	const mostClans = 4
	affordable, seen := pl.affordable(pl.budgetAfter(best.nodes)), map[int]bool{}
	for _, l := range best.left {
		c := l.item.class
		clan := pl.clans()[c.root]
		if len(seen) == mostClans || pl.stopped() {
			break
		}
		if seen[clan] || l.item.allowed.Empty() || len(c.owns)+len(c.feeds) == 0 || lacksRoom(c, affordable) {
			continue
		}
		seen[clan] = true
		isKin := func(l load, _ int) bool { return pl.clans()[l.item.class.root] == clan }
		kin, others := lo.FilterReject(pods, isKin)
		if len(others) == 0 || podCount(kin) > tinyBatch {
			continue
		}
		// Unrelated pods must not have used up its steps either.
		fresh := &planner{model: pl.model, judge: pl.judge, builder: pl.builder}
		alone, _ := fresh.exact(pl.builder.extend(&plan{lenient: best.lenient}, kin), Fast)
		if podCount(alone.left) >= podCount(lo.Filter(best.left, isKin)) {
			continue
		}
		if p := pl.builder.extend(&plan{nodes: alone.nodes, lenient: best.lenient}, slices.Concat(others, alone.left)); placesMore(p, best) {
			return p
		}
	}
	return best
}
