package forecast

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"
)

// A node is a running node or a template for new ones, before any pending pod binds.
type node struct {
	object      *corev1.Node
	allocatable []int64
	// tenants are the pods that are there, and the DaemonSet pods that will be.
	tenants []*class
	// welcomes has an entry for each taste.
	welcomes []welcome
}

// A welcome is how a node and a class suit each other, whatever else runs.
type welcome struct {
	selected, admitted bool
	// softTaints counts the PreferNoSchedule taints that the class does not tolerate.
	softTaints int16
	// preference sums the weights of the preferred node affinity terms that match.
	preference int32
}

func (m *Model) newNode(object *corev1.Node, tenants []*class) *node {
	n := &node{object: object, allocatable: m.amounts(object.Status.Allocatable), tenants: tenants, welcomes: make([]welcome, len(m.tastes))}
	for i, c := range m.tastes {
		n.welcomes[i] = welcomeOf(c, object)
	}
	for _, daemon := range m.daemons {
		arrived := func(c *class) bool {
			return c.namespace == daemon.namespace && controllerOf(c.pod) == controllerOf(daemon.pod)
		}
		if welcomeOf(daemon, object).admitted && !slices.ContainsFunc(tenants, arrived) {
			n.tenants = append(n.tenants, daemon)
		}
	}
	return n
}

func welcomeOf(c *class, object *corev1.Node) welcome {
	var w welcome
	// A malformed term matches nothing, as in the scheduler.
	w.selected, _ = c.affinity.Match(object)
	w.admitted = w.selected && object.DeletionTimestamp == nil && (!object.Spec.Unschedulable ||
		tolerates(c.pod, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}))
	for _, taint := range object.Spec.Taints {
		switch {
		case tolerates(c.pod, taint):
		case taint.Effect == corev1.TaintEffectPreferNoSchedule:
			w.softTaints++
		default:
			w.admitted = false
		}
	}
	for _, selector := range c.volumes {
		if matches, _ := helpers.MatchNodeSelectorTerms(object, selector); !matches {
			w.admitted = false
		}
	}
	if affinity := c.pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		for _, term := range affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			selector := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term.Preference}}
			if matches, _ := helpers.MatchNodeSelectorTerms(object, selector); matches {
				w.preference += term.Weight
			}
		}
	}
	return w
}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) &&
			(t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
	})
}
