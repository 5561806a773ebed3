package verify

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// A daemon is a DaemonSet. Its one pod stands for those on all nodes.
type daemon struct {
	set      *appsv1.DaemonSet
	selector labels.Selector
	pod      *pod
}

func (c *Cluster) readDaemons() {
	for _, set := range c.in.DaemonSets {
		object := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name + " (DaemonSet)", Labels: set.Spec.Template.Labels},
			Spec:       set.Spec.Template.Spec,
		}
		object.Spec.Tolerations = slices.Concat(object.Spec.Tolerations, daemonTolerations(object.Spec.HostNetwork))
		selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
		if err != nil || selector.Empty() {
			selector = labels.Nothing()
		}
		c.daemons = append(c.daemons, &daemon{set: set, selector: selector, pod: c.readPod(object, expected)})
	}
}

// daemonTolerations are those that the DaemonSet controller adds.
func daemonTolerations(hostNetwork bool) []corev1.Toleration {
	var tolerations []corev1.Toleration
	add := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
		}
	}
	add(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	add(corev1.TaintEffectNoSchedule,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if hostNetwork {
		add(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return tolerations
}

// addDaemons gives the node the pod of each DaemonSet that runs on it, unless that pod is among those known.
func (c *Cluster) addDaemons(n *node, known []*pod) {
	for _, d := range c.daemons {
		only := d.pod.object.Spec.NodeName
		runs := (only == "" || only == n.Name) && d.pod.selects(n.Node) && d.pod.untolerated(n.Spec.Taints) == nil
		if runs && !slices.ContainsFunc(known, d.owns) {
			n.residents = append(n.residents, d.pod)
		}
	}
}

func (d *daemon) owns(p *pod) bool {
	if p.namespace != d.pod.namespace {
		return false
	}
	for _, owner := range p.object.OwnerReferences {
		if owner.Kind == "DaemonSet" {
			return owner.Name == d.set.Name
		}
	}
	return d.selector.Matches(labels.Set(p.object.Labels))
}
