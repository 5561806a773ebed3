package simulate_test

import (
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

var closed = corev1.Taint{Key: "closed", Effect: corev1.TaintEffectNoSchedule}

func TestARolloutKeepsToItsStrategy(t *testing.T) {
	none, one := new(intstr.FromInt(0)), new(intstr.FromInt(1))
	for name, c := range map[string]struct {
		strategy             appsv1.DeploymentStrategy
		mostLive, leastReady int
	}{
		"default":  {appsv1.DeploymentStrategy{}, 10, 6},
		"no surge": {appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: none, MaxUnavailable: one}}, 8, 7},
		"no gap":   {appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: one, MaxUnavailable: none}}, 9, 8},
		"recreate": {appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, 8, 0},
	} {
		b := withNodes(t, []string{"a", "a", "b", "b"}, service("web", "1", func(w *simulate.Workload) { w.Strategy = c.strategy }))
		b.do(30, scale("web", 8))
		old := b.ready()
		b.do(0, simulate.Event{Workload: "web", Roll: true})
		mostLive, leastReady := 0, 8
		for range 300 {
			b.do(1)
			mostLive, leastReady = max(mostLive, len(b.pods(isLive))), min(leastReady, len(b.ready()))
		}
		assert.Equal(t, []int{c.mostLive, c.leastReady}, []int{mostLive, leastReady}, name)
		assert.Len(t, lo.Without(b.ready(), old...), 8, name)
		assert.Len(t, b.Snapshot().Pods, 8, name)
	}
}

func TestAScaleInTakesTheCheapestPodToDelete(t *testing.T) {
	b := withNodes(t, []string{"a"}, service("web", "1"))
	b.do(30, scale("web", 3))
	require.NoError(t, b.SetDeletionCost(t.Context(), b.pod("web-0"), -1))
	b.do(1, scale("web", 2))
	assert.Equal(t, []string{"web-1", "web-2"}, b.pods(isLive))
}

func TestAStatefulSetKeepsItsOrderAndItsNames(t *testing.T) {
	b := withNodes(t, []string{"a"}, service("db", "1", func(w *simulate.Workload) { w.StatefulSet = true }))
	b.do(30, scale("db", 3))
	assert.Equal(t, []string{"db-0", "db-1"}, b.pods(isLive), "each waits until the last is ready")
	b.do(60)

	first := b.pod("db-0")
	require.NoError(t, b.Evict(t.Context(), first))
	b.do(10)
	assert.Equal(t, first.UID, b.pod("db-0").UID, "the new pod waits until the old one is gone")
	b.do(30)
	assert.NotEqual(t, first.UID, b.pod("db-0").UID)
	assert.True(t, apierrors.IsNotFound(b.Evict(t.Context(), first)))

	b.do(1, simulate.Event{Workload: "db", Roll: true})
	assert.ElementsMatch(t, []string{"db-0", "db-1"}, b.ready())
	b.do(200)
	b.do(1, scale("db", 1))
	assert.ElementsMatch(t, []string{"db-0", "db-1"}, b.ready())
	b.do(60)
	assert.Equal(t, []string{"db-0"}, b.ready())
}

func TestAnEvictedJobStartsAgain(t *testing.T) {
	b := withNodes(t, []string{"a"}, service("build", "1", asJob))
	b.do(100, simulate.Event{Workload: "build", Run: 100})
	require.NoError(t, b.Evict(t.Context(), b.pod("build-0")))
	b.do(119)
	assert.Equal(t, []string{"build-1"}, b.ready())
	b.do(2)
	assert.Empty(t, b.Snapshot().Pods)
}

func TestEvictionsKeepToTheBudget(t *testing.T) {
	b := withNodes(t, []string{"a"}, service("web", "1", func(w *simulate.Workload) { w.MaxUnavailable = new(intstr.FromInt(1)) }))
	b.do(30, scale("web", 3))
	require.NoError(t, b.Evict(t.Context(), b.pod("web-0")))
	b.do(19)
	assert.True(t, apierrors.IsTooManyRequests(b.Evict(t.Context(), b.pod("web-1"))))
	b.do(2)
	assert.NoError(t, b.Evict(t.Context(), b.pod("web-1")))
	b.do(1)
	assert.Equal(t, 2, b.report().Evictions)
}

