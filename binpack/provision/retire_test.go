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
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
)

func (w *world) refuseEvictions(pods ...string) {
	w.refuse = func(call string) error {
		pod, evicts := strings.CutPrefix(call, "evict ")
		return lo.Ternary(evicts && slices.Contains(pods, pod), errors.New("the budget allows none"), nil)
	}
}

func (w *world) addBudget(app string, maxUnavailable int) {
	w.disruption.Budgets = append(w.disruption.Budgets, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: app},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}, MaxUnavailable: new(intstr.FromInt(maxUnavailable)),
		},
	})
}

// watchSteps returns a function that lists the reports so far.
func (w *world) watchSteps() func() []provision.StepReport {
	var reports []provision.StepReport
	w.also(func(loop *provision.Loop) {
		loop.OnStep = func(_ context.Context, report provision.StepReport) {
			w.change(func() { reports = append(reports, report) })
		}
	})
	return func() []provision.StepReport {
		w.Lock()
		defer w.Unlock()
		return slices.Clone(reports)
	}
}

// giveDeadline gives two minutes' notice.
func (w *world) giveDeadline(node string) {
	w.change(func() { w.deadlines[node] = time.Now().Add(2 * time.Minute) })
}

// The world checks each binding against the pods that have not moved.
func TestABindingIsJudgedByTheClusterAsItIs(t *testing.T) {
	for _, refused := range [][]string{{"web-0"}, {"web-3"}, {"web-0", "web-1"}, {"web-2", "web-3"}, {"web-1", "web-2"}} {
		t.Run(fmt.Sprint(refused), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.steered, w.consolidating, w.lag = true, true, 700*time.Millisecond
				w.add("web", 2, "1", spreadOverZones, w.addNodeIn("a", "old-a", "large"))
				w.add("web", 2, "1", spreadOverZones, w.addNodeIn("b", "old-b", "large"))
				w.disruption.MustGo = []string{"old-a", "old-b"}
				w.refuseEvictions(refused...)
				w.restart()
				time.Sleep(bootTime + 15*time.Second)
				assert.Len(t, w.called("bind"), 4-len(refused), "each takes the place that suits the cluster as it is")
				w.change(func() { w.refuseEvictions() })
				time.Sleep(time.Minute)
				w.assertSettled("small", "small")
			})
		})
	}
}

func TestNoPodIsPlannedOntoADrainingNode(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steered, w.noScheduler, w.disruption.MustGo = true, true, []string{"old"}
		oversized(w, func(pod *corev1.Pod) {
			pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		})
		w.start()
		time.Sleep(10 * time.Second)
		w.add("new", 1, "4", func(pod *corev1.Pod) {
			pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		})
		time.Sleep(5 * time.Second)
		assert.Len(t, w.launches(), 2)
		time.Sleep(2 * time.Minute)
		w.assertSettled("small", "small")
	})
}

func TestAStuckNodeStarvesNoOtherWork(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.consolidating, w.disruption.MustGo = true, []string{"stuck"}
		w.add("db", 1, "4", w.addNode("stuck", "small"))
		w.add("web", 1, "16", w.addNode("later", "large"))
		w.addNodeIn("b", "empty-1", "small")
		w.addNodeIn("b", "empty-2", "small")
		w.refuseEvictions("db-0")
		w.start()
		time.Sleep(time.Minute)
		w.change(func() { w.disruption.MustGo = []string{"stuck", "later"} })
		time.Sleep(2 * time.Minute)
		assert.Equal(t, []string{"later"}, w.called("terminate"))
		time.Sleep(16 * time.Minute)
		assert.ElementsMatch(t, []string{"later", "empty-1", "empty-2"}, w.called("terminate"))
		time.Sleep(6 * time.Hour)
		assert.Less(t, len(w.log.find("Failed consolidating")), 10, "it is tried ever less often")
	})
}

func TestASavingGivesWayToANodeThatMustGo(t *testing.T) {
	for name, condemn := range map[string]func(*world){
		"MustGo":   func(w *world) { w.change(func() { w.disruption.MustGo = []string{"spot"} }) },
		"deadline": func(w *world) { w.giveDeadline("spot") },
	} {
		t.Run(name, func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				oversized(w)
				w.add("batch", 1, "16", w.addNode("spot", "large"))
				w.onBoot = func(node *corev1.Node) time.Duration {
					return lo.Ternary(node.Name == "node-1", 5*time.Minute, bootTime)
				}
				w.start()
				w.awaitRecord("Replacing")
				condemn(w)
				time.Sleep(90 * time.Second)
				assert.Equal(t, []string{"spot"}, w.called("terminate"))
				assert.Len(t, w.log.find("Abandoned step"), 1)
			})
		})
	}
}

