package compile

import (
	"fmt"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A mark is something about a pod that counters count: that a selector picks it, or that it holds a port. Marks are comparable.
type mark = fmt.Stringer

// text is a description that is known already.
type text string

func (t text) String() string { return string(t) }

// A counterKey is all that tells one counter from another.
type counterKey struct {
	about                   mark
	rule                    solver.Rule
	layout, max, minDomains int
	soft                    bool
	siblings                string
}

type counter struct {
	counterKey
	cause model.Cause
	// Stringer describes the rule.
	fmt.Stringer
	siblingIDs []int
}

// counters holds each distinct counter once.
type counters struct {
	list  []counter
	index map[counterKey]int
	fedBy map[mark][]int
}

// add returns the counter with a key. A new one counts the pods with any of the marks.
func (cs *counters) add(key counterKey, cause model.Cause, description fmt.Stringer, marks ...mark) int {
	k, known := cs.index[key]
	if known {
		return k
	}
	k = len(cs.list)
	cs.index[key], cs.list = k, append(cs.list, counter{key, cause, description, []int{k}})
	for _, m := range marks {
		cs.fedBy[m] = append(cs.fedBy[m], k)
	}
	return k
}

// appendFeeds appends a counter for each time that the marks feed it. All counters must have been added.
func (cs *counters) appendFeeds(feeds []int, marks []mark) []int {
	for _, m := range marks {
		feeds = append(feeds, cs.fedBy[m]...)
	}
	return feeds
}

func (cs *counters) forSolver() []solver.Counter {
	out := make([]solver.Counter, len(cs.list))
	for i, k := range cs.list {
		out[i] = solver.Counter{Rule: k.rule, Layout: k.layout, Max: k.max, MinDomains: k.minDomains, Siblings: k.siblingIDs, Soft: k.soft}
	}
	return out
}
