package provision_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
)

func TestSteeringKeepsATightPlan(t *testing.T) {
	w := newWorld(t, steered, lagging)
	w.start()
	addTightPods(w)
	w.pass(time.Minute)
	assert.ElementsMatch(t, []string{"a-0", "a-1", "b-0", "b-1"}, w.called("bind"))
	assert.Len(t, w.log.find("Found"), 1, "checking a plan is silent")
	w.assertSettled("large", "large")
}

func TestASlowNodeHoldsUpOnlyPodsThatDependOnIt(t *testing.T) {
	w := newWorld(t, steered)
	w.onBoot = func(node *corev1.Node) time.Duration {
		if node.Labels[corev1.LabelTopologyZone] == "b" {
			return 5 * time.Minute
		}
		return bootTime
	}
	w.start()
	w.add("spread", 8, "3", spreadOverZones)
	w.add("plain", 8, "1")
	w.pass(time.Minute)
	bound := strings.Join(w.called("bind"), " ")
	assert.Equal(t, 4, strings.Count(bound, "plain"))
	assert.LessOrEqual(t, strings.Count(bound, "spread"), 1)
	assert.Len(t, w.log.find("Waiting to bind"), 1)

	w.pass(5 * time.Minute)
	skew := 0
	for _, name := range w.called("bind") {
		if strings.HasPrefix(name, "spread") {
			skew += map[string]int{"a": 1, "b": -1}[w.node(w.pod(name).Spec.NodeName).Labels[corev1.LabelTopologyZone]]
			assert.LessOrEqual(t, max(skew, -skew), 1, "at the turn of %s", name)
		}
	}
	assert.Len(t, w.called("bind"), 16)
	w.assertSettled("large", "large")
}

func TestAFilledNodeStaysHeldAWhileForItsRound(t *testing.T) {
	w := newWorld(t, steered)
	w.onBoot = func(node *corev1.Node) time.Duration {
		return map[string]time.Duration{"node-1": bootTime, "node-2": 5 * time.Minute}[node.Name]
	}
	w.start()
	w.add("web", 32, "1")
	w.pass(bootTime + 50*time.Second)
	assert.Len(t, w.called("bind"), 16)
	assert.Empty(t, w.called("hold"))
	w.pass(20 * time.Second)
	assert.Equal(t, []string{"node-1 false"}, w.called("hold"))
	w.pass(5 * time.Minute)
	w.assertSettled("large", "large")
}

func TestAnOutdatedPlanIsNotBound(t *testing.T) {
	for name, outdate := range map[string]func(*world){
		"the node is smaller than the catalog says": func(w *world) {
			w.onBoot = func(node *corev1.Node) time.Duration {
				if node.Name == "node-1" {
					node.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("15500m")
				}
				return bootTime
			}
		},
		"a pod has taken room": func(w *world) {
			w.pass(10 * time.Second)
			w.addOn("node-1", "intruder", 1, "1")
		},
		"a pod is back under its name, and larger": func(w *world) {
			w.pass(10 * time.Second)
			w.editPod("web-0", func(pod *corev1.Pod) {
				pod.UID, pod.Spec = "another", newWorkload("web", "2").Template.Spec
			})
			w.grow("web", -1) // the new pod is not the Deployment's
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, steered)
			w.start()
			w.add("web", 16, "1")
			outdate(w)
			w.pass(3 * time.Minute)
			w.assertSettled("large", "small")
		})
	}
}

func TestSomePodsAreLeftToTheScheduler(t *testing.T) {
	w := newWorld(t, steered)
	w.refuse = func(call string) error {
		if call == "bind denied-0" {
			return errors.New("denied by a webhook")
		}
		return nil
	}
	w.start()
	w.add("other", 1, "1", ofAnotherScheduler)
	w.add("denied", 1, "1")
	w.add("unbound", 1, "1", w.addClaim("unbound", ""))
	w.add("bound", 1, "1", w.addClaim("bound", "disk"))
	w.pass(2 * time.Minute)
	assert.Equal(t, []string{"bound-0"}, w.called("bind"))
	assert.Equal(t, []string{"other-0"}, w.pending())
	w.place("node-1", "other")
	w.assertSettled("small")
}

// addClaim makes a claim, bound to the volume if one is named, and returns a trait that mounts it.
func (w *world) addClaim(name, volume string) trait {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: new("disks"), VolumeName: volume},
	}
	w.Edit(func(c *binpack.Request) {
		c.StorageClasses = []*storagev1.StorageClass{{
			ObjectMeta: metav1.ObjectMeta{Name: "disks"}, Provisioner: "csi", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}}
		c.Claims = append(c.Claims, claim)
		if volume != "" {
			claim.Annotations, claim.Status.Phase = map[string]string{"pv.kubernetes.io/bind-completed": "yes"}, corev1.ClaimBound
			c.Volumes = append(c.Volumes, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volume}})
		}
	})
	return func(w *simulate.Workload) {
		w.Template.Spec.Volumes = []corev1.Volume{{
			Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}},
		}}
	}
}
