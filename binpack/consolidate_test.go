package binpack_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// A runningCluster is built node by node. Its types are named for their cores, and cost 1 a core; "old-8" costs 12.
type runningCluster struct {
	t       *testing.T
	catalog *instancetype.Catalog
	pools   []constraints.Pool
	binpack.Request
	binpack.Disruption
}

func newRunningCluster(t *testing.T, pools ...constraints.Pool) *runningCluster {
	offer := func(name string, cores int64, price float64) instancetype.InstanceType {
		return instancetype.InstanceType{
			Name:      name,
			Capacity:  corev1.ResourceList{"cpu": *resource.NewQuantity(cores, resource.DecimalSI), "memory": resource.MustParse("64Gi")},
			Offerings: []instancetype.Offering{{Zone: "a", Price: price}, {Zone: "b", Price: price}},
		}
	}
	catalog := &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{offer("2", 2, 2), offer("4", 4, 4), offer("8", 8, 8), offer("old-8", 8, 12)}}
	if len(pools) == 0 {
		pools = []constraints.Pool{{Name: "default"}}
	}
	return &runningCluster{t: t, catalog: catalog, pools: pools}
}

// node adds a node of the first pool, in zone a, with a pod of each size. The pods are named "NODE-0" and so on.
func (c *runningCluster) node(name, instanceType string, cores ...int64) *corev1.Node {
	packer, err := binpack.New(c.catalog, binpack.WithPools(c.pools...))
	require.NoError(c.t, err)
	node, err := packer.Template(name, binpack.NodeSpec{Pool: c.pools[0].Name, OfferingKey: binpack.OfferingKey{InstanceType: instanceType, Zone: "a"}})
	require.NoError(c.t, err)
	c.Nodes = append(c.Nodes, node)
	for i, size := range cores {
		c.Pods = append(c.Pods, webReplica(fmt.Sprint(name, "-", i), name, size))
	}
	return node
}

func webReplica(name, node string, cores int64) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"app": "web", appsv1.DefaultDeploymentUniqueLabelKey: "v1"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-v1", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{
			Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": *resource.NewQuantity(cores, resource.DecimalSI)}},
		}}},
	}
}

func (c *runningCluster) budget(maxUnavailable int32) {
	c.Budgets = append(c.Budgets, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MaxUnavailable: new(intstr.FromInt32(maxUnavailable))},
	})
}

// consolidate returns a result whose steps have been replayed and verified.
func (c *runningCluster) consolidate() *binpack.Consolidation {
	c.t.Helper()
	result, _, err := consolidateAndReplay(c.t.Context(), c.catalog, c.Request, c.Disruption, binpack.WithPools(c.pools...))
	require.NoError(c.t, err)
	return result
}

func keptCauses(result *binpack.Consolidation) map[string]binpack.KeptCause {
	return lo.SliceToMap(result.Kept, func(k binpack.KeptNode) (string, binpack.KeptCause) { return k.Node, k.Cause })
}

func TestConsolidateMovesTheFewestPods(t *testing.T) {
	c := newRunningCluster(t)
	c.node("busy", "8", 1, 1, 1, 1, 1, 1)
	c.node("idle", "8", 1, 1)
	c.node("full", "8", 4, 4)
	c.node("empty", "4")
	result := c.consolidate()
	require.Len(t, result.Steps, 2)
	assert.Equal(t, binpack.StepEmpty, result.Steps[0].Reason)
	assert.Equal(t, binpack.StepUnderused, result.Steps[1].Reason)
	assert.Equal(t, []binpack.Move{{Pod: "default/idle-0", From: "idle", To: "busy"}, {Pod: "default/idle-1", From: "idle", To: "busy"}}, result.Steps[1].Moves)
	assert.Equal(t, []float64{28, 16}, []float64{result.CostBefore, result.CostAfter})
	assert.Equal(t, map[string]binpack.KeptCause{"busy": binpack.KeptNoSaving, "full": binpack.KeptNoSaving}, keptCauses(result))
}

func TestAStepDoesNotLeanOnTheDaemonPodsOfTheNodesThatItRemoves(t *testing.T) {
	c := newRunningCluster(t)
	c.node("kept", "8", 1)
	c.node("old", "old-8", 1).Labels[corev1.LabelTopologyZone] = "b"
	spreadOver(corev1.LabelTopologyZone, corev1.DoNotSchedule)(c.Pods[1])
	counted := daemonOf("agent", "0", selecting(corev1.LabelTopologyZone, "b"))
	counted.Spec.Template.Labels["app"] = "web"
	c.DaemonSets, c.Protected = append(c.DaemonSets, counted), []string{"kept"}
	for _, step := range c.consolidate().Steps {
		assert.NotEqual(t, "kept", step.Moves[0].To, "zone a would then have two, and zone b none")
	}
}

