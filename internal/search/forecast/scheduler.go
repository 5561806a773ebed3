package forecast

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// A Scheduler says where each pending pod of a simulated cluster goes.
type Scheduler struct{ random *rand.Rand }

// NewScheduler takes the source of its choices among equal nodes.
func NewScheduler(random *rand.Rand) *Scheduler { return &Scheduler{random} }

// A Binding is a pod and the node that it gets.
type Binding struct {
	Pod  *corev1.Pod
	Node string
}

// Schedule takes the pending pods by priority and then in their order, and returns those that find a node, in turn.
// It takes the nodes as they are, so one that is not ready needs its taint. An error means a malformed cluster.
func (s *Scheduler) Schedule(snapshot cluster.Snapshot) ([]Binding, error) {
	view, err := compile.ViewAsIs(snapshot)
	if err != nil || len(view.Nodes) == 0 {
		return nil, err
	}
	r, workloadOf := newRun(newModel(view)), map[*corev1.Pod]*workload{}
	for _, w := range r.workloads {
		for _, pod := range w.Pods {
			workloadOf[pod] = w
		}
	}
	queue := lo.FilterMap(snapshot.Pods, func(pod *corev1.Pod, _ int) (arrival, bool) {
		w, pending := workloadOf[pod]
		return arrival{w, pod}, pending
	})
	slices.SortStableFunc(queue, func(a, b arrival) int { return cmp.Compare(b.priority(), a.priority()) })
	r.reset(view.Nodes, nil, s.random)
	r.drain(context.Background(), queue)
	return lo.Map(r.bound, func(b binding, _ int) Binding { return Binding{b.pod, view.Nodes[b.host].Name} }), nil
}
