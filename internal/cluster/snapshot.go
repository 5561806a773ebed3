// Package cluster says, once, what is true of a cluster: a pod's name, owner and state; a node's pool, price and state;
// who may be evicted; and what the cluster is after a change. It does not search.
package cluster

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/nodepack/nodepack/internal/device"
)

// A Snapshot is a cluster's objects at one moment. Nothing changes them: what differs is a copy.
type Snapshot struct {
	Pods           []*corev1.Pod
	DaemonSets     []*appsv1.DaemonSet
	Nodes          []*corev1.Node
	Launching      []Launch
	Namespaces     []*corev1.Namespace
	Claims         []*corev1.PersistentVolumeClaim
	Volumes        []*corev1.PersistentVolume
	StorageClasses []*storagev1.StorageClass
	CSINodes       []*storagev1.CSINode
	Devices        device.Objects
	// Unavailable names offerings by type, zone and capacity type, of which an empty one matches all.
	Unavailable []Spec
}

// A Spec says what to launch.
type Spec struct {
	Pool, InstanceType, Zone, CapacityType string
	Labels                                 map[string]string
}

// Equal reports whether both give the same node.
func (s Spec) Equal(other Spec) bool {
	return s.Pool == other.Pool && s.InstanceType == other.InstanceType && s.Zone == other.Zone &&
		s.CapacityType == other.CapacityType && maps.Equal(s.Labels, other.Labels)
}

// A Launch is a node on its way, and the pods that it was bought for.
type Launch struct {
	Name string
	Spec
	Pods []string
}

// Bought is false for a launch that only holds places on a running node.
func (l Launch) Bought() bool { return l.InstanceType != "" }

// A Change is what a plan or a step does to a cluster.
type Change struct {
	Add    []*corev1.Node
	Remove []string
	// Bind gives the node for each pod that is placed.
	Bind map[string]string
}

// Apply returns the nodes and pods after the change. A removed node's pods end with it, or are made again and wait.
func (c Change) Apply(nodes []*corev1.Node, pods []*corev1.Pod) ([]*corev1.Node, []*corev1.Pod) {
	removed := make(map[string]bool, len(c.Remove))
	for _, name := range c.Remove {
		removed[name] = true
	}
	after := make([]*corev1.Pod, 0, len(pods))
	for _, pod := range pods {
		if removed[pod.Spec.NodeName] {
			if !NeedsPlace(pod) {
				continue
			}
			pod = On(pod, "")
		}
		if node, placed := c.Bind[Key(pod)]; placed {
			pod = On(pod, node)
			pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, nil
		}
		after = append(after, pod)
	}
	return slices.DeleteFunc(slices.Concat(nodes, c.Add), func(node *corev1.Node) bool { return removed[node.Name] }), after
}