func TestConsolidateReplacesManyByMany(t *testing.T) {
	c := newRunningCluster(t)
	for i := range 5 {
		c.node(fmt.Sprint("old", i), "old-8", 4, 4)
		c.node(fmt.Sprint("new-", i), "8", 4, 4)
	}
	result := c.consolidate()
	require.Len(t, result.Steps, 1)
	assert.Equal(t, []string{"old0", "old1", "old2", "old3", "old4"}, result.Steps[0].Remove)
	assert.Equal(t, []string{"new-5", "new-6", "new-7", "new-8", "new-9"}, result.Steps[0].NewNodes)
	assert.Equal(t, 80.0, result.CostAfter)

	c.MaxNodesPerStep = 2
	result = c.consolidate()
	assert.Len(t, result.Steps, 3)
	assert.Equal(t, 80.0, result.CostAfter)

	c.MaxSteps = 1
	result = c.consolidate()
	assert.Len(t, result.Steps, 1)
	assert.Equal(t, binpack.KeptUnexamined, keptCauses(result)["old4"])
}

func TestConsolidateSaysWhyANodeStays(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, tc := range map[string]struct {
		change func(*runningCluster)
		cause  binpack.KeptCause
		reason string
	}{
		"protected": {func(c *runningCluster) { c.Protected = []string{"n"} }, binpack.KeptProtected, "caller"},
		"protected and named to go": {
			func(c *runningCluster) { c.Protected, c.MustGo = []string{"n"}, []string{"n"} }, binpack.KeptProtected, "caller",
		},
		"annotated": {
			func(c *runningCluster) {
				c.Nodes[0].Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
			},
			binpack.KeptProtected, "do-not-disrupt",
		},
		"young": {
			func(c *runningCluster) {
				c.Nodes[0].CreationTimestamp.Time, c.Now, c.MinAge = now.Add(-time.Minute), now, time.Hour
			},
			binpack.KeptProtected, "1h",
		},
		"no pool":      {func(c *runningCluster) { delete(c.Nodes[0].Labels, constraints.LabelPool) }, binpack.KeptUnmanaged, "no pool"},
		"unknown pool": {func(c *runningCluster) { c.Nodes[0].Labels[constraints.LabelPool] = "x" }, binpack.KeptUnmanaged, `"x"`},
		"no price":     {func(c *runningCluster) { c.Nodes[0].Labels[corev1.LabelInstanceTypeStable] = "y" }, binpack.KeptUnmanaged, `"y"`},
		"deleting":     {func(c *runningCluster) { c.Nodes[0].DeletionTimestamp = &metav1.Time{Time: now} }, binpack.KeptInFlux, "deleted"},
		"launching": {
			func(c *runningCluster) {
				c.Launching = []binpack.Launch{{Name: "n", NodeSpec: binpack.NodeSpec{Pool: "default", OfferingKey: binpack.OfferingKey{InstanceType: "8", Zone: "a"}}}}
			},
			binpack.KeptInFlux, "launching",
		},
		"awaited":  {func(c *runningCluster) { c.Pods = append(c.Pods, podsOf("late", 1, "6")...) }, binpack.KeptInFlux, "default/late"},
		"bare pod": {func(c *runningCluster) { c.Pods[0].OwnerReferences = nil }, binpack.KeptPod, "default/n-0 has no controller"},
		"budget":   {func(c *runningCluster) { c.budget(0) }, binpack.KeptBudget, "default/web"},
		"tied to its node": {
			func(c *runningCluster) { c.Pods[0].Spec.NodeSelector = map[string]string{corev1.LabelHostname: "n"} }, binpack.KeptNoRoom, "default/n-0",
		},
		"at the limit": {func(c *runningCluster) { c.pools[0].Limits = corev1.ResourceList{"cpu": resource.MustParse("8")} }, binpack.KeptNoRoom, "allows cpu 8"},
		"a lighter pool": {
			func(c *runningCluster) {
				c.pools = []constraints.Pool{{Name: "default", Weight: 1, Limits: corev1.ResourceList{"cpu": resource.MustParse("8")}}, {Name: "overflow"}}
			},
			binpack.KeptNoRoom, `"overflow"`,
		},
		"least size":   {func(c *runningCluster) { c.Pods, c.pools[0].MinNodes = nil, 1 }, binpack.KeptMinNodes, "at least 1"},
		"least saving": {func(c *runningCluster) { c.MinSaving = 6.5 }, binpack.KeptNoSaving, "would cost 2"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newRunningCluster(t)
			c.node("n", "8", 1)
			require.Equal(t, 2.0, c.consolidate().CostAfter, "as it stands, the node is replaced")
			tc.change(c)
			result := c.consolidate()
			assert.Empty(t, result.Steps)
			require.Len(t, result.Kept, 1)
			assert.Equal(t, tc.cause, result.Kept[0].Cause)
			assert.Contains(t, result.Kept[0].Reason, tc.reason)
		})
	}
}

