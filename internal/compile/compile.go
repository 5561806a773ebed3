package compile

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/bitset"
	"github.com/nodepack/nodepack/internal/solver"
)

// Compiled is one request as a problem for the solver, with what is needed to put the names back.
type Compiled struct {
	*request
	*targets
	// Pending counts the pods to place.
	Pending int

	problem solver.Problem
	classes []class
	// available holds the targets that can take pods at all.
	available bitset.Set
	// masks are the distinct sets of targets that classes use.
	masks                   []bitset.Set
	maskIndex, allowedIndex map[string]int
	// awaited holds each daemon's targets.
	awaited []bitset.Set
	limits  []limit

	layouts        []layout
	layoutIndex    map[string]int
	counters       []counter
	counterIndex   map[counterKey]int
	tokenCounters  map[string][]int
	volumeCounters map[*volume][]int
	banCounters    map[ban]int

	market
	// hinted lists the pods behind each hint, whose Count is 0 here.
	hinted map[solver.Placement][]*corev1.Pod
	// keys lists all label keys, once a hint needs them.
	keys    []string
	scratch []byte
}

// Compile reads a request. A fault in a pending pod's spec is no error: that pod is left out.
func (c *Catalog) Compile(in *Input) (*Compiled, error) {
	r, err := c.read(in)
	if err != nil {
		return nil, err
	}
	compiled := r.compile(c.offers)
	if compiled.wanted != nil {
		// Some rule reads a label whose value a pool leaves open, so each value makes an offer of its own.
		table, err := c.newTable(compiled.wanted)
		if err != nil {
			return nil, err
		}
		for _, s := range r.selectors.byKey {
			s.counters = nil
		}
		compiled = r.compile(table)
	}
	if len(compiled.classes) > 0 {
		compiled.chooseShapes()
		compiled.findHints()
	}
	return compiled, nil
}

func (r *request) compile(t *table) *Compiled {
	c := &Compiled{request: r, targets: newTargets(t, r.nodes),
		maskIndex: map[string]int{}, allowedIndex: map[string]int{}, layoutIndex: map[string]int{}, counterIndex: map[counterKey]int{},
		tokenCounters: map[string][]int{}, volumeCounters: map[*volume][]int{}, banCounters: map[ban]int{}}
	c.problem.FewestNodes = r.FewestNodes
	for _, w := range r.workloads {
		c.Pending += len(w.pods)
	}
	c.findAvailable()
	for _, d := range r.daemons {
		c.awaited = append(c.awaited, c.awaiting(d))
	}
	c.findLimits()
	c.buildClasses()
	return c
}

func (c *Compiled) findAvailable() {
	c.available = c.all.Clone()
	for _, i := range c.table.unavailable {
		c.available.Remove(i)
	}
	for _, gone := range c.Unavailable {
		machine, known := c.catalog.byName[gone.InstanceType]
		for i, o := range c.table.offers {
			if gone.InstanceType != "" && (!known || int(o.machine) != machine) {
				continue
			}
			if offering := c.catalog.offering(o); cmp.Or(gone.Zone, offering.Zone) == offering.Zone && cmp.Or(gone.CapacityType, offering.CapacityType) == offering.CapacityType {
				c.available.Remove(i)
			}
		}
	}
	for i, n := range c.nodes {
		if n.leaving {
			c.available.Remove(c.offerCount() + i)
		}
	}
}

// Problem returns the solver's input, or nil if no pod is to be packed.
func (c *Compiled) Problem() *solver.Problem {
	if len(c.classes) == 0 {
		return nil
	}
	return &c.problem
}

// findHints notes the pods that a launch was bought for or that are nominated for a node.
func (c *Compiled) findHints() {
	if len(c.nodes) == 0 {
		return
	}
	shapeOf, launchOf := make(map[string]int, len(c.nodes)), map[string]string{}
	for i, n := range c.nodes {
		shapeOf[n.name] = c.problem.Offers + i
	}
	for _, launch := range c.Launching {
		for _, pod := range launch.Pods {
			launchOf[pod] = max(launchOf[pod], launch.Name)
		}
	}
	c.hinted = map[solver.Placement][]*corev1.Pod{}
	for id, cl := range c.classes {
		for _, g := range cl.groups {
			for _, p := range g.pods {
				if shape, known := shapeOf[cmp.Or(launchOf[p.name], p.Status.NominatedNodeName)]; known {
					hint := solver.Placement{Node: shape, Class: id}
					c.hinted[hint] = append(c.hinted[hint], p.Pod)
				}
			}
		}
	}
	for hint, pods := range c.hinted {
		hint.Count = len(pods)
		c.problem.Hints = append(c.problem.Hints, hint)
	}
	slices.SortFunc(c.problem.Hints, func(a, b solver.Placement) int { return cmp.Or(a.Node-b.Node, a.Class-b.Class) })
}
