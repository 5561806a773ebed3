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
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/instancetype"
)

func asJob(pod *corev1.Pod) {
	pod.Spec.RestartPolicy, pod.OwnerReferences[0].Kind = corev1.RestartPolicyNever, "Job"
	pod.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
}

// marking gives the loop both hooks, and no reason to evict.
func marking(w *world) {
	w.consolidating = true
	w.also(func(loop *provision.Loop) {
		loop.EvictionCost, loop.Taint = 1000, w.taint
		loop.SetDeletionCost = func(_ context.Context, pod *corev1.Pod, cost int32) error {
			return w.call("cost "+pod.Name, func() error {
				metav1.SetMetaDataAnnotation(&w.editPod(pod.Name).ObjectMeta, corev1.PodDeletionCost, strconv.Itoa(int(cost)))
				return nil
			})
		}
	})
}

func (w *world) taintsOn(node string) (taints []corev1.Taint) {
	w.change(func() { taints = w.nodes[node].Spec.Taints })
	return taints
}

func (w *world) deletionCost(pod string) (cost int) {
	w.change(func() { cost, _ = strconv.Atoi(w.pods[pod].Annotations[corev1.PodDeletionCost]) })
	return cost
}

// lopsided runs web on two full nodes, and web-2 on one that is nearly empty.
func lopsided(w *world) {
	marking(w)
	for _, name := range []string{"full", "fuller"} {
		on := w.addNode(name, "large")
		w.add("web", 1, "1", on)
		w.add(name, 1, "14", on)
	}
	w.add("web", 1, "1", w.addNode("idle", "large"))
}

func TestTheWorstBuyIsMarked(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		lopsided(w)
		w.start()
		time.Sleep(3 * time.Minute)
		require.NotEmpty(t, w.taintsOn("idle"))
		for _, taint := range w.taintsOn("idle") {
			assert.Equal(t, corev1.TaintEffectPreferNoSchedule, taint.Effect, "the cluster must outlive the loop")
		}
		assert.Empty(t, w.taintsOn("full"))
		assert.Less(t, w.deletionCost("web-2"), min(w.deletionCost("web-0"), w.deletionCost("web-1")))
		assert.Equal(t, []string{"web-2"}, w.called("cost"), "a mark is set once")

		w.change(func() { w.editPod("full-0").Spec.NodeName = "idle" })
		time.Sleep(10 * time.Second)
		assert.Empty(t, w.taintsOn("idle"))
		assert.NotEmpty(t, w.taintsOn("full"))
		assert.Less(t, w.deletionCost("web-0"), w.deletionCost("web-2"))
		assert.Empty(t, w.called("evict"))
	})
}

func TestWhatIsNotTheLoopsIsNotMarked(t *testing.T) {
	for name, edit := range map[string]func(*world){
		"a protected node":       func(w *world) { w.disruption.Protected = []string{"idle"} },
		"a node of another pool": func(w *world) { w.editNode("idle").Labels["karpenter.sh/nodepool"] = "theirs" },
		"an annotated node": func(w *world) {
			w.editNode("idle").Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				lopsided(w)
				w.change(func() { edit(w) })
				w.start()
				time.Sleep(3 * time.Minute)
				assert.Empty(t, w.taintsOn("idle"))
				assert.Empty(t, w.called("cost"))
			})
		})
	}
}

func TestAnOwnersDeletionCostsStand(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		lopsided(w)
		w.change(func() { w.editPod("web-0").Annotations = map[string]string{corev1.PodDeletionCost: "-1"} })
		w.start()
		time.Sleep(3 * time.Minute)
		assert.NotEmpty(t, w.taintsOn("idle"))
		assert.Empty(t, w.called("cost"))
	})
}

func TestAFailedMarkIsSetAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		lopsided(w)
		until := time.Now().Add(2 * time.Minute)
		w.refuse = func(call string) error {
			return lo.Ternary(strings.HasPrefix(call, "cost") && time.Now().Before(until), errors.New("throttled"), nil)
		}
		w.start()
		time.Sleep(4 * time.Minute)
		assert.Negative(t, w.deletionCost("web-2"))
		assert.Less(t, len(w.called("cost")), 12, "it backs off")
	})
}

func TestAnEvictionHasItsPrice(t *testing.T) {
	// Three pods move to save 2.8 an hour, of which about a half counts.
	for cost, bill := range map[float64]string{0.1: "small", 1: "large"} {
		inWorld(t, func(_ *testing.T, w *world) {
			oversized(w)
			w.also(func(loop *provision.Loop) { loop.EvictionCost = cost })
			w.start()
			time.Sleep(2 * time.Hour)
			w.assertSettled(bill)
		})
	}
}

func TestASavingMustLastBeforePodsMove(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		oversized(w)
		w.also(func(loop *provision.Loop) { loop.EvictionCost = 0.2 })
		onOld := func(pod *corev1.Pod) { pod.Spec.NodeName = "old" }
		w.add("peak", 1, "12", onOld)
		w.start()
		for range 5 {
			time.Sleep(5 * time.Minute)
			w.change(func() { delete(w.pods, "peak-0") })
			time.Sleep(4 * time.Minute)
			w.add("peak", 1, "12", onOld)
		}
		assert.Empty(t, w.launches(), "no dip was long enough")
		w.change(func() { delete(w.pods, "peak-0") })
		time.Sleep(15 * time.Minute)
		w.assertSettled("small")
	})
}

