package compile

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/solver"
)

// A Plan is the solver's result with names.
type Plan struct {
	Packings []Packing
	Existing []Assignment
	Left     []Exclusion
	Relaxed  []Relaxation
	Order    []string
	Grants   []Grant
}

// A Packing is the new nodes that share an offer and options.
type Packing struct {
	Spec
	Options                                 []Option
	Capacity, Allocatable, DaemonSets, Pods corev1.ResourceList
	// Daemons names the DaemonSets that are charged to each node.
	Daemons []string
	Nodes   [][]string
	offer   int
}

// An Option is an instance type and its price. A packing's own stands first.
type Option struct {
	InstanceType string
	Price        float64
}

// An Assignment is the pods placed on an existing node.
type Assignment struct {
	Node string
	Pods []string
}

// A Relaxation is a preference that a pod does not get, or else the strict reading of its spread.
type Relaxation struct {
	Pod, Rule string
	Spread    bool
	// Guarantee, if set, names the one that the pod is exempt from. Without a pod, it holds for none.
	Guarantee string
}

// Expand names a result, which is empty if there was no problem to solve.
func (c *Compiled) Expand(result *solver.Result) *Plan {
	s := c.seat(result)
	s.chooseZones()
	if c.market.request.abandoned() == nil {
		s.scatter()
	}
	return s.finish()
}

// finish lists the pods where they now sit.
func (s *seating) finish() *Plan {
	plan, m := s.plan, s.c.market
	for i := range s.existing() {
		if h := &s.hosts[i]; len(h.seats) > 0 {
			s.usage.used[h.Shape] = h.Used
			plan.Existing = append(plan.Existing, Assignment{m.request.nodes[i].name, h.names()})
		}
	}
	slices.SortStableFunc(plan.Relaxed, func(a, b Relaxation) int { return strings.Compare(a.Pod, b.Pod) })
	plan.Packings = m.packings(s.lots())
	s.c.grantDevices(plan)
	plan.Left = s.usage.exclusions(s.left)
	return plan
}

func (b *rulebook) describeSpreads(id int) string {
	cl := &b.classes[id]
	if cl.spreads == "" {
		var spreads []string
		for _, k := range cl.Owns {
			if b.counters.list[k].rule == solver.Spread {
				spreads = append(spreads, b.counters.list[k].String())
			}
		}
		cl.spreads = "the strict reading of its " + joinWords(spreads)
	}
	return cl.spreads
}
