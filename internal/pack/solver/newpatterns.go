package solver

import (
	"math"
	"slices"
)

// New patterns come from filling nodes greedily with the duals as values: one that is worth more than it costs improves
// the program. A greedy fill can miss such a pattern, so the program's objective is an outlook and never a bound.

// rowPrices returns values that start from resource prices and follow the duals at a distance, as those swing wildly
// (Wentges, 1997).
func (s *patternSearch) rowPrices() *prices {
	p := &prices{value: make([]float64, len(s.members)), effective: slices.Clone(s.m.cost)}
	for r, members := range s.members {
		byResources := s.prices.value[members[0].id]
		if p.value[r] = byResources; s.steadied != nil {
			p.value[r] = float64(steadiness*s.steadied[r]) + float64((1-steadiness)*max(s.lp.duals[r], 0)) + float64(1e-6*byResources)
		}
	}
	s.steadied = p.value
	for _, shape := range s.shapes {
		for _, charge := range s.m.Shapes[shape].Charges {
			dual := max(0, s.lp.duals[len(s.members)+charge.Limit])
			p.effective[shape] += dual * float64(charge.Amount) / float64(max(1, s.budget[charge.Limit]))
		}
		p.effective[shape] = max(p.effective[shape], 1e-12)
	}
	return p
}

// findPatterns does one half of a round's search: it fills empty shapes, and refills the patterns in use after taking a little out.
func (s *patternSearch) findPatterns(half int, rowPrices *prices) []node {
	st, b := s.stocks[half], s.stocks[half].bin
	st.prices, st.work, st.rng = rowPrices, 0, newRand(s.round, half)
	st.value = st.prices.valueOf(s.rows.items)
	var found []node
	duals := &prices{value: s.lp.duals}
	try := func(shape int) float64 {
		st.fill(nil)
		st.trimToFlexible()
		ratio := st.prices.valueOf(b.loads) / rowPrices.effective[shape]
		gains := duals.valueOf(b.loads) > rowPrices.effective[shape]*(1+1e-6)
		if gains || ratio > 1+1e-6 || s.round < openingRounds && ratio > openingRatio {
			found = append(found, node{shape: shape, loads: slices.Clone(b.loads)})
		}
		return ratio
	}
	st.offer(st.waiting(), math.Inf(1), patternNoise*float64(s.round%2))
	for i := half; i < len(s.shapes) && !s.m.stopped(); i += len(s.stocks) {
		if s.ratios[i] += revival; s.ratios[i] >= 1 {
			b.open(s.shapes[i])
			s.ratios[i] = try(s.shapes[i])
		}
	}
	for i := half; i < s.lp.rows && !s.m.stopped(); i += len(s.stocks) {
		if s.lp.basis[i] < s.lp.own() || st.oneIn(2) {
			continue
		}
		pattern := s.patterns[s.lp.basis[i]-s.lp.own()]
		if !b.takes(pattern.shape, pattern.loads) {
			continue
		}
		for range min(1+st.rng.IntN(3), len(b.loads)) {
			at := st.rng.IntN(len(b.loads))
			b.remove(at, 1+st.rng.IntN(b.loads[at].n))
		}
		// A random newcomer keeps the refill from putting back what was there.
		for range 4 {
			l := s.rows.items[st.rng.IntN(len(s.rows.items))]
			usedUp := slices.ContainsFunc(b.loads, func(have load) bool { return have.item == l.item && have.n >= l.n })
			if l.n > 0 && !usedUp && l.item.allowed.Has(pattern.shape) && b.room(l.item) > 0 {
				b.add(l.item, 1)
				break
			}
		}
		try(pattern.shape)
	}
	return found
}
