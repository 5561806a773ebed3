package provision_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
)

// inWorld runs a test on a fake clock.
func inWorld(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	manual, err := os.ReadFile("../../docs/logging.md")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		test(t, w)
		w.log.assertDocumented(t, string(manual))
	})
}

// inEachWorld runs a test steered and not, with a State that is current and one that lags.
func inEachWorld(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	for _, steered := range []bool{false, true} {
		for _, lag := range []time.Duration{0, 700 * time.Millisecond} {
			t.Run(fmt.Sprintf("steered=%t,lag=%s", steered, lag), func(t *testing.T) {
				inWorld(t, func(t *testing.T, w *world) {
					w.steered, w.lag = steered, lag
					test(t, w)
				})
			})
		}
	}
}

func assertMessages(t *testing.T, records []record, prefixes ...string) {
	t.Helper()
	var got []string
	for i, r := range records {
		if got = append(got, r.message); i < len(prefixes) && strings.HasPrefix(r.message, prefixes[i]) {
			got[i] = prefixes[i]
		}
	}
	assert.Equal(t, prefixes, got)
}

func TestARoundCanBeFollowedInTheLog(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.add("web", 16, "1")
		time.Sleep(time.Minute)

		records := w.log.find("")
		assertMessages(t, records, "Prepared catalog", "Starting provisioning loop", "Waiting to batch additional pods", "Batched 16 pod(s)",
			"Found 16 provisionable pods", "Computed packing of 1 nodes for 16 pod(s)", "Finished packing",
			"Launched instance", "Waiting for node to report ready", "Node is ready", "Watching for pod events")
		for _, r := range records[2:] {
			assert.Equal(t, "1", r.attrs["round"].String(), r.message)
			assert.Contains(t, r.attrs, "event", r.message)
		}
		launched, ready := w.log.find("Launched instance")[0], w.log.find("Node is ready")[0]
		for key, want := range map[string]string{
			"id": "i-1", "node": "node-1", "hostname": "node-1", "instanceType": "large", "zone": "a", "capacityType": "on-demand",
		} {
			assert.Equal(t, want, launched.attrs[key].String(), key)
		}
		assert.Equal(t, "node-1", ready.attrs["node"].String())
		assert.InDelta(t, bootTime, ready.attrs["duration"].Duration(), float64(time.Second))
		w.assertSettled("large")
	})
}

func TestABatchEndsWhenPodsStopComing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		for range 4 {
			time.Sleep(800 * time.Millisecond)
			w.add("web", 4, "1")
		}
		last := time.Now()
		time.Sleep(time.Minute)
		require.Len(t, w.launches(), 1)
		assert.WithinRange(t, w.launches()[0], last.Add(time.Second), last.Add(1200*time.Millisecond))
		w.assertSettled("large")
	})
}

func TestABatchEndsThoughPodsKeepComing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		for range 30 {
			w.add("web", 1, "1")
			time.Sleep(500 * time.Millisecond)
		}
		assert.Equal(t, 10*time.Second, w.log.find("Batched")[0].attrs["duration"].Duration())
	})
}

func TestPodsThatNeedNoNodeBuyNone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.add("gated", 1, "1", func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} })
		w.add("daemon", 1, "1", func(pod *corev1.Pod) { pod.OwnerReferences[0].Kind = "DaemonSet" })
		w.add("failed", 1, "1", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
		w.add("brief", 1, "1")
		time.Sleep(500 * time.Millisecond)
		w.change(func() { delete(w.pods, "brief-0") })
		time.Sleep(time.Minute)
		assertMessages(t, w.log.find("")[2:], "Waiting to batch", "Batched 0 pod(s)", "Watching for pod events")
	})
}

func TestNodesOnTheirWayAreCapacity(t *testing.T) {
	inEachWorld(t, func(_ *testing.T, w *world) {
		w.start()
		w.add("web", 14, "1")
		time.Sleep(10 * time.Second)
		w.add("web", 2, "1")
		time.Sleep(10 * time.Second)
		w.add("web", 3, "1")
		time.Sleep(2 * time.Minute)
		w.assertSettled("large", "small")
	})
}

func TestAnImpossiblePodIsReportedOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.add("huge", 1, "100")
		w.add("web", 4, "1")
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"huge-0"}, w.pending())
		assert.Len(t, w.log.find("Could not place 1 pod(s)"), 1)
		w.assertQuiet()
	})
}

func TestLeftoversOfTheSchedulerAreBoughtFor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		addTightPods(w)
		time.Sleep(5 * time.Minute)
		assert.Len(t, w.log.find("Trying again for 1 pod(s)"), 1)
		w.assertSettled("large", "large", "large")
	})
}

