package binpack

// A Group is pods that are of use only together, such as the workers of a training job.
// A plan places enough of them to reach the minimum, or none. Consolidation takes no group below its minimum.
type Group struct {
	// Name appears in reasons.
	Name string
	// Pods names the members, pending and bound, as "namespace/name". A pod is in one group at most.
	Pods []string
	// Min is how many members must have a node. Zero means all that Pods lists. Those that are finished,
	// being deleted or not in the request do not count, so lower it as members succeed.
	Min int
	// TopologyKey, if set, is a label on whose value all members' nodes agree, such as the zone. Bound members fix the value.
	TopologyKey string
	// Undefined is set if pods name the group, but the object that defines it has not been seen.
	// No member is then placed or moved.
	Undefined bool
}
