package provision_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

const never = 1000 * time.Hour

func limitToNodes(w *world, nodes string) {
	w.also(func(loop *provision.Loop) {
		limit := constraints.Limit{Name: "servers", Resources: corev1.ResourceList{constraints.ResourceNodes: resource.MustParse(nodes)}}
		loop.Options = append(loop.Options, binpack.WithLimits(limit))
	})
}

func (w *world) zones() []string {
	w.Lock()
	defer w.Unlock()
	return lo.Map(sorted(w.instances), func(instance binpack.Launch, _ int) string { return instance.Zone })
}

func inZone(zone string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: zone} }
}

func TestANodeThatHasServedIsNeverTakenForABootingOne(t *testing.T) {
	report := func(status corev1.ConditionStatus) func(*world) {
		return func(w *world) {
			w.editNode("node-1").Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.Now()}}
		}
	}
	for name, fail := range map[string]func(*world){"silent": report(corev1.ConditionUnknown), "rebooting": report(corev1.ConditionFalse)} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,restart=%t", name, restart), func(t *testing.T) {
				inWorld(t, func(t *testing.T, w *world) {
					stop := w.start()
					w.add("job", 1, "3")
					time.Sleep(5 * time.Minute)
					w.change(func() {
						delete(w.pods, "job-0")
						fail(w)
					})
					if restart {
						stop()
						w.restart()
					}
					w.add("web", 1, "3")
					time.Sleep(time.Minute)
					assert.Empty(t, w.pending(), "a dead node is no capacity")
					time.Sleep(time.Hour)
					assert.Empty(t, w.called("terminate"))
				})
			})
		}
	}
}

func TestAnOldNodeThatIsNotReadyIsNoCapacity(t *testing.T) {
	for _, listed := range []bool{true, false} {
		inWorld(t, func(t *testing.T, w *world) {
			w.addNode("dead", "large")
			w.change(func() {
				node := w.editNode("dead")
				node.CreationTimestamp, node.Status.Conditions[0].Status = metav1.NewTime(time.Now().Add(-24*time.Hour)), corev1.ConditionFalse
				w.setTaint("dead", corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}, true)
				if !listed {
					delete(w.instances, "dead")
				}
			})
			w.add("web", 1, "3")
			w.start()
			time.Sleep(time.Minute)
			assert.Empty(t, w.pending())
		})
	}
}

func TestANodeThatDiesWhileItIsHeldGetsNoPods(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steered = true
		w.refuse = func(call string) error {
			if call != "bind web-0" || !cluster.NodeReady(w.nodes["node-1"]) {
				return nil
			}
			w.editNode("node-1").Status.Conditions[0].Status = corev1.ConditionUnknown
			return errors.New("timeout")
		}
		w.start()
		w.add("web", 1, "3")
		time.Sleep(2 * time.Minute)
		w.change(func() { assert.Equal(t, "node-2", w.pods["web-0"].Spec.NodeName) })
	})
}

func TestAnInstanceWhoseNodeIsDeletedIsEnded(t *testing.T) {
	for _, protected := range []bool{false, true} {
		inWorld(t, func(t *testing.T, w *world) {
			w.consolidating, w.disruption.Protected = protected, []string{"old"}
			w.addNode("old", "small")
			w.start()
			time.Sleep(time.Minute)
			w.change(func() { delete(w.nodes, "old") })
			w.add("web", 1, "3")
			time.Sleep(time.Minute)
			assert.Empty(t, w.pending())
			assert.Empty(t, w.called("terminate"), "its kubelet may register it again")
			time.Sleep(time.Hour)
			assert.Equal(t, !protected, slices.Contains(w.called("terminate"), "old"))
		})
	}
}

func TestAVanishedInstanceIsReplacedAtOnce(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.add("web", 1, "3")
		time.Sleep(10 * time.Second)
		w.change(func() { w.lose("node-1") })
		time.Sleep(time.Minute)
		assert.Len(t, w.log.find("Instance vanished"), 1)
		assert.Equal(t, []string{"b"}, w.zones(), "another offering is tried")
		w.assertSettled("small")
	})
}

func TestInstancesThatKeepVanishingAreTriedEverLessOften(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.onBoot = func(node *corev1.Node) time.Duration {
			time.AfterFunc(2*time.Second, func() { w.change(func() { w.lose(node.Name) }) })
			return bootTime
		}
		w.start()
		w.add("web", 1, "10", inZone("a"))
		time.Sleep(time.Hour)
		assert.InDelta(t, 55, len(w.launches()), 10)
	})
}

// unlisted is a Cluster whose State never lists an instance.
type unlisted struct{ *world }

func (u unlisted) State(ctx context.Context) (binpack.Request, error) {
	state, err := u.world.State(ctx)
	state.Launching = nil
	return state, err
}

func TestNothingVanishesFromAListThatIsNotKept(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.also(func(loop *provision.Loop) { loop.Cluster = unlisted{w} })
		w.onBoot = func(*corev1.Node) time.Duration { return 5 * time.Minute }
		w.start()
		w.add("web", 1, "3")
		time.Sleep(6 * time.Minute)
		w.assertSettled("small")
	})
}

