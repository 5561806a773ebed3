package solver

import (
	"cmp"
	"slices"
)

// An inserter places pods one at a time by the true rules, on any node that has room, can grow, or can be bought.
// It pays no heed to cost, which later stages mend, but it finds places that tying pods to cells rules out.
type inserter struct {
	m      *model
	nodes  []node
	census *census
	budget budget
	bin    *bin
	// roomy gives a pod that others will follow a node of its own.
	roomy bool
	// growthSteps is what may still be spent on looking for larger shapes.
	growthSteps int
}

// insert returns the plan with as many of the pods added as will go. It is not settled.
func insert(m *model, base *plan, pods []load, roomy bool) *plan {
	in := &inserter{m: m, census: fullCensus(m, base), bin: newBin(m), roomy: roomy, growthSteps: growthSteps}
	in.nodes, in.budget = m.withIdleNodes(base.nodes, pods), m.budgetAfter(base.nodes)
	in.bin.lenient = base.lenient
	pods = slices.Clone(pods)
	slices.SortStableFunc(pods, func(a, b load) int {
		return cmp.Or(a.item.class.rank-b.item.class.rank, len(a.item.class.owns)-len(b.item.class.owns))
	})
	var left []load
	for progress := true; progress && !m.stopped(); {
		progress = false
		again := pods[:0]
		for _, l := range pods {
			placed := in.place(l)
			progress = progress || placed > 0
			switch l.n -= placed; {
			case l.n == 0:
			case in.census.involves(l.item.class):
				again = append(again, l) // other pods may yet open a way
			default:
				left = append(left, l)
			}
		}
		pods = again
	}
	return &plan{nodes: untiedNodes(in.nodes), left: append(left, pods...), lenient: base.lenient, patched: true}
}

// place returns how many of the pods it placed.
func (in *inserter) place(l load) int {
	c, placed := l.item.class, 0
	var roomFor, tooSmall []int
	for i := range in.nodes {
		if n := &in.nodes[i]; l.item.allowed.Has(n.shape) && in.m.spares(n, c.Size) {
			roomFor = append(roomFor, i)
		} else if in.m.isOffer(n.shape) {
			tooSmall = append(tooSmall, i)
		}
	}
	if c.clings {
		roomFor = in.roomiestFirst(l, roomFor)
	}
	// sweep puts at most one pod on each node, and drops the nodes that will never take another.
	sweep := func(nodes *[]int, put func(i int) bool, failed *[]int) bool {
		before, kept := placed, (*nodes)[:0]
		for _, i := range *nodes {
			if placed < l.n && in.census.admits(c, in.m.spotOf(in.nodes[i].shape, i)) {
				if !put(i) {
					*failed = append(*failed, i)
					continue
				}
				placed++
			}
			kept = append(kept, i)
		}
		*nodes = kept
		return placed > before
	}
	buy := func() bool {
		if !in.buy(c) {
			return false
		}
		placed++
		roomFor = append(roomFor, len(in.nodes)-1)
		return true
	}
	var full []int
	for placed < l.n && !in.m.stopped() {
		progress := in.roomy && in.leads(c) && buy() ||
			sweep(&roomFor, func(i int) bool { return in.put(c, i, in.nodes[i].shape) }, &tooSmall) ||
			sweep(&tooSmall, func(i int) bool { return in.grow(c, i) }, &full) || buy()
		if !progress {
			break
		}
	}
	return placed
}

// roomiestFirst orders nodes so that a group starts where most of it fits.
func (in *inserter) roomiestFirst(l load, nodes []int) []int {
	room := make([]int, len(in.nodes))
	for _, i := range nodes {
		in.bin.resume(&in.nodes[i])
		room[i] = in.bin.room(l.item)
	}
	slices.SortStableFunc(nodes, func(a, b int) int { return room[b] - room[a] })
	return nodes
}

// leads reports whether other pods will want to share a node with the next pod of the class.
func (in *inserter) leads(c *class) bool {
	return c.clings && slices.ContainsFunc(c.feeds, func(k int) bool {
		return in.m.clings(k) && (!slices.Contains(c.owns, k) || in.census.partners(k) == 0)
	})
}

// put adds a pod to the i-th node, which takes the given shape.
func (in *inserter) put(c *class, i, shape int) bool {
	m, old := in.m, &in.nodes[i]
	if !in.bin.takes(shape, old.loads) || in.bin.room(c.item) == 0 {
		return false
	}
	in.bin.add(c.item, 1)
	grown := in.bin.node()
	in.budget.spend(&m.Shapes[old.shape], -1)
	fits := in.budget.affords(&m.Shapes[shape]) && m.flexible(shape, grown.loads, grown.used, in.budget)
	if fits {
		*old = grown
		in.census.add(c, m.spotOf(shape, i), 1)
	}
	in.budget.spend(&m.Shapes[old.shape], 1)
	return fits
}

// grow adds a pod to a new node by giving it another shape that no count can tell from its own.
func (in *inserter) grow(c *class, i int) bool {
	m, n := in.m, in.nodes[i]
	if !m.isOffer(n.shape) || in.growthSteps <= 0 {
		return false
	}
	old := &m.Shapes[n.shape]
	in.growthSteps -= m.Offers
	for s := range m.Offers {
		shape := &m.Shapes[s]
		if shape.Site == old.Site && shape.Weight == old.Weight && c.item.allowed.Has(s) &&
			m.spares(&node{shape: s, used: n.used}, c.Size) && slices.Equal(shape.Residents, old.Residents) {
			if in.growthSteps -= len(n.loads); in.put(c, i, s) {
				return true
			}
		}
	}
	return false
}

// buy adds the cheapest node of the heaviest tier that admits a pod, with the pod on it.
func (in *inserter) buy(c *class) bool {
	m, i := in.m, len(in.nodes)
	for _, tier := range m.tiers {
		for s := range tier.And(c.item.allowed).All() {
			if !in.budget.affords(&m.Shapes[s]) {
				continue
			}
			at := m.spotOf(s, i)
			in.census.addNode(s, at, 1)
			in.budget.spend(&m.Shapes[s], 1)
			in.nodes = append(in.nodes, node{shape: s})
			if in.census.admits(c, at) && in.put(c, i, s) {
				return true
			}
			in.nodes = in.nodes[:i]
			in.budget.spend(&m.Shapes[s], -1)
			in.census.addNode(s, at, -1)
		}
	}
	return false
}
