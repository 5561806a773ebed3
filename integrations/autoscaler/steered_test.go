package autoscaler_test

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/integrations/autoscaler/autoscalertest"
)

// The scheduler breaks ties at random, and the large cases take minutes, so these measurements are taken on request.
var measure = flag.Bool("measure", false, "run the large steered cases and the unsteered ones, for the figures in docs/performance.md")

func TestSteeredPodsBindAtThePlannedCost(t *testing.T) {
	for _, name := range []string{"web-300", "web-3000-small-nodes", "alibaba-cpu"} {
		t.Run(name, func(t *testing.T) {
			if name != "web-300" && !*measure {
				t.Skip("it takes minutes; pass -measure")
			}
			workload := autoscalertest.LoadCase(t, name)
			c := autoscalertest.StartCase(t, workload)
			c.SetBoot(func() time.Duration { return rand.N(5 * time.Second) }) // one by one, in no order
			c.Autoscaler.Steered = true
			c.RunAutoscaler(c.Autoscaler)
			c.AwaitRunning(len(workload.Request.Pods))

			plans := c.Log.Find("Finished packing")
			require.Len(t, plans, 1)
			assert.InEpsilon(t, plans[0].Cost, c.Cost(), 1e-6)
			steered := 0
			for _, record := range c.Log.Find("Bound") {
				steered += record.Pods
			}
			assert.Equal(t, len(workload.Request.Pods), steered)
			c.AssertRulesHold()
			c.AssertNothingLeaked()
			t.Logf("%d pods on %d nodes for %.4f an hour, %.1f%% below Karpenter's %.4f",
				steered, len(c.Nodes()), c.Cost(), 100*(1-c.Cost()/workload.KarpenterCost), workload.KarpenterCost)
		})
	}
}
