// Package constraints holds what a caller states about the nodes that may be launched, and reads what a pod asks for.
// It knows nothing of prices or of the search.
//
// A [Pool] is a kind of node: the offerings that it may use, the labels and taints that its nodes get,
// its weight and its limits. The fields follow Karpenter's NodePool, and only the name is required.
// Pass pools to binpack.WithPools. [DefaultAWSPool] suits the built-in catalog.
//
// A [Limit] caps nodes across pools, such as a project's quota. Pass limits to binpack.WithLimits.
// All limits are hard. They are charged with capacity, not allocatable, and count running and launching nodes too.
//
// A [Requirement] tests one node label. Pools and limits select with lists of them, of which all must pass.
//
// [PodRequests] returns what kube-scheduler charges for a pod, which is also what the packer charges.
package constraints