func TestConsolidateFillsProtectedNodesButNotLeavingOnes(t *testing.T) {
	c := newRunningCluster(t)
	c.node("a", "8", 1)
	c.node("b", "8", 1)
	c.node("safe", "8", 1)
	for _, pod := range c.Pods {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	c.Protected = []string{"safe"}
	assert.Equal(t, map[string]binpack.KeptCause{"safe": binpack.KeptProtected}, keptCauses(c.consolidate()))
}

func TestConsolidateKeepsAPoolAtItsLeastSize(t *testing.T) {
	c := newRunningCluster(t, constraints.Pool{Name: "own", MinNodes: 2, Members: []constraints.Requirement{{Key: "group", Operator: corev1.NodeSelectorOpExists}}})
	for i := range 4 {
		node := c.node(fmt.Sprint(i), "8", 1)
		node.Labels["group"] = "own"
		delete(node.Labels, constraints.LabelPool)
	}
	_, after, err := consolidateAndReplay(t.Context(), c.catalog, c.Request, c.Disruption, binpack.WithPools(c.pools...))
	require.NoError(t, err)
	assert.Len(t, after.Nodes, 2)
}

func TestConsolidateDrainsInWavesWhereOneNodeExceedsABudget(t *testing.T) {
	c := newRunningCluster(t)
	c.node("a", "old-8", 1, 1, 1, 1, 1)
	c.budget(2)
	result := c.consolidate()
	require.Len(t, result.Steps, 1)
	assert.ElementsMatch(t, []int{0, 0, 1, 1, 2}, lo.Map(result.Steps[0].Moves, func(m binpack.Move, _ int) int { return m.Wave }))

	together := &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
		{LabelSelector: &metav1.LabelSelector{}, TopologyKey: corev1.LabelHostname},
	}}}
	for _, pod := range c.Pods {
		pod.Spec.Affinity = together
	}
	assert.Equal(t, binpack.KeptBudget, keptCauses(c.consolidate())["a"], "the first wave could not leave its partners")
}

func TestConsolidateKeepsPreferencesThatCanBeKept(t *testing.T) {
	c := newRunningCluster(t)
	c.node("a", "4", 1)
	c.node("b", "8", 1).Labels[corev1.LabelTopologyZone] = "b"
	c.Protected = []string{"b"}
	c.Pods[0].Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
		Weight: 1, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"a"}},
		}},
	}}}}
	assert.Equal(t, 10.0, c.consolidate().CostAfter, "a smaller node in zone a")
	c.pools[0].Limits = corev1.ResourceList{"cpu": resource.MustParse("12")}
	assert.Equal(t, binpack.KeptNoRoom, keptCauses(c.consolidate())["a"])
}

func TestConsolidateReplacesNodesThatMustGo(t *testing.T) {
	c := newRunningCluster(t)
	c.node("sick", "8", 4, 4)
	c.node("worse", "8", 1)
	c.Pods[0].OwnerReferences = nil
	c.Pods[2].Spec.NodeSelector = map[string]string{corev1.LabelHostname: "worse"}
	c.budget(0)
	c.MustGo = []string{"sick", "worse", "long gone"}
	c.Unavailable = []binpack.OfferingKey{{InstanceType: "8"}, {InstanceType: "4"}}
	result := c.consolidate()
	require.Len(t, result.Steps, 1)
	step := result.Steps[0]
	assert.Equal(t, binpack.StepMustGo, step.Reason)
	assert.Equal(t, -4.0, step.Saving)
	assert.Equal(t, []binpack.Move{{Pod: "default/sick-1", From: "sick", To: "new-1"}, {Pod: "default/sick-0", From: "sick", To: "new-1", Wave: 1}}, step.Moves)
	assert.Equal(t, []binpack.Harm{{Pod: "default/sick-0", Kind: binpack.HarmPod, Reason: "has no controller to make it again"}}, step.Harms)
	assert.Equal(t, map[string]binpack.KeptCause{"worse": binpack.KeptNoRoom}, keptCauses(result))
}

