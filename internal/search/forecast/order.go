package forecast

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// Hardest is the scenario that is worst for a scheduler that spreads: the largest pods come last.
const Hardest = 1

// queue returns the pending pods in the order of a scenario. Higher priorities always come first.
//
// Workloads start at random times, and their pods arrive in bursts that overlap more or less. In every fourth scenario
// that only breaks ties between pods of one age.
func (m *Model) queue(scenario int, random *rand.Rand) []arrival {
	type timed struct {
		arrival
		rank int64
		at   float64
	}
	starts := make([]float64, len(m.pending))
	for i := range starts {
		starts[i] = random.Float64()
	}
	overlap := []float64{0, 0.2, 0, 2}[scenario%4]
	pods := make([]timed, len(m.arrivals))
	for i, a := range m.arrivals {
		pods[i] = timed{arrival: a, at: starts[a.class.index] + float64(overlap*random.Float64())}
		if scenario%4 == 0 {
			pods[i].rank = a.pod.CreationTimestamp.Unix()
		} else if scenario == Hardest {
			pods[i].rank = a.class.requests[cpu]
		}
	}
	slices.SortFunc(pods, func(a, b timed) int {
		return cmp.Or(cmp.Compare(b.class.priority, a.class.priority), cmp.Compare(a.rank, b.rank), cmp.Compare(a.at, b.at), a.class.index-b.class.index)
	})
	queue := make([]arrival, len(pods))
	for i := range pods {
		queue[i] = pods[i].arrival
	}
	return queue
}
