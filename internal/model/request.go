package model

import (
	"cmp"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// A Request is a cluster's objects at one moment. Nothing changes them: what differs is a copy.
type Request struct {
	Pods           []*corev1.Pod
	DaemonSets     []*appsv1.DaemonSet
	Nodes          []*corev1.Node
	Launching      []Launch
	Namespaces     []*corev1.Namespace
	Claims         []*corev1.PersistentVolumeClaim
	Volumes        []*corev1.PersistentVolume
	StorageClasses []*storagev1.StorageClass
	CSINodes       []*storagev1.CSINode
	Devices        Devices
	ReplicaSets    []*appsv1.ReplicaSet
	StatefulSets   []*appsv1.StatefulSet
	Deployments    []*appsv1.Deployment
	Jobs           []*batchv1.Job
	Groups         []Group
	// Samples are nodes that only show what new ones will be.
	Samples           []*corev1.Node
	StorageCapacities []*storagev1.CSIStorageCapacity
	// OverQuota gives, by name, why a pending pod can never exist or bind.
	OverQuota map[string]string
	// Unavailable names offerings, of which an empty field matches all.
	Unavailable []Offering
	// Headroom holds pods for which room is only kept.
	Headroom []*corev1.Pod
	// Closed names the nodes that take no pod, not even one that tolerates everything. They still count against limits.
	Closed sets.Set[string]
	// Pinned gives pending pods, by name, the node that each keeps if it fits there.
	Pinned map[string]string
	// Keeps gives moved pods, which are pending, the labels that their next node must share with their last.
	Keeps map[*corev1.Pod]Platform
	// Lingering are bound pods that run until their successors, of the same names, are ready.
	Lingering []*corev1.Pod
	// Lost names the nodes that have failed, with all that ran on them. They lie in no domain, but still count against limits.
	Lost sets.Set[string]
	// Arrivals are placed like pending pods.
	Arrivals []Arrival
	// Reservations are packed with the pods, and rank below all of them.
	Reservations []Reservation
	// BuysNothing leaves only the running and launching nodes.
	BuysNothing bool
	// Leaving names the nodes that a step removes. They count against limits until then, and for no guarantee.
	Leaving []string
	// At, unless it is zero, is the time of the whole cluster, of which this may be a part.
	At time.Time
}

// A Platform is what a pod is known to run on. An empty field matches all.
type Platform struct {
	OS, Arch, CapacityType string
}

// An Arrival is a pod that does not exist yet: the successor of one on a lost node, or one more replica.
// Its ephemeral volumes are new ones.
type Arrival struct {
	// Name is what a plan calls it. No pending pod may have the same.
	Name string
	// Like has its labels and spec.
	Like *corev1.Pod
	// Zone, if set, is where its disk will have been made, or where the rest of its group is.
	Zone string
	// OwnClaims is set if it mounts none of Like's claims, but others of which nothing is known.
	OwnClaims bool
}

// A Reservation is room that a plan keeps free. No rule about other pods applies to it, and no pod sees it.
type Reservation struct {
	// Like is the pod whose node selectors and tolerations say where the room is of use. Without one, any node will do.
	Like *corev1.Pod
	// Requests is the size of one piece, if not that of Like, and Count the number of pieces.
	Requests corev1.ResourceList
	Count    int
	// Zone, if set, is where the room must be.
	Zone string
	// ForTied is set if the room is for pods that cannot leave their zone. It then counts towards a node's cap on those.
	ForTied bool
}

// An Offering names one way to buy an instance type.
type Offering struct {
	InstanceType, Zone, CapacityType string
}

// A Spec says what to launch.
type Spec struct {
	Pool string
	Offering
	Labels map[string]string
}

// Equal reports whether both give the same node.
func (s Spec) Equal(other Spec) bool {
	return s.Pool == other.Pool && s.Offering == other.Offering && maps.Equal(s.Labels, other.Labels)
}

// A Launch is a node on its way, and the pods that it was bought for.
type Launch struct {
	Name string
	Spec
	Pods []string
}

// Bought is false for a launch that only holds places on a running node.
func (l Launch) Bought() bool { return l.InstanceType != "" }

// A Group is pods that run together or not at all.
type Group struct {
	Name        string
	Pods        []string
	Min         int
	TopologyKey string
	Undefined   bool
}

// Minimum returns how many members must have a node.
func (g Group) Minimum() int { return cmp.Or(g.Min, len(g.Pods)) }

// Devices are a cluster's objects about device claims.
type Devices struct {
	Classes    []*resourcev1.DeviceClass
	Claims     []*resourcev1.ResourceClaim
	Templates  []*resourcev1.ResourceClaimTemplate
	Slices     []*resourcev1.ResourceSlice
	TaintRules []DeviceTaintRule
}

// A DeviceTaintRule taints the devices that it names. An empty name matches all.
type DeviceTaintRule struct {
	Driver, Pool, Device string
	Taint                resourcev1.DeviceTaint
}

// A DeviceMatcher evaluates a selector for one device.
type DeviceMatcher interface {
	Matches(expression, driver string, device *resourcev1.Device) (bool, error)
}
