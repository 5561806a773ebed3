package solver

import "github.com/nodepack/nodepack/internal/model/bitset"

// A Problem is a compiled request.
type Problem struct {
	// Shapes holds what can be bought, cheapest first, and then the nodes that exist.
	Shapes []Shape
	// Offers is the number of shapes that can be bought.
	Offers   int
	Classes  []Class
	Counters []Counter
	Layouts  []Layout
	// Headroom is what is left of each limit.
	Headroom []int64
	// Hints are placements on existing nodes to start from.
	Hints []Placement
	// FewestNodes puts the node count before the price.
	FewestNodes bool
	// Flexible reports whether a new node with these pods leaves enough instance type options, given the
	// headroom without that node. It is asked only about shapes that have a Market, from any goroutine.
	Flexible func(shape int, pods []Count, used, headroom []int64) bool
	// AllOrNothing says that only a plan that places every pod and gives up nothing is of use, so no work goes into others.
	AllOrNothing bool
	// Abandoned, if set, reports that nobody waits for a plan any more. From then on the search must count as stopped too.
	Abandoned func() bool
}

// A Shape is a node that can be bought any number of times, or one that exists.
type Shape struct {
	Price float64
	// Room is what is left for pending pods, in each dimension.
	Room []int64
	// Site is shared by shapes that lie in the same domain of every layout.
	Site   int
	Weight int32
	// Charges is what one node takes from each limit.
	Charges []Charge
	// Residents is what bound and DaemonSet pods add to each counter.
	Residents []Count
	// Family is shared by offers that differ in site only.
	Family int
	// Market is above 0 where Flexible applies, and is shared by offers for which it gives the same answers.
	Market int
}

// A Charge is an amount of one limit.
type Charge struct {
	Limit  int
	Amount int64
}

// A Count is a number of pods of one class, or on one counter.
type Count struct{ Of, N int }

// A Class is a number of pods that no rule tells apart.
type Class struct {
	Count    int
	Priority int32
	Size     []int64
	// Allowed holds the shapes whose labels and taints suit the pods. Classes may share the set.
	Allowed bitset.Set
	// Owns lists the counters whose rule the pods must pass, and Feeds those that count them.
	Owns, Feeds []int
	// Shares lists what is taken once on a node, however many pods there use it, such as a volume.
	Shares []Share
	// Preferences stand in falling order of importance.
	Preferences []Preference
}

// A Share is an amount of one dimension, and the counter of its users.
type Share struct {
	Counter, Dim int
	Amount       int64
}

// A Preference is a rule that may be dropped.
type Preference struct {
	Allowed bitset.Set
	// Counter is owned while the preference is kept, or is NoCounter.
	Counter int
}

// NoCounter marks a preference that only narrows the shapes.
const NoCounter = -1

// A Rule is what a counter demands of each domain that holds one of its owners.
type Rule uint8

const (
	// Cap demands a count of at most Max.
	Cap Rule = iota
	// Spread demands a count of at most Max above the lowest domain's.
	Spread
	// Affinity demands another counted pod, unless the owner is the only one anywhere.
	Affinity
)

// A Counter counts the pods that feed it, in each domain of a layout.
type Counter struct {
	Rule       Rule
	Layout     int
	Max        int
	MinDomains int
	// Siblings, for Affinity, lists the counters that count the same pods over other keys, and this one.
	Siblings []int
	// Soft counters belong to preferences.
	Soft bool
}

// A Layout divides nodes into domains.
type Layout struct {
	// PerNode makes each node its own domain.
	PerNode bool
	// Domain is indexed by site. It is negative where nodes do not count.
	Domain []int
	// Offered is indexed by domain, and marks those that strict spread counts even while they have no node.
	Offered []bool
}

// A Placement is a number of pods of one class on one node. In hints, Node is a shape; in results, an index of Nodes.
type Placement struct{ Node, Class, Count int }

// An Effort is a stage of the search. Each stage starts from the result of the one before.
type Effort int

// The efforts.
const (
	Fast Effort = iota
	Default
	Thorough
)

// A Result is a valid plan and a bound on all others.
type Result struct {
	Nodes []Node
	// Order binds the placed pods.
	Order []Step
	Bound float64
	// Interrupted is set if the search was stopped before its effort was spent.
	Interrupted bool
}

// A Node is a shape with pods on it.
type Node struct {
	Shape int
	Pods  []Count
	Used  []int64
}

// A Step binds some pods, and says what they give up.
type Step struct {
	Placement
	// Unmet indexes the class's preferences.
	Unmet []int
	// Lenient is set where the pods pass only Kubernetes' own reading of spread.
	Lenient bool
}
