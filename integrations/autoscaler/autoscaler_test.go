package autoscaler_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/cache"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/autoscaler"
	"github.com/nodepack/nodepack/integrations/autoscaler/autoscalertest"
	"github.com/nodepack/nodepack/integrations/autoscaler/simcloud"
)

// still is longer than the loop takes to find its next step.
const still = 6 * time.Second

func TestScalesUpAndDown(t *testing.T) {
	c := autoscalertest.Start(t, instancetype.Builtin())
	deployment := simcloud.Inflate(0)
	c.Create([]*appsv1.Deployment{deployment}, nil)
	_, err := c.Client.PolicyV1().PodDisruptionBudgets(deployment.Namespace).Create(t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "inflate"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: deployment.Spec.Selector, MaxUnavailable: new(intstr.FromString("10%"))},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	c.Autoscaler.Steered = true
	stop := c.RunAutoscaler(c.Autoscaler)

	scale(t, c, 2000)
	c.AwaitRunning(2000)
	promised := 0
	for _, packing := range c.Log.Find("Computed packing of") {
		promised += packing.Nodes
	}
	assert.Len(t, c.Log.Find("Launched instance"), promised)
	assert.Len(t, c.Nodes(), promised)
	c.AssertRulesHold()
	c.AssertNothingLeaked()
	t.Logf("2000 pods: %d nodes for %.4f an hour, where a fresh plan costs %.4f", promised, c.Cost(), freshCost(t, c))

	stop()
	c.Autoscaler.Consolidate = true
	c.Autoscaler.EvictionCost, c.Autoscaler.WaitCost = 1e-6, 1e-6 // so that no saving waits minutes to show that it lasts
	c.RunAutoscaler(c.Autoscaler)
	fewestReady := watchFewestReady(t, c)
	scale(t, c, 200)
	c.AwaitRunning(200)
	goal := 1.05 * freshCost(t, c)
	c.Await("the cost to fall to within 5% of a fresh plan's", func() bool { return c.Log.IsIdle() && c.Cost() <= goal })
	c.AwaitStill(still)

	c.AwaitRunning(200)
	assert.LessOrEqual(t, c.Cost(), goal)
	assert.GreaterOrEqual(t, fewestReady(), 180, "the budget lets a tenth of the pods be down")
	c.AssertRulesHold()
	c.AssertNothingLeaked()
	t.Logf("200 pods: %d nodes for %.4f an hour after %d steps, where a fresh plan costs %.4f; never fewer than %d pods were ready",
		len(c.Nodes()), c.Cost(), len(c.Log.Find("Removed")), freshCost(t, c), fewestReady())
}

func TestReplacesANodeThatMustGoWithoutSteering(t *testing.T) {
	c := autoscalertest.Start(t, instancetype.Builtin())
	c.Create([]*appsv1.Deployment{simcloud.Inflate(30)}, nil)
	c.Autoscaler.Consolidate = true
	c.RunAutoscaler(c.Autoscaler)
	c.AwaitRunning(30)
	cost, old := c.Cost(), c.Nodes()[0].Name

	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "true"}}}`, autoscaler.MustGoAnnotation)
	_, err := c.Client.CoreV1().Nodes().Patch(t.Context(), old, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(t, err)
	c.Await("the node to be removed", func() bool { return len(c.Log.Find("Removed")) > 0 })
	c.AwaitRunning(30)
	c.AwaitStill(time.Second)

	assert.Equal(t, old, c.Log.Find("Terminated instance")[0].Node)
	assert.LessOrEqual(t, c.Cost(), 1.25*cost, "a small node may be bought to part the replicas")
	for _, released := range c.Log.Find("Bound") {
		assert.Zero(t, released.Pods, "the scheduler places them all")
	}
	c.AssertNothingLeaked()
}

func scale(t *testing.T, c *autoscalertest.Cluster, replicas int) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas)
	_, err := c.Client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(t.Context(), "inflate", types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(t, err)
}

// freshCost returns what the cluster's pods would cost if they were packed from nothing.
func freshCost(t *testing.T, c *autoscalertest.Cluster) float64 {
	t.Helper()
	var req binpack.Request
	for _, pod := range c.Pods() {
		pod = pod.DeepCopy()
		pod.Spec.NodeName = ""
		req.Pods = append(req.Pods, pod)
	}
	plan, err := c.Cloud.Packer.Pack(t.Context(), req)
	require.NoError(t, err)
	require.Empty(t, plan.Unschedulable)
	return plan.Cost
}

// watchFewestReady follows every change to pods, so that no dip is missed between two polls.
func watchFewestReady(t *testing.T, c *autoscalertest.Cluster) func() int {
	t.Helper()
	ready := map[cache.ObjectName]bool{}
	var fewest atomic.Int64
	fewest.Store(int64(len(c.Pods())))
	note := func(object any, isReady bool) {
		name, err := cache.DeletionHandlingObjectToName(object)
		assert.NoError(t, err)
		if isReady {
			ready[name] = true
		} else if ready[name] {
			delete(ready, name)
			fewest.Store(min(fewest.Load(), int64(len(ready))))
		}
	}
	changed := func(object any) { note(object, autoscalertest.IsReady(object.(*corev1.Pod))) }
	registration, err := c.Informers.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: changed, UpdateFunc: func(_, object any) { changed(object) }, DeleteFunc: func(object any) { note(object, false) },
	})
	require.NoError(t, err)
	c.Await("the pods to be counted", registration.HasSynced)
	return func() int { return int(fewest.Load()) }
}
