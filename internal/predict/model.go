// Package predict plays kube-scheduler's default profile, to learn which pods it would leave pending on given nodes.
//
// It is a forecast, and no plan's validity rests on it. It follows the filters for resources, node affinity, taints,
// host ports, spread, pod affinity and bound volumes, and every default score but image locality.
// It leaves out preemption, attach limits, claims that are not bound yet, and Services as a source of default spread.
package predict

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodepack/nodepack/constraints"
)

// A Cluster is what the scheduler sees before new nodes arrive. It must be well formed.
type Cluster struct {
	// Pending pods are scheduled. Their order seeds the scenarios.
	Pending    []*corev1.Pod
	Bound      []*corev1.Pod
	DaemonSets []*appsv1.DaemonSet
	Nodes      []*corev1.Node
	Namespaces []*corev1.Namespace
	Claims     []*corev1.PersistentVolumeClaim
	Volumes    []*corev1.PersistentVolume
}

// A Model is a cluster made ready for many forecasts. It is not safe for concurrent use.
type Model struct {
	// resources are those that pending pods ask for. The first three are always the same.
	resources []corev1.ResourceName
	// classes holds those of pending pods first.
	classes  []*class
	pending  []*class
	daemons  []*class
	arrivals []arrival
	rules
	running []*node
	// templates caches new nodes, which recur from one forecast to the next.
	templates map[*corev1.Node]*node
}

const (
	cpu = iota
	memory
	slots
)

// An arrival is one pending pod.
type arrival struct {
	class   *class
	created int64
}

// A class is the pods of one workload that the scheduler cannot tell apart.
type class struct {
	index, count int
	pod          *corev1.Pod
	namespace    string
	priority     int32
	list         corev1.ResourceList
	requests     []int64
	affinity     nodeaffinity.RequiredNodeAffinity
	volumes      []*corev1.NodeSelector
	podRules
}

// New prepares forecasts for a cluster.
func New(cluster Cluster) *Model {
	m := &Model{
		resources: []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods},
		templates: map[*corev1.Node]*node{},
	}
	classifier := newClassifier(m, cluster)
	for _, pod := range cluster.Pending {
		c := classifier.classOf(pod)
		c.count++
		m.arrivals = append(m.arrivals, arrival{c, pod.CreationTimestamp.Unix()})
	}
	m.pending = slices.Clone(m.classes)
	for _, c := range m.pending {
		for _, name := range slices.Sorted(maps.Keys(c.list)) {
			if !slices.Contains(m.resources, name) {
				m.resources = append(m.resources, name)
			}
		}
	}
	for _, set := range cluster.DaemonSets {
		pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
		pod.Namespace = set.Namespace
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: set.Name, Controller: new(true)}}
		m.daemons = append(m.daemons, classifier.classOf(pod))
	}
	bound := map[string][]*class{}
	for _, pod := range cluster.Bound {
		bound[pod.Spec.NodeName] = append(bound[pod.Spec.NodeName], classifier.classOf(pod))
	}
	for _, c := range m.classes {
		c.requests = m.amounts(c.list)
		c.requests[slots] = 1
	}
	m.read(m.classes, len(m.pending), cluster.Namespaces)
	for _, object := range cluster.Nodes {
		m.running = append(m.running, m.newNode(object, bound[object.Name]))
	}
	return m
}

func (m *Model) amounts(list corev1.ResourceList) []int64 {
	amounts := make([]int64, len(m.resources))
	for i, name := range m.resources {
		if quantity := list[name]; i == cpu {
			amounts[i] = quantity.MilliValue()
		} else {
			amounts[i] = quantity.Value()
		}
	}
	return amounts
}

// A classifier sorts pods into classes.
type classifier struct {
	model   *Model
	classes map[classKey]*class
	// volumes gives the nodes that a bound claim can be used on, by "namespace/name".
	volumes map[string]*corev1.NodeSelector
}

type classKey struct{ namespace, controller, spec string }

func newClassifier(m *Model, cluster Cluster) *classifier {
	byVolume := map[string]*corev1.NodeSelector{}
	for _, volume := range cluster.Volumes {
		if volume.Spec.NodeAffinity != nil {
			byVolume[volume.Name] = volume.Spec.NodeAffinity.Required
		}
	}
	byClaim := map[string]*corev1.NodeSelector{}
	for _, claim := range cluster.Claims {
		byClaim[namespaceOf(claim)+"/"+claim.Name] = byVolume[claim.Spec.VolumeName]
	}
	return &classifier{model: m, classes: map[classKey]*class{}, volumes: byClaim}
}

func (s *classifier) classOf(pod *corev1.Pod) *class {
	var volumes []*corev1.NodeSelector
	for i := range pod.Spec.Volumes {
		if claim := pod.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			if selector := s.volumes[namespaceOf(pod)+"/"+claim.ClaimName]; selector != nil {
				volumes = append(volumes, selector)
			}
		}
	}
	key := classKey{namespaceOf(pod), controllerOf(pod), signature(pod, volumes)}
	c := s.classes[key]
	if c == nil {
		c = &class{
			index: len(s.model.classes), pod: pod, namespace: key.namespace, list: constraints.PodRequests(pod),
			affinity: nodeaffinity.GetRequiredNodeAffinity(pod), volumes: volumes,
		}
		if pod.Spec.Priority != nil {
			c.priority = *pod.Spec.Priority
		}
		s.classes[key], s.model.classes = c, append(s.model.classes, c)
	}
	return c
}

// signature encodes what the scheduler reads of a pod. The labels of one controller's pods are taken to be alike.
func signature(pod *corev1.Pod, volumes []*corev1.NodeSelector) string {
	spec := &pod.Spec
	read := corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations, TopologySpreadConstraints: spec.TopologySpreadConstraints,
		Priority: spec.Priority, Resources: spec.Resources, Overhead: spec.Overhead, HostNetwork: spec.HostNetwork,
	}}
	if owner := metav1.GetControllerOfNoCopy(pod); owner == nil {
		read.Labels, read.Spec.Affinity = pod.Labels, spec.Affinity
	} else if owner.Kind != "DaemonSet" { // each of its pods names its own node
		read.Spec.Affinity = spec.Affinity
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			read.Spec.Containers = append(read.Spec.Containers, corev1.Container{Resources: containers[i].Resources, Ports: containers[i].Ports})
		}
	}
	// Generated marshallers of these types cannot fail.
	encoded, _ := read.Marshal()
	for _, selector := range volumes {
		more, _ := selector.Marshal()
		encoded = append(encoded, more...)
	}
	return string(encoded)
}

func namespaceOf(object metav1.Object) string {
	return cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
}

// controllerOf returns "Kind/name", or "" for a bare pod.
func controllerOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.Kind + "/" + owner.Name
	}
	return ""
}