// addTightPods adds pods that fill two large nodes, though not if the small ones are placed first.
func addTightPods(w *world) {
	w.add("a", 2, "7")
	w.add("b", 2, "9")
}

func TestPodsThatTheSchedulerIgnoresAreReported(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.noScheduler = true
		w.start()
		w.add("web", 4, "1")
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"small"}, w.bill())
		assert.Len(t, w.log.find("Found 4 pod(s) that have room"), 1)
	})
}

func TestAShortageIsPackedAroundAtOnce(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		stock := 1
		w.onLaunch = func(_ int, packing binpack.Packing) (int, error) {
			if packing.InstanceType == "small" {
				return len(packing.Nodes), nil
			}
			granted := min(stock, len(packing.Nodes))
			stock -= granted
			return granted, fmt.Errorf("sold out: %w", provision.ErrNoCapacity)
		}
		w.start()
		w.add("web", 32, "1")
		time.Sleep(time.Minute)
		assert.Equal(t, w.launches()[0], w.launches()[len(w.launches())-1])
		assert.Len(t, w.log.find("Found no capacity"), 2, "once for each zone")
		assert.Len(t, w.log.find("Watching"), 1)
		assert.Empty(t, w.log.find("Failed"))
		w.assertSettled("large", "small", "small", "small", "small")
	})
}

func TestAnOfferingComesBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.onLaunch = func(call int, packing binpack.Packing) (int, error) {
			if call <= 2 {
				return 0, provision.ErrNoCapacity
			}
			return len(packing.Nodes), nil
		}
		w.start()
		w.add("big", 1, "10")
		time.Sleep(5 * time.Minute)
		require.Len(t, w.launches(), 3)
		assert.InDelta(t, 3*time.Minute, w.launches()[2].Sub(w.launches()[1]), float64(10*time.Second))
		w.assertSettled("large")
	})
}

func TestOtherFailuresBackOff(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.onLaunch = func(call int, packing binpack.Packing) (int, error) {
			if call <= 8 {
				return 0, errors.New("access denied")
			}
			return len(packing.Nodes), nil
		}
		w.start()
		w.add("web", 3, "1")
		time.Sleep(20 * time.Second)
		w.add("web", 1, "1") // a new batch does not cut the wait short
		time.Sleep(5 * time.Minute)

		var gaps []float64
		for i := range w.launches()[1:] {
			gaps = append(gaps, w.launches()[i+1].Sub(w.launches()[i]).Seconds())
		}
		assert.Equal(t, []float64{1, 2, 4, 8, 16, 32, 60, 60}, gaps)
		assertMessages(t, w.log.find("")[7:10], "Failed provisioning", "Watching for pod events", "Trying again for 3 pod(s)")
		assert.Contains(t, w.log.find("Failed")[0].attrs["error"].String(), "access denied")
		w.assertSettled("small")
	})
}

func TestALauncherThatBreaksItsContractIsAFailure(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.onLaunch = func(call int, packing binpack.Packing) (int, error) { return min(call-1, len(packing.Nodes)), nil }
		w.start()
		w.add("web", 4, "1")
		time.Sleep(time.Minute)
		assert.Contains(t, w.log.find("Failed")[0].attrs["error"].String(), "too few instances")
		w.assertSettled("small")
	})
}

func TestALaunchWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.onLaunch = func(_ int, packing binpack.Packing) (int, error) { return len(packing.Nodes), errReplyLost }
		w.start()
		w.add("web", 16, "1")
		time.Sleep(2 * time.Minute)
		assert.Len(t, w.launches(), 1)
		w.assertSettled("large")
	})
}

func TestANodeThatNeverGetsReadyIsReplaced(t *testing.T) {
	for reason, spoil := range map[string]func(*corev1.Node) time.Duration{
		"has not registered": func(*corev1.Node) time.Duration { return 24 * time.Hour },
		"does not report ready": func(node *corev1.Node) time.Duration {
			node.Status.Conditions = nil
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
			return bootTime
		},
		"still has the taint cni": func(node *corev1.Node) time.Duration {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "cni", Effect: corev1.TaintEffectNoExecute})
			return bootTime
		},
	} {
		t.Run(reason, func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				w.onBoot = func(node *corev1.Node) time.Duration {
					if node.Name == "node-1" {
						return spoil(node)
					}
					return bootTime
				}
				w.start()
				w.add("web", 1, "16")
				time.Sleep(time.Minute)
				w.add("later", 1, "4")
				time.Sleep(time.Minute)
				assert.Equal(t, []string{"web-0"}, w.pending(), "a later batch does not wait")

				time.Sleep(10 * time.Minute)
				assert.Equal(t, []string{"node-1"}, w.called("terminate"))
				assert.Contains(t, w.log.find("Gave up")[0].attrs["reason"].String(), reason)
				w.assertSettled("large", "small")
			})
		})
	}
}

