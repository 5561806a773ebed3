package compile

import (
	"fmt"
	"math"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// ReplicasApart is the text of the wishes that [Settings.SpreadOver] makes.
const ReplicasApart = "spread-replicas"

// replicasRule wishes, above all that pods prefer, that no domain holds more than half of a controller's pods, rounded up.
var replicasRule = rule{
	key: func(r *request, key []byte, pod *corev1.Pod) []byte {
		if len(r.SpreadOver) == 0 {
			return key
		}
		if owner := controllerOf(pod); r.replicas()[owner] > 1 {
			return appendStrings(key, owner.Namespace, owner.Kind, owner.Name)
		}
		return appendStrings(key, "", "", "")
	},
	observer: func(r *request) observer {
		if len(r.SpreadOver) == 0 {
			return nil
		}
		counted := r.countedNodes()
		return func(o *occupants, pod *corev1.Pod) {
			if counted[pod.Spec.NodeName] {
				o.marks = append(o.marks, controllerOf(pod))
			}
		}
	},
	constrain: func(d *draft) {
		if len(d.request.SpreadOver) == 0 {
			return
		}
		owner := controllerOf(d.pod)
		replicas := d.request.replicas()[owner]
		if replicas < 2 {
			return
		}
		d.marks = append(d.marks, owner)
		for i, key := range d.request.SpreadOver {
			// A wish that cannot come true would take all lesser ones with it.
			if layout := d.layouts.plain(key); d.hasChoice(layout) {
				counter := d.counters.add(counterKey{about: owner, layout: layout, max: (replicas + 1) / 2, soft: true}, model.CauseTopology, owner, owner)
				d.wish(d.targets.all, counter, math.MaxInt32-int32(i), ReplicasApart)
			}
		}
	},
}

// A controller marks its pods. The zero value stands for none.
type controller cluster.Workload

func (c controller) String() string {
	return fmt.Sprintf("the pods of %s %s/%s", c.Kind, c.Namespace, c.Name)
}

func controllerOf(pod *corev1.Pod) controller {
	if !cluster.IsReplica(pod) {
		return controller{}
	}
	return controller(cluster.WorkloadOf(pod))
}

// countedNodes says by name whether a node's pods count as replicas.
func (r *request) countedNodes() map[string]bool {
	return lo.SliceToMap(r.nodes, func(n *node) (string, bool) { return n.name, !n.draining })
}

// replicas counts each controller's pods.
func (r *request) replicas() map[controller]int {
	if r.replicaCounts == nil {
		r.replicaCounts = map[controller]int{}
		counted := r.countedNodes()
		for _, pod := range r.Pods {
			if counted[pod.Spec.NodeName] || pod.Spec.NodeName == "" {
				r.replicaCounts[controllerOf(pod)]++
			}
		}
		delete(r.replicaCounts, controller{})
	}
	return r.replicaCounts
}

// hasChoice reports whether the draft's pods could go to more than one domain.
func (d *draft) hasChoice(layout int) bool {
	l, first := &d.layouts.list[layout], int32(-1)
	for target := range d.allowed.All() {
		if l.perNode || (first >= 0 && l.domain(target) >= 0 && l.domain(target) != first) {
			return true
		}
		first = max(first, l.domain(target))
	}
	return false
}
