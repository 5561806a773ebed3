package fleet

import (
	"context"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/search/forecast"
)

func offer(name string, cores int64, price float64) *compile.Offer {
	return &compile.Offer{Type: name, Zone: "a", Price: price, Cores: cores, Room: []int64{cores}}
}

var small, medium, large = offer("small", 8, 8), offer("medium", 32, 32.5), offer("large", 64, 65)

func times(n int, offer *compile.Offer) compile.Fleet { return slices.Repeat(compile.Fleet{offer}, n) }

// partOf plans the demand on the first of the offers.
func partOf(demand int64, offers ...*compile.Offer) compile.FleetPart {
	return compile.FleetPart{
		Planned: times(int(demand/offers[0].Cores), offers[0]), Demand: []int64{demand}, LeastNodes: 1,
		Offers: func() []*compile.Offer { return offers },
	}
}

// wasting returns a search whose scheduler wastes so many cores on each node. The parts must share no offer.
func wasting(cores int64, parts ...compile.FleetPart) *Search {
	return &Search{
		Budget:  10_000,
		Allowed: func(compile.Fleet) bool { return true },
		Holds:   func(compile.Fleet) bool { return true },
		Forecast: func(f compile.Fleet, _ int) Outcome {
			outcome := Outcome{Work: 1}
			for _, p := range parts {
				own := lo.Filter(f, func(o *compile.Offer, _ int) bool { return slices.Contains(p.Offers(), o) })
				short := p.Demand[0] - lo.SumBy(own, func(o *compile.Offer) int64 { return o.Room[0] - cores })
				outcome.Shortfalls = append(outcome.Shortfalls, float64(max(short, 0))/float64(p.Demand[0]))
			}
			outcome.Stranded = lo.Mean(outcome.Shortfalls)
			return outcome
		},
	}
}

func run(t *testing.T, s *Search, parts ...compile.FleetPart) compile.Fleet {
	f, _ := s.Run(t.Context(), parts)
	return f
}

func TestAPlanThatFillsIsKept(t *testing.T) {
	p := partOf(640, small, large)
	s := wasting(0, p)
	p.Offers = func() []*compile.Offer { panic("no offers are needed") }
	assert.Equal(t, p.Planned, run(t, s, p))
}

func TestLargeNodesWasteLess(t *testing.T) {
	p := partOf(640, small, large)
	assert.Equal(t, times(11, large), run(t, wasting(2, p), p))
}

func TestTheLastNodeMayBeSmaller(t *testing.T) {
	p := partOf(640, small, medium, large)
	assert.Equal(t, 10*large.Price+medium.Price, run(t, wasting(2, p), p).Cost())
}

func TestRulesThatNeedManyNodesKeepThemSmall(t *testing.T) {
	p := partOf(640, small, large)
	refusing := wasting(2, p)
	refusing.Holds = func(f compile.Fleet) bool { return len(f) > 50 }
	assert.InDelta(t, 107, len(run(t, refusing, p)), 1)

	p.LeastNodes = 50
	assert.InDelta(t, 107, len(run(t, wasting(2, p), p)), 1)
}

func TestUnderALimitTheLeastBadFleetIsTaken(t *testing.T) {
	p := partOf(640, small, large)
	s := wasting(2, p)
	s.Allowed = func(f compile.Fleet) bool { return f.Cost() <= 700 }
	assert.Equal(t, times(10, large), run(t, s, p))
}

func TestPartsKeepALimitThatTheyShare(t *testing.T) {
	a, b := partOf(640, small), partOf(640, offer("other", 8, 8))
	s := wasting(1, a, b)
	s.Allowed = func(f compile.Fleet) bool { return len(f) <= 175 }
	assert.LessOrEqual(t, len(run(t, s, a, b)), 175)
}

func TestNothingIsBoughtForPodsThatNoRoomHelps(t *testing.T) {
	p := partOf(640, small, large)
	s := wasting(0, p)
	s.Forecast = func(compile.Fleet, int) Outcome { return Outcome{Stranded: 0.05, Shortfalls: []float64{0.05}, Work: 1} }
	assert.Equal(t, p.Planned, run(t, s, p))
}

func TestOneBadOrderInARoundCountsButARareOneDoesNot(t *testing.T) {
	p := partOf(640, small)
	nodesIfBadEvery := func(scenarios int) int {
		s, bad := wasting(0, p), wasting(1, p)
		good := s.Forecast
		s.Forecast = func(f compile.Fleet, scenario int) Outcome {
			return lo.Ternary(scenario%scenarios == 1, bad.Forecast, good)(f, scenario)
		}
		return len(run(t, s, p))
	}
	assert.Greater(t, nodesIfBadEvery(forecast.Round), len(p.Planned))
	assert.Equal(t, len(p.Planned), nodesIfBadEvery(3*forecast.Round))
}

func TestOnlyThePartThatFallsShortGrows(t *testing.T) {
	short, roomy := partOf(640, small), partOf(640, large)
	roomy.Planned = times(11, large)
	counts := lo.CountValues(run(t, wasting(2, short, roomy), short, roomy))
	assert.Greater(t, counts[small], 100)
	assert.LessOrEqual(t, counts[large], 11)
}

func TestAnEndedContextKeepsThePlan(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	p := partOf(640, small, large)
	f, _ := wasting(2, p).Run(ended, []compile.FleetPart{p})
	assert.Equal(t, p.Planned, f)
}

func TestManyPartsTakeNoMoreForecastsThanAFew(t *testing.T) {
	forecastsFor := func(n int) int {
		parts := lo.Times(n, func(int) compile.FleetPart { return partOf(64, offer("own", 8, 8)) })
		s := wasting(2, parts...)
		s.Budget = 100
		assert.LessOrEqual(t, s.Forecast(run(t, s, parts...), 0).Stranded, tolerance)
		return s.spent
	}
	assert.LessOrEqual(t, forecastsFor(100), 2*forecastsFor(5))
}

func TestAPairOfTypesCoversTheDemandInEachZone(t *testing.T) {
	p := &part{FleetPart: compile.FleetPart{Demand: []int64{64, 320}}}
	for _, zone := range []string{"a", "b"} {
		p.offers = append(p.offers,
			&compile.Offer{Type: "compute", Zone: zone, Price: 1, Cores: 8, Room: []int64{8, 16}},
			&compile.Offer{Type: "memory", Zone: zone, Price: 2, Cores: 8, Room: []int64{8, 64}},
			&compile.Offer{Type: "dear", Zone: zone, Price: 3, Cores: 8, Room: []int64{8, 16}})
	}
	p.Planned = compile.Fleet{p.offers[0], p.offers[3]}
	cheapest := lo.MinBy(p.mixes(), func(a, b mix) bool { return a.cost() < b.cost() })
	counts := lo.CountValuesBy(cheapest.covering(0), func(o *compile.Offer) string { return o.Type + " " + o.Zone })
	assert.Equal(t, map[string]int{"compute a": 2, "compute b": 2, "memory a": 2, "memory b": 2}, counts)
}
