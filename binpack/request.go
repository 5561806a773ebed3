package binpack

import (
	"log/slog"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A Request is the state of a cluster, as listers return it. Nothing in it is changed, and its order does not matter.
type Request struct {
	// Pods holds pending and bound pods alike. Those with no spec.nodeName are placed. Finished pods,
	// pending pods that are being deleted, and pods bound to a node that is not in the request are passed over.
	// The pods of a draining node are placed as their replacements will be, though they are still bound, if a controller will replace them.
	// A pod is named "namespace/name" in a plan; an empty namespace means "default".
	Pods []*corev1.Pod
	// DaemonSets are charged to each node that they would run on, unless their pod is there already.
	DaemonSets []*appsv1.DaemonSet
	// Nodes are filled before anything is bought, unless they are draining or not ready.
	// A node is draining if it is being deleted, or has a taint with which Karpenter, Cluster Autoscaler or a cloud marks one to go.
	// One that has been starting for less than 15 minutes is taken as it will be.
	Nodes []*corev1.Node
	// Samples are nodes that are no part of the cluster, and only show what their pools' new nodes will be, as Nodes do too.
	// Their static and DaemonSet pods go in Pods. See docs/rules.md for what is learned.
	Samples []*corev1.Node
	// Closed names nodes that get no pod, not even one that tolerates everything. Their own pods still count, and so do they against limits.
	Closed []string
	// Launching lists nodes that were asked for and are not ready yet. They count as capacity and against limits.
	Launching []Launch
	// Headroom holds pods that only keep room. A plan has space for all of them at once, and never lists them as placed or left out.
	// Consolidation leaves that space alone.
	Headroom []*corev1.Pod
	// Groups are pods that are placed together or not at all.
	Groups []Group
	// OverQuota names the pending pods that can never exist or bind, each with the reason. They are left out, and nothing is bought for them.
	OverQuota map[string]string
	// Unavailable lists offerings to leave out of this call, such as those that just failed to launch.
	Unavailable []OfferingKey

	// Namespaces give the labels that namespace selectors read.
	Namespaces []*corev1.Namespace
	// Claims, Volumes and StorageClasses tie pods to their disks. A pod whose claim is missing is left out.
	Claims         []*corev1.PersistentVolumeClaim
	Volumes        []*corev1.PersistentVolume
	StorageClasses []*storagev1.StorageClass
	// StorageCapacities, of the drivers that track it, say where a claim that is not bound yet has space. A class with none has it everywhere.
	StorageCapacities []*storagev1.CSIStorageCapacity
	// CSINodes give the attach limits of Nodes. The catalog gives those of drivers that they do not list.
	CSINodes []*storagev1.CSINode
	// ReplicaSets and StatefulSets tell how a pod comes back once it is evicted, such as one that was resized in place.
	// Without its controller, a pod is taken to come back as it is.
	ReplicaSets  []*appsv1.ReplicaSet
	StatefulSets []*appsv1.StatefulSet
	// Deployments tell whether an only replica can move by a rolling restart. One that is missing is taken to have the default strategy.
	Deployments []*appsv1.Deployment
	// Jobs tell whether their pods have a retry left. Consolidation moves no pod of a Job that is missing.
	Jobs []*batchv1.Job

	// DeviceClasses, ResourceClaims and ResourceClaimTemplates say what pods' device claims ask for. They need [WithDeviceMatcher].
	DeviceClasses          []*resourcev1.DeviceClass
	ResourceClaims         []*resourcev1.ResourceClaim
	ResourceClaimTemplates []*resourcev1.ResourceClaimTemplate
	// ResourceSlices give the devices of Nodes. The catalog gives those of new nodes, and of launching ones until they publish.
	ResourceSlices   []*resourcev1.ResourceSlice
	DeviceTaintRules []DeviceTaintRule

	// LogAttrs are added to every record of this call, such as a round's id.
	LogAttrs []slog.Attr
}

// An OfferingKey names an offering. In [Request.Unavailable], an empty field matches anything.
type OfferingKey struct {
	InstanceType string `json:"instanceType"`
	Zone         string `json:"zone"`
	CapacityType string `json:"capacityType"`
}

// A NodeSpec says what to launch.
type NodeSpec struct {
	Pool string `json:"pool"`
	OfferingKey
	// Labels are those that the launcher must add to the node: the values chosen where the pool
	// defines a label through its requirements, and old label names that pods rely on.
	Labels map[string]string `json:"labels,omitempty"`
}

// A Launch is a node on its way.
type Launch struct {
	// Name is the name that the node has or will have. Once a Node of this name is in the request too,
	// the two count once: its startup and not-ready taints are overlooked, and the catalog
	// stands in for resources that it does not report yet.
	Name string
	// NodeSpec may be left empty for a Node that is in the request, only to keep places on it for Pods.
	NodeSpec
	// Pods are those that the node was bought for. They keep their place while they are pending and still fit.
	// If no launch lists any, Pack works them out again, which doubles its time and is sure only for an unchanged cluster.
	Pods []string
	// Launched is when the instance was made, if that is known. Only the provisioning loop reads it:
	// its wait for the node then outlives a restart, and billing periods start at the right time.
	Launched time.Time
	// ProviderID is the instance's, if that is known. By it the provisioning loop finds a Node that has registered under another name.
	ProviderID string
}

// toPlace returns the request in which the pods of draining nodes are pending, as their replacements will be.
func (r Request) toPlace() Request {
	evacuated := r.snapshot().Evacuated(cluster.IsDraining)
	r.Pods, r.Claims = evacuated.Pods, evacuated.Claims
	return r
}
