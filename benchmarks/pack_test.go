package benchmarks

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/testing/corpus"
)

func newPacker(tb testing.TB, catalog *instancetype.Catalog, effort binpack.Effort) *binpack.Packer {
	packer, err := binpack.New(catalog, options(effort)...)
	require.NoError(tb, err)
	return packer
}

// placeAll fails if a pod is left out, since that would make any packer quick and cheap.
func placeAll(tb testing.TB, packer *binpack.Packer, req binpack.Request) *binpack.Plan {
	plan, err := packer.Pack(context.Background(), req)
	if err != nil {
		tb.Fatal(err)
	}
	if len(plan.Unschedulable) > 0 {
		tb.Fatalf("%d pods left out, such as %+v", len(plan.Unschedulable), plan.Unschedulable[0])
	}
	return plan
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// compare runs subject and yardstick in turn, and reports the subject's time and the ratio of the two.
func compare(b *testing.B, unit string, subject, yardstick func() time.Duration) {
	var spent, measure time.Duration
	for b.Loop() {
		measure += yardstick()
		spent += subject()
	}
	b.ReportMetric(float64(spent)/float64(b.N), "ns/op")
	b.ReportMetric(float64(spent)/float64(measure), unit)
}

func BenchmarkPack(b *testing.B) {
	for _, name := range []string{
		"web-3000", "small-nodes-3000", "spot-3000", "pools-3000", "batch-5000", "gpu-1000", "diverse-1000", "distinct-2000", "inflate-2000",
	} {
		b.Run(name, func(b *testing.B) { measurePack(b, newBatch(b, name), binpack.EffortDefault) })
	}
}

func BenchmarkEffort(b *testing.B) {
	onRequest(b)
	for _, kind := range []string{"web", "batch", "distinct", "inflate"} {
		name := fmt.Sprint(kind, "-", scaled(3000))
		for _, effort := range []binpack.Effort{binpack.EffortFast, binpack.EffortDefault, binpack.EffortThorough} {
			b.Run(name+"/"+string(effort), func(b *testing.B) { measurePack(b, newBatch(b, name), effort) })
		}
	}
}

func measurePack(b *testing.B, batch *workloads.Batch, effort binpack.Effort) {
	b.ReportAllocs()
	var plan *binpack.Plan
	for b.Loop() {
		plan = pack(b, batch, binpack.WithEffort(effort))
	}
	b.ReportMetric(float64(plan.PodCount()*b.N)/b.Elapsed().Seconds(), "pods/s")
	b.ReportMetric(float64(plan.NodeCount()), "nodes")
	b.ReportMetric(plan.Cost, "cost")
	b.ReportMetric(100*plan.Gap(), "gap-%")
}

func BenchmarkNew(b *testing.B) {
	catalog := wideCatalog()
	b.ReportAllocs()
	for b.Loop() {
		newPacker(b, catalog, binpack.EffortDefault)
	}
}

// copied keeps the compiler from dropping a copy.
var copied *corev1.Pod

func BenchmarkOnePod(b *testing.B) {
	run := func(b *testing.B, catalog *instancetype.Catalog) {
		const copies = 100 // one is too quick for the clock
		packer, req := newPacker(b, catalog, binpack.EffortDefault), newBatch(b, "web-1").Request
		compare(b, "x-DeepCopy",
			func() time.Duration { return timed(func() { placeAll(b, packer, req) }) },
			func() time.Duration {
				return timed(func() {
					for range copies {
						copied = req.Pods[0].DeepCopy()
					}
				}) / copies
			})
	}
	b.Run("synthetic", func(b *testing.B) { run(b, wideCatalog()) })
	b.Run("corpus", func(b *testing.B) { run(b, corpus.Catalog(b, "catalogs/aws.json")) })
}

// afterGC times f from a collected heap, so that it does not pay for the garbage of what ran before.
func afterGC(f func()) func() time.Duration {
	return func() time.Duration {
		runtime.GC()
		return timed(f)
	}
}

func BenchmarkBusyCluster(b *testing.B) {
	onRequest(b)
	packer := newPacker(b, wideCatalog(), binpack.EffortDefault)
	req := busyCluster(b, packer, scaled(5000))
	compare(b, "x-DeepCopy", afterGC(func() { placeAll(b, packer, req) }), afterGC(func() {
		for _, node := range req.Nodes {
			runtime.KeepAlive(node.DeepCopy())
		}
		for _, pod := range req.Pods {
			copied = pod.DeepCopy()
		}
	}))
}

func BenchmarkCancel(b *testing.B) {
	catalog, req := wideCatalog(), newBatch(b, "distinct-2000").Request
	// The deadline must come after the first plan, or there is nothing to return.
	first := timed(func() { placeAll(b, newPacker(b, catalog, binpack.EffortFast), req) })
	packer := newPacker(b, catalog, binpack.EffortThorough)
	var worst time.Duration
	for b.Loop() {
		deadline := time.Now().Add(3*first + 50*time.Millisecond)
		ctx, cancel := context.WithDeadline(b.Context(), deadline)
		plan, err := packer.Pack(ctx, req)
		worst = max(worst, time.Since(deadline))
		cancel()
		require.NoError(b, err)
		if !plan.Interrupted {
			b.Skip("the search ended before its deadline, so there is no delay to measure")
		}
	}
	b.ReportMetric(worst.Seconds()*1000, "ms-late")
}

// BenchmarkSmallBatches reports how far the default effort is over the thorough one, on many batches of 30 pods.
func BenchmarkSmallBatches(b *testing.B) {
	onRequest(b)
	const firstSeed = 1000
	var excess []float64
	for b.Loop() {
		for seed := range uint64(scaled(20)) {
			batch, err := workloads.NewBatch("web-30", firstSeed+seed)
			require.NoError(b, err)
			excess = append(excess, 100*(pack(b, batch).Cost/pack(b, batch, binpack.WithEffort(binpack.EffortThorough)).Cost-1))
		}
	}
	b.ReportMetric(lo.Mean(excess), "mean-%")
	b.ReportMetric(lo.Max(excess), "worst-%")
}
