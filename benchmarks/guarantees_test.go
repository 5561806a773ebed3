package benchmarks

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack"
)

// BenchmarkGuarantees packs batches with each guarantee, against the same batch without.
func BenchmarkGuarantees(b *testing.B) {
	onRequest(b)
	const zone, family = corev1.LabelTopologyZone, synth.LabelFamily
	guarantees := []struct {
		name   string
		option binpack.Option
	}{
		{"spread-node", binpack.WithSpreadReplicas(binpack.DomainNode)}, {"spread-zone", binpack.WithSpreadReplicas(binpack.DomainZone)},
		{"survive-node", binpack.WithSurvive(binpack.DomainNode)}, {"survive-zone", binpack.WithSurvive(binpack.DomainZone)},
		{"zone-0.4", binpack.WithMaxShare(0.4, zone)}, {"family-0.25", binpack.WithMaxShare(0.25, family)},
		{"headroom-10", binpack.WithHeadroom(10)},
	}
	run := func(b *testing.B, batch *workloads.Batch) {
		for _, guarantee := range guarantees {
			b.Run(guarantee.name, func(b *testing.B) {
				var plain, safe *binpack.Plan
				compare(b, "x-time", afterGC(func() { safe = pack(b, batch, guarantee.option) }), afterGC(func() { plain = pack(b, batch) }))
				b.ReportMetric(safe.Cost/plain.Cost, "x-cost")
				require.Empty(b, safe.Relaxed)
			})
		}
	}
	for _, c := range []struct {
		kind    string
		pods    int
		catalog string
	}{{"web", 300, "aws"}, {"web", 3000, "aws"}, {"spot", 3000, "aws-spot"}} {
		name := fmt.Sprint(c.kind, "-", scaled(c.pods))
		b.Run(name, func(b *testing.B) { run(b, newBatch(b, name)) })
		name = fmt.Sprint(c.kind, "-", c.pods)
		b.Run("corpus-"+name, func(b *testing.B) { run(b, corpusBatch(b, name, c.catalog)) })
	}
}
