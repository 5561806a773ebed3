package provision_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

func TestANoticeIsHeededBetweenSlowCalls(t *testing.T) {
	for name, burden := range map[string]func(*world){
		"terminations": func(w *world) {
			for i := range 40 {
				w.addNodeIn("b", fmt.Sprint("empty-", i), "small")
			}
			w.start()
			w.awaitRecord("Terminating")
		},
		"launches": func(w *world) {
			w.start()
			addPodsOfManyKinds(w, 40)
			w.awaitRecord("Launching")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, manyPools(40))
			w.addOn(w.addNode("spot", "large"), "web", 2, "8")
			w.protected = []string{"spot"}
			slowLaunches(w)
			burden(w)
			w.fail(simulate.FailureNotice, "spot")
			w.pass(90 * time.Second)
			assert.Len(t, w.called("evict"), 2)
			assert.Less(t, max(len(w.launches), len(w.called("terminate"))), 30, "the other calls are still going on")
		})
	}
}

// addPodsOfManyKinds adds pods that each need a launch of their own.
func addPodsOfManyKinds(w *world, n int) {
	for i := range n {
		name := fmt.Sprint("team", i)
		w.add(name, 1, "3", func(w *simulate.Workload) {
			w.Template.Spec.NodeSelector = map[string]string{constraints.LabelPool: name}
		})
	}
}

func TestPodsAreBoundWhileLaunchesGoOn(t *testing.T) {
	w := newWorld(t, steered, manyPools(40))
	slowLaunches(w)
	w.start()
	addPodsOfManyKinds(w, 40)
	w.pass(90 * time.Second)
	assert.NotEmpty(t, w.called("bind"))
	assert.Less(t, len(w.launches), 40)
	w.pass(5 * time.Minute)
	assert.Empty(t, w.pending())
	assert.Len(t, w.launches, 40, "nothing is bought twice")
	assert.Len(t, w.log.find("Finished packing"), 1)
}

// manyPools adds those that addPodsOfManyKinds needs.
func manyPools(n int) option {
	return func(w *world) {
		pools := lo.Times(n, func(i int) constraints.Pool { return constraints.Pool{Name: fmt.Sprint("team", i)} })
		w.config.Options = append(w.config.Options, binpack.WithPools(append(pools, constraints.Pool{Name: "default", Weight: 1})...))
	}
}

// A slowCloud has each launch take a minute, and launches nothing.
type slowCloud struct {
	provision.Cluster
	calls atomic.Int32
}

func (c *slowCloud) Launch(_ context.Context, _ binpack.Packing) ([]*corev1.Node, error) {
	name := fmt.Sprint("slow-", c.calls.Add(1))
	time.Sleep(time.Minute)
	return []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: name}}}, nil
}

func TestCallsAreMadeSideBySideOnlyIfTheCallerAllows(t *testing.T) {
	for parallel, want := range map[int]int{0: 1, 4: 4} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, following, manyPools(6))
			cloud := &slowCloud{Cluster: w}
			w.configure(func(loop *provision.Loop) { loop.Cluster, loop.Parallel = cloud, parallel })
			w.start()
			addPodsOfManyKinds(w, 6)
			w.pass(30 * time.Second)
			assert.EqualValues(t, want, cloud.calls.Load())
			assert.Len(t, w.log.find("Launching 1 instance"), want, "a record comes before the call")
		})
	}
}

func TestAStuckStepHoldsUpNoOther(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.allowDowntime()
		w.addOn(w.addNode("stuck", "small"), "db", 1, "4")
		w.refuseEvictions("db-0")
		w.configure(outdate(w, "stuck"))
		w.start()
		w.awaitRecord("Waiting for leave")
		w.addNodeIn("b", "empty", "large")
		w.addOn(w.addNode("roomy", "large"), "web", 1, "3")
		w.pass(6 * time.Minute)
		assert.Subset(t, w.called("terminate"), []string{"empty", "roomy"})
		assert.Empty(t, w.log.find("Failed"), "the first step is still under way")
	})
}

func TestStepsThatShareAServiceTakeTurns(t *testing.T) {
	w := newWorld(t)
	w.addOn(w.addNode("stuck", "small"), "web", 1, "3")
	w.growOn(w.addNodeIn("b", "roomy", "large"), "web", 1)
	w.refuseEvictions("web-0")
	w.configure(outdate(w, "stuck"))
	w.start()
	w.pass(9 * time.Minute)
	assert.Len(t, w.log.find("Node is to go"), 1)
}

