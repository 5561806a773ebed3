package compile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// Compiled is one request as a problem for the solver, with what is needed to put the names back.
type Compiled struct {
	// Pending counts the pods to place.
	Pending int

	market  *market
	problem solver.Problem
	// targetOf is indexed by shape.
	targetOf []int
	// hinted lists the pods behind each hint, whose Count is 0 here.
	hinted map[solver.Placement][]pending
}

// Compile reads a request. A fault in a pending pod's spec is no error: that pod is left out.
func (c *Catalog) Compile(in *Input) (*Compiled, error) {
	r, err := c.LearnFrom(&in.Snapshot).read(in)
	if err = cmp.Or(err, in.abandoned()); err != nil {
		return nil, err
	}
	compiled := &Compiled{}
	for _, w := range r.workloads {
		compiled.Pending += len(w.pods)
	}
	m := newMarket(r, c.offers, compiled.Pending)
	if wanted := m.targets.wanted; wanted != nil {
		// Some rule reads a label whose value a pool leaves open, so each value makes an offer of its own.
		table, err := c.newTable(wanted)
		if err != nil {
			return nil, err
		}
		m = newMarket(r, table, compiled.Pending)
	}
	compiled.market = m
	if err := in.abandoned(); err != nil || len(m.classes) == 0 {
		return compiled, err
	}
	compiled.problem = solver.Problem{Counters: m.counters.forSolver(), Headroom: m.limits.headroom, FewestNodes: r.FewestNodes}
	m.sites, compiled.problem.Layouts = m.layouts.findSites()
	m.findKinds()
	m.findRooms()
	nodes := make([]solver.Shape, len(r.nodes))
	for i := range nodes {
		nodes[i] = m.nodeShape(m.targets.offerCount() + i)
	}
	compiled.setShapes(m.arrange(m.undominated()), nodes)
	compiled.findHints()
	compiled.problem.Abandoned = in.Abandoned
	return compiled, in.abandoned()
}

// Problem returns the solver's input, or nil if no pod is to be packed.
func (c *Compiled) Problem() *solver.Problem {
	if len(c.problem.Classes) == 0 {
		return nil
	}
	return &c.problem
}

// setShapes gives the problem its shapes, and its classes, whose sets of targets become sets of shapes.
func (c *Compiled) setShapes(offers []contender, nodes []solver.Shape) {
	m, p := c.market, &c.problem
	p.Offers, p.Shapes = len(offers), make([]solver.Shape, 0, len(offers)+len(nodes))
	c.targetOf = make([]int, 0, cap(p.Shapes))
	for _, o := range offers {
		p.Shapes, c.targetOf = append(p.Shapes, o.Shape), append(c.targetOf, o.offer)
	}
	for i, n := range nodes {
		p.Shapes, c.targetOf = append(p.Shapes, n), append(c.targetOf, m.targets.offerCount()+i)
	}
	byShape := make([]bitset.Set, len(m.masks))
	for i, mask := range m.masks {
		byShape[i] = bitset.New(len(c.targetOf))
		for shape := range offers {
			if mask.Has(offers[shape].offer) {
				byShape[i].Add(shape)
			}
		}
		for target := range mask.From(m.targets.offerCount()) {
			byShape[i].Add(p.Offers + target - m.targets.offerCount())
		}
	}
	p.Classes = make([]solver.Class, len(m.classes))
	for i := range m.classes {
		cl, out := &m.classes[i], &p.Classes[i]
		*out = cl.Class
		out.Allowed = byShape[cl.mask]
		for _, w := range cl.wishes {
			out.Preferences = append(out.Preferences, solver.Preference{Allowed: byShape[w.mask], Counter: w.counter})
		}
	}
	p.Flexible = func(shape int, pods []solver.Count, used, headroom []int64) bool {
		load := m.cargoOf(c.targetOf[shape], pods, used)
		return load.flexible(headroom)
	}
}

// shapeOf returns the shape of the running or launching node with a name.
func (c *Compiled) shapeOf(name string) (shape int, known bool) {
	i, known := slices.BinarySearchFunc(c.market.request.nodes, name, func(n *node, name string) int { return strings.Compare(n.name, name) })
	return c.problem.Offers + i, known
}

// findHints notes the pods that are pinned, that a launch was bought for, or that are nominated for a node.
func (c *Compiled) findHints() {
	r := c.market.request
	if len(r.nodes) == 0 {
		return
	}
	launchOf := map[string]string{}
	for _, launch := range r.Launching {
		for _, pod := range launch.Pods {
			launchOf[pod] = max(launchOf[pod], launch.Name)
		}
	}
	c.hinted = map[solver.Placement][]pending{}
	counts := map[solver.Placement]int{}
	for id, p := range c.market.pods {
		name := cmp.Or(r.Pinned[p.name], launchOf[p.name], p.Status.NominatedNodeName)
		if name == "" {
			continue
		}
		if shape, known := c.shapeOf(name); known {
			hint := solver.Placement{Node: shape, Class: id}
			c.hinted[hint] = append(c.hinted[hint], p)
			counts[hint]++
		}
	}
	c.problem.Hints = hintsOf(counts)
}

// hintsOf lists placements, given without their counts, by node and class.
func hintsOf(counts map[solver.Placement]int) []solver.Placement {
	var hints []solver.Placement
	for hint, count := range counts {
		hint.Count = count
		hints = append(hints, hint)
	}
	slices.SortFunc(hints, func(a, b solver.Placement) int { return cmp.Or(a.Node-b.Node, a.Class-b.Class) })
	return hints
}
