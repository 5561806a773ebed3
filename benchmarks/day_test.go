package benchmarks

import (
	"cmp"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
)

func BenchmarkDay(b *testing.B) { measureDay(b, "web-50", 24*time.Hour) }

func BenchmarkMoreDays(b *testing.B) {
	onRequest(b)
	length := time.Duration(max(10, scaled(24*60))) * time.Minute
	for _, day := range []struct {
		kind string
		size int
	}{{"web", 300}, {"builds", 1500}, {"mixed", 150}, {"tail", 100}, {"spot", 100}} {
		measureDay(b, fmt.Sprint(day.kind, "-", scaled(day.size)), length)
	}
}

func measureDay(b *testing.B, name string, length time.Duration) {
	config, err := workloads.NewDay(name, length, 1)
	require.NoError(b, err)
	run := func(b *testing.B, mode simulate.Mode) {
		var report *simulate.Report
		for b.Loop() {
			cluster, err := simulate.New(config)
			require.NoError(b, err)
			report, err = cluster.Play(b.Context(), cluster.Loop(mode))
			require.NoError(b, err)
		}
		require.Empty(b, report.FirstFaults)
		b.ReportMetric(report.Bill, "bill")
		b.ReportMetric(report.Floor, "floor")
		b.ReportMetric(float64(report.Evictions), "evictions")
		b.ReportMetric(report.PendingPodMinutes, "min-waited")
		b.ReportMetric(report.DownMinutes, "min-down")
	}
	b.Run(name+"/unsteered", func(b *testing.B) { run(b, simulate.Unsteered) })
	b.Run(name+"/steered", func(b *testing.B) { run(b, simulate.Steered) })
}

// BenchmarkDayGrowth compares the time of a day under the loop's defaults with that for ten times the pods, and with that under a cap on each zone's share.
// Run it with -cpu 1, so that the time is that of the CPU.
func BenchmarkDayGrowth(b *testing.B) {
	onRequest(b)
	length := time.Duration(max(10, scaled(*dayMinutes))) * time.Minute
	var first time.Duration
	for _, day := range []struct {
		name    string
		pods    int
		options []binpack.Option
	}{
		{"web-300", 300, nil},
		{"web-3000", 3000, nil},
		{"web-300-max-share", 300, []binpack.Option{binpack.WithMaxShare(0.4, corev1.LabelTopologyZone)}},
	} {
		b.Run(day.name, func(b *testing.B) {
			config, err := workloads.NewDay(fmt.Sprint("web-", scaled(day.pods)), length, 1)
			require.NoError(b, err)
			config.Options = append(config.Options, day.options...)
			for b.Loop() {
				cluster, err := simulate.New(config)
				require.NoError(b, err)
				require.NoError(b, cluster.Run(b.Context(), cluster.Loop(simulate.Unsteered), length))
			}
			each := b.Elapsed() / time.Duration(b.N)
			first = cmp.Or(first, each)
			b.ReportMetric(float64(each)/float64(first), "x-first")
		})
	}
}

var dayMinutes = flag.Int("day-minutes", 8*60, "the length of the days of BenchmarkDayGrowth")
