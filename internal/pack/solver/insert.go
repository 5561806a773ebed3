package solver

import (
	"cmp"
	"slices"
)

// An inserter places pods one at a time by the true rules, on any node that has room, can grow, or can be bought.
// It pays no heed to cost, which later stages mend, but it finds places that tying pods to cells rules out.
type inserter struct {
	m         *model
	nodes     []node
	vacancies *vacancies
	// indexAt gives the index in nodes of each spot's node, and bought lists the new nodes.
	indexAt map[int]int
	bought  []int
	census  *census
	budget  budget
	bin     *bin
	// ownNodes gives a pod that others will follow a node of its own.
	ownNodes bool
	// growthSteps is what may still be spent on looking for larger shapes.
	growthSteps int
}

// insert returns the plan with as many of the pods added as will go. It is not settled.
func insert(m *model, base *plan, pods []load, ownNodes bool) *plan {
	if m.stopped() {
		return &plan{nodes: base.nodes, left: slices.Clone(pods), lenient: base.lenient}
	}
	in := &inserter{m: m, census: fullCensus(m, base), bin: newBin(m), ownNodes: ownNodes, indexAt: map[int]int{}}
	in.growthSteps = growthSteps + growthStepsPerPod*podCount(pods)
	in.nodes, in.budget = m.withIdleNodes(base.nodes, pods), m.budgetAfter(base.nodes)
	in.bin.lenient, in.vacancies = base.lenient, newVacancies(m, nil)
	for i := range in.nodes {
		in.list(i)
	}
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

func (in *inserter) list(i int) {
	shape := in.nodes[i].shape
	in.vacancies.update(i, &in.nodes[i])
	if in.indexAt[in.m.spotOf(shape, i).node] = i; in.m.isOffer(shape) {
		in.bought = append(in.bought, i)
	}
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
	in.budget.spend(&m.Shapes[old.shape], -1)
	defer func() { in.budget.spend(&m.Shapes[old.shape], 1) }()
	if !in.budget.affords(&m.Shapes[shape]) {
		return false
	}
	if shape == old.shape {
		in.bin.resume(old)
	} else if in.growthSteps -= 8 * len(old.loads); !in.bin.takes(shape, old.loads) {
		return false
	}
	if in.bin.room(c.item) == 0 {
		return false
	}
	in.bin.add(c.item, 1)
	grown := in.bin.node()
	if !m.flexible(shape, grown.loads, grown.used, in.budget) {
		return false
	}
	*old = grown
	in.census.add(c, m.spotOf(shape, i), 1)
	in.vacancies.update(i, old)
	return true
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
			m.spares(&node{shape: s, used: n.used}, c.Size) && slices.Equal(shape.Residents, old.Residents) && in.put(c, i, s) {
			return true
		}
	}
	return false
}

// buyFor adds the cheapest node of the heaviest tier that admits a pod, with the pod on it.
func (in *inserter) buyFor(c *class) bool {
	m, i := in.m, len(in.nodes)
	for _, tier := range m.tiers {
		for s := range m.sets.and(tier, c.item.allowed).All() {
			if !in.budget.affords(&m.Shapes[s]) {
				continue
			}
			at := m.spotOf(s, i)
			in.census.addNode(s, at, 1)
			in.budget.spend(&m.Shapes[s], 1)
			in.nodes = append(in.nodes, node{shape: s})
			if in.census.admits(c, at) && in.put(c, i, s) {
				in.list(i)
				return true
			}
			in.nodes = in.nodes[:i]
			in.budget.spend(&m.Shapes[s], -1)
			in.census.addNode(s, at, -1)
		}
	}
	return false
}
