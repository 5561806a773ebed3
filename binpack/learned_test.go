package binpack_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

const wholeGPU = "nvidia.com/gpu"

var poolP = binpack.WithPools(constraints.Pool{Name: "p"})

// fullMember returns a node of pool p that takes no pod, with more labels.
func fullMember(name, instanceType string, labels ...string) *corev1.Node {
	node := nodeOf(name, "2", append(labels, corev1.LabelInstanceTypeStable, instanceType, constraints.LabelPool, "p", corev1.LabelTopologyZone, "a")...)
	node.Spec.Unschedulable = true
	delete(node.Status.Allocatable, corev1.ResourceCPU)
	return node
}

func reporting(node *corev1.Node, pairs ...string) *corev1.Node {
	maps.Copy(node.Status.Allocatable, amounts(pairs...))
	return node
}

func withGPUs() *instancetype.Catalog {
	catalog := catalogOf(typeOf("gpu1", 8, 1), typeOf("gpu2", 8, 3))
	catalog.InstanceTypes[0].Capacity[wholeGPU], catalog.InstanceTypes[1].Capacity[wholeGPU] = resource.MustParse("1"), resource.MustParse("2")
	return catalog
}

func TestNewNodesHaveTheResourcesOfRunningOnes(t *testing.T) {
	few := catalogOf(typeOf("small", 2, 0.1))
	few.InstanceTypes[0].Capacity[corev1.ResourcePods] = resource.MustParse("10")
	whole, sliced := podsOf("train", 4, "1", asking(wholeGPU, "1")), podsOf("serve", 7, "1", asking("nvidia.com/mig-1g.5gb", "1"))
	for name, c := range map[string]struct {
		catalog     *instancetype.Catalog
		nodes       []*corev1.Node
		pods        []*corev1.Pod
		bought, out int
	}{
		"pod slots":             {few, []*corev1.Node{fullMember("n", "small")}, podsOf("tiny", 60, "1m"), 1, 0},
		"the fewest pod slots":  {few, []*corev1.Node{fullMember("n", "small"), reporting(fullMember("m", "small"), "pods", "30")}, podsOf("tiny", 60, "1m"), 2, 0},
		"time slices":           {withGPUs(), []*corev1.Node{reporting(fullMember("n", "gpu1"), wholeGPU, "4")}, whole, 1, 0},
		"MIG slices":            {withGPUs(), []*corev1.Node{reporting(fullMember("n", "gpu1"), "nvidia.com/mig-1g.5gb", "7")}, sliced, 1, 0},
		"no whole GPU with MIG": {withGPUs(), []*corev1.Node{reporting(fullMember("n", "gpu1"), "nvidia.com/mig-1g.5gb", "7")}, whole, 0, 4},
		"a driver that is down": {withGPUs(), []*corev1.Node{fullMember("n", "gpu1")}, whole, 4, 0},
	} {
		t.Run(name, func(t *testing.T) {
			plan := validPlan(t, c.catalog, binpack.Request{Pods: c.pods, Nodes: c.nodes}, poolP)
			assert.Equal(t, c.bought, plan.NodeCount())
			assert.Len(t, plan.Unschedulable, c.out)
			assert.Equal(t, plan.Cost, validPlan(t, c.catalog, binpack.Request{Pods: c.pods, Samples: c.nodes}, poolP).Cost, "samples teach the same")
		})
	}
}

