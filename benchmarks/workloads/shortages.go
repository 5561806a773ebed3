package workloads

import (
	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/binpack/simulate"
)

// addSpot allows spot nodes, with shortages of an hour. They are far more frequent than on a real cloud, so that a day has some.
func (s *script) addSpot() {
	s.Requirements = synth.Pool("default", spotAllowed()).Requirements
	markets := offerSpot(s.Generator, s.catalog)
	for _, m := range markets {
		for _, at := range s.arrivals(1, steady) {
			s.runShort(m, at)
		}
	}
	s.runShort(market{zone: synth.Pick(s.Generator, markets...).zone}, s.someTime())
}

func (s *script) runShort(m market, at simulate.Seconds) {
	s.Events = append(s.Events, simulate.Event{At: at, Shortage: &simulate.Shortage{Family: m.family, Zone: m.zone, Until: at + hour}})
}