func outdate(w *world, nodes ...string) func(*provision.Loop) {
	return func(loop *provision.Loop) {
		loop.Disruption = func(ctx context.Context) (binpack.Disruption, error) {
			rules, err := w.disruption(ctx)
			rules.Outdated = nodes
			return rules, err
		}
	}
}

func TestADrainOutlastsTheGracePeriod(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.allowDowntime()
		w.addOn(w.addNode("old", "large"), "worker", 2, "1", func(w *simulate.Workload) {
			w.Stop, w.Template.Spec.TerminationGracePeriodSeconds = 25*60, new(int64(30*60))
		})
		w.start()
		w.pass(40 * time.Minute)
		assert.Empty(t, w.log.find("Failed"))
		w.assertNoSilence()
		w.assertSettled("small")
	})
}

func TestWhatKeepsFailingGivesWay(t *testing.T) {
	for name, fails := range map[string]func(binpack.Packing) bool{
		"a zone": func(p binpack.Packing) bool { return p.Zone == "a" },
		"a type": func(p binpack.Packing) bool { return p.InstanceType == "small" },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.onLaunch = func(_ int, packing binpack.Packing) (int, error) {
				return lo.Ternary(fails(packing), 0, len(packing.Nodes)), lo.Ternary(fails(packing), errors.New("503"), nil)
			}
			w.start()
			w.add("web", 1, "1")
			w.pass(2 * time.Minute)
			assert.Empty(t, w.pending())
		})
	}
}

func TestAZoneWhoseNodesAreAllDownGivesWay(t *testing.T) {
	w := newWorld(t)
	w.addOn(w.addNode("dead", "small"), "db", 1, "4")
	w.protected = []string{"dead"}
	w.start()
	w.fail(simulate.FailureSilent, "dead")
	w.pass(2 * time.Minute)
	w.add("web", 1, "4")
	w.pass(2 * time.Minute)
	assert.Equal(t, map[string]int{"a": 1, "b": 1}, w.zones())
	w.add("local", 1, "4", inZone("a"))
	w.pass(30 * time.Second)
	assert.Equal(t, 2, w.zones()["a"], "a pod that can go nowhere else is still bought for")
}

// An incognito cloud calls its instances otherwise than their Nodes.
type incognito struct{ *world }

func (c incognito) State(ctx context.Context) (binpack.Request, error) {
	state, err := c.world.State(ctx)
	state.Launching = lo.Map(state.Launching, func(l binpack.Launch, _ int) binpack.Launch {
		l.Name, l.ProviderID = "i-"+l.Name, "simulate:///"+l.Name
		return l
	})
	return state, err
}

func (c incognito) Launch(ctx context.Context, packing binpack.Packing) ([]*corev1.Node, error) {
	nodes, err := c.world.Launch(ctx, packing)
	return lo.Map(nodes, func(node *corev1.Node, _ int) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "i-" + node.Name}}
	}), err
}

func (c incognito) Terminate(ctx context.Context, name string) error {
	node, isInstance := strings.CutPrefix(name, "i-")
	assert.True(c.t, isInstance, name)
	return c.world.Terminate(ctx, node)
}

func TestANodesLifeCanBeFollowedByItsInstancesName(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.configure(func(loop *provision.Loop) { loop.Cluster = incognito{w} })
		w.allowDowntime()
		w.start()
		w.add("web", 16, "1")
		w.pass(20 * time.Minute)
		w.start()
		w.refuse = func(call string) error {
			return lo.Ternary(strings.HasPrefix(call, "evict"), errors.New("refused"), nil)
		}
		w.grow("web", -14)
		w.awaitRecord("Failed consolidating")
		w.refuse = func(string) error { return nil }
		w.pass(time.Hour)
		w.assertSettled("small")

		life := lo.FilterMap(w.log.find(""), func(r record, _ int) (string, bool) {
			return r.attrs["event"].String(), r.attrs["node"].String() == "i-node-1"
		})
		assert.Equal(t, []string{
			"launched", "awaitingNode", "nodeRegistered", "nodeReady", "nodeLeaving", "draining", "nodeStays",
			"nodeLeaving", "draining", "drained", "terminating", "terminated",
		}, lo.Without(life, "nodeReleased", "awaitingBindings"))
		assert.Equal(t, "Pending", w.log.find("Launched instance")[0].attrs["reason"].String())
		assert.Equal(t, "[i-node-1]", w.log.find("Failed consolidating")[0].attrs["nodeNames"].String())
	})
}

