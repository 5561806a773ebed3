package simulate_test

import (
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

func cpus(quantity string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(quantity), corev1.ResourceMemory: resource.MustParse(quantity + "Gi")}
}

// twoTypes sells 4 CPUs for 3.6 an hour, which is 0.001 a second, and 16 for 12. Spot costs half.
func twoTypes() *instancetype.Catalog {
	typeOf := func(name, size string, price float64) instancetype.InstanceType {
		t := instancetype.InstanceType{Name: name, Capacity: cpus(size)}
		for _, zone := range []string{"a", "b"} {
			t.Offerings = append(t.Offerings,
				instancetype.Offering{Zone: zone, CapacityType: instancetype.OnDemand, Price: price},
				instancetype.Offering{Zone: zone, CapacityType: instancetype.Spot, Price: price / 2})
		}
		return t
	}
	return &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{typeOf("s.small", "4", 3.6), typeOf("l.large", "16", 12)}}
}

func service(name, size string, edits ...func(*simulate.Workload)) simulate.Workload {
	w := simulate.Workload{Name: name, Template: corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: cpus(size)}}}},
	}}
	for _, edit := range edits {
		edit(&w)
	}
	return w
}

func spreadOverZones(w *simulate.Workload) {
	w.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector: &metav1.LabelSelector{MatchLabels: w.Template.Labels},
	}}
}

func asJob(w *simulate.Workload) { w.Job = true }

func scale(workload string, replicas int) simulate.Event {
	return simulate.Event{Workload: workload, Replicas: &replicas}
}

func packingOf(zone, capacityType string) binpack.Packing {
	offering := binpack.OfferingKey{InstanceType: "s.small", Zone: zone, CapacityType: capacityType}
	return binpack.Packing{NodeSpec: binpack.NodeSpec{Pool: "default", OfferingKey: offering}, Nodes: make([]binpack.Node, 1)}
}

// A bench is a cluster with no autoscaler: the test makes the calls.
type bench struct {
	*simulate.Cluster
	t *testing.T
}

func newBench(t *testing.T, day simulate.Day) bench {
	t.Helper()
	c, err := simulate.New(simulate.Config{Catalog: twoTypes(), Day: day})
	require.NoError(t, err)
	return bench{c, t}
}

// withNodes returns a cluster that has the workloads, and a ready small node in each of the zones.
func withNodes(t *testing.T, zones []string, workloads ...simulate.Workload) bench {
	t.Helper()
	b := newBench(t, simulate.Day{Workloads: workloads})
	for _, zone := range zones {
		b.launch(packingOf(zone, instancetype.OnDemand))
	}
	b.pass(61 * time.Second)
	return b
}

func (b bench) launch(packing binpack.Packing) string {
	b.t.Helper()
	nodes, err := b.Launch(b.t.Context(), packing)
	require.NoError(b.t, err)
	return nodes[0].Name
}

func (b bench) pass(d time.Duration) {
	b.t.Helper()
	require.NoError(b.t, b.Run(b.t.Context(), nil, d))
}

// do applies events, and lets so many seconds pass.
func (b bench) do(seconds int, events ...simulate.Event) {
	b.t.Helper()
	require.NoError(b.t, b.Apply(events...))
	b.pass(time.Duration(seconds) * time.Second)
}

func (b bench) pods(test func(*corev1.Pod) bool) []string {
	return lo.FilterMap(b.Snapshot().Pods, func(pod *corev1.Pod, _ int) (string, bool) { return pod.Name, test(pod) })
}

func (b bench) ready() []string { return b.pods(cluster.PodReady) }

func (b bench) pod(name string) *corev1.Pod {
	pod, _ := lo.Find(b.Snapshot().Pods, func(pod *corev1.Pod) bool { return pod.Name == name })
	return pod
}

func (b bench) report() *simulate.Report {
	b.t.Helper()
	report, err := b.Report(b.t.Context())
	require.NoError(b.t, err)
	return report
}

func isLive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil }
