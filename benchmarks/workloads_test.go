package benchmarks

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// wideCatalog has as many types as a whole AWS region.
func wideCatalog() *instancetype.Catalog { return catalogOf(1345) }

// catalogOf returns so many types, which are the first built-in ones or all of them with variants at other prices.
func catalogOf(types int) *instancetype.Catalog {
	const familyLabel = "karpenter.k8s.aws/instance-family"
	g, catalog := newGenerator(1), instancetype.Builtin()
	builtin := len(catalog.InstanceTypes)
	markups := map[string]float64{}
	for i := builtin; i < types; i++ {
		t := catalog.InstanceTypes[i%builtin]
		family, size, _ := strings.Cut(t.Name, ".")
		family += fmt.Sprint("-v", i/builtin)
		if markups[family] == 0 {
			markups[family] = 0.95 + 0.5*g.Float64()
		}
		t.Name, t.Labels, t.Offerings = family+"."+size, maps.Clone(t.Labels), slices.Clone(t.Offerings)
		t.Labels[familyLabel] = family
		for o := range t.Offerings {
			t.Offerings[o].Price = math.Round(t.Offerings[o].Price*markups[family]*1e4) / 1e4
		}
		catalog.InstanceTypes = append(catalog.InstanceTypes, t)
	}
	catalog.InstanceTypes = catalog.InstanceTypes[:types]
	return catalog
}

// usualPool is the one that operators tend to start from.
func usualPool() constraints.Pool {
	return constraints.Pool{Name: "default", Requirements: []constraints.Requirement{
		{Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"amd64"}},
		{Key: "karpenter.k8s.aws/instance-category", Operator: corev1.NodeSelectorOpIn, Values: []string{"c", "m", "r"}},
	}}
}

func options(effort binpack.Effort) []binpack.Option {
	return []binpack.Option{binpack.WithEffort(effort), binpack.WithPools(usualPool())}
}

// A workload gives its next app, and how many replicas that has.
type workload func(g *generator) (app, int)

func inflate(*generator) (app, int) { return app{milliCPU: 1000}, math.MaxInt }

// web has the round sizes that people type. Most services are small, and a few have hundreds of replicas.
func web(g *generator) (app, int) {
	cpu := pick[int64](g, 100, 100, 250, 250, 500, 500, 1000, 1000, 2000, 4000)
	return app{milliCPU: cpu, memoryMi: cpu * pick[int64](g, 1, 2, 2, 4, 4, 8) * 1024 / 1000, stateful: g.IntN(8) == 0}, int(math.Pow(200, g.Float64())) + 1
}

func batch(g *generator) (app, int) {
	cores := pick[int64](g, 1, 2, 2, 4, 4, 8, 16, 30)
	return app{milliCPU: cores * 1000, memoryMi: cores * 1024 * (1 + g.Int64N(8))}, 1 + g.IntN(100)
}

// distinct gives every pod its own size, as a vertical autoscaler does.
func distinct(g *generator) (app, int) {
	return app{milliCPU: 50 + g.Int64N(1500), memoryMi: 64 + g.Int64N(6000)}, 1
}

// ruled is web where a third of the services spread over zones, and another third keep their replicas on different nodes.
func ruled(g *generator) (app, int) {
	a, replicas := web(g)
	switch g.IntN(3) {
	case 0:
		a.rules = spreadOverZones
	case 1:
		a.rules, replicas = onePerNode, min(replicas, 30)
	}
	return a, replicas
}

func spreadOverZones(spec *corev1.PodSpec, own *metav1.LabelSelector) {
	spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: own,
	}}
}

func onePerNode(spec *corev1.PodSpec, own *metav1.LabelSelector) {
	spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: own}},
	}}
}

// request returns so many pending pods of a workload, in no order, and the usual DaemonSets.
func (g *generator) request(next workload, pods int) binpack.Request {
	req := binpack.Request{DaemonSets: []*appsv1.DaemonSet{daemonSet("cni", 50, 64), daemonSet("kube-proxy", 100, 64), daemonSet("logs", 100, 256)}}
	for len(req.Pods) < pods {
		a, replicas := next(g)
		a.name = "app-" + g.suffix()
		req.Pods = append(req.Pods, g.pods(a, min(replicas, pods-len(req.Pods)))...)
	}
	g.Shuffle(pods, func(i, j int) { req.Pods[i], req.Pods[j] = req.Pods[j], req.Pods[i] })
	return req
}

// busyCluster returns nodes of 32 cores that each run 30 web pods, and 100 pods that are pending.
func busyCluster(tb testing.TB, packer *binpack.Packer, nodes int) binpack.Request {
	const podsPerNode = 30
	g := newGenerator(1)
	req := g.request(func(g *generator) (app, int) {
		a, replicas := web(g)
		a.milliCPU, a.memoryMi = min(a.milliCPU, 1000), min(a.memoryMi, 3584) // so that any 30 fit
		return a, replicas
	}, nodes*podsPerNode)
	for i := range nodes {
		offering := binpack.OfferingKey{InstanceType: "m6i.8xlarge", Zone: "us-east-1" + "abc"[i%3:][:1], CapacityType: instancetype.OnDemand}
		node, err := packer.Template(fmt.Sprint("node-", i), binpack.NodeSpec{Pool: "default", OfferingKey: offering})
		require.NoError(tb, err)
		req.Nodes = append(req.Nodes, node)
	}
	for i, pod := range req.Pods {
		pod.Spec.NodeName, pod.Status.Phase = req.Nodes[i%nodes].Name, corev1.PodRunning
		pod.Status.Conditions[0].Status, pod.Status.Conditions[0].Reason = corev1.ConditionTrue, ""
		container := &pod.Spec.Containers[0]
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: container.Name, Image: container.Image, Ready: true, Started: new(true),
			State:     corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp}},
			Resources: container.Resources.DeepCopy(), AllocatedResources: container.Resources.Requests.DeepCopy(),
		}}
	}
	req.Pods = append(req.Pods, g.request(func(g *generator) (app, int) {
		a, _ := ruled(g)
		return a, 10
	}, 100).Pods...)
	return req
}

// The benchmarks would mean nothing on input that changes between runs, or with plans that are not valid.
func TestWorkloadsAreSeededAndPackValidly(t *testing.T) {
	catalog := wideCatalog()
	assert.Equal(t, catalog, wideCatalog())
	packer, err := binpack.New(catalog, options(binpack.EffortFast)...)
	require.NoError(t, err)

	requests := map[string]binpack.Request{"busy": busyCluster(t, packer, 3)}
	for _, c := range cases {
		requests[c.name] = newGenerator(1).request(c.workload, 200)
		assert.Equal(t, requests[c.name], newGenerator(1).request(c.workload, 200))
	}
	for name, req := range requests {
		assert.NoError(t, binpack.Verify(catalog, req, placeAll(t, packer, req), options(binpack.EffortFast)...), name)
	}
}
