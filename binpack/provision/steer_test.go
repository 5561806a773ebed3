package provision_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func spreadOverZones(pod *corev1.Pod) {
	pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
	}}
}

func TestSteeringKeepsATightPlan(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steered, w.lag = true, 700*time.Millisecond
		w.start()
		addTightPods(w)
		time.Sleep(time.Minute)
		assert.ElementsMatch(t, []string{"a-0", "a-1", "b-0", "b-1"}, w.called("bind"))
		assert.Len(t, w.log.find("Found"), 1, "checking a plan is silent")
		w.assertSettled("large", "large")
	})
}

func TestASlowNodeHoldsUpOnlyPodsThatDependOnIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steered = true
		w.onBoot = func(node *corev1.Node) time.Duration {
			if node.Labels[corev1.LabelTopologyZone] == "b" {
				return 5 * time.Minute
			}
			return bootTime
		}
		w.start()
		w.add("spread", 8, "3", spreadOverZones)
		w.add("plain", 8, "1")
		time.Sleep(time.Minute)
		bound := strings.Join(w.called("bind"), " ")
		assert.Equal(t, 4, strings.Count(bound, "plain"))
		assert.LessOrEqual(t, strings.Count(bound, "spread"), 1)
		assert.Len(t, w.log.find("Waiting to bind"), 1)

		time.Sleep(5 * time.Minute)
		skew := 0
		for _, name := range w.called("bind") {
			if strings.HasPrefix(name, "spread") {
				skew += map[string]int{"a": 1, "b": -1}[w.nodes[w.pods[name].Spec.NodeName].Labels[corev1.LabelTopologyZone]]
				assert.LessOrEqual(t, max(skew, -skew), 1, "at the turn of %s", name)
			}
		}
		assert.Len(t, w.called("bind"), 16)
		w.assertSettled("large", "large")
	})
}

func TestAFilledNodeStaysHeldAWhileForItsRound(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steered = true
		w.onBoot = func(node *corev1.Node) time.Duration {
			return map[string]time.Duration{"node-1": bootTime, "node-2": 5 * time.Minute}[node.Name]
		}
		w.start()
		w.add("web", 32, "1")
		time.Sleep(bootTime + 50*time.Second)
		assert.Len(t, w.called("bind"), 16)
		assert.Empty(t, w.called("hold"))
		time.Sleep(20 * time.Second)
		assert.Equal(t, []string{"node-1 false"}, w.called("hold"))
		time.Sleep(5 * time.Minute)
		w.assertSettled("large", "large")
	})
}

func TestAnOutdatedPlanIsNotBound(t *testing.T) {
	for name, outdate := range map[string]func(*world){
		"the node is smaller than the catalog says": func(w *world) {
			w.onBoot = func(node *corev1.Node) time.Duration {
				if node.Name == "node-1" {
					cpu := node.Status.Allocatable[corev1.ResourceCPU]
					cpu.SetMilli(15500)
					node.Status.Allocatable[corev1.ResourceCPU] = cpu
				}
				return bootTime
			}
		},
		"a pod has taken room": func(w *world) {
			time.AfterFunc(10*time.Second, func() { w.add("intruder", 1, "1", func(pod *corev1.Pod) { pod.Spec.NodeName = "node-1" }) })
		},
		"a pod is back under its name, and larger": func(w *world) {
			time.AfterFunc(10*time.Second, func() {
				w.change(func() { delete(w.pods, "web-0") })
				w.add("web", 1, "2")
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(_ *testing.T, w *world) {
				w.steered = true
				outdate(w)
				w.start()
				w.add("web", 16, "1")
				time.Sleep(3 * time.Minute)
				w.assertSettled("large", "small")
			})
		})
	}
}

func TestSomePodsAreLeftToTheScheduler(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steered = true
		w.refuse = func(call string) error {
			if call == "bind denied-0" {
				return errors.New("denied by a webhook")
			}
			return nil
		}
		w.start()
		w.add("other", 1, "1", func(pod *corev1.Pod) { pod.Spec.SchedulerName = "gang" })
		w.add("denied", 1, "1")
		w.add("unbound", 1, "1", w.addClaim("unbound", ""))
		w.add("bound", 1, "1", w.addClaim("bound", "disk"))
		time.Sleep(2 * time.Minute)
		assert.Equal(t, []string{"bound-0"}, w.called("bind"))
		w.assertSettled("small")
	})
}

// addClaim makes a claim, bound to the volume if one is named, and returns an edit that mounts it.
func (w *world) addClaim(name, volume string) func(*corev1.Pod) {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: new("disks"), VolumeName: volume},
	}
	w.change(func() {
		w.storage.StorageClasses = []*storagev1.StorageClass{{
			ObjectMeta: metav1.ObjectMeta{Name: "disks"}, Provisioner: "csi", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}}
		w.storage.Claims = append(w.storage.Claims, claim)
		if volume != "" {
			claim.Annotations, claim.Status.Phase = map[string]string{"pv.kubernetes.io/bind-completed": "yes"}, corev1.ClaimBound
			w.storage.Volumes = append(w.storage.Volumes, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volume}})
		}
	})
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{
			Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}},
		}}
	}
}
