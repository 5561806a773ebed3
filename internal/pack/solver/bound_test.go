package solver

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// Small requests take their bound from the exact search, so the other bounds meet an optimum only here.
func TestBoundsAreNeverAboveTheOptimum(t *testing.T) {
	const seeds = 400
	checked, byPrices, byPatterns := 0, 0.0, 0.0
	for seed := range seeds {
		m := newModel(randomProblem(seed, 3, 4), never)
		best, proven := newPlanner(m).firstPlan()
		if !proven || best.score.cost == 0 || best.lenient != nil {
			continue
		}
		bound := lowerBound(m, best, m.cost)
		require.LessOrEqual(t, bound, best.score.cost, "resource prices, seed %d", seed)

		require.LessOrEqual(t, rentBound(relaxation(m, best), 1e6), best.score.cost, "rents, seed %d", seed)

		packing, rng := newPacking(m, best, false), newRand(seed, 1)
		search := packing.newPatternSearch(100)
		search.generate(1e6, 3, 1e-6)
		duals, arbitrary := search.classValues(search.lp.duals), map[*class]float64{}
		for _, c := range m.roster.classes {
			arbitrary[c] = 40 * rng.Float64()
		}
		for _, work := range []int{0, 40, 1e6} {
			for _, values := range []map[*class]float64{duals, arbitrary} {
				bound := patternBound(m, relaxation(m, best), values, packing.prices, 0, work)
				require.LessOrEqual(t, bound, best.score.cost, "patterns, seed %d", seed)
			}
		}
		checked++
		byPrices += bound / best.score.cost
		byPatterns += patternBound(m, relaxation(m, best), duals, packing.prices, 0, 1e6) / best.score.cost
	}
	require.Greater(t, checked, seeds/2)
	require.Greater(t, byPrices/float64(checked), 0.75, "a bound of 0 would be true too")
	require.Greater(t, byPatterns/float64(checked), 0.6)
}

func TestSimplexFindsTheOptimumAndItsDuals(t *testing.T) {
	// min 2x + 3y subject to x + y >= 4 and x + 3y >= 6 has x = 3, y = 1.
	lp := newSimplex([]float64{4, 6}, []float64{100, 100}, nil)
	lp.columns = append(lp.columns, column{2, []entry{{0, 1}, {1, 1}}}, column{3, []entry{{0, 1}, {1, 3}}})
	lp.solve(10)
	require.InDelta(t, 9, lp.objective(), 1e-9)
	require.InDeltaSlice(t, []float64{1.5, 0.5}, lp.duals, 1e-9)
}

func TestRentsSeeThatAPodTakesAllFromOneNode(t *testing.T) {
	// The small offer is the cheaper way to have nodes and room, but only the large one holds a capped pod.
	p := &Problem{Offers: 2, Shapes: []Shape{{Price: 1, Room: []int64{4}}, {Price: 5, Room: []int64{10}, Family: 1}}}
	p.Layouts, p.Counters = []Layout{hostnames}, []Counter{{Max: 1}}
	p.Classes = []Class{{Count: 1000, Size: []int64{5}, Allowed: bitset.Full(2), Owns: []int{0}, Feeds: []int{0}}}
	p.Classes = append(p.Classes, Class{Count: 1, Size: []int64{1}, Allowed: bitset.Full(2)})
	m := newModel(p, never)
	best, _ := newPlanner(m).firstPlan()
	require.Less(t, lowerBound(m, best, m.cost), 0.5*best.score.cost)
	require.InEpsilon(t, best.score.cost, rentBound(relaxation(m, best), 1e6), 0.02)
}
