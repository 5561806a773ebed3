package provision_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
)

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
	w := newWorld(t)
	w.start()
	w.add("web", 16, "1")
	w.pass(time.Minute)

	records := w.log.find("")
	assertMessages(t, records, "Prepared catalog", "Starting provisioning loop", "Waiting to batch additional pods", "Batched 16 pod(s)",
		"Found 16 provisionable pods", "Computed packing of 1 nodes for 16 pod(s)", "Finished packing",
		"Launching 1 instance(s)", "Launched instance", "Waiting for node to report ready", "Node is ready", "Watching for pod events")
	for _, r := range records[2:] {
		assert.Equal(t, "1", r.attrs["round"].String(), r.message)
		assert.Contains(t, r.attrs, "event", r.message)
	}
	launched, ready := w.log.find("Launched instance")[0], w.log.find("Node is ready")[0]
	for key, want := range map[string]string{
		"id": "simulate:///node-1", "node": "node-1", "hostname": "node-1", "instanceType": "large", "zone": "a", "capacityType": "on-demand",
	} {
		assert.Equal(t, want, launched.attrs[key].String(), key)
	}
	assert.Equal(t, "node-1", ready.attrs["node"].String())
	assert.InDelta(t, bootTime, ready.attrs["duration"].Duration(), float64(time.Second))
	w.assertSettled("large")
}

func TestABatchEndsWhenPodsStopComing(t *testing.T) {
	w := newWorld(t)
	w.add("web", 0, "1")
	w.start()
	for range 4 {
		w.pass(800 * time.Millisecond)
		w.grow("web", 4)
	}
	last := w.Now()
	w.pass(time.Minute)
	require.Len(t, w.launches, 1)
	assert.WithinRange(t, w.launches[0], last.Add(time.Second), last.Add(1200*time.Millisecond))
	w.assertSettled("large")
}

func TestABatchEndsThoughPodsKeepComing(t *testing.T) {
	w := newWorld(t)
	w.add("web", 0, "1")
	w.start()
	for range 30 {
		w.grow("web", 1)
		w.pass(500 * time.Millisecond)
	}
	assert.Equal(t, 10*time.Second, w.log.find("Batched")[0].attrs["duration"].Duration())
}

func TestPodsThatNeedNoNodeBuyNone(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.addPod("gated", "1", func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} })
	w.addPod("daemon", "1", func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "daemon", Controller: new(true)}}
	})
	w.addPod("failed", "1", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
	w.add("brief", 1, "1")
	w.pass(500 * time.Millisecond)
	w.grow("brief", -1)
	w.pass(time.Minute)
	assertMessages(t, w.log.find("")[2:], "Waiting to batch", "Batched 0 pod(s)", "Watching for pod events")
}

func TestNodesOnTheirWayAreCapacity(t *testing.T) {
	inEachWorld(t, func(_ *testing.T, w *world) {
		w.start()
		w.add("web", 14, "1")
		w.pass(10 * time.Second)
		w.grow("web", 2)
		w.pass(10 * time.Second)
		w.grow("web", 3)
		w.pass(2 * time.Minute)
		w.assertSettled("large", "small")
	})
}

func TestAnImpossiblePodIsPackedForOnce(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.add("huge", 1, "100")
	w.add("web", 4, "1")
	w.pass(time.Hour)
	assert.Equal(t, []string{"huge-0"}, w.pending())
	assert.Len(t, w.log.find("Could not place 1 pod(s)"), 1)
	w.assertQuiet()
}

func TestLeftoversOfTheSchedulerAreBoughtFor(t *testing.T) {
	w := newWorld(t)
	w.onBoot = func(node *corev1.Node) time.Duration { // the small pods take the node that is ready first
		return bootTime + lo.Ternary(node.Name == "node-2", time.Second, 0)
	}
	w.start()
	addTightPods(w)
	w.pass(100 * time.Second)
	assert.Empty(t, w.pending())
	assert.Equal(t, []string{"large", "large", "large"}, w.bill())
	w.pass(5 * time.Minute)
	assert.Len(t, w.log.find("Trying again for 1 pod(s)"), 1)
	w.assertSettled("large", "large") // a saving has mended it
}

// addTightPods adds pods that fill two large nodes, though not if the small ones are placed first.
func addTightPods(w *world) {
	w.add("a", 2, "7")
	w.add("b", 2, "9")
}

func TestPodsThatTheSchedulerIgnoresAreReported(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.add("web", 4, "1", w.overlooked())
	w.pass(time.Hour)
	assert.Equal(t, []string{"small"}, w.bill())
	assert.Len(t, w.log.find("Found 4 pod(s) that have room"), 1)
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
		w.pass(time.Minute)
		assert.WithinDuration(t, w.launches[0], w.launches[len(w.launches)-1], 2*time.Millisecond, "the simulator leaves 1ms between looks")
		assert.Len(t, w.log.find("Found no capacity"), 2, "once for each zone")
		assert.Len(t, w.log.find("Watching"), 1)
		assert.Empty(t, w.log.find("Failed"))
		w.assertSettled("large", "small", "small", "small", "small")
	})
}

