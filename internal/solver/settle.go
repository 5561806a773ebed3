package solver

import "slices"

// settle makes a plan valid by leaving out the pods that break a rule, then orders and scores it.
// Sizes, limits and per-node caps must hold already.
func (m *model) settle(p *plan) *plan {
	for {
		if m.evict(p, m.offenders(p)) || m.evict(p, m.findOrder(p)) {
			continue
		}
		p.left = untied(p.left)
		m.rate(p)
		return p
	}
}

// validated orders and scores a plan, or returns nil if it breaks a rule.
func (m *model) validated(p *plan) *plan {
	if m.offenders(p) != nil || m.findOrder(p) != nil {
		return nil
	}
	m.rate(p)
	return p
}

// offenders returns, by node, pods whose going would mend the final state.
func (m *model) offenders(p *plan) map[int][]load {
	var found map[int][]load
	note := func(i int, l load) {
		if found == nil {
			found = map[int][]load{}
		}
		found[i] = append(found[i], l)
	}
	census, budget := m.fullCensus(p), m.budgetAfter(p.nodes)
	for i, n := range slices.Backward(p.nodes) {
		at, shape := m.spotOf(n.shape, i), &m.Shapes[n.shape]
		budget.spend(shape, -1)
		flexible := m.flexible(n.shape, n.loads, n.used, budget)
		if flexible {
			budget.spend(shape, 1)
		}
		for _, l := range n.loads {
			gone := 0
			for ; gone < l.n && (!flexible || !census.stands(l.item.class, at)); gone++ {
				census.add(l.item.class, at, -1)
			}
			if gone > 0 {
				note(i, load{l.item, gone})
			}
		}
	}
	return found
}

// evict leaves out the pods, and reports whether there were any.
func (m *model) evict(p *plan, byNode map[int][]load) bool {
	if byNode == nil {
		return false
	}
	kept := make([]node, 0, len(p.nodes))
	p.left = slices.Clip(p.left)
	for i, n := range p.nodes {
		if gone := byNode[i]; gone != nil {
			b := m.scratch
			b.resume(&n)
			for _, l := range gone {
				b.remove(slices.IndexFunc(b.loads, func(have load) bool { return have.item == l.item }), l.n)
			}
			n, p.left = b.node(), append(p.left, gone...)
		}
		if len(n.loads) > 0 {
			kept = append(kept, n)
		}
	}
	p.nodes = kept
	return true
}
