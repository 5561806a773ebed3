package provision_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// fewestReady lets time pass, and returns the fewest ready pods that each app had at any second.
func (w *world) fewestReady(d time.Duration) map[string]int {
	fewest := lo.Assign(w.replicas)
	for end := w.Now().Add(d); w.Now().Before(end); w.pass(time.Second) {
		pods := w.Snapshot().Pods
		for app := range fewest {
			fewest[app] = min(fewest[app], lo.CountBy(pods, func(pod *corev1.Pod) bool {
				return pod.Labels["app"] == app && cluster.PodReady(pod) && pod.DeletionTimestamp == nil
			}))
		}
	}
	return fewest
}

// places returns the values of a label on the nodes of an app's pods.
func (w *world) places(app, key string) []string {
	return lo.Uniq(lo.FilterMap(w.Snapshot().Pods, func(pod *corev1.Pod, _ int) (string, bool) {
		if pod.Labels["app"] != app {
			return "", false
		}
		return w.node(pod.Spec.NodeName).Labels[key], true
	}))
}

func TestNoStepTakesAServiceDown(t *testing.T) {
	for name, cause := range map[string]func(*world){
		"a saving":    func(*world) {},
		"a new image": func(w *world) { w.apply(simulate.Event{Drift: true}) },
		"bad health":  func(w *world) { w.condemn("left", "right") },
	} {
		t.Run(name, func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				w.addNodeIn("a", "left", "large")
				w.addNodeIn("b", "right", "large")
				w.addOn("left", "one", 1, "500m")
				for app, half := range map[string]int{"two": 1, "eight": 4} {
					w.addOn("left", app, half, "500m")
					w.growOn("right", app, half)
				}
				cause(w)
				w.start()

				assert.Equal(t, map[string]int{"one": 1, "two": 1, "eight": 6}, w.fewestReady(15*time.Minute))
				assert.Len(t, w.called("restart"), 1)
				assert.Len(t, w.places("two", corev1.LabelTopologyZone), 2)
				assert.Len(t, w.places("eight", corev1.LabelTopologyZone), 2)
				w.assertSettled("small", "small")
			})
		})
	}
}

func TestAnOnlyReplicaThatCannotRestartLeavesOnlyANodeThatHasToGo(t *testing.T) {
	for name, setUp := range map[string]func(*world) trait{
		"a StatefulSet": func(*world) trait { return asStatefulSet },
		"Recreate": func(*world) trait {
			return func(w *simulate.Workload) { w.Strategy.Type = appsv1.RecreateDeploymentStrategyType }
		},
		"no hook": func(w *world) trait {
			w.configure(func(loop *provision.Loop) { loop.Restart = nil })
			return func(*simulate.Workload) {}
		},
		"a hook that refuses": func(w *world) trait {
			w.refuse = func(call string) error {
				return lo.Ternary(strings.HasPrefix(call, "restart"), errors.New("forbidden"), nil)
			}
			return func(*simulate.Workload) {}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.addOn(w.addNode("old", "large"), "db", 1, "1", setUp(w))
			w.start()
			w.pass(3 * time.Hour)
			assert.Empty(t, w.called("evict"))
			assert.LessOrEqual(t, len(w.launches), 1, "a refusal is remembered")

			w.apply(simulate.Event{Drift: true})
			w.pass(10 * time.Minute)
			require.Len(t, w.log.find("About to evict the only replica"), 1)
			assert.Equal(t, "[default/db-0]", w.log.find("About to evict the only replica")[0].attrs["examples"].String())
			w.assertSettled("small")
		})
	}
}

func TestAServiceThatShrinksDuringAStepIsRestarted(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.addOn(w.addNode("old", "large"), "web", 2, "1")
		w.condemn("old")
		w.start()
		w.awaitRecord("Replacing")
		w.grow("web", -1)

		assert.Equal(t, 1, w.fewestReady(5 * time.Minute)["web"])
		assert.Len(t, w.called("restart"), 1)
		w.assertSettled("small")
	})
}

func TestANoticeStartsTheRestartsAtOnce(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.addOn(w.addNode("spot", "large"), "one", 1, "1")
		w.addOn("spot", "four", 4, "3")
		w.start()
		w.fail(simulate.FailureNotice, "spot")
		w.pass(3 * time.Second)
		assert.Equal(t, []string{"one-0"}, w.called("restart"))

		fewest := w.fewestReady(3 * time.Minute)
		assert.Equal(t, 1, fewest["one"])
		assert.Positive(t, fewest["four"])
	})
}

func TestGatheredReplicasAreParted(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.addOn(w.addNode("left", "small"), "web", 2, "1")
		w.addOn(w.addNode("right", "small"), "db", 1, "3")
		w.addOn("left", "kept", 2, "100m", doNotDisrupt)
		w.start()

		assert.Equal(t, 1, w.fewestReady(5 * time.Minute)["web"])
		assert.Len(t, w.called("evict"), 1)
		assert.Len(t, w.places("web", corev1.LabelHostname), 2)
		w.assertSettled("small", "small")
	})
}

// onSpot sells three families, of which the first is the cheapest, and cheaper in zone a.
func onSpot(w *world) {
	w.config.Catalog = &instancetype.Catalog{}
	for i, family := range []string{"x", "y", "z"} {
		sold := sized(family, "4", 1+0.05*float64(i), "a", "b")
		sold.Offerings[0].CapacityType, sold.Offerings[1].CapacityType = instancetype.Spot, instancetype.Spot
		sold.Offerings[1].Price += 0.01
		w.config.Catalog.InstanceTypes = append(w.config.Catalog.InstanceTypes, sold)
	}
}

func TestOnSpotNoMarketHasAllOfAServiceOrMostOfTheCluster(t *testing.T) {
	w := newWorld(t, steered, onSpot)
	w.add("web", 2, "1")
	w.add("batch", 6, "4", asJob)
	w.start()
	w.pass(time.Hour)

	assert.Len(t, w.places("web", corev1.LabelTopologyZone), 2)
	markets := lo.CountValuesBy(w.Snapshot().Nodes, func(node *corev1.Node) string {
		return node.Labels[corev1.LabelInstanceTypeStable] + node.Labels[corev1.LabelTopologyZone]
	})
	assert.LessOrEqual(t, lo.Max(lo.Values(markets)), 2, markets)
}

func TestAnOfferingThatIsOftenInterruptedIsAvoided(t *testing.T) {
	w := newWorld(t, onSpot, func(w *world) {
		for i := range w.config.Catalog.InstanceTypes[0].Offerings {
			w.config.Catalog.InstanceTypes[0].Offerings[i].InterruptionRate = 0.2
		}
	})
	w.configure(func(loop *provision.Loop) { loop.EvictionCost = 1e-9 })
	w.add("web", 1, "3")
	w.start()
	w.pass(time.Hour)
	w.assertSettled("y")
}
