package manifest

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// addDaemonSets adds those in the input, and stand-ins for those of which only pods are given.
func (b *builder) addDaemonSets(pods map[Workload][]*corev1.Pod) error {
	for _, e := range b.entries {
		if set, ok := e.value.(*appsv1.DaemonSet); ok {
			if err := b.admission.admit(set.Namespace, &set.Spec.Template.Spec); err != nil {
				return e.errorf("spec.template.spec.%w", err)
			}
			b.out.Request.DaemonSets = append(b.out.Request.DaemonSets, set)
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(pods), compareWorkloads) {
		if b.byName[id] == nil {
			b.warnings.add(warnNoDaemonSet, id.Namespace+"/"+id.Name)
			b.out.Request.DaemonSets = append(b.out.Request.DaemonSets, inferDaemonSet(id, pods[id], b.out.Request.Nodes))
		}
	}
	return nil
}

// inferDaemonSet takes the newest pod as the template. The controller has replaced that pod's required node affinity
// by its node's name, so the stand-in runs on every new node that its selector and tolerations allow:
// room kept in vain is better than a daemon that does not fit. It is kept off running nodes that have no pod of it.
func inferDaemonSet(id Workload, pods []*corev1.Pod, nodes []*corev1.Node) *appsv1.DaemonSet {
	pod := newest(pods)
	spec := pod.Spec.DeepCopy()
	spec.NodeName = ""
	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	spec.Affinity.NodeAffinity = nil

	served := sets.New[string]()
	for _, pod := range pods {
		served.Insert(daemonNode(pod))
	}
	var unserved []string
	for _, node := range nodes {
		if hostname := node.Labels[corev1.LabelHostname]; hostname != "" && !served.Has(node.Name) {
			unserved = append(unserved, hostname)
		}
	}
	if len(unserved) > 0 {
		spec.Affinity.NodeAffinity = requireLabel(corev1.LabelHostname, corev1.NodeSelectorOpNotIn, unserved...)
	}
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name, UID: controllerOf(pod).UID},
		Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: *spec}},
	}
}

func requireLabel(key string, operator corev1.NodeSelectorOperator, values ...string) *corev1.NodeAffinity {
	return &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}}},
	}}
}

// daemonNode returns the node that a DaemonSet's pod runs on or waits for.
func daemonNode(pod *corev1.Pod) string {
	if pod.Spec.NodeName != "" {
		return pod.Spec.NodeName
	}
	for _, term := range cluster.NodeTerms(&pod.Spec) {
		for _, field := range term.MatchFields {
			if len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

func newest(pods []*corev1.Pod) *corev1.Pod {
	return slices.MaxFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
}
