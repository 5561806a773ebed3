package verify_test

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

const (
	zone = corev1.LabelTopologyZone
	host = corev1.LabelHostname
	arch = corev1.LabelArchStable
)

// A fixture is a request with a valid plan, for a test to spoil.
//
// Pods a and b share a new node of type small (2 CPUs, amd64) in zone 1, which lists large (4 CPUs, arm64) as an
// option. Pod c is on the running node "old" in zone 2. They are bound in that order. Each asks for 1 CPU
// and has the labels app=web and its name.
type fixture struct {
	binpack.Request
	small, large *instancetype.InstanceType
	catalog      *instancetype.Catalog
	pool         constraints.Pool
	options      []binpack.Option
	a, b, c      *corev1.Pod
	old          *corev1.Node
	plan         *binpack.Plan
	packing      *binpack.Packing
}

func newFixture() *fixture {
	offerings := func(price float64) []instancetype.Offering {
		return []instancetype.Offering{{Zone: "1", Price: price}, {Zone: "2", Price: price}}
	}
	f := &fixture{
		catalog: &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{
			{Name: "small", Labels: map[string]string{arch: "amd64"}, Capacity: list("cpu=2 memory=4Gi"), Offerings: offerings(1)},
			{Name: "large", Labels: map[string]string{arch: "arm64"}, Capacity: list("cpu=4 memory=8Gi"), Offerings: offerings(2)},
		}},
		pool: constraints.Pool{Name: "main"},
		a:    pod("a"), b: pod("b"), c: pod("c"),
		old: &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "old", Labels: map[string]string{zone: "2", arch: "amd64", constraints.LabelPool: "main"}},
			Status:     corev1.NodeStatus{Allocatable: list("cpu=2 memory=4Gi pods=10")},
		},
		plan: &binpack.Plan{
			Cost: 1, LowerBound: 1, Order: []string{"default/a", "default/b", "default/c"},
			Existing: []binpack.Assignment{{Node: "old", Pods: []string{"default/c"}}},
			Packings: []binpack.Packing{{
				NodeSpec: binpack.NodeSpec{Pool: "main", OfferingKey: binpack.OfferingKey{InstanceType: "small", Zone: "1"}},
				Price:    1,
				Options:  []binpack.InstanceTypeOption{{InstanceType: "small", Price: 1}, {InstanceType: "large", Price: 2}},
				Nodes:    []binpack.Node{{Pods: []string{"default/a", "default/b"}}},
			}},
		},
	}
	f.small, f.large, f.packing = &f.catalog.InstanceTypes[0], &f.catalog.InstanceTypes[1], &f.plan.Packings[0]
	f.Pods, f.Nodes = []*corev1.Pod{f.a, f.b, f.c}, []*corev1.Node{f.old}
	return f
}

func (f *fixture) verify() error {
	return binpack.Verify(f.catalog, f.Request, f.plan, append(f.options, binpack.WithPools(f.pool))...)
}

func pairs(text string) map[string]string {
	out := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		out[key] = value
	}
	return out
}

func list(text string) corev1.ResourceList {
	out := corev1.ResourceList{}
	for name, amount := range pairs(text) {
		out[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return out
}

func pod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: pairs("app=web name=" + name)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container("cpu=1")}},
	}
}

func container(requests string) corev1.Container {
	return corev1.Container{Name: "main", Resources: corev1.ResourceRequirements{Requests: list(requests)}}
}

func sidecar(requests string) corev1.Container {
	c := container(requests)
	c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	return c
}

// bind adds a pod to the running node.
func (f *fixture) bind(name, requests string) *corev1.Pod {
	p := pod(name)
	p.Spec.NodeName, p.Spec.Containers[0] = "old", container(requests)
	f.Pods = append(f.Pods, p)
	return p
}

func (f *fixture) daemon(requests, nodeSelector string) *corev1.PodSpec {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "agent"}, Spec: appsv1.DaemonSetSpec{
		Selector: selector("name=agent"),
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: pairs("name=agent")},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{container(requests)}, NodeSelector: pairs(nodeSelector)},
		},
	}}
	f.DaemonSets = append(f.DaemonSets, set)
	return &set.Spec.Template.Spec
}

func (f *fixture) require(key string, operator corev1.NodeSelectorOperator, values ...string) {
	f.pool.Requirements = append(f.pool.Requirements, constraints.Requirement{Key: key, Operator: operator, Values: values})
}

func (f *fixture) order(names string) {
	f.plan.Order = nil
	for name := range strings.FieldsSeq(names) {
		f.plan.Order = append(f.plan.Order, "default/"+name)
	}
}

func (f *fixture) relax(name string) {
	f.plan.Relaxed = append(f.plan.Relaxed, binpack.Relaxation{Pod: "default/" + name, Kind: binpack.RelaxedSpread})
}

func (f *fixture) offerThirdZone() {
	f.large.Offerings = append(f.large.Offerings, instancetype.Offering{Zone: "3", Price: 2})
}

// claim mounts a claim in the pods, and returns it with no volume. Its class provisions anywhere.
func (f *fixture) claim(name string, mode corev1.PersistentVolumeAccessMode, pods ...*corev1.Pod) *corev1.PersistentVolumeClaim {
	f.StorageClasses = []*storagev1.StorageClass{{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Provisioner: scenario.Driver, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: new("disk"), AccessModes: []corev1.PersistentVolumeAccessMode{mode}},
	}
	f.Claims = append(f.Claims, claim)
	for _, p := range pods {
		mount(p, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
	}
	return claim
}

func (f *fixture) volume(name string, mode corev1.PersistentVolumeAccessMode, pods ...*corev1.Pod) *corev1.PersistentVolume {
	volume := scenario.Provision(f.claim(name, mode, pods...))
	f.Volumes = append(f.Volumes, volume)
	return volume
}

func mount(p *corev1.Pod, source corev1.VolumeSource) {
	p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
}

func selector(labels string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: pairs(labels)}
}

func nodeSelector(key string, operator corev1.NodeSelectorOperator, values ...string) *corev1.NodeSelector {
	tests := []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}
	if key == metav1.ObjectNameField {
		return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: tests}}}
	}
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: tests}}}
}

func prefer(p *corev1.Pod, key, value string) {
	p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
		{Weight: 1, Preference: nodeSelector(key, corev1.NodeSelectorOpIn, value).NodeSelectorTerms[0]},
	}}}
}

func want(p *corev1.Pod, key string, operator corev1.NodeSelectorOperator, values ...string) {
	p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nodeSelector(key, operator, values...)}}
}

func spread(p *corev1.Pod, key string) *corev1.TopologySpreadConstraint {
	p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
		{TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector("app=web")},
	}
	return &p.Spec.TopologySpreadConstraints[0]
}

func terms(key string, selectors []string) []corev1.PodAffinityTerm {
	var out []corev1.PodAffinityTerm
	for _, labels := range selectors {
		out = append(out, corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: selector(labels)})
	}
	return out
}

func join(spec *corev1.PodSpec, key string, selectors ...string) {
	spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(key, selectors)}}
}

func avoid(spec *corev1.PodSpec, key, labels string) *corev1.PodAffinityTerm {
	avoided := terms(key, []string{labels})
	spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: avoided}}
	return &avoided[0]
}

func listen(spec *corev1.PodSpec, port corev1.ContainerPort) {
	port.ContainerPort, port.HostPort = 80, 80
	spec.Containers[0].Ports = slices.Concat(spec.Containers[0].Ports, []corev1.ContainerPort{port})
}