func TestAnEmptyNodeStaysWhileWaitingCostsMore(t *testing.T) {
	// The node costs 4 an hour and held two pods, so at 0.2 a minute each it is worth keeping for six minutes.
	for cost, nodesLeft := range map[float64]int{0.001: 0, 0.2: 1} {
		inWorld(t, func(t *testing.T, w *world) {
			w.consolidating = true
			w.also(func(loop *provision.Loop) { loop.WaitCost = cost })
			w.add("web", 2, "8", w.addNode("old", "large"))
			w.start()
			time.Sleep(time.Minute)
			w.change(func() { clear(w.pods) })
			time.Sleep(5 * time.Minute)
			assert.Len(t, w.bill(), nodesLeft)
			time.Sleep(2 * time.Minute)
			assert.Empty(t, w.bill())
		})
	}
}

func TestPodsAreNotMovedToANodeThatIsAboutToGo(t *testing.T) {
	for name, c := range map[string]struct {
		replicas int
		cpu, job string
		jobAge   time.Duration
		moves    bool
	}{
		"an empty node":                  {1, "3500m", "", 0, false},
		"a long job's node":              {7, "500m", "8", time.Hour, false},
		"a long job's node, a large pod": {1, "3500m", "8", time.Hour, true},
		"a new job's node, a large pod":  {1, "3500m", "8", 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.steered, w.consolidating = true, true
				w.also(func(loop *provision.Loop) { loop.EvictionCost = 0.001 })
				w.add("web", c.replicas, c.cpu, w.addNode("home", "small"))
				if on := w.addNode("other", "large"); c.job != "" {
					w.add("job", 1, c.job, on, asJob, func(pod *corev1.Pod) { pod.Status.StartTime = new(metav1.NewTime(time.Now().Add(-c.jobAge))) })
				}
				w.start()
				time.Sleep(10 * time.Minute)
				assert.Equal(t, c.moves, len(w.called("evict")) > 0)
			})
		})
	}
}

func TestJobsGetNodesThatCanGo(t *testing.T) {
	for name, c := range map[string]struct {
		edit      func(*corev1.Pod)
		hugePrice float64
		want      string
	}{
		"jobs":                       {asJob, 15, "large"},
		"services":                   {func(*corev1.Pod) {}, 15, "huge"},
		"jobs, and a large discount": {asJob, 8, "huge"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.steered, w.consolidating = true, true
				w.catalog.InstanceTypes = append(w.catalog.InstanceTypes, instancetype.InstanceType{
					Name: "huge", Offerings: []instancetype.Offering{{Zone: "a", CapacityType: instancetype.OnDemand, Price: c.hugePrice}},
					Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceMemory: resource.MustParse("256Gi")},
				})
				var err error
				w.packer, err = binpack.New(w.catalog)
				require.NoError(t, err)
				w.add("batch", 16, "4", c.edit)
				w.start()
				time.Sleep(5 * time.Minute)
				assert.Equal(t, []string{c.want}, slices.Compact(w.bill()))
				assert.Empty(t, w.pending())
			})
		})
	}
}

func TestCostsMustBePrices(t *testing.T) {
	for _, cost := range []float64{-1, math.NaN(), math.Inf(1)} {
		w := newWorld(t)
		assert.ErrorContains(t, (&provision.Loop{Cluster: w, Catalog: w.catalog, EvictionCost: cost}).Run(t.Context()), "EvictionCost")
		assert.ErrorContains(t, (&provision.Loop{Cluster: w, Catalog: w.catalog, WaitCost: cost}).Run(t.Context()), "WaitCost")
	}
}

func TestANewServiceIsKeptApartForASmallPremium(t *testing.T) {
	// The cheapest plan has the three replicas of web on one node, which leaves the other to big. Apart, they need a dearer one.
	for price, nodes := range map[float64]int{1.25: 2, 1.6: 1} {
		inWorld(t, func(t *testing.T, w *world) {
			w.steered, w.consolidating = true, true
			w.catalog.InstanceTypes = append(w.catalog.InstanceTypes, instancetype.InstanceType{
				Name: "medium", Offerings: []instancetype.Offering{{Zone: "a", CapacityType: instancetype.OnDemand, Price: price}},
				Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("5"), corev1.ResourceMemory: resource.MustParse("64Gi")},
			})
			var err error
			w.packer, err = binpack.New(w.catalog)
			require.NoError(t, err)
			w.add("web", 3, "1")
			w.add("big", 1, "4")
			w.start()
			time.Sleep(time.Minute)
			w.change(func() {
				assert.Len(t, lo.UniqMap([]string{"web-0", "web-1", "web-2"}, func(name string, _ int) string { return w.pods[name].Spec.NodeName }), nodes)
			})
		})
	}
}
