package forecast

import (
	"cmp"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// A Scheduler follows a cluster as it changes, and says where each pending pod goes.
type Scheduler struct {
	random *rand.Rand
	// signatures are those of the last turn's pods, most of which are the same objects in the next.
	signatures map[*corev1.Pod]string
}

// NewScheduler takes the source of its choices among equal nodes.
func NewScheduler(random *rand.Rand) *Scheduler {
	return &Scheduler{random: random, signatures: map[*corev1.Pod]string{}}
}

// A Binding is a pod and the node that it gets.
type Binding struct {
	Pod  *corev1.Pod
	Node string
}

// Schedule takes the pending pods by priority and then in their order, and returns those that find one of the running nodes, in turn.
func (s *Scheduler) Schedule(seen Cluster) []Binding {
	m, signatures := newModel(seen, s.signatures)
	s.signatures = signatures
	queue := slices.Clone(m.arrivals)
	slices.SortStableFunc(queue, func(a, b arrival) int { return cmp.Compare(b.class.priority, a.class.priority) })
	var bindings []Binding
	run := m.newRun(m.running, s.random)
	run.drain(queue, func(a arrival, node int) { bindings = append(bindings, Binding{a.pod, run.nodes[node].object.Name}) })
	return bindings
}
