package provision_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/binpack/simulate"
)

func (w *world) deletionCost(pod string) int {
	cost, _ := strconv.Atoi(w.pod(pod).Annotations[corev1.PodDeletionCost]) // none means 0
	return cost
}

// lopsided runs web on two full nodes, and web-2 on one that is nearly empty.
// The loop gets both hooks for marks, and no reason to evict.
func lopsided(w *world) {
	w.configure(func(loop *provision.Loop) { loop.EvictionCost, loop.SetDeletionCost = 1000, w.setDeletionCost })
	w.add("web", 0, "1")
	for _, name := range []string{"full", "fuller"} {
		w.addOn(w.addNode(name, "large"), name, 1, "14")
		w.growOn(name, "web", 1)
	}
	w.growOn(w.addNode("idle", "large"), "web", 1)
}

func TestTheWorstBuyIsMarked(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		lopsided(w)
		w.start()
		w.pass(3 * time.Minute)
		require.NotEmpty(t, w.node("idle").Spec.Taints)
		for _, taint := range w.node("idle").Spec.Taints {
			assert.Equal(t, corev1.TaintEffectPreferNoSchedule, taint.Effect, "the cluster must outlive the loop")
		}
		assert.Empty(t, w.node("full").Spec.Taints)
		assert.Less(t, w.deletionCost("web-2"), min(w.deletionCost("web-0"), w.deletionCost("web-1")))
		assert.Equal(t, []string{"web-2"}, w.called("cost"), "a mark is set once")

		w.grow("full", -1)
		w.pass(stopTime)
		w.growOn("idle", "full", 1)
		w.pass(10 * time.Second)
		assert.Empty(t, w.node("idle").Spec.Taints)
		assert.NotEmpty(t, w.node("full").Spec.Taints)
		assert.Less(t, w.deletionCost("web-0"), w.deletionCost("web-2"))
		assert.Empty(t, w.called("evict"))
	})
}

func TestANewNodeIsNotMarkedBeforeItsPodsCome(t *testing.T) {
	w := newWorld(t)
	w.onBoot = func(node *corev1.Node) time.Duration {
		node.Status.Conditions[0].Status = corev1.ConditionFalse
		return bootTime
	}
	w.start()
	addTightPods(w)
	w.pass(time.Minute)
	assert.Empty(t, w.called("taint"))
	w.report("node-1", corev1.ConditionTrue)
	w.report("node-2", corev1.ConditionTrue)
	w.pass(5 * time.Minute)
	assert.Len(t, w.launches, 2)
	w.assertSettled("large", "large")
}

func TestWhatIsNotTheLoopsIsNotMarked(t *testing.T) {
	for name, edit := range map[string]func(*world){
		"a protected node": func(w *world) { w.protected = []string{"idle"} },
		"a node of another pool": func(w *world) {
			w.editNode("idle", func(node *corev1.Node) { node.Labels["karpenter.sh/nodepool"] = "theirs" })
			w.onState = func(state *binpack.Request) {
				state.Launching = lo.Reject(state.Launching, func(l binpack.Launch, _ int) bool { return l.Name == "idle" })
			}
		},
		"an annotated node": func(w *world) {
			w.editNode("idle", func(node *corev1.Node) { node.Annotations = protection })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			lopsided(w)
			edit(w)
			w.start()
			w.pass(3 * time.Minute)
			assert.Empty(t, w.node("idle").Spec.Taints)
			assert.Empty(t, w.called("cost"))
		})
	}
}

func TestAnOwnersDeletionCostsStand(t *testing.T) {
	w := newWorld(t)
	lopsided(w)
	w.editPod("web-0", func(pod *corev1.Pod) { pod.Annotations = map[string]string{corev1.PodDeletionCost: "-1"} })
	w.start()
	w.pass(3 * time.Minute)
	assert.NotEmpty(t, w.node("idle").Spec.Taints)
	assert.Empty(t, w.called("cost"))
}

func TestAFailedMarkIsSetAgain(t *testing.T) {
	w := newWorld(t)
	lopsided(w)
	until, refused := w.Now().Add(2*time.Minute), 0
	w.refuse = func(call string) error {
		if strings.HasPrefix(call, "cost") && w.Now().Before(until) {
			refused++
			return errors.New("throttled")
		}
		return nil
	}
	w.start()
	w.pass(4 * time.Minute)
	assert.Negative(t, w.deletionCost("web-2"))
	assert.Less(t, refused, 12, "it backs off")
}

func TestAnEvictionHasItsPrice(t *testing.T) {
	// Three pods move to save 2.8 an hour, of which about a half counts.
	for cost, bill := range map[float64]string{0.1: "small", 1: "large"} {
		w := newWorld(t)
		oversized(w)
		w.configure(func(loop *provision.Loop) { loop.EvictionCost = cost })
		w.start()
		w.pass(2 * time.Hour)
		w.assertSettled(bill)
	}
}

