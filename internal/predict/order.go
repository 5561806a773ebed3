package predict

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// queue returns the pending pods in the order of a scenario. Higher priorities always come first.
//
// Scenario 0 is by age. Scenario 1 is the hardest for a scheduler that spreads: the largest pods come last.
// In the others workloads start at random times, and their pods arrive in bursts that overlap more or less.
func (m *Model) queue(scenario int, random *rand.Rand) []*class {
	type timed struct {
		class *class
		at    float64
	}
	starts := make([]float64, len(m.pending))
	for i := range starts {
		starts[i] = random.Float64()
	}
	overlap := []float64{0, 0.2, 0, 2}[scenario%4]
	pods := make([]timed, len(m.arrivals))
	for i, a := range m.arrivals {
		pods[i].class = a.class
		switch scenario {
		case 0:
			pods[i].at = float64(a.created)
		case 1:
			pods[i].at = float64(a.class.requests[cpu])
		default:
			pods[i].at = starts[a.class.index] + float64(overlap*random.Float64())
		}
	}
	slices.SortStableFunc(pods, func(a, b timed) int {
		return cmp.Or(cmp.Compare(b.class.priority, a.class.priority), cmp.Compare(a.at, b.at))
	})
	queue := make([]*class, len(pods))
	for i := range pods {
		queue[i] = pods[i].class
	}
	return queue
}
