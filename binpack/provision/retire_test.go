package provision_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

func (w *world) refuseEvictions(pods ...string) {
	w.refuse = func(call string) error {
		pod, evicts := strings.CutPrefix(call, "evict ")
		return lo.Ternary(evicts && slices.Contains(pods, pod), errors.New("the budget allows none"), nil)
	}
}

// watchSteps returns a function that lists the reports so far.
func (w *world) watchSteps() func() []provision.StepReport {
	var reports []provision.StepReport
	w.configure(func(loop *provision.Loop) {
		loop.OnStep = func(_ context.Context, report provision.StepReport) {
			reports = append(reports, report)
		}
	})
	return func() []provision.StepReport { return reports }
}

// The simulator checks each binding against the pods that have not moved.
func TestABindingIsJudgedByTheClusterAsItIs(t *testing.T) {
	for _, refused := range [][]string{{"web-0"}, {"web-3"}, {"web-0", "web-1"}, {"web-2", "web-3"}, {"web-1", "web-2"}} {
		t.Run(fmt.Sprint(refused), func(t *testing.T) {
			w := newWorld(t, steered, lagging)
			w.addOn(w.addNodeIn("a", "old-a", "large"), "web", 2, "1", spreadOverZones)
			w.growOn(w.addNodeIn("b", "old-b", "large"), "web", 2)
			w.allowDowntime()
			w.condemn("old-a", "old-b")
			w.refuseEvictions(refused...)
			w.start()
			w.pass(bootTime + 15*time.Second)
			assert.Len(t, w.called("bind"), 4-len(refused), "each takes the place that suits the cluster as it is")
			w.refuseEvictions()
			w.pass(time.Minute)
			w.assertSettled("small", "small")
		})
	}
}

func TestNoPodIsPlannedOntoADrainingNode(t *testing.T) {
	w := newWorld(t, steered)
	tolerant := func(w *simulate.Workload) {
		w.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	oversized(w, tolerant, w.overlooked())
	w.condemn("old")
	w.start()
	w.pass(10 * time.Second)
	w.add("new", 1, "4", tolerant, w.overlooked())
	w.pass(5 * time.Second)
	assert.Len(t, w.launches, 2)
	w.pass(2 * time.Minute)
	w.assertSettled("small", "small")
}

func TestAStuckNodeStarvesNoOtherWork(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.addOn(w.addNode("stuck", "small"), "db", 1, "4")
		w.addOn(w.addNode("later", "large"), "web", 1, "16")
		w.addNodeIn("b", "empty-1", "small")
		w.addNodeIn("b", "empty-2", "small")
		w.allowDowntime()
		w.condemn("stuck")
		w.refuseEvictions("db-0")
		w.start()
		w.pass(time.Minute)
		w.condemn("later")
		w.pass(2 * time.Minute)
		assert.Contains(t, w.called("terminate"), "later")
		w.pass(16 * time.Minute)
		assert.ElementsMatch(t, []string{"later", "empty-1", "empty-2"}, w.called("terminate"))
		w.pass(6 * time.Hour)
		assert.Less(t, len(w.log.find("Failed consolidating")), 10, "it is tried ever less often")
	})
}

func TestASavingGivesWayToANodeThatMustGo(t *testing.T) {
	for name, condemn := range map[string]func(*world){
		"MustGo":   func(w *world) { w.condemn("spot") },
		"deadline": func(w *world) { w.fail(simulate.FailureNotice, "spot") },
	} {
		t.Run(name, func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				oversized(w)
				w.allowDowntime()
				w.addOn(w.addNode("spot", "large"), "batch", 1, "16")
				w.onBoot = func(node *corev1.Node) time.Duration {
					return lo.Ternary(node.Name == "node-1", 5*time.Minute, bootTime)
				}
				w.start()
				w.awaitRecord("Replacing")
				condemn(w)
				w.pass(90 * time.Second)
				assert.Equal(t, []string{"spot"}, w.called("terminate"))
				assert.Len(t, w.log.find("Abandoned step"), 1)
			})
		})
	}
}

func TestAStepEndsWhenTheCallerProtectsItsNode(t *testing.T) {
	w := newWorld(t)
	oversized(w)
	w.start()
	w.awaitRecord("Replacing")
	w.pass(bootTime - 2*time.Second)
	w.protected = []string{"old"}
	w.pass(time.Hour)
	assert.Empty(t, w.called("evict"))
	w.assertSettled("large")
}

