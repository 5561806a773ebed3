package simulate_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/testing/corpus"
)

func readDay(t *testing.T, path string) simulate.Day {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	day, err := simulate.ReadDay(file)
	require.NoError(t, err)
	return *day
}

func play(t *testing.T, config simulate.Config, mode simulate.Mode) *simulate.Report {
	t.Helper()
	c, err := simulate.New(config)
	require.NoError(t, err)
	report, err := c.Play(t.Context(), c.Loop(mode))
	require.NoError(t, err)
	assert.Empty(t, report.FirstFaults)
	return report
}

func TestASeedGivesOneResult(t *testing.T) {
	config := simulate.Config{Catalog: instancetype.Builtin(), Day: readDay(t, "../../examples/day.yaml"), Seed: 1}
	config.Day.CacheLag = 0.5
	config.Day.Events = append(config.Day.Events, simulate.Event{At: 7000, Trouble: &simulate.Trouble{Delay: 3, Errors: 0.05, Until: 15000}})
	for _, mode := range []simulate.Mode{simulate.Steered, simulate.Unsteered} {
		first := play(t, config, mode)
		assert.Equal(t, first, play(t, config, mode))
		assert.Positive(t, first.Evictions)
		other := config
		other.Seed++
		assert.NotEqual(t, first, play(t, other, mode))
	}
}

func TestCorpusDaysCostNearTheirFloor(t *testing.T) {
	config := simulate.Config{Catalog: corpus.Catalog(t, "catalogs/aws-days.json"), Day: readDay(t, corpus.Path(t, "days", "web-small.json"))}
	report := play(t, config, simulate.Steered)
	assert.InEpsilon(t, 19.51, report.Floor, 0.02, "as the corpus records it")
	assert.InEpsilon(t, 1.1*report.Floor, report.Bill, 0.08)
}

func TestAnAutoscalerWithItsOwnTimersFollows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, simulate.Day{Workloads: []simulate.Workload{service("web", "1")}, Events: []simulate.Event{scale("web", 6)}})
		loop := b.Loop(simulate.Steered)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		go b.Follow(ctx, loop.Notify)
		require.NoError(t, loop.Run(ctx))
		assert.Len(t, b.ready(), 6)
		assert.InDelta(t, 62, float64(b.report().LongestWait), 2)
	})
}

// restless always has more to do at once.
type restless struct{ calls int }

func (r *restless) Reconcile(context.Context) (time.Time, error) {
	r.calls++
	return time.Time{}, nil
}

func TestTimePassesUnderAnyAutoscaler(t *testing.T) {
	b, autoscaler := newBench(t, simulate.Day{}), &restless{}
	require.NoError(t, b.Run(t.Context(), autoscaler, time.Second))
	assert.Equal(t, 1000, autoscaler.calls)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, b.Run(ctx, autoscaler, time.Hour), context.Canceled)
}

func TestABadDayNamesItsField(t *testing.T) {
	const template = `template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c}]}}`
	const web = "until: 60\nworkloads: [{name: web, " + template + "}]\n"
	for text, want := range map[string]string{
		"":                                                    "is empty",
		"from: 60":                                            "until: is missing",
		"until: 1e9":                                          "until:",
		"until: 3000000":                                      "31 days",
		"{from: 90, until: 60}":                               "is not after from",
		"{until: 60, bootSpread: -1}":                         "bootSpread: -1",
		"{until: 60, billingPeriod: 0.0001}":                  "billingPeriod:",
		"{until: 60, evnts: []}":                              "evnts",
		"{until: soon}":                                       "until",
		"{until: 60, daemonSets: [null]}":                     "daemonSets[0]",
		"{until: 60, workloads: [{name: web}]}":               `workload "web": template.spec.containers`,
		"{until: 60, workloads: [{name: A B}]}":               `workload "A B": name`,
		"{until: 60, requirements: [{key: a}]}":               "operator",
		web + "events: [{workload: wbe, roll: true}]":         `events[0]: workload: there is none named "wbe"`,
		web + "events: [{workload: web}]":                     "events[0]: needs just one of",
		web + "events: [{workload: web, run: 5}]":             "a job takes run",
		web + "events: [{workload: web, replicas: -1}]":       "replicas: -1",
		web + "events: [{workload: web, replicas: 99999999}]": "replicas: 99999999",
		web + "events: [{failure: {kind: fire}}]":             `failure.kind: "fire"`,
		web + "events: [{trouble: {errors: 5}}]":              "trouble.errors: 5",
		strings.Replace(web, "name: web", "name: web, maxUnavailable: lots", 1):                `maxUnavailable: "lots"`,
		strings.Replace(web, "{name: c}", "{name: c, resources: {requests: {cpu: '-1'}}}", 1):  "cpu",
		strings.Replace(web, "{name: c}", "{resources: {requests: {cpu: '1e-999999999'}}}", 1): "cpu",
	} {
		day, err := simulate.ReadDay(strings.NewReader(text))
		if err == nil {
			_, err = simulate.New(simulate.Config{Catalog: twoTypes(), Day: lo.FromPtr(day)})
		}
		assert.ErrorContains(t, err, want, text)
	}
}