func TestNewNodesHaveTheLabelsOfRunningOnes(t *testing.T) {
	const automatic = "cloud.google.com/gke-netd-ready"
	for name, c := range map[string]struct {
		key   string
		nodes []*corev1.Node
		want  []string
	}{
		"of two nodes":        {"role", []*corev1.Node{fullMember("n", "large", "role", "x"), fullMember("m", "large", "role", "x")}, []string{"small", "medium", "large"}},
		"of one, by a cloud":  {automatic, []*corev1.Node{fullMember("n", "large", automatic, "x")}, []string{"small", "medium", "large"}},
		"of one, by hand":     {"role", []*corev1.Node{fullMember("n", "large", "role", "x")}, nil},
		"of only some":        {automatic, []*corev1.Node{fullMember("n", "large", automatic, "x"), fullMember("m", "large")}, nil},
		"of their hardware":   {"nvidia.com/gpu.product", []*corev1.Node{fullMember("n", "large", "nvidia.com/gpu.product", "x")}, []string{"large"}},
		"that names the node": {"k8s.io/home", []*corev1.Node{fullMember("x", "large", "k8s.io/home", "x")}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			plan := validPlan(t, threeSizes(), binpack.Request{Pods: podsOf("web", 1, "1", selecting(c.key, "x")), Nodes: c.nodes}, poolP)
			assert.Equal(t, c.want, optionsOf(lo.FirstOrEmpty(plan.Packings)))
		})
	}
}

func TestNewNodesRunWhatRunningOnesDo(t *testing.T) {
	const ready = "kubernetes.azure.com/ebpf-dataplane"
	static := podsOf("proxy", 1, "1", runningOn("n"))
	static[0].Name, static[0].Annotations = "proxy-n", map[string]string{corev1.MirrorPodAnnotationKey: "x"}
	agent := daemonOf("agent", "100m")
	grown := scenario.DaemonPod(daemonOf("agent", "1"), "n")
	for lesson, req := range map[string]binpack.Request{
		"a new node runs the static pod default/proxy, as node n does":                           {Pods: static},
		"DaemonSet default/agent takes more than its template says, as pod default/agent-n does": {Pods: []*corev1.Pod{grown}, DaemonSets: []*appsv1.DaemonSet{agent}},
		"a new node has the label " + ready + "=cilium, as node n does":                          {DaemonSets: []*appsv1.DaemonSet{daemonOf("cni", "1", selecting(ready, "cilium"))}},
	} {
		web := podsOf("web", 1, "1500m")
		req.Pods, req.Nodes = append(req.Pods, web...), []*corev1.Node{fullMember("n", "large", ready, "cilium")}
		plan := validPlan(t, threeSizes(), req, poolP)
		assert.Equal(t, map[string]int{"medium": 1}, nodesBy(plan, byType), lesson)
		assert.Error(t, binpack.Verify(threeSizes(), req, validPlan(t, threeSizes(), binpack.Request{Pods: web}, poolP), poolP), lesson)
		explanation, err := fastPacker(t, threeSizes(), poolP).Explain(t.Context(), req, plan, "default/web-0")
		require.NoError(t, err)
		require.Len(t, explanation.Learned, 1)
		assert.Contains(t, explanation.Learned[0], lesson)
	}
}

func TestALessonOutlastsTheNodeThatAStepRemoves(t *testing.T) {
	nodes := []*corev1.Node{reporting(fullMember("n", "gpu1"), wholeGPU, "4", "cpu", "8")}
	req := binpack.Request{Nodes: nodes, Pods: replicasOf("train", 4, "1", asking(wholeGPU, "1"), runningOn("n"))}
	d := binpack.Disruption{MustGo: []string{"n"}, AllowDowntime: true}
	result, err := fastPacker(t, withGPUs(), poolP).Consolidate(t.Context(), req, d)
	require.NoError(t, err)
	assert.InDelta(t, 1, result.CostAfter, 0)
	assert.NoError(t, binpack.VerifySteps(withGPUs(), req, d, result.Steps, poolP))
}

func TestANodeGroupsNodesLackKarpentersLabel(t *testing.T) {
	group := constraints.Pool{Name: "system", NodeGroup: true, Weight: -1, Labels: map[string]string{"group": "system"}, Members: oneOf("group", "system")}
	pods := slices.Concat(podsOf("karpenter", 1, "2", requiring(constraints.LabelPool, corev1.NodeSelectorOpDoesNotExist)), podsOf("web", 1, "2"))
	assert.Equal(t, map[string]int{"p": 1, "system": 1}, nodesBy(validPlan(t, catalogOf(typeOf("small", 2, 1)), binpack.Request{Pods: pods}, poolP, binpack.WithPools(group)), byPool))
}
