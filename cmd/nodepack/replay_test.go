package main

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/benchmarks/workloads"
)

const shortDay = `
until: 3600
workloads:
  - {name: web, template: {spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}}}
events:
  - {at: 0, workload: web, replicas: 2}
`

func replay(t *testing.T, day string, args ...string) outcome {
	t.Helper()
	return nodepackContext(t.Context(), day, append([]string{"replay", "--day", "-", "--catalog", "testdata/two-types.json"}, args...)...)
}

func TestReplayReportsTheDay(t *testing.T) {
	for _, steer := range []string{"--steer=true", "--steer=false"} {
		got := replay(t, shortDay, steer, "-o", "json")
		require.Equal(t, outcome{stdout: got.stdout}, got)
		var report struct {
			Bill, Floor, PendingPodMinutes, DownMinutes float64
			Evictions                                   *int
			Intervals                                   []struct{}
		}
		require.NoError(t, json.Unmarshal([]byte(got.stdout), &report))
		assert.InDelta(t, 1, report.Bill, 0.001, "one small node for an hour")
		assert.InDelta(t, 1, report.Floor, 0.001)
		assert.InDelta(t, 2*61/60.0, report.PendingPodMinutes, 0.05)
		assert.InDelta(t, 81/60.0, report.DownMinutes, 0.05)
		assert.Equal(t, new(0), report.Evictions)
		assert.Len(t, report.Intervals, 12)
	}
	assert.Regexp(t, `(?m)^Bill +1\.00 `, replay(t, shortDay).stdout)
	assert.Contains(t, replay(t, shortDay, "-o", "html").stdout, `aria-label="Cost per hour, up to 1.00"`)
}

func TestReplayLogsInTheDaysOwnTime(t *testing.T) {
	assert.Regexp(t, `time=2000-01-01T00:01:01\S* .*Node is ready`, replay(t, shortDay, "--log-format", "text").stderr)
}

func TestReplayNamesWhatIsWrongWithADay(t *testing.T) {
	got := replay(t, shortDay+"  - {at: 5, workload: wbe, roll: true}\n")
	assert.Equal(t, outcome{exitBadInput, "", "nodepack: standard input: events[1]: workload: there is none named \"wbe\"\n"}, got)
}

// BenchmarkReplayWeek plays a generated week of 300 pods, with the command's defaults.
func BenchmarkReplayWeek(b *testing.B) {
	config, err := workloads.NewDay("web-300", 7*24*time.Hour, 1)
	require.NoError(b, err)
	day, err := json.Marshal(config.Day)
	require.NoError(b, err)
	for b.Loop() {
		var stderr strings.Builder
		require.Equal(b, exitOK, run(b.Context(), []string{"replay", "--day", "-"}, bytes.NewReader(day), io.Discard, &stderr), stderr.String())
	}
}