func TestAStoppingPodHoldsItsRoomUpToItsGracePeriod(t *testing.T) {
	b := withNodes(t, []string{"a"}, service("web", "4", func(w *simulate.Workload) {
		w.Stop, w.Template.Spec.TerminationGracePeriodSeconds = 600, new(int64(90))
	}))
	b.do(30, scale("web", 1))
	require.NoError(t, b.Evict(t.Context(), b.pod("web-0")))
	b.do(89)
	assert.Equal(t, []string{"web-1"}, b.pods(cluster.Pending))
	b.do(2)
	assert.Empty(t, b.pods(cluster.Pending))
	b.do(60)
	report := b.report()
	assert.InDelta(t, 1.5, report.PendingPodMinutes, 0.01)
	assert.InDelta(t, (20+90+20)/60.0, report.DownMinutes, 0.01)
	assert.EqualValues(t, 90, report.LongestWait)
}

func TestTheSchedulerSpreadsWithoutCountingStoppingPods(t *testing.T) {
	b := withNodes(t, []string{"a", "b"}, service("web", "1", spreadOverZones))
	b.do(30, scale("web", 2))
	for _, name := range []string{"web-0", "web-1"} {
		evicted := b.pod(name)
		require.NoError(t, b.Evict(t.Context(), evicted))
		b.do(1)
		assert.Equal(t, evicted.Spec.NodeName, lo.LastOrEmpty(b.Snapshot().Pods).Spec.NodeName)
	}
	assert.Zero(t, b.report().Faults)
}

func TestWhatMustNeverHappenIsAFault(t *testing.T) {
	guarded := service("guarded", "1", func(w *simulate.Workload) {
		w.Template.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	})
	for fault, misdeed := range map[string]func(bench){
		"resources": func(b bench) {
			b.do(1, scale("big", 1))
			assert.Error(t, b.Bind(t.Context(), b.pod("big-0"), "node-1"))
		},
		"spread": func(b bench) {
			b.do(1, scale("web", 2))
			assert.NoError(t, b.Bind(t.Context(), b.pod("web-0"), "node-1"), "its own taint does not count")
			assert.Error(t, b.Bind(t.Context(), b.pod("web-1"), "node-1"))
		},
		"terminated under":       func(b bench) { assert.NoError(t, b.Terminate(t.Context(), b.pod("guarded-0").Spec.NodeName)) },
		"against its annotation": func(b bench) { assert.NoError(t, b.Evict(t.Context(), b.pod("guarded-0"))) },
	} {
		b := withNodes(t, []string{"a", "b"}, guarded, service("big", "5"), service("web", "1", spreadOverZones))
		b.do(30, scale("guarded", 1))
		for _, node := range b.Snapshot().Nodes {
			require.NoError(t, b.Taint(t.Context(), node.Name, closed, true))
		}
		misdeed(b)
		require.Equal(t, 1, b.report().Faults, fault)
		assert.Contains(t, b.report().FirstFaults[0], fault)
	}
}

func TestADaemonSetsPodWaitsForATaintThatItDoesNotTolerate(t *testing.T) {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "agent"}, Spec: appsv1.DaemonSetSpec{Template: service("agent", "1").Template}}
	b := newBench(t, simulate.Day{DaemonSets: []*appsv1.DaemonSet{set}})
	b.RegisterWith(closed)
	node := b.launch(packingOf("a", instancetype.OnDemand))
	b.do(100)
	assert.Empty(t, b.Snapshot().Pods)
	require.NoError(t, b.Taint(t.Context(), node, closed, false))
	b.do(30)
	assert.Equal(t, []string{"agent-node-1"}, b.ready())
}

func TestTheCacheLags(t *testing.T) {
	b := newBench(t, simulate.Day{CacheLag: 5, Workloads: []simulate.Workload{service("web", "1")}})
	b.do(4, scale("web", 1))
	assert.Empty(t, lo.Must(b.State(t.Context())).Pods)
	b.do(2)
	assert.Equal(t, b.Snapshot(), lo.Must(b.State(t.Context())))
}

func TestAnEditLeavesEarlierObjectsAsTheyWere(t *testing.T) {
	b := withNodes(t, []string{"a"}, service("web", "1"))
	b.do(30, scale("web", 1))
	before := b.Snapshot()
	b.Edit(func(c *binpack.Request) { c.Nodes[0].Spec.Unschedulable, c.Pods = true, nil })
	b.pass(time.Minute)
	assert.False(t, before.Nodes[0].Spec.Unschedulable)
	assert.Equal(t, []string{"web-1"}, b.pods(cluster.Pending))
}
