package provision_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// oversized gives the world a large node whose pods fit on a small one.
func oversized(w *world, traits ...trait) {
	w.addOn(w.addNode("old", "large"), "web", 3, "1", traits...)
}

func TestAnEmptyNodeIsRemoved(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.addNode("old", "large")
		w.start()
		w.pass(time.Minute)
		assertMessages(t, w.log.find("")[2:], "Removing 1 node(s)", "Node is to go", "Waiting for node to drain", "Node is drained", "Terminating instance",
			"Terminated instance", "Removed 1 node(s)", "Watching for pod events")
		w.assertSettled()
	})
}

func TestANodeIsReplacedByACheaperOne(t *testing.T) {
	for kind, traits := range map[string][]trait{"ReplicaSet": nil, "StatefulSet": {asStatefulSet}} {
		t.Run(kind, func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				oversized(w, traits...)
				w.start()
				w.pass(time.Minute)
				assert.Empty(t, w.called("evict"), "the new node is not ready yet")
				w.pass(3 * time.Minute) // each pod waits for the one before

				replacing := w.log.find("Replacing 1 node(s) with 1")
				require.Len(t, replacing, 1)
				assert.Equal(t, "Cheaper", replacing[0].attrs["reason"].String())
				assert.InDelta(t, 2.8, replacing[0].attrs["saving"].Float64(), 1e-9)
				assert.Len(t, w.log.find("Watching"), 1, "the replacements start no batch")
				assert.Len(t, w.called("evict"), 3)
				assert.Equal(t, w.mode == simulate.Steered, len(w.called("bind")) == 3)
				w.assertSettled("small")
			})
		})
	}
}

func TestNothingIsBoughtForPodsThatAreLeaving(t *testing.T) {
	w := newWorld(t)
	w.addOn(w.addNode("old", "large"), "web", 16, "1")
	w.start()
	for range 13 {
		w.pass(10 * time.Second)
		w.grow("web", -1)
	}
	w.pass(3 * time.Minute)
	assert.Len(t, w.launches, 1)
	w.assertSettled("small")
}

// tightStep leaves room for the pods of "old" on two nodes, but only if the larger goes to the emptier.
func tightStep(w *world) {
	w.protected = []string{"left", "right"}
	w.addOn(w.addNode("left", "large"), "left", 1, "11")
	w.addOn(w.addNode("right", "large"), "right", 1, "14")
	old := w.addNode("old", "large")
	w.addOn(old, "a", 1, "2")
	w.addOn(old, "b", 1, "5")
}

func TestReplacementsAreSteeredOnRunningNodes(t *testing.T) {
	w := newWorld(t, steered, lagging)
	tightStep(w)
	w.allowDowntime()
	w.start()
	w.pass(time.Minute)
	assert.ElementsMatch(t, []string{"a-1", "b-1"}, w.called("bind"))
	assert.Empty(t, w.launches)
	w.assertSettled("large", "large")
}

func TestABatchDoesNotTakeTheRoomOfAStep(t *testing.T) {
	w := newWorld(t, steered)
	oversized(w)
	w.start()
	w.pass(40 * time.Second)
	w.add("new", 1, "3")
	w.pass(2 * time.Minute)
	assert.Empty(t, w.log.find("Failed"))
	w.assertSettled("small", "small")
}

func TestWavesKeepToABudget(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		oversized(w, withBudget(1))
		w.refuse = func(call string) error {
			if strings.HasPrefix(call, "evict") {
				assert.Equal(t, 3, lo.CountBy(w.Snapshot().Pods, cluster.PodReady), "at %s", call)
			}
			return nil
		}
		w.start()
		w.pass(2*time.Minute + 3*startTime)
		w.assertSettled("small")
	})
}

func TestARefusedEvictionIsTriedAgain(t *testing.T) {
	w := newWorld(t)
	oversized(w)
	allowed := w.Now().Add(3 * time.Minute)
	w.refuse = func(call string) error {
		if call == "evict web-1" && w.Now().Before(allowed) {
			return errors.New("the budget allows none")
		}
		return nil
	}
	w.start()
	w.pass(5 * time.Minute)
	assert.NotEmpty(t, w.log.find("Waiting for leave to evict 1 pod(s)"))
	assert.Len(t, w.log.find("Replacing"), 1)
	w.assertSettled("small")
}

func TestAStepIsAbandoned(t *testing.T) {
	for cause, spoil := range map[string]func(*world){
		"access denied": func(w *world) {
			w.onLaunch = func(int, binpack.Packing) (int, error) { return 0, errors.New("access denied") }
		},
		"never became ready": func(w *world) { w.onBoot = func(*corev1.Node) time.Duration { return never } },
		"did not drain": func(w *world) {
			w.refuse = func(call string) error {
				if strings.HasPrefix(call, "evict") {
					return errors.New("the budget allows none")
				}
				return nil
			}
		},
		"has arrived on node old": func(w *world) {
			w.pass(50 * time.Second)
			w.addOn("old", "late", 1, "1")
		},
		"no longer has a place": func(w *world) {
			w.pass(50 * time.Second)
			w.addOn("node-1", "late", 1, "3")
		},
		"protect pod default/web-2": func(w *world) {
			w.pass(50 * time.Second)
			w.editPod("web-2", func(pod *corev1.Pod) { pod.Annotations = protection })
		},
		"protect node old": func(w *world) {
			w.pass(50 * time.Second)
			w.editNode("old", func(node *corev1.Node) { node.Annotations = protection })
		},
	} {
		t.Run(cause, func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				oversized(w)
				w.start()
				spoil(w)
				w.awaitRecord("Failed consolidating")
				w.pass(25 * time.Second)
				assert.Contains(t, w.log.find("Failed consolidating")[0].attrs["error"].String(), cause)
				assert.Empty(t, w.called("evict"))
				assert.Empty(t, w.log.openRounds())
				assert.LessOrEqual(t, len(w.launches), 1)
				assert.Empty(t, w.node("old").Spec.Taints)
			})
		})
	}
}

func TestANewLoopRecoversFromAStepCutShort(t *testing.T) {
	for _, moment := range []time.Duration{40 * time.Second, 70050 * time.Millisecond, 70500 * time.Millisecond, 71500 * time.Millisecond} {
		t.Run(moment.String(), func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				oversized(w)
				if moment > time.Minute {
					w.allowDowntime() // or else replicas that are on two nodes by then would stay on two
				}
				w.start()
				w.pass(moment)
				w.start()
				w.pass(5 * time.Minute)
				assert.Len(t, w.launches, 1)
				w.assertSettled("small")
			})
		})
	}
}

func TestANodeThatMustGoIsReplacedInKind(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.addOn(w.addNode("old", "large"), "web", 16, "1")
		w.condemn("old")
		w.start()
		w.pass(4 * time.Minute)
		assert.Equal(t, []string{"old"}, w.called("terminate"))
		w.assertSettled("large")
	})
}
