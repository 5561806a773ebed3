package provision_test

import (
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
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

func limitToNodes(w *world, nodes string) {
	w.packWith(binpack.WithLimits(constraints.Limit{Name: "servers", Resources: corev1.ResourceList{constraints.ResourceNodes: resource.MustParse(nodes)}}))
}

// report has a node's kubelet say whether it is ready.
func (w *world) report(node string, ready corev1.ConditionStatus) {
	now := metav1.NewTime(w.Now())
	w.editNode(node, func(node *corev1.Node) {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastTransitionTime: now}}
	})
}

func TestANodeThatHasServedIsNeverTakenForABootingOne(t *testing.T) {
	for name, status := range map[string]corev1.ConditionStatus{"silent": corev1.ConditionUnknown, "rebooting": corev1.ConditionFalse} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,restart=%t", name, restart), func(t *testing.T) {
				w := newWorld(t)
				w.configure(withoutEvict) // which would remove it for being empty
				w.start()
				w.add("job", 1, "3")
				w.pass(5 * time.Minute)
				w.grow("job", -1)
				w.pass(stopTime)
				w.report("node-1", status)
				if restart {
					w.start()
				}
				w.add("web", 1, "3")
				w.pass(time.Minute)
				assert.Empty(t, w.pending(), "a dead node is no capacity")
				w.pass(time.Hour)
				assert.Empty(t, w.called("terminate"))
			})
		}
	}
}

func TestAnOldNodeThatIsNotReadyIsNoCapacity(t *testing.T) {
	for _, listed := range []bool{true, false} {
		w := newWorld(t)
		w.addNode("dead", "large")
		yesterday := metav1.NewTime(w.Now().Add(-24 * time.Hour))
		w.editNode("dead", func(node *corev1.Node) {
			node.CreationTimestamp, node.Status.Conditions[0].Status = yesterday, corev1.ConditionFalse
		})
		w.addTaint("dead", corev1.TaintNodeNotReady)
		if !listed {
			w.Edit(func(c *binpack.Request) { c.Launching = nil })
		}
		w.add("web", 1, "3")
		w.start()
		w.pass(time.Minute)
		assert.Empty(t, w.pending())
	}
}

func TestANodeThatDiesWhileItIsHeldGetsNoPods(t *testing.T) {
	w := newWorld(t, steered)
	w.refuse = func(call string) error {
		if call != "bind web-0" || !cluster.NodeReady(w.node("node-1")) {
			return nil
		}
		w.fail(simulate.FailureSilent, "node-1")
		return errors.New("timeout")
	}
	w.start()
	w.add("web", 1, "3")
	w.pass(2 * time.Minute)
	assert.Equal(t, "node-2", w.pod("web-0").Spec.NodeName)
}

func TestAnInstanceWhoseNodeIsDeletedIsEnded(t *testing.T) {
	for _, protected := range []bool{false, true} {
		w := newWorld(t)
		if protected {
			w.protected = []string{"old"}
		} else {
			w.configure(withoutEvict) // which would remove it for being empty
		}
		w.addNode("old", "small")
		w.start()
		w.pass(time.Minute)
		w.Edit(func(c *binpack.Request) { c.Nodes = nil })
		w.add("web", 1, "3")
		w.pass(time.Minute)
		assert.Empty(t, w.pending())
		assert.Empty(t, w.called("terminate"), "its kubelet may register it again")
		w.pass(time.Hour)
		assert.Equal(t, !protected, slices.Contains(w.called("terminate"), "old"))
	}
}

func TestAVanishedInstanceIsReplacedAtOnce(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.add("web", 1, "3")
		w.pass(10 * time.Second)
		w.fail(simulate.FailureLost, "node-1")
		w.pass(time.Minute)
		assert.Len(t, w.log.find("Instance vanished"), 1)
		assert.Equal(t, map[string]int{"b": 1}, w.zones(), "another offering is tried")
		w.assertSettled("small")
	})
}

func TestInstancesThatKeepVanishingAreTriedEverLessOften(t *testing.T) {
	w := newWorld(t)
	began := w.Now()
	w.onLaunch = func(call int, packing binpack.Packing) (int, error) {
		loss := &simulate.Failure{Kind: simulate.FailureLost, Node: fmt.Sprint("node-", call)}
		return len(packing.Nodes), w.Apply(simulate.Event{At: seconds(w.Now().Sub(began)) + 2, Failure: loss})
	}
	w.start()
	w.add("web", 1, "10", inZone("a"))
	w.pass(time.Hour)
	assert.InDelta(t, 55, len(w.launches), 10)
}

