package solver

import (
	"slices"

	"github.com/nodepack/nodepack/internal/bitset"
)

// Resource prices hold only for the mix that they were worked out for. Where a few nodes remain to be bought, one
// node can tip the mix, as when a memory-heavy node leaves pods that only dearer CPU-heavy nodes suit. The cost of
// a demand is the highest of several linear prices, its facets, so those of nearby mixes show that harm in advance.

// facets returns the prices of the total demand, and of demands with less of each resource.
func (t *territory) facets(demand, cost []float64, b budget) [][]float64 {
	m := t.m
	var columns []column
	dearest := 1e-6
	seen := bitset.New(len(m.families))
	for s := range m.affordable(b).Keep(t.usable).All() {
		if seen.Has(m.Shapes[s].Family) {
			continue
		}
		seen.Add(m.Shapes[s].Family)
		c := column{cost: cost[s], entries: make([]entry, 0, m.dims)}
		for r, room := range m.Shapes[s].Room {
			c.entries = append(c.entries, entry{r, min(1, float64(room)/max(demand[r], 1))})
		}
		columns, dearest = append(columns, c), max(dearest, cost[s])
	}
	var facets [][]float64
	solve := func(dim int, share float64) {
		scaled := make([]float64, m.dims)
		for r, amount := range demand {
			if amount >= 1 {
				scaled[r] = 1
			}
		}
		scaled[dim] *= share
		lp := newSimplex(scaled, slices.Repeat([]float64{4 * dearest * float64(m.pods+1)}, m.dims))
		lp.columns = append(lp.columns, columns...)
		lp.solve(20 * m.dims)
		for r := range lp.duals {
			lp.duals[r] = max(0, lp.duals[r]) / max(demand[r], 1)
		}
		facets = append(facets, lp.duals)
	}
	solve(0, 1)
	for dim := range min(m.dims, inline) {
		solve(dim, nearFacet)
		solve(dim, farFacet)
	}
	return facets
}

// harm returns how much more the rest of the stock would cost than its present prices say, once a node takes so much.
func (s *stock) harm(used []int64) float64 {
	dearestNow, present, dearestThen := -1.0, 0.0, 0.0
	for _, facet := range s.facets {
		now, then := 0.0, 0.0
		for r, price := range facet {
			now, then = now+float64(price*s.demand[r]), then+float64(price*(s.demand[r]-float64(used[r])))
		}
		if dearestThen = max(dearestThen, then); now > dearestNow {
			dearestNow, present = now, then
		}
	}
	return dearestThen - present
}
