package benchmarks

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/benchmarks/workloads"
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