func TestNothingVanishesFromAListThatIsNotKept(t *testing.T) {
	w := newWorld(t)
	w.onState = func(state *binpack.Request) { state.Launching = nil }
	w.onBoot = func(*corev1.Node) time.Duration { return 5 * time.Minute }
	w.start()
	w.add("web", 1, "3")
	w.pass(6 * time.Minute)
	w.assertSettled("small")
}

func TestAnInstanceCountsAgainstLimitsUntilItIsGone(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		limitToNodes(w, "1")
		unlocked := w.Now().Add(30 * time.Minute)
		w.onBoot = func(node *corev1.Node) time.Duration { return lo.Ternary(node.Name == "node-1", never, bootTime) }
		w.refuse = func(call string) error {
			return lo.Ternary(call == "terminate node-1" && w.Now().Before(unlocked), errors.New("the server is locked"), nil)
		}
		w.start()
		w.add("web", 1, "3")
		w.pass(29 * time.Minute)
		assert.Len(t, w.launches, 1)
		w.pass(5 * time.Minute)
		w.assertSettled("small")
	})
}

func TestAStepsLostReplyDoesNotLetABatchOverrunALimit(t *testing.T) {
	w := newWorld(t, lagging)
	limitToNodes(w, "2")
	w.addOn(w.addNode("old", "small"), "web", 1, "4")
	w.onLaunch = func(_ int, packing binpack.Packing) (int, error) { return len(packing.Nodes), errReplyLost }
	w.afterCall = func() { assert.LessOrEqual(t, len(w.bill()), 2) }
	w.start()
	// The batch ends just after the step's launch, before State shows the instance.
	w.pass(29*time.Second - w.config.Day.CacheLag.Duration())
	w.condemn("old")
	w.add("new", 1, "4")
	w.pass(5 * time.Second)
	assert.Len(t, w.log.find("Replacing"), 1)
	assert.Len(t, w.launches, 1)
}

func TestTheWaitForANodeOutlivesRestarts(t *testing.T) {
	w := newWorld(t)
	w.onBoot = func(node *corev1.Node) time.Duration { return lo.Ternary(node.Name == "node-1", never, bootTime) }
	w.add("web", 1, "3")
	for range 3 {
		w.start()
		w.pass(4 * time.Minute)
	}
	assert.Equal(t, []string{"node-1"}, w.called("terminate"))
	assert.Empty(t, w.pending())
}

func TestAZoneWhoseNodesNeverJoinIsAvoided(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.onBoot = func(node *corev1.Node) time.Duration {
			return lo.Ternary(node.Labels[corev1.LabelTopologyZone] == "a", never, bootTime)
		}
		w.start()
		w.add("tied", 1, "1", inZone("a"))
		w.add("web", 1, "1")
		w.pass(11 * time.Minute)
		assert.Equal(t, []string{"tied-0"}, w.pending(), "a pod that can go elsewhere does not share its fate")
		assert.Equal(t, map[string]int{"a": 1, "b": 1}, w.zones(), "the zone is still tried for the pod that needs it")
		w.add("big", 3, "16")
		w.pass(time.Minute)
		assert.Equal(t, []string{"tied-0"}, w.pending())
	})
}

func TestALaunchErrorSaysWhatIsOutAndForHowLong(t *testing.T) {
	w := newWorld(t)
	raised := w.Now().Add(50 * time.Minute)
	w.onLaunch = func(_ int, packing binpack.Packing) (int, error) {
		if w.Now().After(raised) {
			return len(packing.Nodes), nil
		}
		out := &provision.CapacityError{Out: []binpack.OfferingKey{{CapacityType: instancetype.OnDemand}}, For: 20 * time.Minute, Err: io.EOF}
		assert.ErrorIs(t, out, io.EOF)
		return 0, fmt.Errorf("the quota is used up: %w", out)
	}
	w.start()
	w.add("web", 20, "1")
	w.pass(62 * time.Minute)
	assert.Len(t, w.log.find("Found no capacity"), 3)
	assert.Equal(t, 20*time.Minute, w.log.find("Found no capacity")[0].attrs["retryIn"].Duration())
	w.assertSettled("large", "small")
}

func TestDeadNodesDoNotUseUpAPoolsBudgetForGood(t *testing.T) {
	for budget, left := range map[string][]string{"1": nil, "0": {"small", "small", "small"}} {
		w := newWorld(t)
		pool := constraints.Pool{Name: "default"}
		pool.Disruption.Budgets = []constraints.NodeBudget{{Nodes: budget}}
		w.packWith(binpack.WithPools(pool))
		w.addNode("empty", "small")
		for _, name := range []string{"dead-1", "dead-2"} {
			w.fail(simulate.FailureSilent, w.addNode(name, "small"))
		}
		w.start()
		w.pass(time.Hour)
		w.assertSettled(left...)
	}
}