func TestAStepEndsWhenTheCallerProtectsItsNode(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		oversized(w)
		w.start()
		w.awaitRecord("Replacing")
		time.Sleep(bootTime - 2*time.Second)
		w.change(func() { w.disruption.Protected = []string{"old"} })
		time.Sleep(time.Hour)
		assert.Empty(t, w.called("evict"))
		w.assertSettled("large")
	})
}

func TestPodsLeaveBeforeADeadline(t *testing.T) {
	const lastMoment = 75 * time.Second // the notice, less the default grace period and the margin
	for name, c := range map[string]struct {
		boot, leave time.Duration
		edit        func(*corev1.Pod)
	}{
		"once their room is ready":   {bootTime, bootTime, func(*corev1.Pod) {}},
		"in time though it is not":   {5 * time.Minute, lastMoment, func(*corev1.Pod) {}},
		"last if they are protected": {bootTime, lastMoment, doNotDisrupt},
		"early if they stop slowly":  {bootTime, 15 * time.Second, func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(90)) }},
	} {
		t.Run(name, func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				w.consolidating, w.onBoot = true, func(*corev1.Node) time.Duration { return c.boot }
				w.add("web", 22, "700m", c.edit, w.addNode("spot", "large"))
				w.start()
				time.Sleep(5 * time.Second)
				w.giveDeadline("spot")
				time.Sleep(time.Second)
				assert.Len(t, w.launches(), 1)
				time.Sleep(c.leave - 2*time.Second)
				assert.Empty(t, w.called("evict"))
				time.Sleep(4 * time.Second)
				assert.Len(t, w.called("evict"), 22)
				time.Sleep(6 * time.Minute)
				assert.Len(t, w.launches(), 1, "the replacements are not bought for again")
				w.assertSettled("large")
			})
		})
	}
}

func TestANodeEndsAtItsDeadlineThoughABudgetRefuses(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		oversized(w)
		w.refuseEvictions("web-1")
		w.giveDeadline("old")
		w.start()
		time.Sleep(119 * time.Second)
		assert.Empty(t, w.called("terminate"))
		assert.Greater(t, len(w.log.find("Waiting for leave")), 20, "it is tried ever more often")
		time.Sleep(2 * time.Second)
		assert.Equal(t, []string{"old"}, w.called("terminate"))
		assert.Len(t, w.log.find("Node reached its deadline"), 1)
	})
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
					w.also(func(loop *provision.Loop) { loop.RemoveFirst = c.removeFirst })
					w.consolidating, w.disruption.MustGo = true, []string{"one", "two"}
					w.addBudget("web", c.budget)
					w.add("web", 2, "8", w.addNode("one", "large"))
					w.add("web", 2, "8", w.addNode("two", "large"))
					w.react = func() { assert.GreaterOrEqual(t, len(w.nodes), 1, "one node goes at a time") }
					w.start()
					time.Sleep(10 * time.Minute)
					assert.Equal(t, c.replaced, w.called("terminate"))
					w.assertSettled("large", "large")
				})
			})
		}
	}
}

func TestRemovingFirstStopsIfTheCloudGivesNothingBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.onLaunch = func(int, binpack.Packing) (int, error) {
			return 0, &provision.CapacityError{Out: []binpack.OfferingKey{{}}}
		}
		w.also(func(loop *provision.Loop) { loop.RemoveFirst = true })
		w.consolidating, w.disruption.MustGo = true, []string{"one", "two"}
		w.add("a", 2, "8", w.addNode("one", "large"))
		w.add("b", 2, "8", w.addNode("two", "large"))
		w.start()
		time.Sleep(2 * time.Hour)
		assert.Equal(t, []string{"one"}, w.called("terminate"))
	})
}

func TestPlansAndStepsAreGivenAsValues(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var plans []*binpack.Plan
		w.also(func(loop *provision.Loop) {
			loop.OnPlan = func(_ context.Context, plan *binpack.Plan) { w.change(func() { plans = append(plans, plan) }) }
		})
		steps := w.watchSteps()
		oversized(w)
		w.start()
		w.awaitRecord("Removed")
		w.add("big", 2, "16")
		time.Sleep(time.Minute)

		require.Len(t, steps(), 2)
		started, ended := steps()[0], steps()[1]
		assert.Equal(t, []string{"old"}, started.Step.Remove)
		assert.Equal(t, []string{"node-1"}, started.Step.NewNodes)
		assert.Equal(t, "node-1", started.Step.Moves[0].To)
		assert.Equal(t, provision.StepReport{Step: started.Step, Ended: true}, ended)
		w.change(func() {
			require.Len(t, plans, 1)
			assert.InDelta(t, 8, plans[0].Cost, 1e-9)
		})
	})
}

