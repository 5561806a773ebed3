package benchmarks

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// An input is all that goes into a plan.
type input struct {
	catalog *instancetype.Catalog
	pools   []constraints.Pool
	binpack.Request
}

// A dimension is one way in which a request can be large. Its grow function adds n of that to an empty input.
type dimension struct {
	name string
	size int
	grow func(g *synth.Generator, in *input, n int)
}

var dimensions = []dimension{
	{"replicas", 2000, func(g *synth.Generator, in *input, n int) { in.Request = g.Request(g.Services(n)) }},
	{"sizes", 500, func(g *synth.Generator, in *input, n int) { in.Request = g.Request(g.Distinct(n)) }},
	{"spread-groups", 200, func(g *synth.Generator, in *input, n int) { in.Pods = services(g, n, apartEverywhere, nil) }},
	{"preferences", 200, func(g *synth.Generator, in *input, n int) { in.Pods = services(g, n, preferablyApart, nil) }},
	{"namespaces", 200, func(g *synth.Generator, in *input, n int) {
		for i := range n {
			a := g.Service()
			a.Name, a.Replicas, a.Rules = "web", 3, []synth.Rule{apartEverywhere}
			for _, pod := range g.Pods(a) {
				pod.Namespace, in.Pods = fmt.Sprint("tenant-", i), append(in.Pods, pod)
			}
		}
	}},
	{"priorities", 200, func(g *synth.Generator, in *input, n int) {
		in.Pods = services(g, n, nil, func(i int, pod *corev1.Pod) { pod.Spec.Priority = new(int32(i)) })
	}},
	{"host-ports", 200, func(g *synth.Generator, in *input, n int) {
		in.Pods = services(g, n, nil, func(i int, pod *corev1.Pod) { pod.Spec.Containers[0].Ports[0].HostPort = int32(1 + i) })
	}},
	{"volumes", 200, func(g *synth.Generator, in *input, n int) {
		in.Pods = services(g, n, nil, func(_ int, pod *corev1.Pod) {
			zone := synth.Pick(g, zones...)
			for range 4 {
				in.mount(pod, corev1.LabelTopologyZone, zone)
			}
		})
	}},
	{"running-nodes", 100, func(g *synth.Generator, in *input, n int) {
		in.run(g, n)
		in.Pods = append(in.Pods, services(g, 3*n, apartEverywhere, nil)...)
	}},
	{"full-cluster", 100, func(g *synth.Generator, in *input, n int) {
		in.run(g, n)
		in.Pods = append(in.Pods, services(g, 3*n, apartEverywhere, nil)...)
		in.pools[0].Limits = corev1.ResourceList{corev1.ResourceCPU: {}}
	}},
	{"local-volumes", 100, func(g *synth.Generator, in *input, n int) {
		in.run(g, n)
		for _, pod := range services(g, n/2, nil, nil) {
			in.mount(pod, corev1.LabelHostname, synth.Pick(g, in.Nodes...).Name)
			in.Pods = append(in.Pods, pod)
		}
	}},
	{"pools", 10, func(g *synth.Generator, in *input, n int) {
		usual := in.pools[0]
		in.pools = nil
		for i := range n {
			team, pool := fmt.Sprint("team-", i), usual
			pool.Name, pool.Labels = team, map[string]string{"team": team}
			pool.Taints = []corev1.Taint{{Key: "team", Value: team, Effect: corev1.TaintEffectNoSchedule}}
			pool.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1000")}
			in.pools = append(in.pools, pool)
			in.Pods = append(in.Pods, services(g, 10, synth.OverZones, func(_ int, pod *corev1.Pod) {
				pod.Spec.NodeSelector = map[string]string{"team": team}
				pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: "team", Value: team})
			})...)
		}
	}},
	{"daemonsets", 10, func(g *synth.Generator, in *input, n int) {
		in.Request = g.Request(g.Web(1000))
		for i := range n {
			set := synth.DaemonSet(fmt.Sprint("agent-", i), 5, 16)
			set.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelInstanceTypeStable: synth.Pick(g, in.catalog.InstanceTypes...).Name}
			in.DaemonSets = append(in.DaemonSets, set)
		}
	}},
	{"instance-types", 1000, func(g *synth.Generator, in *input, n int) {
		in.catalog, in.Request = catalogOf(n), g.Request(g.Web(1000))
	}},
}

