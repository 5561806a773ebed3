package verify

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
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
		c.admit(object, set)
		object.Spec.Tolerations = slices.Concat(object.Spec.Tolerations, daemonTolerations(object.Spec.HostNetwork))
		selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
		if err != nil || selector.Empty() {
			selector = labels.Nothing()
		}
		c.daemons = append(c.daemons, &daemon{set: set, selector: selector, pod: c.readPod(object, expected)})
	}
	c.staticPods = map[*corev1.Pod]*pod{}
	for i := range c.in.Pools {
		for _, s := range lo.Slice(c.samplesUp(&c.in.Pools[i]), 0, 1) {
			for _, object := range s.static {
				c.staticPods[object] = c.readPod(object, expected)
			}
		}
	}
}

// admit gives the pod of a template each container and request that its DaemonSet's newest pod has beyond it.
func (c *Cluster) admit(object *corev1.Pod, set *appsv1.DaemonSet) {
	running := lo.Filter(c.evidence().Pods, func(p *corev1.Pod, _ int) bool {
		owner := lo.FromPtr(metav1.GetControllerOfNoCopy(p))
		return owner.Kind == "DaemonSet" && owner.Name == set.Name && namespaceOf(p) == namespaceOf(set) && p.Spec.NodeName != "" && !isFinished(p)
	})
	if len(running) == 0 {
		return
	}
	newest := slices.MinFunc(running, func(a, b *corev1.Pod) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	merge := func(stated, real []corev1.Container) []corev1.Container {
		merged := withOwnResources(lo.UniqBy(slices.Concat(stated, real), func(c corev1.Container) string { return c.Name }))
		for i := range merged {
			other, _ := lo.Find(real, func(c corev1.Container) bool { return c.Name == merged[i].Name })
			asked := lo.Assign(merged[i].Resources.Limits, merged[i].Resources.Requests)
			for name, amount := range amountsOf(lo.Assign(other.Resources.Limits, other.Resources.Requests)) {
				asked[name] = *quantity(name, max(amount, amountsOf(asked)[name]))
			}
			merged[i].Resources.Requests = asked
		}
		return merged
	}
	spec := &object.Spec
	spec.Containers, spec.InitContainers = merge(spec.Containers, newest.Spec.Containers), merge(spec.InitContainers, newest.Spec.InitContainers)
	spec.Overhead = lo.Ternary(spec.Overhead == nil, newest.Spec.Overhead, spec.Overhead)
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
	c.addStaticPods(n)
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
