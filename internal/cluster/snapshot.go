// Package cluster says, once, what is true of a cluster: a pod's name, owner and state; a node's pool, price and state;
// who may be evicted; and what the cluster is after a change. It does not search.
package cluster

import (
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"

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
	ReplicaSets    []*appsv1.ReplicaSet
	StatefulSets   []*appsv1.StatefulSet
	Groups         []Group
	// Unavailable names offerings by type, zone and capacity type, of which an empty one matches all.
	Unavailable []Spec
	// Headroom holds pods for which room is only kept.
	Headroom []*corev1.Pod
	// Leaving names the nodes that a step removes. They count against limits until then, and for no guarantee.
	Leaving []string
	// At, unless it is zero, is what the [Clock] of the whole cluster says, of which this may be a part.
	At time.Time
}

// Now returns a function that tells the snapshot's time, and works it out only once and only if asked.
func (s *Snapshot) Now() func() time.Time {
	return sync.OnceValue(func() time.Time {
		if !s.At.IsZero() {
			return s.At
		}
		return Clock(s.Nodes, s.Pods)
	})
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

// After returns the cluster once the change is made. A removed node's pods end with it, or make way for their successors.
func (s Snapshot) After(change Change) Snapshot {
	removed := sets.New(change.Remove...)
	isRemoved := func(node *corev1.Node) bool { return removed.Has(node.Name) }
	s = s.evicted(func(pod *corev1.Pod) bool { return removed.Has(pod.Spec.NodeName) && NeedsPlace(pod) && !Finished(pod) })
	s.Nodes = slices.DeleteFunc(slices.Concat(s.Nodes, change.Add), isRemoved)
	before := s.Pods
	s.Pods = make([]*corev1.Pod, 0, len(before))
	for _, pod := range before {
		if node, placed := change.Bind[Key(pod)]; placed {
			pod = On(pod, node)
			pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, nil
		}
		if !removed.Has(pod.Spec.NodeName) {
			s.Pods = append(s.Pods, pod)
		}
	}
	return s
}
