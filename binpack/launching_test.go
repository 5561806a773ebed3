package binpack_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

func launchesOf(plan *binpack.Plan, withPods bool) []binpack.Launch {
	var launches []binpack.Launch
	for _, packing := range plan.Packings {
		for _, node := range packing.Nodes {
			launch := binpack.Launch{Name: fmt.Sprint("new-", len(launches)), NodeSpec: packing.NodeSpec}
			if withPods {
				launch.Pods = node.Pods
			}
			launches = append(launches, launch)
		}
	}
	return launches
}

func TestPackingAgainWithNodesOnTheirWayBuysNothing(t *testing.T) {
	byZone, byHost := spreadOver(corev1.LabelTopologyZone, corev1.DoNotSchedule), spreadOver(corev1.LabelHostname, corev1.DoNotSchedule)
	for name, pods := range map[string][]*corev1.Pod{
		"equal pods":       podsOf("web", 200, "700m"),
		"a few uneven":     unevenPods(6, 2),
		"many uneven":      unevenPods(20, 10),
		"spread":           slices.Concat(podsOf("web", 31, "700m", byZone), podsOf("api", 7, "1500m", byHost), podsOf("db", 3, "3", apartBy(corev1.LabelTopologyZone))),
		"spread and plain": slices.Concat(podsOf("web", 20, "900m", byZone), unevenPods(8, 5)),
		"preferences":      slices.Concat(podsOf("web", 9, "300m", preferablyApart), podsOf("api", 5, "1", preferring(1, corev1.LabelTopologyZone, "c"))),
	} {
		req := binpack.Request{Pods: pods, DaemonSets: []*appsv1.DaemonSet{daemonOf("logs", "100m")}}
		first := validPlan(t, threeSizes(), req)
		for _, withPods := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, launches name their pods: %t", name, withPods), func(t *testing.T) {
				req.Launching = launchesOf(first, withPods)
				again := validPlan(t, threeSizes(), req)
				assert.Zero(t, again.NodeCount(), "after %d nodes", first.NodeCount())
				assert.Empty(t, again.Unschedulable)
				for _, launch := range req.Launching {
					if withPods {
						assert.Contains(t, again.Existing, binpack.Assignment{Node: launch.Name, Pods: launch.Pods})
					}
				}
			})
		}
	}
}

func TestLaunchCountsAsCapacityAndOnceAgainstLimits(t *testing.T) {
	pool := binpack.WithPools(constraints.Pool{Name: "p", Limits: amounts("cpu", "6")})
	launch := binpack.Launch{Name: "n", NodeSpec: specOf("p", "medium", "a")}
	registered, err := fastPacker(t, threeSizes(), pool).Template("n", launch.NodeSpec)
	require.NoError(t, err)
	registered.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}}

	for _, nodes := range [][]*corev1.Node{nil, {registered}} {
		plan := validPlan(t, threeSizes(), binpack.Request{Pods: podsOf("web", 10, "1"), Launching: []binpack.Launch{launch}, Nodes: nodes}, pool)
		assert.Equal(t, map[string]int{"n": 4}, podsOnExisting(plan))
		assert.Equal(t, map[string]int{"small": 1}, nodesBy(plan, byType))
		assert.Len(t, plan.Unschedulable, 4)
	}
}

func TestStartingNodeIsTakenAsItWillBe(t *testing.T) {
	gpu := typeOf("gpu", 4, 1)
	gpu.Capacity = amounts("cpu", "4", "memory", "8Gi", "nvidia.com/gpu", "1")
	startup := []corev1.Taint{{Key: "cni", Effect: corev1.TaintEffectNoSchedule}}
	pool := binpack.WithPools(constraints.Pool{Name: "p", StartupTaints: startup})
	node, err := fastPacker(t, catalogOf(gpu), pool).Template("n", specOf("p", "gpu", "a"))
	require.NoError(t, err)
	require.Empty(t, node.Spec.Taints)
	node.Spec.Taints = startup
	delete(node.Status.Allocatable, "nvidia.com/gpu")
	req := binpack.Request{Pods: podsOf("train", 1, "1", asking("nvidia.com/gpu", "1")), Nodes: []*corev1.Node{node}}
	assert.Equal(t, map[string]int{"n": 1}, podsOnExisting(validPlan(t, catalogOf(gpu), req, pool)))

	node.Labels["karpenter.sh/initialized"] = "true"
	assert.Equal(t, 1, validPlan(t, catalogOf(gpu), req, pool).NodeCount(), "a node that has finished starting is taken as it is")
}

func TestRunningNodesAreFilledFirst(t *testing.T) {
	cordoned := nodeOf("cordoned", "8")
	cordoned.Spec.Unschedulable = true
	plan := validPlan(t, threeSizes(), binpack.Request{
		Pods: slices.Concat(podsOf("web", 7, "1"), podsOf("old", 1, "3", runningOn("n")),
			podsOf("done", 1, "3", runningOn("n"), func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed })),
		Nodes: []*corev1.Node{nodeOf("n", "8"), cordoned},
	})
	assert.Equal(t, map[string]int{"n": 5}, podsOnExisting(plan))
	assert.Equal(t, map[string]int{"small": 1}, nodesBy(plan, byType))
}

func TestPropertyPackingAgainBuysNothing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(seedsOf(200)) {
		s := scenario.Generate(seed, 12)
		first := packScenario(t, s)
		if len(first.Unschedulable) > 0 {
			continue // a second search may find a node for a pod that the first left out
		}
		s.Launching = append(s.Launching, launchesOf(first, true)...)
		for _, kept := range first.Existing {
			if i := slices.IndexFunc(s.Launching, func(l binpack.Launch) bool { return l.Name == kept.Node }); i >= 0 {
				s.Launching[i].Pods = kept.Pods
			} else {
				s.Launching = append(s.Launching, binpack.Launch{Name: kept.Node, Pods: kept.Pods})
			}
		}
		again := packScenario(t, s)
		assert.Zero(t, again.NodeCount(), "seed %d", seed)
		assert.Empty(t, again.Unschedulable, "seed %d", seed)
	}
}
