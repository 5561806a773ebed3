package autoscaler_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/autoscaler"
	"github.com/nodepack/nodepack/integrations/autoscaler/autoscalertest"
	"github.com/nodepack/nodepack/integrations/autoscaler/simcloud"
)

// startOnEights runs a steered, consolidating autoscaler with one type of node, which holds eight of the pods.
func startOnEights(t *testing.T, replicas int) *autoscalertest.Cluster {
	t.Helper()
	c := autoscalertest.Start(t, &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{{
		Name:      "eight",
		Capacity:  corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourceMemory: resource.MustParse("32Gi")},
		Offerings: []instancetype.Offering{{Zone: "a", Price: 0.4}},
	}}})
	c.Create([]*appsv1.Deployment{simcloud.Inflate(int32(replicas))}, nil)
	c.Autoscaler.Steered, c.Autoscaler.Consolidate = true, true
	c.Autoscaler.WaitCost = 1e-6 // so that an empty node is not kept for pods to come
	c.RunAutoscaler(c.Autoscaler)
	c.AwaitRunning(replicas)
	return c
}

func podsByNode(c *autoscalertest.Cluster) map[string][]*corev1.Pod {
	return lo.GroupBy(c.Pods(), func(pod *corev1.Pod) string { return pod.Spec.NodeName })
}

func deletionCost(pod *corev1.Pod) int {
	cost, _ := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost]) // none means 0
	return cost
}

// Left to itself, a ReplicaSet takes pods from its most crowded nodes first, and so empties none.
func TestAScaleInEmptiesTheIntendedNodeWithNoEviction(t *testing.T) {
	const replicas = 22
	c := startOnEights(t, replicas)
	require.Len(t, c.Nodes(), 3)

	var intended string
	c.Await("one node's pods to be marked to go first", func() bool {
		pods := c.Pods()
		slices.SortFunc(pods, func(a, b *corev1.Pod) int { return deletionCost(a) - deletionCost(b) })
		intended = pods[0].Spec.NodeName
		count := len(podsByNode(c)[intended])
		elsewhere := func(pod *corev1.Pod) bool { return pod.Spec.NodeName != intended }
		return deletionCost(pods[count-1]) < deletionCost(pods[count]) && !slices.ContainsFunc(pods[:count], elsewhere)
	})
	c.AwaitStill(still)
	for _, node := range c.Nodes() {
		effects := lo.Map(node.Spec.Taints, func(taint corev1.Taint, _ int) corev1.TaintEffect { return taint.Effect })
		assert.NotContains(t, effects, corev1.TaintEffectNoSchedule, "scheduling must go on if the loop dies")
		if node.Name == intended {
			assert.Contains(t, effects, corev1.TaintEffectPreferNoSchedule)
		}
	}
	uid := func(pod *corev1.Pod, _ int) types.UID { return pod.UID }
	staying := lo.Map(lo.Without(c.Pods(), podsByNode(c)[intended]...), uid)

	scale(t, c, len(staying))
	c.Await("the node to be removed", func() bool { return len(c.Log.Find("Removed")) > 0 })
	c.AwaitRunning(len(staying))
	c.AwaitStill(still)

	terminated := c.Log.Find("Terminated instance")
	require.Len(t, terminated, 1)
	assert.Equal(t, intended, terminated[0].Node)
	assert.Zero(t, c.Log.Find("Removed")[0].Pods, "no pod was moved")
	assert.ElementsMatch(t, staying, lo.Map(c.Pods(), uid), "the other pods are the very same")
	c.AssertNothingLeaked()
}

func TestNodesThatAreOutdatedOrHaveADeadlineAreReplaced(t *testing.T) {
	c := startOnEights(t, 16)
	nodes := c.Nodes()
	for i, annotation := range [][2]string{
		{autoscaler.OutdatedAnnotation, "true"},
		{autoscaler.DeadlineAnnotation, time.Now().Add(time.Hour).Format(time.RFC3339)},
	} {
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, annotation[0], annotation[1])
		_, err := c.Client.CoreV1().Nodes().Patch(t.Context(), nodes[i].Name, types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(t, err)
		c.Await("the node to be removed", func() bool { return len(c.Log.Find("Removed")) > i })
		c.AwaitRunning(16)
		assert.Equal(t, nodes[i].Name, c.Log.Find("Terminated instance")[i].Node)
	}
	c.AwaitStill(time.Second)
	assert.Len(t, c.Log.Find("Launched instance"), 4)
	c.AssertNothingLeaked()
}
