package manifest

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/ec2"
	"github.com/nodepack/nodepack/internal/model/units"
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
		served.Insert(cluster.DaemonNode(pod))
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

func newest(pods []*corev1.Pod) *corev1.Pod { return slices.MaxFunc(pods, cluster.ByAge) }

// eksDaemons run on every node of EKS, and are in nobody's chart. They request so many millicores.
var eksDaemons = map[string]int64{"aws-node": 50, "kube-proxy": 100}

// reserveForCloudDaemons adds them to the reserve of the built-in catalog's nodes, unless the input has them or is a dump.
// Auto Mode's nodes run none.
func (r *reader) reserveForCloudDaemons(c *Cluster) {
	autoMode := func(p *nodePool) bool { return p.Spec.Template.Spec.NodeClassRef.Group == groupAutoMode }
	if !strings.HasPrefix(c.Catalog.Source, ec2.Source) || len(c.Nodes) > 0 || len(c.Request.Pods) == 0 || lo.SomeBy(all[*nodePool](r), autoMode) {
		return
	}
	room := map[corev1.ResourceName]int64{}
	for name, milliCPU := range eksDaemons {
		if !slices.ContainsFunc(c.Request.DaemonSets, func(set *appsv1.DaemonSet) bool { return set.Name == name }) {
			room[corev1.ResourceCPU] += milliCPU
			room[corev1.ResourcePods]++
		}
	}
	raised := func(overhead corev1.ResourceList, evenIfUnset bool) corev1.ResourceList {
		overhead = lo.Assign(overhead)
		for name, amount := range room {
			if evenIfUnset || lo.HasKey(overhead, name) {
				overhead[name] = units.Quantity(name, units.Amount(name, overhead[name])+amount)
			}
		}
		return overhead
	}
	c.Catalog = new(*c.Catalog)
	c.Catalog.InstanceTypes = slices.Clone(c.Catalog.InstanceTypes)
	for i := range c.Catalog.InstanceTypes {
		t := &c.Catalog.InstanceTypes[i]
		t.Overhead = raised(t.Overhead, true)
	}
	for _, pool := range c.Pools {
		for name, size := range pool.Sizes {
			pool.Sizes[name] = constraints.Size{Capacity: size.Capacity, Overhead: raised(size.Overhead, false)}
		}
	}
}
