package solver

import (
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// Kubernetes' own reading of spread counts only the domains that have a node, so it pays to keep every other pod out of
// the rest. Unchecked, one spread that cannot hold would herd a whole plan into one zone. So a spread is read leniently
// only if a pod of its own is placed by that, and pods that have nothing to do with it give up nothing.

// leniently returns a plan that places more than best by reading as few spreads leniently as will do, or else best.
func (pl *planner) leniently(best *plan, pack func(lenient []bool) *plan) *plan {
	var found *plan
	var gainers []load
	// Only the spreads of pods that gained stay lenient, which may undo other gains.
	for lenient := pl.lenientFor(best.left, best.lenient); found == nil || !slices.Equal(lenient, found.lenient); {
		if lenient == nil || pl.stopped() {
			return best
		}
		if found = pack(lenient); !placesMore(found, best) || !pl.fair(found, best) {
			return best
		}
		gainers = pl.gainers(found, best)
		lenient = pl.lenientFor(gainers, best.lenient)
		for k := range lenient {
			lenient[k] = lenient[k] && found.lenient[k] // the set only shrinks, or two sets could take turns for ever
		}
		if !slices.Contains(lenient, true) {
			return best
		}
	}
	// A pod with several spreads may need only one of them eased. Those over nodes go first, as a new node mends them.
	doubtful := map[int][]int{}
	for _, l := range gainers {
		if spreads := pl.spreadsOf(l.item.class); len(spreads) > 1 {
			for _, k := range spreads {
				if layout := pl.Counters[k].Layout; !isLenient(best.lenient, k) {
					doubtful[layout] = append(doubtful[layout], k)
				}
			}
		}
	}
	layouts := slices.Sorted(maps.Keys(doubtful))
	overNodes, others := lo.FilterReject(layouts, func(l, _ int) bool { return pl.Layouts[l].PerNode })
	for _, layout := range slices.Concat(overNodes, others) {
		found = pl.tighten(found, doubtful[layout], pack)
	}
	return found
}

// tighten reads strictly again those of the spreads without which as many pods are placed.
func (pl *planner) tighten(found *plan, spreads []int, pack func(lenient []bool) *plan) *plan {
	for range tighteningTries {
		lenient := slices.Clone(found.lenient)
		for _, k := range spreads {
			lenient[k] = false
		}
		if len(spreads) == 0 || !slices.Contains(lenient, true) || pl.stopped() {
			break
		}
		p := pack(lenient)
		if !placesMore(found, p) && pl.fair(p, found) {
			return p
		}
		needed := pl.lenientFor(pl.leftOnlyBy(p, found), nil)
		before := len(spreads)
		if spreads = slices.DeleteFunc(spreads, func(k int) bool { return isLenient(needed, k) }); len(spreads) == before {
			break
		}
	}
	return found
}

// spreadsOf returns the required spreads that a class owns or feeds.
func (p *Problem) spreadsOf(c *class) []int {
	return lo.Filter(lo.Union(c.Owns, c.Feeds), func(k, _ int) bool { return p.Counters[k].Rule == Spread && !p.Counters[k].Soft })
}

// lenientFor adds the required spreads of the pods.
func (pl *planner) lenientFor(pods []load, lenient []bool) []bool {
	lenient = slices.Clone(lenient)
	for _, l := range pods {
		if l.item.class.loosest().item.allowed.Empty() {
			continue
		}
		for _, k := range pl.spreadsOf(l.item.class) {
			if lenient == nil {
				lenient = make([]bool, len(pl.Counters))
			}
			lenient[k] = true
		}
	}
	return lenient
}

// leftOnlyBy returns those of a's leftovers of whose class b leaves out fewer.
func (m *model) leftOnlyBy(a, b *plan) []load {
	more := make([]int, len(m.Classes))
	eachClass(a.left, func(c *class, n int) { more[c.root] += n })
	eachClass(b.left, func(c *class, n int) { more[c.root] -= n })
	return lo.Filter(a.left, func(l load, _ int) bool { return more[l.item.class.root] > 0 })
}

// concedingOnlyIn returns the pods that a places of those classes that give up more preferences there than in b.
func (m *model) concedingOnlyIn(a, b *plan) []load {
	more, placed := make([]int, len(m.Classes)), m.roster.placedPods(a.nodes)
	eachClass(placed, func(c *class, n int) { more[c.root] += n * c.concessions() })
	eachClass(m.roster.placedPods(b.nodes), func(c *class, n int) { more[c.root] -= n * c.concessions() })
	return lo.Filter(placed, func(l load, _ int) bool { return more[l.item.class.root] > 0 })
}

// fair reports whether each pod that loses its place or a preference in p, and not in before, lost to its own kin or to others that took scarce room.
func (m *model) fair(p, before *plan) bool {
	if p.lenient == nil {
		return true
	}
	losers := append(m.leftOnlyBy(p, before), m.concedingOnlyIn(p, before)...)
	if len(losers) == 0 {
		return true
	}
	isKin, affordable := m.kinOf(m.gainers(p, before)), m.affordable(m.budgetAfter(p.nodes))
	tookScarceRoom := lo.SomeBy(p.nodes, func(nd node) bool {
		return (!m.isOffer(nd.shape) || m.limited.Has(nd.shape)) && lo.SomeBy(nd.loads, func(l load) bool { return isKin(l.item.class) })
	})
	return lo.EveryBy(losers, func(l load) bool { return isKin(l.item.class) || tookScarceRoom && lacksRoom(l.item.class, affordable) })
}

// lacksRoom reports whether a class may go somewhere that no node can be bought for it.
func lacksRoom(c *class, affordable bitset.Set) bool {
	c = c.loosest()
	offers := c.item.allowed.And(affordable)
	if len(c.zonal) == 0 {
		return offers.Empty() && !c.item.allowed.Empty()
	}
	return slices.ContainsFunc(c.cells, func(here cell) bool { return here.shapes.Meets(c.item.allowed) && !here.shapes.Meets(offers) })
}

// rivalsOf returns a test for the classes that may be in the way of those of a plan's leftovers that have a lenient spread:
// their kin, and, if they lack room, all that can take some that is scarce.
func (m *model) rivalsOf(p *plan, lenient []bool) func(*class) bool {
	hopeful := lo.Filter(p.left, func(l load, _ int) bool {
		return slices.ContainsFunc(m.spreadsOf(l.item.class), func(k int) bool { return lenient[k] })
	})
	isKin, affordable := m.kinOf(hopeful), m.affordable(m.budgetAfter(p.nodes))
	if !slices.ContainsFunc(hopeful, func(l load) bool { return lacksRoom(l.item.class, affordable) }) {
		return isKin
	}
	plentiful := m.offers.Clone().Drop(m.limited)
	return func(c *class) bool { return isKin(c) || !c.loosest().item.allowed.Within(plentiful) }
}
