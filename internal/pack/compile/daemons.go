package compile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A daemon is the pod that a DaemonSet puts on each of its nodes, or that each kubelet of a pool runs by itself.
type daemon struct {
	name     objectName
	pod      *corev1.Pod
	requests requests
	occupants
	// selector recognises its pods where they have no owner reference.
	selector labels.Selector
	// grownBy names the running pod that shows it to be larger than its template.
	grownBy string
	// pool is set for a static pod.
	pool *pool
}

// daemonTolerations are those that the DaemonSet controller adds.
var daemonTolerations = []corev1.Toleration{
	{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeDiskPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeMemoryPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodePIDPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
}

func (c *Catalog) readDaemons(sets []*appsv1.DaemonSet) ([]*daemon, error) {
	index, err := indexed("daemonSets", sets, func(set *appsv1.DaemonSet) objectName { return nameOf(&set.ObjectMeta) })
	if err != nil {
		return nil, err
	}
	var daemons []*daemon
	for _, name := range slices.SortedFunc(maps.Keys(index), func(a, b objectName) int { return strings.Compare(a.String(), b.String()) }) {
		set := index[name]
		d := &daemon{name: name, selector: labels.Nothing(), occupants: occupants{perNode: true}, pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: name.namespace, Name: name.name, Labels: set.Spec.Template.Labels}, Spec: set.Spec.Template.Spec}}
		spec := &d.pod.Spec
		d.requests, err = requestsOf(d.pod)
		if err = cmp.Or(err, checkNodeAffinity(spec), checkTolerations(spec.Tolerations)); err != nil {
			return nil, fmt.Errorf("DaemonSet %q: spec.template.%w", name, err)
		}
		d.growTo(c.lessons.Daemons[cluster.Workload{Namespace: name.namespace, Kind: "DaemonSet", Name: name.name}])
		if selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector); err == nil && !selector.Empty() {
			d.selector = selector
		}
		spec.Tolerations = slices.Concat(spec.Tolerations, daemonTolerations)
		if spec.HostNetwork {
			spec.Tolerations = append(spec.Tolerations,
				corev1.Toleration{Key: corev1.TaintNodeNetworkUnavailable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		}
		daemons = append(daemons, d)
	}
	return append(daemons, c.staticPods()...), nil
}

// growTo adds what webhooks have added to a running pod, which may be nil. Reading that pod reports any fault in it.
func (d *daemon) growTo(running *corev1.Pod) {
	if running == nil || checkResources(running) != nil {
		return
	}
	cluster.Grow(&d.pod.Spec, &running.Spec)
	if asked, err := requestsOf(d.pod); err == nil && !maps.Equal(asked, d.requests) {
		d.requests, d.grownBy = asked, cluster.Key(running)
	}
}

func (c *Catalog) staticPods() (daemons []*daemon) {
	for _, p := range c.pools {
		for _, static := range lo.FromPtr(c.lessonsOf(p)).StaticPods {
			if asked, err := requestsOf(static.Value); err == nil {
				daemons = append(daemons, &daemon{
					name: nameOf(&static.Value.ObjectMeta), pod: static.Value, requests: asked, pool: p, occupants: occupants{perNode: true},
				})
			}
		}
	}
	return daemons
}

// awaitingStatic returns the pool's offers, and its planned nodes that do not run the pod yet.
func (t *targets) awaitingStatic(d *daemon) bitset.Set {
	set := t.offersIn(d.pool)
	isIt := func(pod *corev1.Pod) bool {
		return cluster.IsStatic(pod) && cluster.StaticKey(pod) == cluster.StaticKey(d.pod)
	}
	for i, n := range t.nodes {
		if n.planned && n.pool == d.pool && !slices.ContainsFunc(n.bound, isIt) {
			set.Add(t.offerCount() + i)
		}
	}
	return set
}

// awaiting returns the targets that the daemon would run on and where its pod has not arrived.
func (t *targets) awaiting(d *daemon) bitset.Set {
	if d.pool != nil {
		return t.awaitingStatic(d)
	}
	set := t.selectedBy(&d.pod.Spec).Keep(t.toleratedBy(d.pod.Spec.Tolerations))
	if name := d.pod.Spec.NodeName; name != "" {
		set.Keep(t.matching(equals(nameKey, name)))
	}
	for i, n := range t.nodes {
		if target := t.offerCount() + i; set.Has(target) && (slices.ContainsFunc(n.unowned, d.made) || slices.Contains(n.daemonSets, d.name)) {
			set.Remove(target)
		}
	}
	return set
}

func (d *daemon) made(pod *corev1.Pod) bool {
	return nameOf(&pod.ObjectMeta).namespace == d.name.namespace && d.selector.Matches(labels.Set(pod.Labels))
}

// noteDaemon records what a pod on or for the node says about which DaemonSets have arrived.
func (n *node) noteDaemon(pod *corev1.Pod) {
	if name := daemonSetOf(pod); name != "" {
		n.daemonSets = append(n.daemonSets, objectName{nameOf(&pod.ObjectMeta).namespace, name})
	} else if len(pod.OwnerReferences) == 0 {
		n.unowned = append(n.unowned, pod)
	}
}
