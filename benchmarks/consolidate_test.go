package benchmarks

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/rollout"
)

// BenchmarkConsolidate shrinks 5,000 nodes that have room to spare, beside packing their 150,000 pods afresh.
// It reports the ratio of the times, how far the result is over the fresh plan's cost, and the share of pods moved.
func BenchmarkConsolidate(b *testing.B) {
	packer := newPacker(b, wideCatalog(), binpack.EffortDefault)
	req := busyCluster(b, packer, 5000)
	req.Pods = slices.DeleteFunc(req.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	afresh := rollout.Afresh(req)

	var result *binpack.Consolidation
	var fresh *binpack.Plan
	var err error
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
	b.ReportMetric(100*(result.CostAfter/fresh.Cost-1), "over-fresh-%")
	b.ReportMetric(100*float64(moves)/float64(len(req.Pods)), "moved-%")
}
