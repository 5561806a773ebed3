package workloads

import (
	"math"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
)

const (
	minute simulate.Seconds = 60
	hour                    = 60 * minute
	day                     = 24 * hour
)

// A script is a day that is being written.
type script struct {
	*synth.Generator
	simulate.Day
	catalog *instancetype.Catalog
}

// sun is 1 at the busiest time, and -1 twelve hours from it. Its mean is 0.
func (s *script) sun(t simulate.Seconds) float64 {
	busiest := (s.From + s.Until) / 2
	return math.Cos(2 * math.Pi * float64((t-busiest)/day))
}

// office is how busy people are: 2.5 at the busiest time, and near 0 all night. Its mean is 1.
func (s *script) office(t simulate.Seconds) float64 {
	const night, meanOfSquare = 0.08, 1.5
	return night + (1-night)*math.Pow(1+s.sun(t), 2)/meanOfSquare
}

func steady(simulate.Seconds) float64 { return 1 }

// arrivals returns the times of a Poisson process, whose rate is perDay times a pace of at most 3.
func (s *script) arrivals(perDay float64, pace func(simulate.Seconds) float64) []simulate.Seconds {
	const fastest = 3
	gap := func() simulate.Seconds { return day * simulate.Seconds(s.ExpFloat64()/(fastest*perDay)) }
	var times []simulate.Seconds
	for t := gap(); t < s.Until; t += gap() {
		if s.Chance(pace(t) / fastest) {
			times = append(times, whole(float64(t)))
		}
	}
	return times
}

// someTime is in the report, and early enough for what follows to be in it too.
func (s *script) someTime() simulate.Seconds {
	return s.From + whole(s.Between(0.2, 0.8)*float64(s.Until-s.From))
}

func whole(seconds float64) simulate.Seconds { return simulate.Seconds(math.Floor(seconds)) }
