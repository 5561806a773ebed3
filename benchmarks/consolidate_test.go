package benchmarks

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// BenchmarkConsolidate shrinks some 5,000 nodes, beside packing their pods afresh. It reports the ratio
// of the times, how far the result is over the fresh plan's cost, and the share of pods moved.
func BenchmarkConsolidate(b *testing.B) {
	onRequest(b)
	// A plan on nodes of up to 32 cores has lost 40% of its pods.
	catalog := wideCatalog()
	catalog.InstanceTypes = slices.DeleteFunc(catalog.InstanceTypes, func(t instancetype.InstanceType) bool { return t.Capacity.Cpu().Value() > 32 })
	packer, g := newPacker(b, catalog, binpack.EffortDefault), synth.New(1)
	req := g.Request(g.Web(scaled(150_000)))
	req, err := scenario.AfterPlan(packer, req, placeAll(b, packer, req))
	require.NoError(b, err)
	req.Pods = req.Pods[len(req.Pods)*4/10:] // they stand in no order

	afresh := scenario.Afresh(req)
	var result *binpack.Consolidation
	var fresh *binpack.Plan
	compare(b, "x-Pack",
		func() time.Duration {
			return timed(func() { result, err = packer.Consolidate(b.Context(), req, binpack.Disruption{}) })
		},
		func() time.Duration { return timed(func() { fresh = placeAll(b, packer, afresh) }) })
	require.NoError(b, err)
	moves := 0
	for _, step := range result.Steps {
		moves += len(step.Moves)
	}
	b.ReportMetric(float64(len(req.Nodes)), "nodes")
	b.ReportMetric(100*(result.CostAfter/fresh.Cost-1), "over-fresh-%")
	b.ReportMetric(100*float64(moves)/float64(len(req.Pods)), "moved-%")
}
