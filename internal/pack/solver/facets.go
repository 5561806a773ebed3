package solver

import (
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// Resource prices hold only for the mix that they were worked out for. Where a few nodes remain to be bought, one
// node can tip the mix, as when a memory-heavy node leaves pods that only dearer CPU-heavy nodes suit. The cost of
// a demand is the highest of several linear prices, its facets, so those of nearby mixes show that harm in advance.

// facets returns the prices of the total demand, and of demands with less of each resource.
func (t *territory) facets(demand, cost []float64, b budget) [][]float64 {
	m := t.m
	columns, entries := make([]column, 0, len(m.families)), make([]entry, 0, len(m.families)*m.dims)
	dearest, seen := 1e-6, bitset.New(len(m.families))
	for s := range m.affordable(b).Keep(t.usable).All() {
		if seen.Has(m.Shapes[s].Family) {
			continue
		}
		seen.Add(m.Shapes[s].Family)
		for r, room := range m.Shapes[s].Room {
			entries = append(entries, entry{r, min(1, float64(room)/max(demand[r], 1))})
		}
		columns, dearest = append(columns, column{cost[s], entries[len(entries)-m.dims:]}), max(dearest, cost[s])
	}
	var facets [][]float64
	scaled := make([]float64, m.dims)
	lp := newSimplex(scaled, slices.Repeat([]float64{4 * dearest * float64(m.pods+1)}, m.dims), t.columns)
	lp.columns = append(lp.columns, columns...)
	solve := func(dim int, share float64) {
		for r, amount := range demand {
			scaled[r] = lo.Ternary(amount >= 1, 1.0, 0)
		}
		scaled[dim] *= share
		lp.startOver(scaled)
		lp.solve(20 * m.dims)
		facets = append(facets, lo.Map(lp.duals, func(dual float64, r int) float64 { return max(0, dual) / max(demand[r], 1) }))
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