func TestConsolidateReplacesAnEmptyNodeThatAPoolNeeds(t *testing.T) {
	c := newRunningCluster(t, constraints.Pool{Name: "default", MinNodes: 3})
	for _, name := range []string{"a", "b", "c"} {
		c.node(name, "2")
	}
	c.MustGo = []string{"a", "b"}
	result := c.consolidate()
	require.Len(t, result.Steps, 1)
	assert.Len(t, result.Steps[0].NewNodes, 2)
	assert.Empty(t, result.Steps[0].Moves)
}

func TestConsolidateRefusesBadInput(t *testing.T) {
	c := newRunningCluster(t)
	packer, err := binpack.New(c.catalog)
	require.NoError(t, err)
	for want, disruption := range map[string]binpack.Disruption{
		"MaxNodesPerStep":       {MaxNodesPerStep: -1},
		"MaxSteps":              {MaxSteps: -1},
		"MinSaving":             {MinSaving: math.NaN()},
		"EvictionCost":          {EvictionCost: -1},
		"MinAge: needs Now":     {MinAge: time.Hour},
		"PodDisruptionBudget 0": {Budgets: []*policyv1.PodDisruptionBudget{nil}},
	} {
		_, err := packer.Consolidate(t.Context(), binpack.Request{}, disruption)
		assert.ErrorContains(t, err, want)
	}
	for _, req := range []binpack.Request{{Pods: []*corev1.Pod{nil}}, {Nodes: []*corev1.Node{nil}}} {
		_, err = packer.Consolidate(t.Context(), req, binpack.Disruption{})
		assert.ErrorContains(t, err, "nil")
	}
}

// A countdownContext ends once its error has been asked for often enough, and so at the same point in every run.
type countdownContext struct {
	context.Context
	left   *int
	cancel context.CancelFunc
}

func (c countdownContext) Err() error {
	if *c.left--; *c.left < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestConsolidateReturnsTheStepsSoFarWhenInterrupted(t *testing.T) {
	c := newRunningCluster(t)
	for i := range 4 {
		c.node(fmt.Sprint(i), "old-8", 8)
	}
	c.MaxNodesPerStep = 1
	whole, partial := c.consolidate(), 0
	for calls := 0; ; calls++ {
		ctx, cancel := context.WithCancel(t.Context())
		result, _, err := consolidateAndReplay(countdownContext{ctx, new(calls), cancel}, c.catalog, c.Request, c.Disruption)
		cancel()
		if err != nil {
			require.ErrorIs(t, err, context.Canceled)
			continue
		}
		assert.Equal(t, whole.Steps[:len(result.Steps)], result.Steps)
		if !result.Interrupted {
			break
		}
		partial++
	}
	assert.Positive(t, partial)
}

func TestConsolidateLogsItsStepsAndNotItsTrials(t *testing.T) {
	c := newRunningCluster(t)
	c.node("a", "8", 1)
	c.node("b", "8", 1, 1)
	c.AllowDowntime = true
	c.Protected, c.LogAttrs = []string{"b"}, []slog.Attr{slog.Int("round", 7)}
	var log bytes.Buffer
	packer, err := binpack.New(c.catalog, binpack.WithLogHandler(slog.NewJSONHandler(&log, nil)))
	require.NoError(t, err)
	log.Reset()
	_, err = packer.Consolidate(t.Context(), c.Request, c.Disruption)
	require.NoError(t, err)

	var lines []string
	for line := range bytes.Lines(log.Bytes()) {
		var r struct {
			Event, Msg, Cause, Reason string
			Round                     int
			Saving, CostAfter         float64
		}
		require.NoError(t, json.Unmarshal(line, &r))
		lines = append(lines, fmt.Sprintln(r.Round, r.Event, r.Msg, cmp.Or(r.Cause, r.Reason), r.Saving+r.CostAfter))
	}
	assert.Equal(t, []string{
		"7 stepComputed Computed step that launches 0 node(s), moves 1 pod(s) and removes 1 node(s) Underused 8\n",
		"7 nodesKept Keeping 1 node(s) Protected 0\n",
		"7 consolidationFinished Finished consolidating  8\n",
	}, lines)
}
