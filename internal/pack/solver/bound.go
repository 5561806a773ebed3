package solver

import (
	"math"
	"slices"
	"sort"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// A bound is proven on a relaxation: the placed pods under fewer rules than any comparable plan keeps. Dropping a rule
// can only make the best plan cheaper, so what bounds the relaxation bounds every such plan.

// lowerBound returns a cost that no valid plan for the same pods, preferences and weights can go below.
func lowerBound(m *model, p *plan, cost []float64) float64 {
	j := relaxation(m, p)
	if len(j.items) == 0 || m.Offers == 0 {
		return 0
	}
	hardest := 0.0
	for _, l := range j.items {
		if l.item.allowed.Within(m.offers) && !l.item.allowed.Empty() {
			hardest = max(hardest, cost[l.item.allowed.First()])
		}
	}
	bound := newTerritory(m, j.items, fullReach).price(j.counts(), cost, m.Headroom, true).bound
	return max(hardest, roundUp(m, bound, cost))
}

// roundUp lifts a bound to a whole number of nodes where all cost the same.
func roundUp(m *model, bound float64, cost []float64) float64 {
	if price := cost[0]; price > 0 && price == cost[m.Offers-1] {
		return float64(math.Ceil(bound/price-1e-6) * price)
	}
	return bound
}

// relaxation returns the placed pods under only those rules that every comparable plan must keep.
func relaxation(m *model, p *plan) *job {
	placed, conceded := make([]int, len(m.roster.classes)), make([]bool, len(m.roster.classes))
	for _, l := range m.roster.placedPods(p.nodes) {
		c := l.item.class
		placed[c.root] += l.n
		// A pod that gives way can break the preferences that others have about it, too.
		conceded[c.root] = conceded[c.root] || c.concessions() > 0 || p.score.dropped > 0 && len(c.owns) > len(c.Owns)
	}
	pods, everyone := make([]load, 0, len(placed)), make([]load, 0, len(placed))
	for root, n := range placed {
		if c := m.roster.classes[root]; n > 0 {
			everyone = append(everyone, load{c.item, n})
			if conceded[root] {
				c = c.loosest()
			}
			pods = append(pods, load{c.item, n})
		}
	}
	j := newJob(m, newCensus(m, nil, nil, nil), nil, everyone)
	anchors := anchorable(m, p, pods)
	for _, l := range pods {
		it := j.within(l.item, anchors)
		it.touches = slices.DeleteFunc(slices.Clone(it.touches), func(t touch) bool { return isLenient(p.lenient, t.counter) })
		for _, least := range j.leastByDomain(p, l) {
			j.add(j.within(it, least.shapes), least.n)
			l.n -= least.n
		}
		j.add(it, l.n)
	}
	return j
}

// anchorable returns the shapes but for offers that weights rule out: those on which every pod
// has a heavier pool without limits. It returns nil if weights rule out nothing for certain.
func anchorable(m *model, p *plan, pods []load) bitset.Set {
	if len(m.tiers) < 2 || p.score.misweighted > 0 || p.score.dropped > 0 {
		return nil
	}
	shapes, unlimited := bitset.Full(len(m.Shapes)).Drop(m.offers), m.offers.Clone().Drop(m.limited)
	for _, l := range pods {
		lightest := m.topTier(m.sets.and(l.item.allowed, unlimited))
		for _, tier := range m.tiers[:min(lightest+1, len(m.tiers))] {
			shapes.Merge(m.sets.and(l.item.allowed, tier))
		}
	}
	return shapes
}

type confinement struct {
	shapes bitset.Set
	n      int
}

// leastByDomain returns how many of the pods each domain must get under a strict spread that counts no other class.
// The floor is at least the lowest level at which all fit under the skew, and no counted domain is below the floor.
func (j *job) leastByDomain(p *plan, l load) []confinement {
	m, c := j.m, l.item.class
	at := slices.IndexFunc(c.owns, func(k int) bool {
		return m.Counters[k].Rule == Spread && j.concernsOnly(k, c) && !isLenient(p.lenient, k)
	})
	if at < 0 {
		return nil
	}
	k := c.owns[at]
	counts := j.census.tallies[k].byDomain
	fitAt := func(floor int) bool {
		room := 0
		for _, h := range counts {
			room += max(0, floor+m.Counters[k].Max-int(h.fed))
		}
		return room >= l.n
	}
	floor := sort.Search(math.MaxInt32, fitAt)
	var least []confinement
	for d, h := range counts {
		if n := floor - int(h.fed); n > 0 && j.census.counted(k, d, false) {
			shapes := bitset.New(len(m.Shapes))
			for _, cell := range c.cells {
				if j.census.domain(k, cell.site) == d {
					shapes.Merge(cell.shapes)
				}
			}
			least = append(least, confinement{m.sets.shared(shapes), n})
		}
	}
	return least
}