func TestASavingMustLastBeforePodsMove(t *testing.T) {
	w := newWorld(t)
	oversized(w)
	w.configure(func(loop *provision.Loop) { loop.EvictionCost = 0.2 })
	w.addOn("old", "peak", 1, "12")
	w.start()
	for range 5 {
		w.pass(5 * time.Minute)
		w.grow("peak", -1)
		w.pass(4 * time.Minute)
		w.growOn("old", "peak", 1)
	}
	assert.Empty(t, w.launches, "no dip was long enough")
	w.grow("peak", -1)
	w.pass(15 * time.Minute)
	w.assertSettled("small")
}

func TestAnEmptyNodeStaysWhileWaitingCostsMore(t *testing.T) {
	// The node costs 4 an hour and held two pods, so at 0.2 a minute each it is worth keeping for six minutes.
	for cost, nodesLeft := range map[float64]int{0.001: 0, 0.2: 1} {
		w := newWorld(t)
		w.configure(func(loop *provision.Loop) { loop.WaitCost = cost })
		w.addOn(w.addNode("old", "large"), "web", 2, "8")
		w.start()
		w.pass(time.Minute)
		w.grow("web", -2)
		w.pass(5 * time.Minute)
		assert.Len(t, w.bill(), nodesLeft)
		w.pass(2 * time.Minute)
		assert.Empty(t, w.bill())
	}
}

func TestPodsAreNotMovedToANodeThatIsAboutToGo(t *testing.T) {
	for name, c := range map[string]struct {
		cpu   string
		kind  func(*simulate.Workload)
		moves bool
	}{
		"an empty node":    {"", nil, false},
		"a job's node":     {"14", asJob, false},
		"a service's node": {"14", func(*simulate.Workload) {}, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, steered)
			w.configure(func(loop *provision.Loop) { loop.EvictionCost = 0.001 })
			w.addOn(w.addNode("home", "small"), "web", 1, "2")
			if on := w.addNode("other", "large"); c.cpu != "" {
				w.addOn(on, "other", 1, c.cpu, c.kind)
			}
			w.start()
			w.pass(10 * time.Minute)
			assert.Equal(t, c.moves, len(w.called("restart")) > 0)
		})
	}
}

func TestJobsGetNodesThatCanGo(t *testing.T) {
	for name, c := range map[string]struct {
		trait     trait
		hugePrice float64
		want      string
	}{
		"jobs":                       {asJob, 15.5, "large"},
		"services":                   {func(*simulate.Workload) {}, 15.5, "huge"},
		"jobs, and a large discount": {asJob, 8, "huge"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, steered, alsoSelling(sized("huge", "64", c.hugePrice, "a")))
			w.add("batch", 16, "4", c.trait)
			w.start()
			w.pass(5 * time.Minute)
			assert.Equal(t, []string{c.want}, slices.Compact(w.bill()))
			assert.Empty(t, w.pending())
		})
	}
}

func TestCostsMustBePrices(t *testing.T) {
	for _, cost := range []float64{-1, math.NaN(), math.Inf(1)} {
		w := newWorld(t)
		assert.ErrorContains(t, (&provision.Loop{Cluster: w, Catalog: w.config.Catalog, EvictionCost: cost}).Run(t.Context()), "EvictionCost")
		assert.ErrorContains(t, (&provision.Loop{Cluster: w, Catalog: w.config.Catalog, WaitCost: cost}).Run(t.Context()), "WaitCost")
	}
}

func TestANewServiceIsKeptApartForASmallPremium(t *testing.T) {
	// The cheapest plan has the three replicas of web on one node, which leaves the other to big. Apart, they need a dearer one.
	for price, nodes := range map[float64]int{1.25: 2, 1.6: 1} {
		w := newWorld(t, steered, alsoSelling(sized("medium", "5", price, "a")))
		w.add("web", 3, "1")
		w.add("big", 1, "4")
		w.start()
		w.pass(time.Minute)
		assert.Len(t, lo.Uniq(lo.Map([]string{"web-0", "web-1", "web-2"}, func(name string, _ int) string { return w.pod(name).Spec.NodeName })), nodes)
	}
}

func TestACallersOwnEvictionCostHolds(t *testing.T) {
	for cost, moves := range map[float64]bool{0.001: true, 100: false} {
		w := newWorld(t, steered)
		w.configure(func(loop *provision.Loop) {
			loop.Disruption = func(context.Context) (binpack.Disruption, error) { return binpack.Disruption{EvictionCost: cost}, nil }
		})
		w.addOn(w.addNode("home", "large"), "web", 1, "1")
		w.start()
		w.pass(time.Hour)
		assert.Equal(t, moves, len(w.called("restart")) > 0, cost)
	}
}
