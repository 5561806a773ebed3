package compile

import (
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// The texts of the wishes that [Settings.SpreadOver] and [Settings.Apart] make.
const (
	ReplicasApart = "spread-replicas"
	NotGathered   = "having its replicas in several places"
)

// A ReplicaCap is the most pods of a workload that nodes with one value of a label should hold.
type ReplicaCap struct {
	Key  string
	Most int
}

// A parting is a cap on some replicas, and the text of the wish for it.
type parting struct {
	ReplicaCap
	replicas controller
	text     string
}

// replicasRule wishes, above all that pods prefer, that no domain holds too many of a workload's pods.
var replicasRule = rule{
	key: func(r *request, key []byte, pod *corev1.Pod) []byte {
		if len(r.SpreadOver)+len(r.Apart) == 0 {
			return key
		}
		var owner controller
		if len(r.partings(pod)) > 0 {
			owner = controllerOf(pod)
		}
		return appendStrings(key, owner.Namespace, owner.Kind, owner.Name)
	},
	observer: func(r *request) observer {
		if len(r.SpreadOver)+len(r.Apart) == 0 {
			return nil
		}
		counted := r.countedNodes()
		return func(o *occupants, pod *corev1.Pod) {
			// Of a lingering pod and its successor, only one stays.
			if counted[pod.Spec.NodeName] && !slices.Contains(r.Lingering, pod) {
				o.marks = appendReplicaMarks(o.marks, r.partings(pod))
			}
		}
	},
	constrain: func(d *draft) {
		partings := d.request.partings(d.pod)
		d.marks = appendReplicaMarks(d.marks, partings)
		for i, p := range partings {
			// A wish that cannot come true would take all lesser ones with it.
			if layout := d.layouts.plain(p.Key); d.hasChoice(layout) {
				key := counterKey{about: p.replicas, layout: layout, max: p.Most, soft: true}
				d.wish(d.targets.all, d.counters.add(key, model.CauseTopology, p.replicas, p.replicas), math.MaxInt32-int32(i), p.text)
			}
		}
	},
}

// partings returns the caps on a pod's replicas, the most important first.
func (r *request) partings(pod *corev1.Pod) (partings []parting) {
	if len(r.Apart) > 0 && cluster.IsReplica(pod) {
		service := cluster.ServiceOf(pod)
		for _, limit := range r.Apart[service] {
			partings = append(partings, parting{limit, controller(service), NotGathered})
		}
	}
	for _, key := range r.SpreadOver {
		if owner := controllerOf(pod); r.replicas()[owner] > 1 {
			partings = append(partings, parting{ReplicaCap{key, (r.replicas()[owner] + 1) / 2}, owner, ReplicasApart})
		}
	}
	return partings
}

func appendReplicaMarks(marks []mark, partings []parting) []mark {
	for i, p := range partings {
		if i == 0 || p.replicas != partings[i-1].replicas {
			marks = append(marks, p.replicas)
		}
	}
	return marks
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