func TestAnInstanceCountsAgainstLimitsUntilItIsGone(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		limitToNodes(w, "1")
		unlocked := time.Now().Add(30 * time.Minute)
		w.onBoot = func(node *corev1.Node) time.Duration { return lo.Ternary(node.Name == "node-1", never, bootTime) }
		w.refuse = func(call string) error {
			return lo.Ternary(call == "terminate node-1" && time.Now().Before(unlocked), errors.New("the server is locked"), nil)
		}
		w.start()
		w.add("web", 1, "3")
		time.Sleep(29 * time.Minute)
		assert.Len(t, w.launches(), 1)
		time.Sleep(5 * time.Minute)
		w.assertSettled("small")
	})
}

func TestAStepsLostReplyDoesNotLetABatchOverrunALimit(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		limitToNodes(w, "2")
		w.consolidating, w.lag = true, 700*time.Millisecond
		w.add("web", 1, "4", w.addNode("old", "small"))
		w.onLaunch = func(_ int, packing binpack.Packing) (int, error) { return len(packing.Nodes), errReplyLost }
		w.react = func() { assert.LessOrEqual(t, len(w.instances), 2) }
		w.restart()
		// The batch ends just after the step's launch, before State shows the instance.
		time.Sleep(29*time.Second - w.lag)
		w.change(func() { w.disruption.MustGo = []string{"old"} })
		w.add("new", 1, "4")
		time.Sleep(5 * time.Second)
		assert.Len(t, w.log.find("Replacing"), 1)
		assert.Len(t, w.launches(), 1)
	})
}

func TestTheWaitForANodeOutlivesRestarts(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.onBoot = func(node *corev1.Node) time.Duration { return lo.Ternary(node.Name == "node-1", never, bootTime) }
		w.add("web", 1, "3")
		for range 3 {
			stop := w.start()
			time.Sleep(4 * time.Minute)
			stop()
		}
		assert.Equal(t, []string{"node-1"}, w.called("terminate"))
		assert.Empty(t, w.pending())
	})
}

func TestAZoneWhoseNodesNeverJoinIsAvoided(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.onBoot = func(node *corev1.Node) time.Duration {
			return lo.Ternary(node.Labels[corev1.LabelTopologyZone] == "a", never, bootTime)
		}
		w.start()
		w.add("tied", 1, "1", inZone("a"))
		w.add("web", 1, "1")
		time.Sleep(11 * time.Minute)
		assert.Equal(t, []string{"tied-0"}, w.pending(), "a pod that can go elsewhere does not share its fate")
		assert.ElementsMatch(t, []string{"a", "b"}, w.zones(), "the zone is still tried for the pod that needs it")
		w.add("big", 3, "16")
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"tied-0"}, w.pending())
	})
}

func TestANewCatalogMayLackABootingNodesOffering(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		stop := w.start()
		w.add("first", 1, "3")
		time.Sleep(10 * time.Second)
		stop()
		large, _ := lo.Find(w.catalog.InstanceTypes, func(t instancetype.InstanceType) bool { return t.Name == "large" })
		w.loop.Catalog = &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{large}}
		w.run(w.loop)
		w.add("second", 1, "16")
		time.Sleep(time.Minute)
		assert.Empty(t, w.log.find("Failed"))
		w.assertSettled("large", "small")
	})
}

func TestALaunchErrorSaysWhatIsOutAndForHowLong(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		raised := time.Now().Add(50 * time.Minute)
		w.onLaunch = func(_ int, packing binpack.Packing) (int, error) {
			if time.Now().After(raised) {
				return len(packing.Nodes), nil
			}
			out := &provision.CapacityError{Out: []binpack.OfferingKey{{CapacityType: instancetype.OnDemand}}, For: 20 * time.Minute, Err: io.EOF}
			assert.ErrorIs(t, out, io.EOF)
			return 0, fmt.Errorf("the quota is used up: %w", out)
		}
		w.start()
		w.add("web", 20, "1")
		time.Sleep(62 * time.Minute)
		assert.Len(t, w.log.find("Found no capacity"), 3)
		assert.Equal(t, 20*time.Minute, w.log.find("Found no capacity")[0].attrs["retryIn"].Duration())
		w.assertSettled("large", "small")
	})
}

func TestDeadNodesDoNotUseUpAPoolsBudgetForGood(t *testing.T) {
	for budget, left := range map[string][]string{"1": nil, "0": {"small", "small", "small"}} {
		inWorld(t, func(_ *testing.T, w *world) {
			w.consolidating = true
			w.also(func(loop *provision.Loop) {
				pool := constraints.Pool{Name: "default"}
				pool.Disruption.Budgets = []constraints.NodeBudget{{Nodes: budget}}
				loop.Options = append(loop.Options, binpack.WithPools(pool))
			})
			w.addNode("empty", "small")
			for _, name := range []string{"dead-1", "dead-2"} {
				w.addNode(name, "small")
				w.change(func() { w.editNode(name).Status.Conditions[0].Status = corev1.ConditionUnknown })
			}
			w.start()
			time.Sleep(time.Hour)
			w.assertSettled(left...)
		})
	}
}
