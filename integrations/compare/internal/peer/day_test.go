package peer

import (
	"os"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack/simulate"
)

func TestMain(m *testing.M) {
	ServeChild()
	os.Exit(m.Run())
}

// playWith plays ten minutes in which four pods of three cores have started together, and the event comes after the first.
func playWith(t *testing.T, settings Settings, event simulate.Event) *simulate.Report {
	config, err := workloads.NewDay("spot-1", time.Hour, 1)
	require.NoError(t, err)
	web := simulate.Workload{Name: "web"}
	web.Template.Spec.Containers = []corev1.Container{{
		Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3")}},
	}}
	day := config.Day
	day.From, day.Until, event.At = 300, 900, 360
	day.Workloads, day.Events = []simulate.Workload{web}, []simulate.Event{{Workload: "web", Replicas: new(4)}, event}
	settings.Policy = lo.CoalesceOrEmpty(settings.Policy, v1.ConsolidationPolicyWhenEmptyOrUnderutilized)

	report, err := Play(t.Context(), Day{Catalog: config.Catalog, Day: day, Settings: settings})
	require.NoError(t, err)
	assert.Empty(t, report.FirstFaults)
	assert.Less(t, report.LongestWait, simulate.Seconds(120))
	return report
}

func TestSettingsReachKarpenter(t *testing.T) {
	scaleIn := simulate.Event{Workload: "web", Replicas: new(1)}
	moved := playWith(t, Settings{SpotToSpot: true}, scaleIn)
	assert.Equal(t, 1, moved.Evictions)
	for name, settings := range map[string]Settings{
		"no spot-to-spot":  {},
		"WhenEmpty":        {SpotToSpot: true, Policy: v1.ConsolidationPolicyWhenEmpty},
		"consolidateAfter": {SpotToSpot: true, ConsolidateAfter: time.Hour},
	} {
		kept := playWith(t, settings, scaleIn)
		assert.Zero(t, kept.Evictions, name)
		assert.Greater(t, kept.Bill, moved.Bill, name)
	}
}

func TestKarpenterReplacesNodes(t *testing.T) {
	for name, event := range map[string]simulate.Event{
		"after a new image": {Drift: true},
		"after a notice":    {Shortage: &simulate.Shortage{Until: 900}},
	} {
		report := playWith(t, Settings{}, event)
		assert.Equal(t, 4, report.Evictions, name)
		assert.Contains(t, []int{1, 2}, report.Launches, "%s, the pods come in one batch or two", name)
		assert.Zero(t, report.Killed, name)
	}
}
