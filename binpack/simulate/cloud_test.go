package simulate_test

import (
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

var small = packingOf("a", instancetype.OnDemand)

func TestTheBillRunsFromTheLaunch(t *testing.T) {
	for name, c := range map[string]struct {
		day  simulate.Day
		bill float64
	}{
		"by the second":          {simulate.Day{}, 4},
		"by the hour":            {simulate.Day{BillingPeriod: 3600}, 7.2},
		"within the report":      {simulate.Day{From: 1000, Until: 2500}, 1.5},
		"hours that begin there": {simulate.Day{From: 1000, Until: 5000, BillingPeriod: 3600}, 3.6},
	} {
		b := newBench(t, c.day)
		node := b.launch(small)
		b.do(4000)
		require.NoError(t, b.Terminate(t.Context(), node))
		b.do(9000)
		report := b.report()
		assert.InDelta(t, c.bill, report.Bill, 1e-5, name)
		assert.InDelta(t, c.bill, lo.SumBy(report.Intervals, func(i simulate.Interval) float64 { return i.Bill }), 1e-4, name)
	}
}

func TestTheFloorIsWhatTheWantedPodsNeed(t *testing.T) {
	b := newBench(t, simulate.Day{Workloads: []simulate.Workload{service("web", "4"), service("build", "4", asJob)}})
	b.do(3600, scale("web", 1), simulate.Event{Workload: "build", Run: 1780})
	assert.InDelta(t, 1.8+0.9, b.report().Floor, 1e-5, "on spot, though no node was ever launched")
}

func TestTheFloorOfSeveralDaysFollowsTheDemand(t *testing.T) {
	b := newBench(t, simulate.Day{Workloads: []simulate.Workload{service("web", "4")}})
	b.do(30*3600, scale("web", 1))
	b.do(18*3600, scale("web", 2))
	assert.InDelta(t, 1.8*(30+2*18), b.report().Floor, 1e-3)
}

func TestBootsVary(t *testing.T) {
	b := newBench(t, simulate.Day{Boot: 30, BootSpread: 60})
	for range 40 {
		b.launch(small)
	}
	b.do(29)
	assert.Empty(t, b.Snapshot().Nodes)
	b.do(31)
	assert.InDelta(t, 20, len(b.Snapshot().Nodes), 10)
	b.do(30)
	assert.Len(t, b.Snapshot().Nodes, 40)
}

func TestAShortageTakesSpotNodesAfterANotice(t *testing.T) {
	b := newBench(t, simulate.Day{Workloads: []simulate.Workload{service("web", "1")}})
	spot := packingOf("a", instancetype.Spot)
	doomed := b.launch(spot)
	b.do(100, scale("web", 2))
	b.launch(small)
	b.do(0, simulate.Event{Shortage: &simulate.Shortage{Family: "s", Zone: "a", Until: 1000}})
	assert.Equal(t, map[string]time.Time{doomed: b.Now().Add(2 * time.Minute)}, lo.Must(b.Deadlines(t.Context())))

	_, err := b.Launch(t.Context(), spot)
	assert.ErrorIs(t, err, provision.ErrNoCapacity)
	fleet := spot
	fleet.Options = []binpack.InstanceTypeOption{{InstanceType: "s.small"}, {InstanceType: "l.large"}}
	assert.Equal(t, "l.large", lo.Must(b.Launch(t.Context(), fleet))[0].Labels[corev1.LabelInstanceTypeStable])

	b.do(900)
	assert.NotContains(t, cluster.Names(b.Snapshot().Nodes), doomed)
	assert.Equal(t, 2, b.report().Killed)
	b.launch(spot)
}

func TestALostZoneLaunchesNothingForAWhile(t *testing.T) {
	b := withNodes(t, []string{"a", "b", "a"})
	b.do(1, simulate.Event{Failure: &simulate.Failure{Kind: simulate.FailureLost, Zone: "a", Until: 600}})
	assert.Equal(t, []string{"node-2"}, cluster.Names(b.Snapshot().Nodes))
	_, err := b.Launch(t.Context(), small)
	require.Error(t, err)
	assert.NotErrorIs(t, err, provision.ErrNoCapacity)
	b.do(600)
	b.launch(small)
}

func TestASilentNodesPodsAreReplacedAfterFiveMinutes(t *testing.T) {
	b := withNodes(t, []string{"a", "b"}, service("web", "1"))
	b.do(30, scale("web", 1))
	b.do(299, simulate.Event{Failure: &simulate.Failure{Kind: simulate.FailureSilent, Node: b.pod("web-0").Spec.NodeName}})
	assert.Empty(t, b.ready())
	b.do(3000)
	assert.Equal(t, []string{"web-1"}, b.ready())
	assert.NotNil(t, b.pod("web-0").DeletionTimestamp, "nothing confirms that it has stopped")
}

func TestANewImageOutdatesOnlyTheNodesThatExist(t *testing.T) {
	b := withNodes(t, []string{"a"})
	b.do(0, simulate.Event{Drift: true})
	b.launch(small)
	b.do(500)
	assert.Equal(t, []string{"node-1"}, lo.Must(b.Disruption(t.Context())).Outdated)
	assert.EqualValues(t, 500, b.report().LongestDrift)
}

func TestTroubleSlowsAndFailsCalls(t *testing.T) {
	b := newBench(t, simulate.Day{})
	start := b.Now()
	b.do(0, simulate.Event{Trouble: &simulate.Trouble{Delay: 5, Errors: 0.5, Duds: 0.5, Until: 1001}})
	failed := 0
	for range 200 {
		if _, err := b.Launch(t.Context(), small); err != nil {
			assert.NotErrorIs(t, err, provision.ErrNoCapacity)
			failed++
		}
	}
	assert.Equal(t, 1000*time.Second, b.Now().Sub(start))
	b.do(100)
	assert.InDelta(t, 100, failed, 25)
	assert.InDelta(t, 150, len(b.Snapshot().Launching), 25, "some replies are lost")
	assert.InDelta(t, 75, len(b.Snapshot().Nodes), 25)
	b.launch(small)
	assert.Equal(t, 1100*time.Second, b.Now().Sub(start), "it has passed")
}
