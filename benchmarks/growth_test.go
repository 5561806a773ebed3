//go:build unix

package benchmarks

import (
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// An operation prepares what is to be measured on an input.
type operation struct {
	name    string
	prepare func(b *testing.B, in *input) func() error
}

var operations = []operation{
	{"pack", func(b *testing.B, in *input) func() error { return packing(b, in) }},
	{"consolidate", func(b *testing.B, in *input) func() error {
		packer, plan := firstPlan(b, in)
		req, err := scenario.AfterPlan(packer, in.Request, plan)
		require.NoError(b, err)
		// A third of the pods have ended.
		req.Pods = lo.Filter(req.Pods, func(_ *corev1.Pod, i int) bool { return i%3 > 0 })
		return func() error {
			_, err := packer.Consolidate(b.Context(), req, binpack.Disruption{})
			return err
		}
	}},
	{"verify", func(b *testing.B, in *input) func() error {
		_, plan := firstPlan(b, in)
		return func() error { return binpack.Verify(in.catalog, in.Request, plan, in.options()...) }
	}},
	{"unsteered", func(b *testing.B, in *input) func() error { return packing(b, in, binpack.WithUnsteered()) }},
}

func packing(b *testing.B, in *input, options ...binpack.Option) func() error {
	return func() error {
		packer, err := binpack.New(in.catalog, in.options(options...)...)
		if err == nil {
			_, err = packer.Pack(b.Context(), in.Request)
		}
		return err
	}
}

func firstPlan(b *testing.B, in *input) (*binpack.Packer, *binpack.Plan) {
	packer, err := binpack.New(in.catalog, in.options()...)
	require.NoError(b, err)
	plan, err := packer.Pack(b.Context(), in.Request)
	require.NoError(b, err)
	return packer, plan
}

// An outlay is processor time, which other programs do not stretch, and bytes allocated, which bound the peak.
type outlay struct {
	cpu   time.Duration
	bytes uint64
}

func spentSoFar(b *testing.B) outlay {
	var usage syscall.Rusage
	var memory runtime.MemStats
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	runtime.ReadMemStats(&memory)
	return outlay{time.Duration(usage.Utime.Nano()), memory.TotalAlloc}
}

func (o *outlay) add(b *testing.B, run func() error) {
	runtime.GC()
	before := spentSoFar(b)
	require.NoError(b, run())
	after := spentSoFar(b)
	o.cpu, o.bytes = o.cpu+after.cpu-before.cpu, o.bytes+after.bytes-before.bytes
}

// BenchmarkGrowth reports how many times the processor time and the memory each operation takes for ten times the size.
func BenchmarkGrowth(b *testing.B) {
	onRequest(b)
	for _, op := range operations {
		for _, d := range dimensions {
			b.Run(op.name+"/"+d.name, func(b *testing.B) {
				size := scaled(d.size)
				var small, large outlay
				// The large input does not exist yet, or the collector would charge the small run for it.
				const smallRuns = 3
				run := op.prepare(b, d.input(size))
				for range smallRuns {
					small.add(b, run)
				}
				run = op.prepare(b, d.input(10*size))
				for b.Loop() {
					large.add(b, run)
				}
				runs := float64(b.N)
				b.ReportMetric(float64(large.cpu)/runs, "ns/op")
				b.ReportMetric(float64(large.cpu)/runs/(float64(small.cpu)/smallRuns), "x-time")
				b.ReportMetric(float64(large.bytes)/runs/(float64(small.bytes)/smallRuns), "x-memory")
				b.ReportMetric(float64(large.bytes)/runs/1e6, "MB-allocated")
			})
		}
	}
}