func TestANodeIsNotReadyUntilItHasItsGPUs(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		const gpu = "nvidia.com/gpu"
		for _, instanceType := range w.catalog.InstanceTypes {
			instanceType.Capacity[gpu] = resource.MustParse("1")
		}
		var err error
		w.packer, err = binpack.New(w.catalog)
		require.NoError(t, err)
		w.steered = true
		w.onBoot = func(node *corev1.Node) time.Duration {
			delete(node.Status.Allocatable, gpu)
			return bootTime
		}
		w.start()
		w.add("train", 1, "1", func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests[gpu] = resource.MustParse("1") })
		time.Sleep(5 * time.Minute)
		assert.Empty(t, w.log.find("Node is ready"))

		w.change(func() {
			w.nodes["node-1"] = w.nodes["node-1"].DeepCopy()
			w.nodes["node-1"].Status.Allocatable[gpu] = resource.MustParse("1")
		})
		time.Sleep(time.Second)
		w.assertSettled("small")
	})
}

func TestFailedCallsAreRepeated(t *testing.T) {
	for _, verb := range []string{"state", "hold", "bind", "terminate"} {
		t.Run(verb, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				failures := 2
				w.steered = true
				w.refuse = func(call string) error {
					if !strings.HasPrefix(call, verb) || failures == 0 {
						return nil
					}
					failures--
					return errors.New("connection refused")
				}
				w.onBoot = func(node *corev1.Node) time.Duration {
					if node.Name == "node-1" {
						return 24 * time.Hour
					}
					return bootTime
				}
				w.add("web", 4, "1")
				w.start()
				time.Sleep(12 * time.Minute)
				assert.Len(t, w.log.find("Failed provisioning"), 2)
				assert.Len(t, w.called("bind"), 4)
				w.assertSettled("small")
			})
		})
	}
}

func TestCancellingLosesNoNode(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.onLaunch = func(_ int, packing binpack.Packing) (int, error) {
			time.Sleep(5 * time.Second)
			return len(packing.Nodes), nil
		}
		w.add("web", 20, "1")
		stop := w.start()
		time.Sleep(2 * time.Second)
		stop()
		assert.Equal(t, []string{"large"}, w.bill(), "the call under way is finished, and the next is not begun")
		assert.Len(t, w.log.find("Launched instance"), 1)
		assert.Equal(t, "[node-1]", w.log.find("Stopped provisioning loop")[0].attrs["nodeNames"].String())

		w.run(w.loop)
		time.Sleep(2 * time.Minute)
		assert.Empty(t, w.log.find("Resuming"), "the same loop remembers")
		w.assertSettled("large", "small")
	})
}

func TestANewLoopResumesAtAnyMoment(t *testing.T) {
	for _, moment := range []time.Duration{500 * time.Millisecond, 3 * time.Second, 8 * time.Second, 20 * time.Second, 46500 * time.Millisecond, 48 * time.Second} {
		t.Run(moment.String(), func(t *testing.T) {
			inEachWorld(t, func(_ *testing.T, w *world) {
				w.onLaunch = func(_ int, packing binpack.Packing) (int, error) {
					time.Sleep(5 * time.Second)
					return len(packing.Nodes), nil
				}
				w.add("web", 36, "1")
				stop := w.start()
				time.Sleep(moment)
				stop()
				w.restart()
				time.Sleep(2 * time.Minute)
				w.assertSettled("large", "large", "small")
			})
		})
	}
}

func TestNodesInServiceAreLeftAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.add("web", 1, "1", w.addNode("lost", "small"))
		w.addNode("empty", "small")
		w.change(func() { w.nodes["lost"].Status.Conditions = nil })
		w.start()
		time.Sleep(time.Hour)
		assertMessages(t, w.log.find(""), "Prepared catalog", "Starting provisioning loop")
	})
}

func TestRunRefusesABadLoop(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for want, loop := range map[string]*provision.Loop{
			"no Cluster": {Catalog: w.catalog},
			"no Catalog": {Cluster: w},
			"need Taint": {Cluster: w, Catalog: w.catalog, Bind: w.bind},
			"negative":   {Cluster: w, Catalog: w.catalog, Timeout: -1},
			"hard":       {Cluster: w, Catalog: w.catalog, Options: []binpack.Option{binpack.WithEffort("hard")}},
		} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			assert.ErrorContains(t, loop.Run(ctx), want)
			cancel()
		}
		w.start()
		synctest.Wait()
		assert.ErrorContains(t, w.loop.Run(t.Context()), "already running")
	})
}
