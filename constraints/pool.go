package constraints

import (
	corev1 "k8s.io/api/core/v1"
)

// Labels that a new node gets beside Kubernetes' own. They are Karpenter's, so that its NodePools work unchanged.
const (
	LabelPool         = "karpenter.sh/nodepool"
	LabelCapacityType = "karpenter.sh/capacity-type"
)

// ResourceNodes caps the number of nodes in [Pool.Limits] and [Limit.Resources].
const ResourceNodes corev1.ResourceName = "nodes"

// A Pool says which nodes may be launched and how they are set up. Only Name is required.
type Pool struct {
	Name string
	// Weight ranks pools. A new node comes from the heaviest pool, within its limits,
	// that can take one of the node's pods, whatever the price.
	Weight int32
	// Requirements narrow the offerings. One on a key that the catalog does not have
	// defines a label of the pool's own, whose value is chosen for each node.
	Requirements []Requirement
	// Labels go on every new node.
	Labels map[string]string
	// Defaults is a node selector for new nodes of this pool, applied to each pod
	// whose own node selector and required affinity do not mention the key.
	Defaults map[string]string
	// Keeps lists what a pod keeps when consolidation moves it off one of the pool's nodes: kubernetes.io/arch,
	// [LabelCapacityType], or both, as in a catalog's default pools. It always keeps its operating system.
	Keeps []string
	// Taints go on every new node, and pods must tolerate them.
	Taints []corev1.Taint
	// StartupTaints are removed by an agent once the node is up, so pods need not tolerate them.
	StartupTaints []corev1.Taint
	// Limits cap the summed capacity of the pool's running, launching and new nodes.
	Limits corev1.ResourceList
	// MaxPods and PodsPerCore are the kubelet's settings. Above 0, MaxPods replaces
	// a type's pod capacity and PodsPerCore can lower it.
	MaxPods, PodsPerCore int32
	// Sizes says, by instance type, how this pool's nodes differ from the catalog's, as with another disk or other reserves.
	Sizes map[string]Size
	// OS, if set, replaces the catalog's kubernetes.io/os, for a pool that boots Windows on types that are listed with Linux.
	OS string
	// MinNodes is the size below which consolidation does not shrink the pool.
	MinNodes int32
	// Static marks a pool whose size something else keeps, as Karpenter does for one with replicas.
	// Its nodes are used, and none is bought or removed for a saving.
	Static bool
	// NodeGroup marks a pool that Karpenter does not run. Its nodes get no [LabelPool], so its Members must pick its own Labels.
	NodeGroup bool
	// Disruption limits what consolidation does to the pool's nodes.
	Disruption PoolDisruption
	// Members picks the pool's nodes among those that have no [LabelPool].
	// Where it is empty, it picks none. A node that several pools pick is in the heaviest.
	Members []Requirement
}

// A Size replaces those of an instance type's resources that it lists. It cannot change the CPU capacity.
type Size struct {
	Capacity, Overhead corev1.ResourceList
}

// A Limit caps the summed capacity of the nodes that it selects, across pools: a project's quota or a zone's cap.
type Limit struct {
	Name string
	// Selector picks running, launching and new nodes by their labels. Where it is empty, it picks all.
	Selector  []Requirement
	Resources corev1.ResourceList
}

// DefaultAWSPool returns the pool that suits the built-in catalog: no burstable or HPC types, none of the oldest families,
// and amd64 unless a pod asks for another architecture.
func DefaultAWSPool() Pool {
	return Pool{
		Name:     "default",
		Defaults: map[string]string{corev1.LabelArchStable: "amd64"},
		Keeps:    []string{corev1.LabelArchStable, LabelCapacityType},
		Requirements: []Requirement{{
			Key: "karpenter.k8s.aws/instance-category", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"t", "hpc"},
		}, {
			Key: "karpenter.k8s.aws/instance-family", Operator: corev1.NodeSelectorOpNotIn,
			Values: []string{"a1", "c1", "c3", "i2", "m1", "m2", "m3", "r3"},
		}},
	}
}
