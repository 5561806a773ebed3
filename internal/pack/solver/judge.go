package solver

import "slices"

// A judge replays plans against the true rules, orders their pods and scores them. No plan counts before it has.
// The methods that make plans may therefore be wrong about a rule that spans nodes: that costs a plan, never validity.
type judge struct {
	*model
	// orderSteps counts the work spent on trying all orders.
	orderSteps int
}

// settle makes a plan valid by leaving out the pods that break a rule, then orders and scores it.
// Sizes, limits and per-node caps must hold already.
func (j *judge) settle(p *plan) *plan {
	for {
		if j.evict(p, j.offenders(p)) || j.evict(p, j.findOrder(p)) {
			continue
		}
		p.left = untied(p.left)
		j.rate(p)
		return p
	}
}

// validated orders and scores a plan, or returns nil if it breaks a rule.
func (j *judge) validated(p *plan) *plan {
	if len(j.offenders(p)) > 0 || len(j.findOrder(p)) > 0 {
		return nil
	}
	j.rate(p)
	return p
}

// offenders returns, by node, pods whose going would mend the final state.
func (j *judge) offenders(p *plan) map[int][]load {
	found := map[int][]load{}
	census, budget := fullCensus(j.model, p), j.budgetAfter(p.nodes)
	for i, n := range slices.Backward(p.nodes) {
		at, shape := j.spotOf(n.shape, i), &j.Shapes[n.shape]
		budget.spend(shape, -1)
		flexible := j.flexible(n.shape, n.loads, n.used, budget)
		if flexible {
			budget.spend(shape, 1)
		}
		for _, l := range n.loads {
			gone := 0
			for ; gone < l.n && (!flexible || !census.stands(l.item.class, at)); gone++ {
				census.add(l.item.class, at, -1)
			}
			if gone > 0 {
				found[i] = append(found[i], load{l.item, gone})
			}
		}
	}
	return found
}

// evict leaves out the pods, and reports whether there were any.
func (j *judge) evict(p *plan, byNode map[int][]load) bool {
	if len(byNode) == 0 {
		return false
	}
	kept := make([]node, 0, len(p.nodes))
	p.left = slices.Clip(p.left)
	for i, n := range p.nodes {
		if gone := byNode[i]; gone != nil {
			b := j.scratch
			b.resume(&n)
			for _, l := range gone {
				b.remove(indexOf(b.loads, l.item), l.n)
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
