package fleet

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/internal/pack/compile"
)

var (
	small = &compile.Offer{Type: "small", Zone: "a", Price: 8, Cores: 8, Room: []int64{8}}
	large = &compile.Offer{Type: "large", Zone: "a", Price: 65, Cores: 64, Room: []int64{64}}
)

// search runs on 640 cores of demand, with a scheduler that wastes so many on each node.
func search(ctx context.Context, wasted int64, change func(*Search)) (best compile.Fleet, stranded float64) {
	const demand = 640
	s := Search{
		Budget:  1000,
		Allowed: func(compile.Fleet) bool { return true },
		Forecast: func(f compile.Fleet, _ int) (float64, int) {
			short := int64(demand)
			for _, offer := range f {
				short -= offer.Room[0] - wasted
			}
			return float64(max(short, 0)) / demand, 1
		},
		Holds: func(compile.Fleet) bool { return true },
	}
	change(&s)
	holds := s.Holds
	s.Holds = func(f compile.Fleet) bool {
		if !holds(f) {
			return false
		}
		best = f
		return true
	}
	stranded = s.Run(ctx, []compile.FleetPart{{Planned: slices.Repeat(compile.Fleet{small}, 80), Demand: []int64{demand}, Offers: []*compile.Offer{small, large}}})
	return best, stranded
}

func TestRun(t *testing.T) {
	asIs := func(*Search) {}
	best, stranded := search(t.Context(), 0, asIs)
	assert.Nil(t, best, "a plan that fills is kept")
	assert.Zero(t, stranded)

	best, stranded = search(t.Context(), 2, asIs)
	assert.Equal(t, slices.Repeat(compile.Fleet{large}, 11), best)
	assert.Zero(t, stranded)

	best, _ = search(t.Context(), 2, func(s *Search) { s.Holds = func(f compile.Fleet) bool { return len(f) > 50 } })
	assert.Equal(t, slices.Repeat(compile.Fleet{small}, 107), best, "large nodes hold no valid plan")

	best, stranded = search(t.Context(), 2, func(s *Search) { s.Allowed = func(f compile.Fleet) bool { return f.Cost() <= 700 } })
	assert.Equal(t, slices.Repeat(compile.Fleet{large}, 10), best, "the least bad within the limit")
	assert.InDelta(t, 20.0/640, stranded, 1e-9)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	best, _ = search(ended, 2, asIs)
	assert.Nil(t, best)
}

func TestCoverMixesTwoShapesOverTheZones(t *testing.T) {
	g := part{Demand: []int64{64, 320}}
	for _, zone := range []string{"a", "b"} {
		g.Offers = append(g.Offers,
			&compile.Offer{Type: "compute", Zone: zone, Price: 1, Cores: 8, Room: []int64{8, 16}},
			&compile.Offer{Type: "dear", Zone: zone, Price: 3, Cores: 8, Room: []int64{8, 16}},
			&compile.Offer{Type: "memory", Zone: zone, Price: 2, Cores: 8, Room: []int64{8, 64}})
	}
	g.Planned = compile.Fleet{g.Offers[0], g.Offers[3]}
	counts := map[string]int{}
	for _, offer := range g.cover(g.kinds()[8], 1, true) {
		counts[offer.Type+" "+offer.Zone]++
	}
	assert.Equal(t, map[string]int{"compute a": 2, "compute b": 2, "memory a": 2, "memory b": 2}, counts)
}

func TestManyGroupsTakeNoMoreForecastsThanAFew(t *testing.T) {
	forecastsFor := func(groups int) int {
		forecasts := 0
		s := Search{Allowed: func(compile.Fleet) bool { return true }, Holds: func(compile.Fleet) bool { return true }}
		s.Forecast = func(f compile.Fleet, _ int) (float64, int) {
			forecasts++
			short := int64(64 * groups)
			for _, offer := range f {
				short -= offer.Room[0] - 2
			}
			return float64(max(short, 0)) / float64(64*groups), 1
		}
		group := part{Planned: slices.Repeat(compile.Fleet{small}, 8), Demand: []int64{64}, Offers: []*compile.Offer{small}}
		assert.LessOrEqual(t, s.Run(t.Context(), slices.Repeat([]compile.FleetPart{compile.FleetPart(group)}, groups)), Tolerance)
		return forecasts
	}
	assert.Less(t, forecastsFor(200), 2*forecastsFor(10))
}
