package binpack_test

import (
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

func TestRoomKeptForPodsIsBoughtAndNeverListed(t *testing.T) {
	c := newRunningCluster(t)
	c.node("full", "4", 4)
	c.Headroom = []*corev1.Pod{webReplica("room", "", 2)}
	plan := c.pack()
	assert.Equal(t, map[string]int{"2": 1}, nodesBy(plan, byType))
	assert.Zero(t, plan.PodCount()+len(plan.Order)+len(plan.Unschedulable)+len(plan.Relaxed))

	c.node("spare", "2")
	c.node("needless", "4")
	c.Protected = []string{"full"}
	assert.Zero(t, c.pack().NodeCount())
	result := c.consolidate()
	assert.Equal(t, 6.0, result.CostAfter)
	assert.Contains(t, result.Kept[1].Reason, "spare room")

	c.Headroom = []*corev1.Pod{webReplica("vast", "", 99)}
	require.Len(t, c.pack().Relaxed, 1)
	assert.Equal(t, "default/vast", c.pack().Relaxed[0].Pod)
}

func TestSurvivalSharesSlackAndCopiesNoCluster(t *testing.T) {
	req := binpack.Request{Pods: podsOf("web", 48, "1")}
	plain := validPlan(t, threeSizes(), req)
	for domain, most := range map[binpack.Domain]float64{binpack.DomainNode: 1.35, binpack.DomainZone: 1.75} {
		plan := validPlan(t, threeSizes(), req, binpack.WithSurvive(domain))
		assert.Empty(t, plan.Relaxed, domain)
		assert.Greater(t, plan.Cost, plain.Cost, domain)
		assert.LessOrEqual(t, plan.Cost, most*plain.Cost, domain)
		assert.LessOrEqual(t, plan.LowerBound, plain.Cost, domain)
	}
}

func TestASpareNodeIsAsSmallAsTheRunningOnesOfItsType(t *testing.T) {
	c := newRunningCluster(t)
	c.node("worn", "2", 0).Status.Allocatable = amounts("cpu", "1", "memory", "1Gi", "pods", "110")
	c.node("large", "4", 2).Status.Allocatable = amounts("cpu", "2", "memory", "1Gi", "pods", "110")
	plan := validPlan(t, c.catalog, c.Request, binpack.WithSurvive(binpack.DomainNode))
	assert.Equal(t, map[string]int{"4": 1}, nodesBy(plan, byType))
}

func TestAShareThatCannotHoldIsListedAndLeavesNoPodOut(t *testing.T) {
	req := binpack.Request{Pods: podsOf("web", 12, "1")}
	plan := validPlan(t, threeSizes(), req, binpack.WithMaxShare(0.1, corev1.LabelTopologyZone))
	assert.Len(t, plan.Order, 12)
	require.Len(t, plan.Relaxed, 1)
	assert.Contains(t, plan.Relaxed[0].Rule, "max-share: ")
}

func TestNodesThatNoSpreadTiesEvenOutTheZones(t *testing.T) {
	req := binpack.Request{Pods: slices.Concat(podsOf("spread", 3, "8", spreadOver(corev1.LabelTopologyZone, corev1.DoNotSchedule)), podsOf("free", 9, "8"))}
	assert.ElementsMatch(t, []int{4, 4, 4}, lo.Values(nodesBy(validPlan(t, threeSizes(), req), byZone)))
}
