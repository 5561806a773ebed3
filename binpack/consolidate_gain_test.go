package binpack_test

import (
	"fmt"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

func TestAPriceOnMovesLeavesDearSavings(t *testing.T) {
	c := newRunningCluster(t)
	c.node("few", "old-8", 8)
	c.node("many", "old-8", 1, 1, 1, 1, 1, 1, 1, 1)
	c.EvictionCost = 1
	result := c.consolidate()
	require.Len(t, result.Steps, 1)
	assert.Equal(t, []string{"few"}, result.Steps[0].Remove)
	assert.Equal(t, binpack.KeptNoSaving, keptCauses(result)["many"])
}

func TestPricedWavesLevelASpreadFirst(t *testing.T) {
	c := newRunningCluster(t)
	c.node("crowded", "old-8", 1, 1, 1)
	c.node("other", "2", 1).Labels[corev1.LabelTopologyZone] = "b"
	for _, pod := range c.Pods {
		spreadOver(corev1.LabelTopologyZone, corev1.DoNotSchedule)(pod)
	}
	c.budget(1)
	c.EvictionCost, c.Protected = 0.1, []string{"other"}
	result := c.consolidate()
	require.Len(t, result.Steps, 1)
	first := lo.Filter(result.Steps[0].Moves, func(m binpack.Move, _ int) bool { return m.Wave == 0 })
	require.Len(t, first, 1)
	assert.Equal(t, "other", first[0].To)
}

func TestAPricedStepIsChargedForThePodsThatTheSchedulerWouldStrand(t *testing.T) {
	c := newRunningCluster(t)
	c.node("left", "8", 4)
	c.node("right", "8", 4)
	c.node("old", "old-8", 3, 1, 1, 1, 1, 1) // the small pods may spread out before the large one comes
	c.Protected, c.Autoscaled = []string{"left", "right"}, true
	steps := func(perPod float64, options ...binpack.Option) []binpack.Step {
		c.EvictionCost = perPod
		result, err := fastPacker(t, c.catalog, options...).Consolidate(t.Context(), c.Request, c.Disruption)
		require.NoError(t, err)
		return result.Steps
	}
	assert.Len(t, steps(1.9), 1)
	assert.Empty(t, steps(1.9, binpack.WithUnsteered()))
	cheap := steps(0.1, binpack.WithUnsteered())
	require.Len(t, cheap, 1)
	assert.Empty(t, cheap[0].Launch, "no margin is bought")

	c.Autoscaled = false
	for _, step := range steps(0.1, binpack.WithUnsteered()) {
		assert.NotEmpty(t, step.Launch, "nobody would buy for the large pod")
	}
}

func TestStepsUnderABudgetFillNoNodeThatGoesLater(t *testing.T) {
	c := newRunningCluster(t)
	for i := range 8 {
		c.node(fmt.Sprint("old-", i), "old-8", 2, 2)
	}
	for _, pod := range c.Pods {
		asking("memory", "16Gi")(pod)
	}
	c.budget(2)
	result := c.consolidate()
	moves := lo.FlatMap(result.Steps, func(s binpack.Step, _ int) []binpack.Move { return s.Moves })
	assert.Empty(t, lo.FindDuplicatesBy(moves, func(m binpack.Move) string { return m.Pod }))
	assert.InDelta(t, 32, result.CostAfter, 1e-9)
}

// builtinCluster is on the built-in catalog and its default pool.
func builtinCluster(t *testing.T, pools ...constraints.Pool) (c *runningCluster, node func(name, instanceType string, pods ...*corev1.Pod)) {
	c = &runningCluster{t: t, catalog: instancetype.Builtin(), pools: append(pools, constraints.DefaultAWSPool())}
	packer := fastPacker(t, c.catalog, binpack.WithPools(c.pools...))
	return c, func(name, instanceType string, pods ...*corev1.Pod) {
		for _, pool := range c.pools {
			spec := specOf(pool.Name, instanceType, "us-east-1a")
			spec.CapacityType = instancetype.OnDemand
			if node, err := packer.Template(name, spec); err == nil {
				c.Nodes, c.Pods = append(c.Nodes, node), append(c.Pods, pods...)
				return
			}
		}
		require.Fail(t, "no pool has "+instanceType)
	}
}

func ownedBy(owner string, pod *corev1.Pod) *corev1.Pod {
	pod.Labels["app"], pod.OwnerReferences[0].Name = owner, owner+"-v1"
	return pod
}

func TestAStepHoldsNoNodeThatAddsNothing(t *testing.T) {
	c, node := builtinCluster(t)
	for i := range 20 {
		name := fmt.Sprint("alone-", i)
		pod := webReplica(name, name, 2)
		apartBy(corev1.LabelHostname)(pod)
		node(name, "c6a.xlarge", pod)
	}
	node("dear", "m5.2xlarge", ownedBy("other", webReplica("other", "dear", 3)))
	for _, cost := range []float64{0, 1e-9} {
		c.EvictionCost, c.MaxSteps = cost, 1
		steps := c.consolidate().Steps
		require.Len(t, steps, 1)
		assert.Equal(t, []string{"dear"}, steps[0].Remove)
		assert.InDelta(t, 0.231, steps[0].Saving, 1e-9)
	}
}

func TestNodesWithOtherAcceleratorsHideNoSaving(t *testing.T) {
	const neuron = "aws.amazon.com/neuron"
	for _, count := range []int{8, 16, 40} {
		c, node := builtinCluster(t, constraints.Pool{
			Name: "inference", Requirements: oneOf("karpenter.k8s.aws/instance-family", "inf1"),
			Taints: []corev1.Taint{{Key: neuron, Effect: corev1.TaintEffectNoSchedule}},
		})
		for i := range count {
			name := fmt.Sprint("neuron-", i)
			pod := ownedBy("model", webReplica(name, name, 1))
			asking(neuron, "1")(pod)
			pod.Spec.Tolerations = []corev1.Toleration{{Key: neuron, Operator: corev1.TolerationOpExists}}
			node(name, "inf1.xlarge", pod)
		}
		node("dear", "m5.xlarge", webReplica("web", "dear", 1))
		c.MaxSteps = 1
		result := c.consolidate()
		require.Len(t, result.Steps, 1, result.Kept)
		assert.Contains(t, result.Steps[0].Remove, "dear")
	}
}

func TestANodeIsNotReplacedByItsLike(t *testing.T) {
	c := newRunningCluster(t)
	for i := range 12 {
		c.node(fmt.Sprint("old-", i), "old-8", 4)
	}
	c.node("apart", "2", 1).Labels[corev1.LabelTopologyZone] = "b"
	selecting(corev1.LabelTopologyZone, "b")(c.Pods[12])
	c.EvictionCost = 1e-9
	result := c.consolidate()
	assert.Equal(t, 50.0, result.CostAfter)
	assert.Contains(t, keptCauses(result), "apart")
}

func TestTheLoopsMarksAreNoReasonToBuy(t *testing.T) {
	c := newRunningCluster(t)
	c.node("marked", "8", 2).Spec.Taints = []corev1.Taint{{Key: "nodepack/avoid-1", Effect: corev1.TaintEffectPreferNoSchedule}}
	c.Pods = append(c.Pods, webReplica("new", "", 1))
	assert.Zero(t, c.pack().NodeCount())
	c.Nodes[0].Spec.Taints[0].Key = "example.com/avoid"
	assert.Equal(t, 1, c.pack().NodeCount(), "anyone else's is a preference")
}