func TestPodsLeaveBeforeADeadline(t *testing.T) {
	const lastMoment = 75 * time.Second // the notice, less the default grace period and the margin
	for name, c := range map[string]struct {
		boot, leave time.Duration
		trait       trait
	}{
		"once their room is ready":   {bootTime, bootTime, func(*simulate.Workload) {}},
		"in time though it is not":   {5 * time.Minute, lastMoment, func(*simulate.Workload) {}},
		"last if they are protected": {bootTime, lastMoment, doNotDisrupt},
		"early if they stop slowly":  {bootTime, 15 * time.Second, func(w *simulate.Workload) { w.Template.Spec.TerminationGracePeriodSeconds = new(int64(90)) }},
	} {
		t.Run(name, func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				w.onBoot = func(*corev1.Node) time.Duration { return c.boot }
				w.addOn(w.addNode("spot", "large"), "web", 22, "700m", c.trait)
				w.allowDowntime()
				w.start()
				w.pass(5 * time.Second)
				w.fail(simulate.FailureNotice, "spot")
				w.pass(time.Second)
				assert.Len(t, w.launches, 1)
				w.pass(c.leave - 2*time.Second)
				assert.Empty(t, w.called("evict"))
				w.pass(4 * time.Second)
				assert.Len(t, w.called("evict"), 22)
				w.pass(6 * time.Minute)
				assert.Len(t, w.launches, 1, "the replacements are not bought for again")
				w.assertSettled("large")
			})
		})
	}
}

func TestANodeEndsAtItsDeadlineThoughABudgetRefuses(t *testing.T) {
	w := newWorld(t, lagging) // or the loop would see that the cloud has taken the node
	oversized(w)
	w.refuseEvictions("web-1")
	w.start()
	w.fail(simulate.FailureNotice, "old")
	w.pass(119 * time.Second)
	assert.Empty(t, w.called("terminate"))
	assert.Greater(t, len(w.log.find("Waiting for leave")), 20, "it is tried ever more often")
	w.pass(2 * time.Second)
	assert.Equal(t, []string{"old"}, w.called("terminate"))
	assert.Len(t, w.log.find("Node reached its deadline"), 1)
}

func TestANodeIsRemovedFirstUnderAFullQuota(t *testing.T) {
	quotas := map[string]func(*world){
		"limit": func(w *world) { limitToNodes(w, "2") },
		"cloud": func(w *world) {
			w.onLaunch = func(_ int, packing binpack.Packing) (int, error) {
				if len(w.bill())+len(packing.Nodes) > 2 {
					return 0, &provision.CapacityError{Out: []binpack.OfferingKey{{}}, For: time.Hour}
				}
				return len(packing.Nodes), nil
			}
		},
	}
	for quota, fill := range quotas {
		for _, c := range []struct {
			removeFirst bool
			budget      int
			replaced    []string
		}{{true, 2, []string{"one", "two"}}, {false, 2, nil}, {true, 1, nil}} {
			t.Run(fmt.Sprint(quota, c), func(t *testing.T) {
				inEachWorld(t, func(t *testing.T, w *world) {
					fill(w)
					w.configure(func(loop *provision.Loop) { loop.RemoveFirst = c.removeFirst })
					w.addOn(w.addNode("one", "large"), "web", 2, "8", withBudget(c.budget))
					w.growOn(w.addNode("two", "large"), "web", 2)
					w.condemn("one", "two")
					w.afterCall = func() { assert.GreaterOrEqual(t, len(w.Snapshot().Nodes), 1, "one node goes at a time") }
					w.start()
					w.pass(10 * time.Minute)
					assert.Equal(t, c.replaced, w.called("terminate"))
					w.assertSettled("large", "large")
				})
			})
		}
	}
}

func TestRemovingFirstStopsIfTheCloudGivesNothingBack(t *testing.T) {
	w := newWorld(t)
	w.onLaunch = func(int, binpack.Packing) (int, error) {
		return 0, &provision.CapacityError{Out: []binpack.OfferingKey{{}}}
	}
	w.configure(func(loop *provision.Loop) { loop.RemoveFirst = true })
	w.addOn(w.addNode("one", "large"), "a", 2, "8")
	w.addOn(w.addNode("two", "large"), "b", 2, "8")
	w.condemn("one", "two")
	w.start()
	w.pass(2 * time.Hour)
	assert.Equal(t, []string{"one"}, w.called("terminate"))
}