func TestAListedInstanceBelongsToItsPoolWhateverItsLabels(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.packWith(binpack.WithPools(constraints.Pool{Name: "default", Limits: corev1.ResourceList{constraints.ResourceNodes: resource.MustParse("2")}}))
		w.onBoot = func(node *corev1.Node) time.Duration {
			node.Labels = lo.OmitByKeys(node.Labels, []string{constraints.LabelPool, corev1.LabelInstanceTypeStable})
			return bootTime
		}
		w.start()
		w.add("web", 5, "10")
		w.pass(20 * time.Minute)
		assert.Len(t, w.bill(), 2)
		w.grow("web", -5)
		w.pass(20 * time.Minute)
		assert.Empty(t, w.bill())
	})
}

func TestAnEmptyNodeGoesThoughItsTypeIsNoLongerSold(t *testing.T) {
	w := newWorld(t)
	w.addNode("old", "small")
	require.NoError(t, w.start().Update(onlyLarge()))
	w.pass(5 * time.Minute)
	assert.Empty(t, w.bill())
}

func TestWithPricesOfZeroSmallerIsCheaper(t *testing.T) {
	eachMode(t, func(t *testing.T, mode option) {
		w := newWorld(t, mode, func(w *world) {
			w.config.Catalog.InstanceTypes = []instancetype.InstanceType{sized("small", "4", 0, "a"), sized("large", "16", 0, "a")}
		})
		w.allowDowntime()
		w.addOn(w.addNode("roomy", "large"), "web", 1, "1")
		w.start()
		w.pass(30 * time.Minute)
		w.assertSettled("small")
		w.grow("web", -1)
		w.pass(30 * time.Minute)
		assert.Empty(t, w.bill())
	})
}

func TestARunningLoopTakesANewCatalog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, following)
		loop := w.start()
		require.Error(t, loop.Update(nil))
		require.NoError(t, loop.Update(onlyLarge()))
		w.add("web", 1, "3")
		w.pass(time.Minute)
		w.assertSettled("large")
		assert.Len(t, w.log.find("Starting"), 1)
	})
}

func TestADevicePluginIsLetOntoAHeldNode(t *testing.T) {
	const gpu = "example.com/gpu"
	withGPU := sized("gpu", "4", 5, "a")
	withGPU.Capacity[gpu] = resource.MustParse("1")
	w := newWorld(t, steered, alsoSelling(withGPU))
	w.onBoot = func(node *corev1.Node) time.Duration {
		node.Status.Allocatable = lo.OmitByKeys(node.Status.Allocatable, []corev1.ResourceName{gpu})
		return bootTime
	}
	w.start()
	w.add("train", 1, "1", func(w *simulate.Workload) {
		w.Template.Spec.Containers[0].Resources.Requests[gpu] = resource.MustParse("1")
	})
	w.pass(time.Minute)
	require.NotContains(t, w.node("node-1").Spec.Taints, hold, "the plugin tolerates no hold")
	w.editNode("node-1", func(node *corev1.Node) { node.Status.Allocatable[gpu] = resource.MustParse("1") })
	w.pass(time.Minute)
	w.assertSettled("gpu")
}

func TestTheLoopSaysWhatItWaitsFor(t *testing.T) {
	w := newWorld(t)
	w.addOn(w.addNode("pinned", "small"), "batch", 1, "4", doNotDisrupt)
	w.addOn(w.addNode("budgeted", "small"), "db", 2, "2", withBudget(0))
	w.editNode(w.addNodeIn("b", "annotated", "small"), func(node *corev1.Node) { node.Annotations = protection })
	w.configure(outdate(w, "pinned", "budgeted"))
	w.add("huge", 1, "100")
	loop := w.start()
	w.pass(30 * time.Minute)

	waits := loop.Status().Waits
	assert.Equal(t, []string{"Blocked budgeted Budget", "Blocked pinned Pod", "Empty annotated Protected", "Unplaced default/huge-0 "},
		lo.Map(waits, func(w provision.Wait, _ int) string { return fmt.Sprint(w.Cause, " ", w.Node+w.Pod, " ", w.Kept) }))
	assert.Contains(t, waits[0].Reason, "db")
	assert.Equal(t, "default", waits[0].Pool)
	assert.Len(t, w.log.find("Keeping a node"), 3)
	for _, r := range w.log.find("Still waiting") {
		assert.NotEqual(t, "Empty", r.attrs["cause"].String(), "a node that is meant to stay is told once")
	}
	assert.Len(t, w.log.find("Still waiting on 1 pod(s)"), 7)
}
