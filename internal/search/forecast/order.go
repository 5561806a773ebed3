package forecast

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/pack/solver"
)

// An arrival is one pending pod.
type arrival struct {
	*workload
	pod *corev1.Pod
}

func (a arrival) priority() int32 { return lo.FromPtr(a.pod.Spec.Priority) }

// Round is the number of scenarios in which each workload arrives once in each part of the queue, the last included.
// That shows the bad orders in fewer scenarios than chance would. It is prime, so that any stride visits all parts.
const Round = 13

// starts returns the time, from 0 to 1, at which each workload starts to arrive.
//
// Once in a round, those that must keep apart come after all others, the largest last. They may need room on every node,
// and where there are several, chance would hardly ever put them all at the end.
func (m *model) starts(scenario int, random *rand.Rand) []float64 {
	const apartLast = 1
	ofRound := rand.New(rand.NewPCG(uint64(scenario/Round), 1))
	return lo.Map(m.workloads, func(w *workload, bySize int) float64 {
		first, stride := ofRound.IntN(Round), 1+ofRound.IntN(Round-1)
		if scenario%Round == apartLast && slices.ContainsFunc(w.Owns, func(k int) bool { return m.Counters[k].Rule == solver.Cap }) {
			return float64(2 + bySize)
		}
		return (float64((first+stride*scenario)%Round) + random.Float64()) / Round
	})
}

// queue returns the pending pods in the order of a scenario. Higher priorities always come first.
//
// Workloads arrive one after the other. In one scenario of four their pods overlap, and in another older pods go first.
func (m *model) queue(scenario int, random *rand.Rand) []arrival {
	const byAge, overlapping = 0, 3
	// Controllers work on about five workloads at once.
	overlap := max(0.1, 5/float64(len(m.workloads)))
	type timed struct {
		arrival
		priority int32
		created  int64
		at       float64
	}
	starts, order := m.starts(scenario, random), lo.Range(len(m.workloads))
	// This leaves the pods all but sorted.
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(starts[a], starts[b]) })
	pods := make([]timed, 0, lo.SumBy(m.workloads, func(w *workload) int { return w.Count }))
	for _, i := range order {
		for _, pod := range m.workloads[i].Pods {
			a := arrival{m.workloads[i], pod}
			next := timed{arrival: a, priority: a.priority(), at: starts[i]}
			switch scenario % 4 {
			case byAge:
				next.created = pod.CreationTimestamp.Unix()
			case overlapping:
				next.at += float64(overlap * random.Float64())
			}
			pods = append(pods, next)
		}
	}
	slices.SortFunc(pods, func(a, b timed) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.created, b.created), cmp.Compare(a.at, b.at))
	})
	return lo.Map(pods, func(pod timed, _ int) arrival { return pod.arrival })
}
