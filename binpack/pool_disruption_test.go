package binpack_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
)

func TestAPoolsDisruptionBlockLimitsTheSteps(t *testing.T) {
	type block = constraints.PoolDisruption
	type budgets = []constraints.NodeBudget
	for name, test := range map[string]struct {
		block
		// widest is the most nodes in one step.
		removed, widest int
	}{
		"none":                {block{}, 7, 4},
		"never":               {block{Policy: constraints.ConsolidateNever}, 0, 0},
		"when empty":          {block{Policy: constraints.ConsolidateWhenEmpty}, 3, 3},
		"a wait":              {block{After: 30 * time.Minute}, 6, 4},
		"a wait that all owe": {block{After: 2 * time.Hour}, 0, 0},
		"no node":             {block{Budgets: budgets{{Nodes: "100%"}, {Nodes: "0"}}}, 0, 0},
		"one node":            {block{Budgets: budgets{{Nodes: "1"}}}, 7, 1},
		"a share, rounded up": {block{Budgets: budgets{{Nodes: "13%"}}}, 7, 2},
		"for one reason":      {block{Budgets: budgets{{Nodes: "0", Reasons: []string{constraints.ReasonUnderutilized}}}}, 3, 3},
		"for drift alone":     {block{Budgets: budgets{{Nodes: "0", Reasons: []string{constraints.ReasonDrifted}}}}, 7, 4},
		"in office hours":     {block{Budgets: budgets{{Nodes: "0", Schedule: "0 9 * * mon-fri", Duration: 8 * time.Hour}}}, 0, 0},
		"at night":            {block{Budgets: budgets{{Nodes: "0", Schedule: "@daily", Duration: 6 * time.Hour}}}, 7, 4},
	} {
		t.Run(name, func(t *testing.T) {
			c := newRunningCluster(t, constraints.Pool{Name: "default", Disruption: test.block})
			for i := range 5 {
				aged(c.node(fmt.Sprint("busy", i), "8", 1+int64(i/4)*3), time.Hour, corev1.ConditionTrue)
			}
			for i, age := range []time.Duration{time.Hour, time.Hour, time.Minute} {
				aged(c.node(fmt.Sprint("idle", i), "8"), age, corev1.ConditionTrue)
			}
			c.AllowDowntime = true
			if test.After > 0 {
				c.Protected = []string{"busy4"} // or it would be a fresh change that the first moves made
			}
			result := c.consolidate()
			assert.Len(t, removedBy(result), test.removed)
			assert.Equal(t, test.widest, lo.Max(lo.Map(result.Steps, func(step binpack.Step, _ int) int { return len(step.Remove) })))
		})
	}
}

func TestNodesThatAreDownUseUpThePoolsBudget(t *testing.T) {
	c := newRunningCluster(t, constraints.Pool{Name: "default", Disruption: constraints.PoolDisruption{Budgets: []constraints.NodeBudget{{Nodes: "1"}}}})
	c.node("going", "8").DeletionTimestamp = new(before(0))
	c.node("idle", "8")
	assert.Equal(t, binpack.KeptBudget, keptCauses(c.consolidate())["idle"])
	c.MustGo = []string{"idle"}
	assert.Equal(t, []string{"idle"}, removedBy(c.consolidate()))
}

func TestTheBalancedPolicyWeighsTheSavingAgainstThePodsMoved(t *testing.T) {
	for policy, steps := range map[constraints.ConsolidationPolicy]int{"": 1, constraints.ConsolidateBalanced: 0} {
		c := newRunningCluster(t, constraints.Pool{Name: "default", Disruption: constraints.PoolDisruption{Policy: policy}})
		c.node("dear", "old-8", 1, 1, 1, 1, 1, 1, 1, 1) // a third less for all the pods moved
		assert.Len(t, c.consolidate().Steps, steps, policy)
	}
}

func TestAStaticPoolIsNeitherGrownNorShrunk(t *testing.T) {
	c := newRunningCluster(t, constraints.Pool{Name: "fixed", Weight: 9, Static: true}, constraints.Pool{Name: "elastic"})
	c.node("idle", "4")
	assert.Equal(t, binpack.KeptProtected, keptCauses(c.consolidate())["idle"])
	c.Pods = podsOf("web", 2, "4")
	plan := c.pack()
	assert.Equal(t, map[string]int{"idle": 1}, podsOnExisting(plan))
	assert.Equal(t, map[string]int{"elastic": 1}, nodesBy(plan, byPool))
}

func TestALightPoolSavesDespiteADearerHeavyOne(t *testing.T) {
	c := newRunningCluster(t, constraints.Pool{Name: "light", Requirements: oneOf(corev1.LabelInstanceTypeStable, "2", "4", "8")},
		constraints.Pool{Name: "heavy", Weight: 9, Requirements: oneOf(corev1.LabelInstanceTypeStable, "old-8")})
	c.AllowDowntime = true
	c.node("a", "2", 1)
	c.node("b", "2", 1)
	assert.Equal(t, 2.0, c.consolidate().CostAfter, "two nodes merge")
	c.Nodes, c.Pods = nil, nil
	c.node("large", "8", 1)
	assert.Equal(t, 2.0, c.consolidate().CostAfter, "a node shrinks")
}

func TestEveryOptionOfAReplacementSaves(t *testing.T) {
	c := newRunningCluster(t)
	c.node("large", "8", 1)
	assert.Equal(t, []string{"2", "4"}, optionsOf(c.consolidate().Steps[0].Launch[0]))
	c.pools[0].Requirements = []constraints.Requirement{{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpExists, MinValues: 3}}
	assert.Empty(t, c.consolidate().Steps, "only two types are cheaper")
}

func TestTheHeaviestPoolThatPicksANodeHasIt(t *testing.T) {
	all := []constraints.Requirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpExists}}
	c := newRunningCluster(t, constraints.Pool{Name: "a", Members: all},
		constraints.Pool{Name: "b", Members: all, Weight: 1, MinNodes: 1, Limits: amounts("nodes", "1")})
	delete(c.node("old", "2").Labels, constraints.LabelPool)
	assert.Equal(t, binpack.KeptMinNodes, keptCauses(c.consolidate())["old"])
	c.Pods = podsOf("web", 1, "4")
	assert.Equal(t, map[string]int{"a": 1}, nodesBy(c.pack(), byPool))
}

func TestABadDisruptionBlockIsRefused(t *testing.T) {
	for message, budget := range map[string]constraints.NodeBudget{
		`budgets[0].nodes: "ten"`:       {Nodes: "ten"},
		`budgets[0].nodes: "120%"`:      {Nodes: "120%"},
		`budgets[0].reasons: "Idle"`:    {Nodes: "1", Reasons: []string{"Idle"}},
		"budgets[0].schedule: needs":    {Nodes: "1", Schedule: "@daily"},
		"budgets[0].schedule: expected": {Nodes: "1", Schedule: "at noon", Duration: time.Hour},
	} {
		pool := constraints.Pool{Name: "web", Disruption: constraints.PoolDisruption{Budgets: []constraints.NodeBudget{budget}}}
		_, err := binpack.New(threeSizes(), binpack.WithPools(pool))
		assert.ErrorContains(t, err, `pool "web": disruption.`+message)
	}
}
