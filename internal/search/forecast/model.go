// Package forecast plays kube-scheduler's default profile, to learn which pods it would leave pending on given nodes.
//
// It is a forecast, and no plan's validity rests on it. It follows the filters for resources, node affinity, taints,
// host ports, spread, pod affinity and bound volumes, and every default score but image locality.
// It leaves out preemption, attach limits, claims that are not bound yet, and Services as a source of default spread.
package forecast

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A Cluster is what the scheduler sees before new nodes arrive. It must be well formed.
type Cluster struct {
	// Pending pods are scheduled. Their order seeds the scenarios.
	Pending    []*corev1.Pod
	Bound      []*corev1.Pod
	DaemonSets []*appsv1.DaemonSet
	// Nodes take pods at once. Starting ones come up with the new nodes.
	Nodes, Starting []*corev1.Node
	Namespaces      []*corev1.Namespace
	Claims          []*corev1.PersistentVolumeClaim
	Volumes         []*corev1.PersistentVolume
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
	running, starting []*node
	// tastes has a class for each distinct set of rules about nodes among the pending pods.
	tastes []*class
	// heads caches, by scenario, what happens before any new node is up.
	heads map[int]*head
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
	class *class
	pod   *corev1.Pod
}

// A class is the pods of one workload that the scheduler cannot tell apart.
type class struct {
	index, count int
	// taste and size are shared by pending classes with equal rules about nodes, and with equal requests.
	taste, size int
	pod         *corev1.Pod
	namespace   string
	priority    int32
	list        corev1.ResourceList
	requests    []int64
	affinity    nodeaffinity.RequiredNodeAffinity
	volumes     []*corev1.NodeSelector
	podRules
}

// New prepares forecasts for a cluster.
func New(seen Cluster) *Model {
	m, _ := newModel(seen, nil)
	return m
}

// newModel takes the signatures that are known already, and returns those of its own pods unless that is nil.
func newModel(seen Cluster, known map[*corev1.Pod]string) (*Model, map[*corev1.Pod]string) {
	m := &Model{
		resources: []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods},
		templates: map[*corev1.Node]*node{}, heads: map[int]*head{},
	}
	classifier := newClassifier(m, seen)
	if classifier.known = known; known != nil {
		classifier.signatures = make(map[*corev1.Pod]string, len(known))
	}
	for _, pod := range seen.Pending {
		c := classifier.classOf(pod)
		c.count++
		m.arrivals = append(m.arrivals, arrival{c, pod})
	}
	m.pending = slices.Clone(m.classes)
	tastes := map[string]int{}
	for _, c := range m.pending {
		key := tasteOf(c)
		if _, known := tastes[key]; !known {
			tastes[key], m.tastes = len(m.tastes), append(m.tastes, c)
		}
		c.taste = tastes[key]
		for _, name := range slices.Sorted(maps.Keys(c.list)) {
			if !slices.Contains(m.resources, name) {
				m.resources = append(m.resources, name)
			}
		}
	}
	for _, set := range seen.DaemonSets {
		pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
		pod.Namespace = set.Namespace
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: set.Name, Controller: new(true)}}
		m.daemons = append(m.daemons, classifier.classOf(pod))
	}
	bound := map[string][]*class{}
	for _, pod := range seen.Bound {
		bound[pod.Spec.NodeName] = append(bound[pod.Spec.NodeName], classifier.classOf(pod))
	}
	sizes := map[string]int{}
	for _, c := range slices.Backward(m.classes) {
		c.requests = m.amounts(c.list)
		c.requests[slots] = 1
		key := fmt.Sprint(c.requests)
		sizes[key] = cmp.Or(sizes[key], c.index)
		c.size = sizes[key]
	}
	m.read(m.classes, len(m.pending), seen.Namespaces)
	for _, object := range seen.Nodes {
		m.running = append(m.running, m.newNode(object, bound[object.Name]))
	}
	for _, object := range seen.Starting {
		m.starting = append(m.starting, m.newNode(object, bound[object.Name]))
	}
	return m, classifier.signatures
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
	volumes           map[string]*corev1.NodeSelector
	known, signatures map[*corev1.Pod]string
}

type classKey struct {
	namespace, controller, spec string
	stopping                    bool
}

func newClassifier(m *Model, seen Cluster) *classifier {
	byVolume := map[string]*corev1.NodeSelector{}
	for _, volume := range seen.Volumes {
		if volume.Spec.NodeAffinity != nil {
			byVolume[volume.Name] = volume.Spec.NodeAffinity.Required
		}
	}
	byClaim := map[string]*corev1.NodeSelector{}
	for _, claim := range seen.Claims {
		byClaim[cluster.Namespace(claim)+"/"+claim.Name] = byVolume[claim.Spec.VolumeName]
	}
	return &classifier{model: m, classes: map[classKey]*class{}, volumes: byClaim}
}

func (s *classifier) classOf(pod *corev1.Pod) *class {
	var volumes []*corev1.NodeSelector
	for i := range pod.Spec.Volumes {
		if claim := pod.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			if selector := s.volumes[cluster.Namespace(pod)+"/"+claim.ClaimName]; selector != nil {
				volumes = append(volumes, selector)
			}
		}
	}
	spec, known := s.known[pod]
	if !known || len(volumes) > 0 {
		spec = signature(pod, volumes)
	}
	if s.signatures != nil {
		s.signatures[pod] = spec
	}
	key := classKey{cluster.Namespace(pod), controllerOf(pod), spec, pod.DeletionTimestamp != nil}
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
	return encode(&read, volumes)
}

// tasteOf encodes all that welcomeOf reads of a class.
func tasteOf(c *class) string {
	spec := &c.pod.Spec
	read := corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations}}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		read.Spec.Affinity = &corev1.Affinity{NodeAffinity: spec.Affinity.NodeAffinity}
	}
	return encode(&read, c.volumes)
}

func encode(read *corev1.PodTemplateSpec, volumes []*corev1.NodeSelector) string {
	// Generated marshallers of these types cannot fail.
	encoded, _ := read.Marshal()
	for _, selector := range volumes {
		more, _ := selector.Marshal()
		encoded = append(encoded, more...)
	}
	return string(encoded)
}

// controllerOf returns "Kind/name", or "" for a bare pod.
func controllerOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.Kind + "/" + owner.Name
	}
	return ""
}
