package autoscaler_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/integrations/autoscaler/autoscalertest"
)

// mostPending is the share of the CPU that the scheduler may leave pending on an unsteered plan.
const mostPending = 0.015

func TestUnsteeredPlansAreFilledByTheScheduler(t *testing.T) {
	if !*measure {
		t.Skip("it takes minutes, and its outcome has an element of chance; pass -measure")
	}
	for _, name := range []string{"web-30", "web-300", "web-3000", "spot-3000", "batch-5000", "distinct-2000", "diverse-1000"} {
		t.Run(name, func(t *testing.T) {
			workload := autoscalertest.LoadCase(t, name)
			c := autoscalertest.Start(t, workload.Catalog, binpack.WithPools(workload.Pools...), binpack.WithUnsteered())
			pending, planned := firstRound(t, c, workload)
			t.Logf("planned at %.4f an hour, %.2f%% of the CPU pending", planned, 100*pending)
			assert.LessOrEqual(t, pending, mostPending)
		})
	}
}

func TestUnsteeredClustersSettleBelowKarpenter(t *testing.T) {
	if !*measure {
		t.Skip("it takes minutes, and its outcome has an element of chance; pass -measure")
	}
	for _, name := range []string{"web-300", "web-3000-small-nodes", "alibaba-cpu"} {
		t.Run(name, func(t *testing.T) {
			workload := autoscalertest.LoadCase(t, name)
			c := autoscalertest.Start(t, workload.Catalog, binpack.WithPools(workload.Pools...), binpack.WithUnsteered())
			pending, planned := firstRound(t, c, workload)

			c.Autoscaler.Consolidate = true
			c.RunAutoscaler(c.Autoscaler)
			c.AwaitRunning(len(workload.Request.Pods))
			c.AwaitStill(5 * c.Autoscaler.ConsolidateEvery)
			c.AwaitRunning(len(workload.Request.Pods))

			saving := 1 - c.Cost()/workload.KarpenterCost
			t.Logf("planned at %.4f an hour, %.2f%% of the CPU pending; settled at %.4f on %d nodes, %.1f%% below Karpenter's %.4f",
				planned, 100*pending, c.Cost(), len(c.Nodes()), 100*saving, workload.KarpenterCost)
			assert.LessOrEqual(t, pending, mostPending)
			assert.GreaterOrEqual(t, saving, 0.10)
		})
	}
}

// firstRound launches one plan, and makes the workloads once all its nodes are ready.
// It returns the share of the CPU that the scheduler leaves pending, and the plan's cost.
func firstRound(t *testing.T, c *autoscalertest.Cluster, workload autoscalertest.Case) (pending, cost float64) {
	plan, err := c.Cloud.Packer.Pack(t.Context(), workload.Request)
	require.NoError(t, err)
	require.NoError(t, binpack.Verify(workload.Catalog, workload.Request, plan, c.Autoscaler.Options...))
	require.Empty(t, plan.Unschedulable)
	c.Fill(workload, plan)
	return autoscalertest.CPU(c.Pending()) / autoscalertest.CPU(c.Pods()), plan.Cost
}
