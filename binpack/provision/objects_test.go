package provision_test

import (
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
)

// This file puts objects into a world, and reads them.

// A trait changes a workload before it is added.
type trait func(*simulate.Workload)

func asStatefulSet(w *simulate.Workload) { w.StatefulSet = true }

func asJob(w *simulate.Workload) {
	w.Job = true
	doNotDisrupt(w)
}

var protection = map[string]string{"karpenter.sh/do-not-disrupt": "true"}

func doNotDisrupt(w *simulate.Workload) { w.Template.Annotations = protection }

func withBudget(maxUnavailable int) trait {
	return func(w *simulate.Workload) { w.MaxUnavailable = new(intstr.FromInt(maxUnavailable)) }
}

func inZone(zone string) trait {
	return func(w *simulate.Workload) {
		w.Template.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: zone}
	}
}

func spreadOverZones(w *simulate.Workload) {
	w.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector: &metav1.LabelSelector{MatchLabels: w.Template.Labels},
	}}
}

func onePerNode(w *simulate.Workload) {
	w.Template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: w.Template.Labels},
		}},
	}}
}

func ofAnotherScheduler(w *simulate.Workload) { w.Template.Spec.SchedulerName = "gang" }

// overlooked returns a trait for pods that the scheduler never sees, and that the loop takes for ordinary ones.
func (w *world) overlooked() trait {
	w.onState = func(state *binpack.Request) {
		state.Pods = lo.Map(state.Pods, func(pod *corev1.Pod, _ int) *corev1.Pod {
			ordinary := *pod
			ordinary.Spec.SchedulerName = ""
			return &ordinary
		})
	}
	return ofAnotherScheduler
}

func newWorkload(app, cpu string, traits ...trait) simulate.Workload {
	workload := simulate.Workload{Name: app, Start: seconds(startTime), Stop: seconds(stopTime)}
	workload.Template.Labels = map[string]string{"app": app}
	workload.Template.Spec.Containers = []corev1.Container{{
		Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
	}}
	for _, apply := range traits {
		apply(&workload)
	}
	return workload
}

func seconds(d time.Duration) simulate.Seconds { return simulate.Seconds(d.Seconds()) }

// apply makes an event happen now.
func (w *world) apply(event simulate.Event) {
	w.t.Helper()
	require.NoError(w.t, w.Apply(event))
}

// add makes a workload with so many pods, which are named app-0, app-1 and so on. A Job's pods run for good.
func (w *world) add(app string, count int, cpu string, traits ...trait) {
	w.t.Helper()
	workload := newWorkload(app, cpu, traits...)
	require.NoError(w.t, w.Add(workload))
	if !workload.Job {
		w.grow(app, count)
		return
	}
	for range count {
		w.apply(simulate.Event{Workload: app, Run: seconds(never)})
	}
}

// grow changes a workload's size, by a number that may be negative.
func (w *world) grow(app string, by int) {
	w.t.Helper()
	w.replicas[app] += by
	w.apply(simulate.Event{Workload: app, Replicas: new(w.replicas[app])})
}

// addOn makes a workload whose pods are ready on the node.
func (w *world) addOn(node, app string, count int, cpu string, traits ...trait) {
	w.t.Helper()
	w.add(app, count, cpu, traits...)
	w.place(node, app)
}

func (w *world) growOn(node, app string, by int) {
	w.t.Helper()
	w.grow(app, by)
	w.place(node, app)
}

// place puts the app's pending pods on a node, and any that its controller makes once those are ready.
func (w *world) place(node, app string) {
	for placed := true; placed; {
		placed = false
		w.Edit(func(c *binpack.Request) {
			for _, pod := range c.Pods {
				if pod.Labels["app"] == app && pod.Spec.NodeName == "" {
					pod.Spec.NodeName, placed = node, true
				}
			}
		})
		if w.replicas[app] > 0 {
			w.grow(app, 0) // gives the controller a turn
		}
	}
}

// addPod makes a pod that no controller looks after.
func (w *world) addPod(name, cpu string, edit func(*corev1.Pod)) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: newWorkload(name, cpu).Template.Spec}
	edit(pod)
	w.Edit(func(c *binpack.Request) { c.Pods = append(c.Pods, pod) })
}

// addNode gives the cluster a running node, and returns its name.
func (w *world) addNode(name, instanceType string) string {
	return w.addNodeIn("a", name, instanceType)
}

func (w *world) addNodeIn(zone, name, instanceType string) string {
	w.t.Helper()
	packer, err := binpack.New(w.config.Catalog)
	require.NoError(w.t, err)
	offering := binpack.OfferingKey{InstanceType: instanceType, Zone: zone, CapacityType: instancetype.OnDemand}
	spec := binpack.NodeSpec{Pool: "default", OfferingKey: offering}
	node, err := packer.Template(name, spec)
	require.NoError(w.t, err)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	w.Edit(func(c *binpack.Request) {
		c.Nodes, c.Launching = append(c.Nodes, node), append(c.Launching, binpack.Launch{Name: name, NodeSpec: spec})
	})
	return name
}

func (w *world) fail(kind simulate.FailureKind, nodes ...string) {
	w.t.Helper()
	for _, node := range nodes {
		w.apply(simulate.Event{Failure: &simulate.Failure{Kind: kind, Node: node}})
	}
}

// condemn has the caller say that the nodes must go.
func (w *world) condemn(nodes ...string) { w.fail(simulate.FailureUnhealthy, nodes...) }

func (w *world) editPod(name string, edit func(*corev1.Pod)) {
	w.Edit(func(c *binpack.Request) { edit(named(w.t, c.Pods, name)) })
}

func (w *world) editNode(name string, edit func(*corev1.Node)) {
	w.Edit(func(c *binpack.Request) { edit(named(w.t, c.Nodes, name)) })
}

func (w *world) addTaint(node, key string) {
	w.editNode(node, func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	})
}

func (w *world) pod(name string) *corev1.Pod   { return named(w.t, w.Snapshot().Pods, name) }
func (w *world) node(name string) *corev1.Node { return named(w.t, w.Snapshot().Nodes, name) }

func named[T metav1.Object](t *testing.T, objects []T, name string) T {
	t.Helper()
	object, found := lo.Find(objects, func(object T) bool { return object.GetName() == name })
	require.True(t, found, "there is no %s", name)
	return object
}

func (w *world) pending() []string {
	return lo.FilterMap(w.Snapshot().Pods, func(pod *corev1.Pod, _ int) (string, bool) { return pod.Name, pod.Spec.NodeName == "" })
}

// bill returns the types of the instances, sorted.
func (w *world) bill() []string {
	types := lo.Map(w.Snapshot().Launching, func(instance binpack.Launch, _ int) string { return instance.InstanceType })
	return slices.Sorted(slices.Values(types))
}

// zones counts the instances in each.
func (w *world) zones() map[string]int {
	return lo.CountValuesBy(w.Snapshot().Launching, func(instance binpack.Launch) string { return instance.Zone })
}
