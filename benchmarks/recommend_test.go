package benchmarks

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/recommend"
)

// BenchmarkRecommend compares the choice of three node groups with one unsteered plan for the same pods.
func BenchmarkRecommend(b *testing.B) {
	onRequest(b)
	batch, err := workloads.NewBatch(fmt.Sprint("web-", scaled(3000)), 1)
	require.NoError(b, err)
	var plan, groups time.Duration
	for b.Loop() {
		began := time.Now()
		packer, err := binpack.New(batch.Catalog, binpack.WithPools(batch.Pools...), binpack.WithUnsteered())
		require.NoError(b, err)
		_, err = packer.Pack(b.Context(), batch.Request)
		require.NoError(b, err)
		plan, began = plan+time.Since(began), time.Now()
		in := recommend.Input{Catalog: batch.Catalog, Pools: recommend.Roles(batch.Catalog, batch.Pools, batch.Request.Pods), Request: batch.Request}
		_, err = recommend.Run(b.Context(), in, 3)
		require.NoError(b, err)
		groups += time.Since(began)
	}
	b.ReportMetric(float64(groups)/float64(plan), "x-plan")
}
