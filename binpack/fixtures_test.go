package binpack_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// amounts takes names and quantities in turn.
func amounts(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range slices.Chunk(pairs, 2) {
		list[corev1.ResourceName(pair[0])] = resource.MustParse(pair[1])
	}
	return list
}

// typeOf has 2 GiB for each core, and is sold on demand in the zones a, b and c.
func typeOf(name string, cores int, price float64) instancetype.InstanceType {
	machine := instancetype.InstanceType{Name: name, Capacity: amounts("cpu", fmt.Sprint(cores), "memory", fmt.Sprintf("%dGi", 2*cores))}
	for _, zone := range []string{"a", "b", "c"} {
		machine.Offerings = append(machine.Offerings, instancetype.Offering{Zone: zone, CapacityType: instancetype.OnDemand, Price: price})
	}
	return machine
}

func catalogOf(types ...instancetype.InstanceType) *instancetype.Catalog {
	return &instancetype.Catalog{InstanceTypes: types}
}

// threeSizes is a catalog in which a core costs a little less on a larger type.
func threeSizes() *instancetype.Catalog {
	return catalogOf(typeOf("small", 2, 0.10), typeOf("medium", 4, 0.19), typeOf("large", 8, 0.36))
}

type podEdit = func(*corev1.Pod)

// podsOf returns the pods default/app-0 and so on, labelled with their app.
func podsOf(app string, n int, cpu string, edits ...podEdit) []*corev1.Pod {
	pods := make([]*corev1.Pod, n)
	for i := range pods {
		pods[i] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprintf("%s-%d", app, i), Labels: map[string]string{"app": app}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: amounts("cpu", cpu)}}}},
		}
		for _, edit := range edits {
			edit(pods[i])
		}
	}
	return pods
}

func asking(name, quantity string) podEdit {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Requests[corev1.ResourceName(name)] = resource.MustParse(quantity)
	}
}

func selecting(key, value string) podEdit {
	return func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{key: value} }
}

func runningOn(node string) podEdit { return func(p *corev1.Pod) { p.Spec.NodeName = node } }

func atPriority(priority int32) podEdit { return func(p *corev1.Pod) { p.Spec.Priority = &priority } }

func holdingPort(port int32) podEdit {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: port, HostPort: port}}
	}
}

func ownApp(p *corev1.Pod) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": p.Labels["app"]}}
}

func spreadOver(key string, action corev1.UnsatisfiableConstraintAction) podEdit {
	return func(p *corev1.Pod) {
		p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints,
			corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: action, LabelSelector: ownApp(p)})
	}
}

func apartBy(key string) podEdit {
	return func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: ownApp(p)}},
		}}
	}
}

// unevenPods are of many sizes that fit together badly, so that the search has work to do.
func unevenPods(sizes, replicas int) []*corev1.Pod {
	var pods []*corev1.Pod
	for i := range sizes {
		pods = append(pods, podsOf(fmt.Sprint("app", i), replicas, fmt.Sprintf("%dm", 300+i*613%3100), asking("memory", fmt.Sprintf("%dMi", 200+i*1777%6500)))...)
	}
	return pods
}

func daemonOf(name, cpu string, edits ...podEdit) *appsv1.DaemonSet {
	pod := podsOf(name, 1, cpu, edits...)[0]
	return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: appsv1.DaemonSetSpec{
		Selector: ownApp(pod), Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}
}

// nodeOf returns a ready node with the given label keys and values.
func nodeOf(name, cpu string, labels ...string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	for pair := range slices.Chunk(labels, 2) {
		node.Labels[pair[0]] = pair[1]
	}
	node.Status.Capacity = amounts("cpu", cpu, "memory", "64Gi", "pods", "110")
	node.Status.Allocatable = node.Status.Capacity.DeepCopy()
	return node
}

func oneOf(key string, values ...string) []constraints.Requirement {
	return []constraints.Requirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}}
}

func specOf(pool, instanceType, zone string) binpack.NodeSpec {
	return binpack.NodeSpec{Pool: pool, OfferingKey: binpack.OfferingKey{InstanceType: instanceType, Zone: zone, CapacityType: instancetype.OnDemand}}
}

// fastPacker packs at EffortFast unless the options say otherwise.
func fastPacker(t *testing.T, catalog *instancetype.Catalog, options ...binpack.Option) *binpack.Packer {
	t.Helper()
	packer, err := binpack.New(catalog, append([]binpack.Option{binpack.WithEffort(binpack.EffortFast)}, options...)...)
	require.NoError(t, err)
	return packer
}

func validPlan(t *testing.T, catalog *instancetype.Catalog, req binpack.Request, options ...binpack.Option) *binpack.Plan {
	t.Helper()
	plan, err := fastPacker(t, catalog, options...).Pack(t.Context(), req)
	require.NoError(t, err)
	require.NoError(t, binpack.Verify(catalog, req, plan, options...))
	return plan
}

func jsonOf[T any](t *testing.T, value T) string {
	t.Helper()
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

// nodesBy counts the new nodes by what key says of their packing.
func nodesBy(plan *binpack.Plan, key func(binpack.Packing) string) map[string]int {
	counts := map[string]int{}
	for _, packing := range plan.Packings {
		counts[key(packing)] += packing.NodeCount()
	}
	return counts
}

func byType(p binpack.Packing) string         { return p.InstanceType }
func byZone(p binpack.Packing) string         { return p.Zone }
func byPool(p binpack.Packing) string         { return p.Pool }
func byCapacityType(p binpack.Packing) string { return p.CapacityType }

func podsOnExisting(plan *binpack.Plan) map[string]int {
	counts := map[string]int{}
	for _, assignment := range plan.Existing {
		counts[assignment.Node] += len(assignment.Pods)
	}
	return counts
}

func optionsOf(packing binpack.Packing) []string {
	var names []string
	for _, option := range packing.Options {
		names = append(names, option.InstanceType)
	}
	return names
}

func requiring(key string, operator corev1.NodeSelectorOperator, values ...string) podEdit {
	return func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}}},
		}}}
	}
}
