package workloads

import (
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/binpack/simulate"
)

func newDay(t *testing.T, name string, length time.Duration, seed uint64) simulate.Config {
	config, err := NewDay(name, length, seed)
	require.NoError(t, err)
	return config
}

func TestDaysAreSeededAndPlayable(t *testing.T) {
	for kind := range dayKinds {
		t.Run(kind, func(t *testing.T) {
			name := kind + lo.Ternary(kind == "builds", "-500", "-20")
			config := newDay(t, name, 30*time.Minute, 1)
			assert.Equal(t, config, newDay(t, name, 30*time.Minute, 1))
			assert.NotEqual(t, config.Day, newDay(t, name, 30*time.Minute, 2).Day)

			cluster, err := simulate.New(config)
			require.NoError(t, err)
			report, err := cluster.Play(t.Context(), cluster.Loop(simulate.Steered))
			require.NoError(t, err)
			assert.Empty(t, report.FirstFaults)
			assert.Positive(t, report.Pods)
			assert.Less(t, report.LongestWait, 5*minute)
		})
	}
}

// replicasAt returns the size of each service at a time.
func replicasAt(d simulate.Day, at simulate.Seconds) []int {
	replicas := map[string]int{}
	for _, e := range d.Events {
		if e.Replicas != nil && e.At <= at {
			replicas[e.Workload] = *e.Replicas
		}
	}
	return lo.Values(replicas)
}

func TestDaysHaveTheirCharacter(t *testing.T) {
	wholeDay := func(name string) simulate.Day { return newDay(t, name, 24*time.Hour, 1).Day }
	isJob := func(e simulate.Event) bool { return e.Run > 0 }
	const night, noon = 2 * hour, 14 * hour

	web := wholeDay("web-300")
	trough, peak := lo.Sum(replicasAt(web, night)), lo.Sum(replicasAt(web, noon))
	assert.InEpsilon(t, 300, (trough+peak)/2, 0.1)
	assert.Greater(t, peak, trough*5/4)
	assert.Greater(t, lo.CountBy(web.Events, func(e simulate.Event) bool { return e.Roll }), len(web.Workloads)/2)
	assert.Greater(t, lo.CountBy(web.Workloads, func(w simulate.Workload) bool { return w.MaxUnavailable != nil }), len(web.Workloads)/3)

	builds := wholeDay("builds-1500").Events
	assert.InEpsilon(t, 1500, lo.CountBy(builds, isJob), 0.2)
	assert.Less(t, len(lo.UniqBy(builds, func(e simulate.Event) simulate.Seconds { return e.At })), len(builds)/2, "jobs come in bursts")
	assert.Greater(t, lo.CountBy(builds, func(e simulate.Event) bool { return noon-6*hour < e.At && e.At < noon+6*hour }), len(builds)*3/4)

	mixed := wholeDay("mixed-100")
	assert.InEpsilon(t, 500, lo.CountBy(mixed.Events, isJob), 0.3)
	assert.Greater(t, lo.Sum(replicasAt(mixed, noon)), 100)

	tail := wholeDay("tail-100")
	assert.GreaterOrEqual(t, lo.Sum(lo.Filter(replicasAt(tail, noon), func(n, _ int) bool { return n <= 3 })), 50)
	assert.Equal(t, 1, lo.CountBy(tail.Events, func(e simulate.Event) bool { return e.Drift }))

	shortages := lo.FilterMap(wholeDay("spot-100").Events, func(e simulate.Event, _ int) (*simulate.Shortage, bool) { return e.Shortage, e.Shortage != nil })
	assert.InEpsilon(t, 3*len(dayFamilies), len(shortages), 0.5)
	assert.Equal(t, 1, lo.CountBy(shortages, func(s *simulate.Shortage) bool { return s.Family == "" }))
}

func TestBadLengthsAreRefused(t *testing.T) {
	for _, length := range []time.Duration{-time.Hour, 0, time.Minute, 8 * 24 * time.Hour} {
		_, err := NewDay("web-50", length, 1)
		assert.ErrorContains(t, err, "ten minutes to a week")
	}
}