func TestAnOfferingComesBack(t *testing.T) {
	w := newWorld(t)
	w.onLaunch = func(call int, packing binpack.Packing) (int, error) {
		if call <= 2 {
			return 0, provision.ErrNoCapacity
		}
		return len(packing.Nodes), nil
	}
	w.start()
	w.add("big", 1, "10")
	w.pass(5 * time.Minute)
	require.Len(t, w.launches, 3)
	assert.InDelta(t, 3*time.Minute, w.launches[2].Sub(w.launches[1]), float64(10*time.Second))
	w.assertSettled("large")
}

func TestOtherFailuresBackOff(t *testing.T) {
	w := newWorld(t)
	w.onLaunch = func(call int, packing binpack.Packing) (int, error) {
		if call <= 8 {
			return 0, errors.New("access denied")
		}
		return len(packing.Nodes), nil
	}
	w.start()
	w.add("web", 3, "1")
	w.pass(20 * time.Second)
	w.grow("web", 1) // a new batch does not cut the wait short
	w.pass(5 * time.Minute)

	var gaps []float64
	for i := range w.launches[1:] {
		gaps = append(gaps, w.launches[i+1].Sub(w.launches[i]).Seconds())
	}
	assert.Equal(t, []float64{1, 2, 4, 8, 16, 32, 60, 60}, gaps)
	assertMessages(t, w.log.find("")[8:11], "Failed provisioning", "Watching for pod events", "Trying again for 3 pod(s)")
	assert.Contains(t, w.log.find("Failed")[0].attrs["error"].String(), "access denied")
	w.assertSettled("small")
}

func TestALauncherThatBreaksItsContractIsAFailure(t *testing.T) {
	w := newWorld(t)
	w.onLaunch = func(call int, packing binpack.Packing) (int, error) { return min(call-1, len(packing.Nodes)), nil }
	w.start()
	w.add("web", 4, "1")
	w.pass(time.Minute)
	assert.Contains(t, w.log.find("Failed")[0].attrs["error"].String(), "too few instances")
	w.assertSettled("small")
}

func TestALaunchWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	inEachWorld(t, func(t *testing.T, w *world) {
		w.onLaunch = func(_ int, packing binpack.Packing) (int, error) { return len(packing.Nodes), errReplyLost }
		w.start()
		w.add("web", 16, "1")
		w.pass(2 * time.Minute)
		assert.Len(t, w.launches, 1)
		w.assertSettled("large")
	})
}

func TestANodeThatNeverGetsReadyIsReplaced(t *testing.T) {
	for reason, spoil := range map[string]func(*corev1.Node) time.Duration{
		"has not registered": func(*corev1.Node) time.Duration { return never },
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
				w.pass(time.Minute)
				w.add("later", 1, "4", inZone("b")) // where it cannot take the room of web
				w.pass(time.Minute)
				assert.Equal(t, []string{"web-0"}, w.pending(), "a later batch does not wait")

				w.pass(10 * time.Minute)
				assert.Equal(t, []string{"node-1"}, w.called("terminate"))
				assert.Contains(t, w.log.find("Gave up")[0].attrs["reason"].String(), reason)
				w.assertSettled("large", "small")
			})
		})
	}
}

func TestANodeIsNotReadyUntilItHasItsGPUs(t *testing.T) {
	w := newWorld(t, steered, sellingGPUs)
	w.onBoot = func(node *corev1.Node) time.Duration {
		delete(node.Status.Allocatable, gpuResource)
		return bootTime
	}
	w.start()
	w.add("train", 1, "1", requestingGPU)
	w.pass(5 * time.Minute)
	assert.Empty(t, w.log.find("Node is ready"))

	w.editNode("node-1", func(node *corev1.Node) { node.Status.Allocatable[gpuResource] = node.Status.Capacity[gpuResource] })
	w.pass(time.Second)
	w.assertSettled("small")
}

func TestFailedCallsAreRepeated(t *testing.T) {
	for _, verb := range []string{"state", "hold", "bind", "terminate"} {
		t.Run(verb, func(t *testing.T) {
			w := newWorld(t, steered)
			failures := 2
			w.refuse = func(call string) error {
				if !strings.HasPrefix(call, verb) || failures == 0 {
					return nil
				}
				failures--
				return errors.New("connection refused")
			}
			w.onBoot = func(node *corev1.Node) time.Duration {
				if node.Name == "node-1" {
					return never
				}
				return bootTime
			}
			w.add("web", 4, "1")
			w.start()
			w.pass(12 * time.Minute)
			assert.Len(t, w.log.find("Failed provisioning"), 2)
			assert.Len(t, w.called("bind"), 4)
			w.assertSettled("small")
		})
	}
}

func TestWithoutEvictNodesInServiceAreLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.addOn(w.addNode("lost", "small"), "web", 1, "1")
	w.addNode("empty", "small")
	w.editNode("lost", func(node *corev1.Node) { node.Status.Conditions = nil })
	w.configure(withoutEvict)
	w.start()
	w.pass(time.Hour)
	assertMessages(t, w.log.find(""), "Prepared catalog", "Starting provisioning loop")
}