func TestAnOnlyReplicaIsWarnedOfOrKept(t *testing.T) {
	for _, keep := range []bool{false, true} {
		inWorld(t, func(t *testing.T, w *world) {
			w.also(func(loop *provision.Loop) { loop.KeepOnlyReplicas = keep })
			steps := w.watchSteps()
			w.consolidating = true
			old := w.addNode("old", "large")
			w.add("web", 2, "1", old)
			w.add("db", 1, "1", old)
			w.start()
			time.Sleep(time.Hour)
			if keep {
				assert.Empty(t, steps())
				w.change(func() { w.disruption.MustGo = []string{"old"} })
				time.Sleep(2 * time.Minute)
			}
			assert.Equal(t, []string{"default/db-0"}, steps()[0].OnlyReplicas)
			assert.Equal(t, "[default/db-0]", w.log.find("About to evict the only replica")[0].attrs["examples"].String())
			w.assertSettled("small")
		})
	}
}

func TestANodeIsKeptForTheTimeThatIsPaidFor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.consolidating = true
		w.also(func(loop *provision.Loop) { loop.BillingPeriod = time.Hour })
		w.start()
		w.add("job", 1, "16")
		time.Sleep(70 * time.Minute)
		w.change(func() { delete(w.pods, "job-0") })
		time.Sleep(39 * time.Minute)
		assert.Empty(t, w.called("terminate"))
		time.Sleep(10 * time.Minute)
		w.assertSettled()
	})
}

func TestRoomIsBoughtOnceForANodeThatOthersDrain(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.add("web", 3, "1", w.addNode("old", "small"))
		w.change(func() {
			w.setTaint("old", corev1.Taint{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}, true)
		})
		w.start()
		time.Sleep(2 * time.Minute)
		assert.Len(t, w.launches(), 1)
		assert.Empty(t, w.log.openRounds())
		w.change(func() { w.lose("old") })
		w.add("web", 3, "1")
		time.Sleep(time.Minute)
		assert.Empty(t, w.called("bind"))
		w.assertSettled("small")
	})
}

func TestTheLoopDrainsAMarkedNodeThatItIsToldOf(t *testing.T) {
	for _, deadline := range []bool{false, true} {
		inWorld(t, func(t *testing.T, w *world) {
			w.consolidating, w.steered = true, true
			w.add("web", 3, "1", w.addNode("old", "small"))
			w.change(func() {
				w.setTaint("old", corev1.Taint{Key: "aws-node-termination-handler/spot-itn", Effect: corev1.TaintEffectNoSchedule}, true)
			})
			if deadline {
				w.giveDeadline("old")
			} else {
				w.disruption.MustGo = []string{"old"}
			}
			w.start()
			time.Sleep(time.Minute)
			assert.Len(t, w.called("evict"), 3)
			assert.Empty(t, w.log.find("Failed"))
			w.assertSettled("small")
		})
	}
}

func TestOutdatedNodesAreReplacedGentlyAndInOrder(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		steps := w.watchSteps()
		w.consolidating, w.disruption.Outdated = true, []string{"c", "annotated", "a", "budgeted", "b"}
		for _, name := range []string{"a", "b", "c", "budgeted"} {
			w.add(name, 2, "8", w.addNode(name, "large"))
		}
		w.add("annotated", 2, "8", doNotDisrupt, w.addNode("annotated", "large"))
		w.addBudget("budgeted", 0)
		w.restart()
		time.Sleep(10 * time.Minute)
		assert.Equal(t, []string{"c", "a", "b"}, w.called("terminate"))
		assert.Len(t, steps(), 6, "one at a time")
		assert.Equal(t, binpack.StepOutdated, steps()[0].Step.Reason)
		w.assertSettled("large", "large", "large", "large", "large")
	})
}

func TestAnOutdatedNodeCanGoFirst(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		limitToNodes(w, "2")
		w.also(func(loop *provision.Loop) { loop.RemoveFirst = true })
		w.consolidating, w.disruption.Outdated = true, []string{"annotated", "old"}
		w.add("web", 2, "8", w.addNode("old", "large"))
		w.add("job", 2, "8", doNotDisrupt, w.addNode("annotated", "large"))
		w.start()
		time.Sleep(10 * time.Minute)
		assert.Equal(t, []string{"old"}, w.called("terminate"))
		w.assertSettled("large", "large")
	})
}
