package benchmarks

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/testing/corpus"
)

// BenchmarkGuarantees packs cases of the corpus with each guarantee, against the same case without.
func BenchmarkGuarantees(b *testing.B) {
	const zone, family = corev1.LabelTopologyZone, "karpenter.k8s.aws/instance-family"
	guarantees := []struct {
		name   string
		option binpack.Option
	}{
		{"spread-node", binpack.WithSpreadReplicas(binpack.DomainNode)}, {"spread-zone", binpack.WithSpreadReplicas(binpack.DomainZone)},
		{"survive-node", binpack.WithSurvive(binpack.DomainNode)}, {"survive-zone", binpack.WithSurvive(binpack.DomainZone)},
		{"zone-0.4", binpack.WithMaxShare(0.4, zone)}, {"family-0.25", binpack.WithMaxShare(0.25, family)},
		{"headroom-10", binpack.WithHeadroom(10)},
	}
	for _, c := range []struct{ name, catalog string }{{"web-300", "aws"}, {"web-3000", "aws"}, {"spot-3000", "aws-spot"}} {
		in := corpus.Case(b, c.name, c.catalog)
		for _, guarantee := range guarantees {
			b.Run(c.name+"/"+guarantee.name, func(b *testing.B) {
				pack := func(options ...binpack.Option) *binpack.Plan {
					packer, err := binpack.New(in.Catalog, append(options, binpack.WithPools(in.Pools...))...)
					require.NoError(b, err)
					return placeAll(b, packer, in.Request)
				}
				var plain, safe *binpack.Plan
				compare(b, "x-time", afterGC(func() { safe = pack(guarantee.option) }), afterGC(func() { plain = pack() }))
				b.ReportMetric(safe.Cost/plain.Cost, "x-cost")
				require.Empty(b, safe.Relaxed)
			})
		}
	}
}
