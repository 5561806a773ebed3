package provision_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/binpack"
)

// oversized gives the world a large node whose pods fit on a small one.
func oversized(w *world, edits ...func(*corev1.Pod)) {
	w.consolidating = true
	w.add("web", 3, "1", append(edits, w.addNode("old", "large"))...)
}

func TestAnEmptyNodeIsRemoved(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.consolidating = true
		w.addNode("old", "large")
		w.start()
		time.Sleep(time.Minute)
		assertMessages(t, w.log.find("")[2:], "Removing 1 node(s)", "Waiting for node to drain", "Node is drained",
			"Terminated instance", "Removed 1 node(s)", "Watching for pod events")
		w.assertSettled()
	})
}

func TestANodeIsReplacedByACheaperOne(t *testing.T) {
	for _, kind := range []string{"ReplicaSet", "StatefulSet"} {
		t.Run(kind, func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				oversized(w, func(pod *corev1.Pod) { pod.OwnerReferences[0].Kind = kind })
				w.start()
				time.Sleep(time.Minute)
				assert.Empty(t, w.called("evict"), "the new node is not ready yet")
				time.Sleep(time.Minute)

				replacing := w.log.find("Replacing 1 node(s) with 1")
				require.Len(t, replacing, 1)
				assert.Equal(t, "Cheaper", replacing[0].attrs["reason"].String())
				assert.InDelta(t, 2.8, replacing[0].attrs["saving"].Float64(), 1e-9)
				assert.Len(t, w.log.find("Watching"), 1, "the replacements start no batch")
				assert.Len(t, w.called("evict"), 3)
				assert.Equal(t, w.steered, len(w.called("bind")) == 3)
				w.assertSettled("small")
			})
		})
	}
}

func TestNothingIsBoughtForPodsThatAreLeaving(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.consolidating = true
		w.add("web", 16, "1", w.addNode("old", "large"))
		w.start()
		for i := range 13 {
			time.Sleep(10 * time.Second)
			w.change(func() { delete(w.pods, fmt.Sprint("web-", i)) })
		}
		time.Sleep(3 * time.Minute)
		assert.Len(t, w.launches(), 1)
		w.assertSettled("small")
	})
}

// tightStep leaves room for the pods of "old" on two nodes, but only if the larger goes to the emptier.
func tightStep(w *world) {
	w.steered, w.consolidating = true, true
	w.disruption.Protected = []string{"left", "right"}
	w.add("left", 1, "11", w.addNode("left", "large"))
	w.add("right", 1, "14", w.addNode("right", "large"))
	old := w.addNode("old", "large")
	w.add("a", 1, "2", old)
	w.add("b", 1, "5", old)
}

func TestReplacementsAreSteeredOnRunningNodes(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.lag = 700 * time.Millisecond
		tightStep(w)
		w.start()
		time.Sleep(time.Minute)
		assert.ElementsMatch(t, []string{"a-0-again", "b-0-again"}, w.called("bind"))
		assert.Empty(t, w.launches())
		w.assertSettled("large", "large")
	})
}

func TestABatchDoesNotTakeTheRoomOfAStep(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steered = true
		oversized(w)
		w.start()
		time.Sleep(40 * time.Second)
		w.add("new", 1, "3")
		time.Sleep(2 * time.Minute)
		assert.Empty(t, w.log.find("Failed"))
		w.assertSettled("small", "small")
	})
}

func TestWavesKeepToABudget(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		oversized(w)
		w.disruption.Budgets = []*policyv1.PodDisruptionBudget{{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
			Spec: policyv1.PodDisruptionBudgetSpec{
				Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}, MaxUnavailable: new(intstr.FromInt32(1)),
			},
			Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1, CurrentHealthy: 3, DesiredHealthy: 2, ExpectedPods: 3},
		}}
		w.refuse = func(call string) error {
			if strings.HasPrefix(call, "evict") {
				assert.Len(t, w.pods, 3, "at %s", call)
				for _, pod := range w.pods {
					assert.NotEmpty(t, pod.Spec.NodeName, "at %s", call)
				}
			}
			return nil
		}
		w.start()
		time.Sleep(2 * time.Minute)
		w.assertSettled("small")
	})
}

func TestARefusedEvictionIsTriedAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		oversized(w)
		allowed := time.Now().Add(3 * time.Minute)
		w.refuse = func(call string) error {
			if call == "evict web-1" && time.Now().Before(allowed) {
				return errors.New("the budget allows none")
			}
			return nil
		}
		w.start()
		time.Sleep(5 * time.Minute)
		assert.NotEmpty(t, w.log.find("Waiting for leave to evict 1 pod(s)"))
		assert.Len(t, w.log.find("Replacing"), 1)
		w.assertSettled("small")
	})
}

func TestAStepIsAbandoned(t *testing.T) {
	during := func(w *world, edit func()) { time.AfterFunc(50*time.Second, func() { w.change(edit) }) }
	protected := map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	for cause, spoil := range map[string]func(*world){
		"access denied": func(w *world) {
			w.onLaunch = func(int, binpack.Packing) (int, error) { return 0, errors.New("access denied") }
		},
		"never became ready": func(w *world) { w.onBoot = func(*corev1.Node) time.Duration { return 24 * time.Hour } },
		"did not drain": func(w *world) {
			w.refuse = func(call string) error {
				if strings.HasPrefix(call, "evict") {
					return errors.New("the budget allows none")
				}
				return nil
			}
		},
		"has arrived on node old": func(w *world) {
			time.AfterFunc(50*time.Second, func() { w.add("late", 1, "1", func(pod *corev1.Pod) { pod.Spec.NodeName = "old" }) })
		},
		"no longer has a place": func(w *world) {
			time.AfterFunc(50*time.Second, func() { w.add("late", 1, "3", func(pod *corev1.Pod) { pod.Spec.NodeName = "node-1" }) })
		},
		"protect pod default/web-2": func(w *world) {
			during(w, func() {
				w.pods["web-2"] = w.pods["web-2"].DeepCopy()
				w.pods["web-2"].Annotations = protected
			})
		},
		"protect node old": func(w *world) {
			during(w, func() {
				w.nodes["old"] = w.nodes["old"].DeepCopy()
				w.nodes["old"].Annotations = protected
			})
		},
	} {
		t.Run(cause, func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				oversized(w)
				spoil(w)
				w.start()
				for start := time.Now(); len(w.log.find("Failed consolidating")) == 0; time.Sleep(time.Second) {
					require.Less(t, time.Since(start), time.Hour, w.log)
				}
				time.Sleep(25 * time.Second)
				assert.Contains(t, w.log.find("Failed consolidating")[0].attrs["error"].String(), cause)
				assert.Empty(t, w.called("evict"))
				assert.Empty(t, w.log.openRounds())
				assert.LessOrEqual(t, len(w.launches()), 1)
				w.change(func() { assert.Empty(t, w.nodes["old"].Spec.Taints) })
			})
		})
	}
}

func TestANewLoopRecoversFromAStepCutShort(t *testing.T) {
	for _, moment := range []time.Duration{40 * time.Second, 70050 * time.Millisecond, 70500 * time.Millisecond, 71500 * time.Millisecond} {
		t.Run(moment.String(), func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				oversized(w)
				stop := w.start()
				time.Sleep(moment)
				stop()
				w.restart()
				time.Sleep(5 * time.Minute)
				assert.Len(t, w.launches(), 1)
				w.assertSettled("small")
			})
		})
	}
}

func TestANodeThatMustGoIsReplacedInKind(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.consolidating, w.disruption.MustGo = true, []string{"old"}
		w.add("web", 16, "1", w.addNode("old", "large"))
		w.start()
		time.Sleep(2 * time.Minute)
		assert.Equal(t, []string{"old"}, w.called("terminate"))
		w.assertSettled("large")
	})
}
