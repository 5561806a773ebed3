package solver

import "github.com/samber/lo"

// A plan is a set of nodes, none empty, whose loads are plain pods.
type plan struct {
	nodes []node
	left  []load
	// lenient marks the spread counters that get Kubernetes' own reading. It may be nil.
	lenient []bool
	// patched is set if pods were added to a finished packing, so that packing all afresh may pay.
	patched bool
	// order and score are set once the plan is settled.
	order []Step
	score score
}

// untiedNodes returns the nodes that have pods, with plain loads.
func untiedNodes(nodes []node) []node {
	plain := make([]node, 0, len(nodes))
	for _, n := range nodes {
		if n.loads = untied(n.loads); len(n.loads) > 0 {
			plain = append(plain, n)
		}
	}
	return plain
}

func podsOn(nodes []node) int { return lo.SumBy(nodes, func(n node) int { return podCount(n.loads) }) }

// isLenient reports whether a counter is marked in a list that may be nil.
func isLenient(lenient []bool, counter int) bool { return lenient != nil && lenient[counter] }