func TestPlansAndStepsAreGivenAsValues(t *testing.T) {
	w := newWorld(t)
	var plans []*binpack.Plan
	w.configure(func(loop *provision.Loop) {
		loop.OnPlan = func(_ context.Context, plan *binpack.Plan) { plans = append(plans, plan) }
	})
	steps := w.watchSteps()
	oversized(w)
	w.allowDowntime()
	w.start()
	w.awaitRecord("Removed")
	w.add("big", 2, "16")
	w.pass(time.Minute)

	require.Len(t, steps(), 2)
	started, ended := steps()[0], steps()[1]
	assert.Equal(t, []string{"old"}, started.Step.Remove)
	assert.Equal(t, []string{"node-1"}, started.Step.NewNodes)
	assert.Equal(t, "node-1", started.Step.Moves[0].To)
	assert.Equal(t, provision.StepReport{Step: started.Step, OnlyReplicas: []string{}, Ended: true}, ended)
	require.Len(t, plans, 1)
	assert.InDelta(t, 8, plans[0].Cost, 1e-9)
}

func TestANodeIsKeptForTheTimeThatIsPaidFor(t *testing.T) {
	w := newWorld(t, func(w *world) { w.config.Day.BillingPeriod = seconds(time.Hour) })
	w.start()
	w.add("job", 1, "16")
	w.pass(70 * time.Minute)
	w.grow("job", -1)
	w.pass(39 * time.Minute)
	assert.Empty(t, w.called("terminate"))
	w.pass(10 * time.Minute)
	w.assertSettled()
}

func TestRoomIsBoughtOnceForANodeThatOthersDrain(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.addOn(w.addNode("old", "small"), "web", 3, "1")
		w.addTaint("old", "karpenter.sh/disrupted")
		w.start()
		w.pass(2 * time.Minute)
		assert.Len(t, w.launches, 1)
		assert.Empty(t, w.log.openRounds())
		w.fail(simulate.FailureLost, "old")
		w.pass(time.Minute)
		assert.Empty(t, w.called("bind"))
		w.assertSettled("small")
	})
}

func TestTheLoopDrainsAMarkedNodeThatItIsToldOf(t *testing.T) {
	for _, deadline := range []bool{false, true} {
		w := newWorld(t, steered)
		w.addOn(w.addNode("old", "small"), "web", 3, "1")
		w.allowDowntime()
		w.addTaint("old", "aws-node-termination-handler/spot-itn")
		if deadline {
			w.fail(simulate.FailureNotice, "old")
		} else {
			w.condemn("old")
		}
		w.start()
		w.pass(time.Minute)
		assert.Len(t, w.called("evict"), 3)
		w.pass(startTime)
		assert.Empty(t, w.log.find("Failed"))
		w.assertSettled("small")
	}
}

func TestOutdatedNodesAreReplacedGentlyAndInOrder(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		steps := w.watchSteps()
		traits := map[string][]trait{"annotated": {doNotDisrupt}, "budgeted": {withBudget(0)}}
		for _, name := range []string{"c", "annotated", "a", "budgeted", "b"} { // the oldest is named first
			w.addOn(w.addNode(name, "large"), name, 2, "8", traits[name]...)
		}
		w.allowDowntime()
		w.apply(simulate.Event{Drift: true})
		w.start()
		w.pass(10 * time.Minute)
		assert.Equal(t, []string{"c", "a", "b"}, w.called("terminate"))
		assert.Len(t, steps(), 6, "one at a time")
		assert.Equal(t, binpack.StepOutdated, steps()[0].Step.Reason)
		w.assertSettled("large", "large", "large", "large", "large")
	})
}

func TestAnOutdatedNodeCanGoFirst(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		limitToNodes(w, "2")
		w.configure(func(loop *provision.Loop) { loop.RemoveFirst = true })
		w.addOn(w.addNode("annotated", "large"), "job", 2, "8", doNotDisrupt)
		w.addOn(w.addNode("old", "large"), "web", 2, "8")
		w.apply(simulate.Event{Drift: true})
		w.start()
		w.pass(10 * time.Minute)
		assert.Equal(t, []string{"old"}, w.called("terminate"))
		w.assertSettled("large", "large")
	})
}