var zones = []string{"us-east-1a", "us-east-1b", "us-east-1c"}

func (d dimension) input(n int) *input {
	in := &input{catalog: instancetype.Builtin(), pools: []constraints.Pool{synth.Pool("default")}}
	d.grow(synth.New(1), in, n)
	return in
}

func (in *input) options(more ...binpack.Option) []binpack.Option {
	return append([]binpack.Option{binpack.WithPools(in.pools...)}, more...)
}

// services returns the pods of n small apps. edit, if set, is given each pod and the number of its app.
func services(g *synth.Generator, n int, rule synth.Rule, edit func(int, *corev1.Pod)) []*corev1.Pod {
	var pods []*corev1.Pod
	for i := range n {
		a := g.Service()
		a.Replicas, a.MilliCPU, a.MemoryMi = 2+g.IntN(5), min(a.MilliCPU, 2000), min(a.MemoryMi, 4096)
		if rule != nil {
			a.Rules = []synth.Rule{rule}
		}
		for _, pod := range g.Pods(a) {
			if pods = append(pods, pod); edit != nil {
				edit(i, pod)
			}
		}
	}
	return pods
}

func apartEverywhere(spec *corev1.PodSpec, own *metav1.LabelSelector) {
	synth.OverZones(spec, own)
	synth.OnePerNode(spec, own)
}

func preferablyApart(spec *corev1.PodSpec, own *metav1.LabelSelector) {
	synth.OverZones(spec, own)
	spec.TopologySpreadConstraints[0].WhenUnsatisfiable = corev1.ScheduleAnyway
	spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
			{Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: own}},
		},
	}}
}

// run adds n nodes of 16 cores, about half used by services whose replicas stand on nodes in a row, and so in all zones.
func (in *input) run(g *synth.Generator, n int) {
	for i := range n {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: map[string]string{
			corev1.LabelHostname: fmt.Sprint("node-", i), corev1.LabelTopologyZone: zones[i%len(zones)], corev1.LabelArchStable: "amd64",
			corev1.LabelInstanceTypeStable: "m6i.4xlarge", constraints.LabelCapacityType: instancetype.OnDemand, constraints.LabelPool: "default",
		}}}
		node.Status.Allocatable = synth.Resources(15_890, 57<<10)
		node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("234")
		in.Nodes = append(in.Nodes, node)
	}
	for i, pod := range services(g, 5*n/2, apartEverywhere, nil) {
		pod.Spec.NodeName, pod.Status = in.Nodes[i%(n-n%len(zones))].Name, corev1.PodStatus{Phase: corev1.PodRunning}
		in.Pods = append(in.Pods, pod)
	}
}

// mount gives a pod a bound volume that only nodes with a label can reach.
func (in *input) mount(pod *corev1.Pod, key, value string) {
	name := fmt.Sprint("data-", len(in.Claims))
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}}
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	volume := scenario.Provision(claim)
	volume.Spec.CSI.Driver = "ebs.csi.aws.com"
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
	}}}}
	in.Claims, in.Volumes = append(in.Claims, claim), append(in.Volumes, volume)
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
	}})
}

func TestDimensionsPackValidly(t *testing.T) {
	for _, d := range dimensions {
		in := d.input(max(2, d.size/10))
		packer, err := binpack.New(in.catalog, in.options(binpack.WithEffort(binpack.EffortFast))...)
		require.NoError(t, err, d.name)
		plan, err := packer.Pack(t.Context(), in.Request)
		require.NoError(t, err, d.name)
		assert.NotEmpty(t, plan.Order, d.name)
		assert.NoError(t, binpack.Verify(in.catalog, in.Request, plan, in.options(binpack.WithMaxOptions(2))...), d.name)
	}
}
