package solver

import "slices"

// A builder adds pods to a plan under the rules as they stand. It tries the fast methods first, and the slower ones
// only for what those leave out. Every candidate is settled, so the best of them is valid.
type builder struct {
	*model
	judge *judge
}

// extend returns a settled plan with as many of the pods added to the base as will go.
func (b *builder) extend(base *plan, pods []load) *plan {
	var impossible, clinging, others []load
	for _, l := range pods {
		switch {
		case l.item.allowed.Empty():
			impossible = append(impossible, l)
		case l.item.class.clings:
			clinging = append(clinging, l)
		default:
			others = append(others, l)
		}
	}
	start := &plan{nodes: base.nodes, lenient: base.lenient}
	if clinging != nil {
		start = insert(b.model, base, clinging, true)
	}
	first, crowded := b.dealAndPack(start, others)
	rationed := crowded && !b.AllOrNothing
	if b.hasty && crowded {
		first = b.rationOnce(start, others, first)
	}
	best := b.complete(first)
	worthRetrying := func() bool { return len(best.left) > 0 && !b.hasty && !b.stopped() }
	if worthRetrying() && rationed && podsOn(first.nodes) > podsOn(start.nodes) {
		best = b.judge.better(best, b.complete(b.ration(start, others, first)))
	}
	for _, turnOf := range choosyOrders {
		// With nothing to buy, this is the only way to place more, and worth it even in haste.
		if crowded && len(b.Shapes) > b.Offers && len(b.Counters) > 0 && (worthRetrying() || b.Offers == 0 && len(best.left) > 0) {
			best = b.judge.better(best, b.inTurns(start, others, turnOf))
		}
	}
	if worthRetrying() && (crowded || clinging != nil || len(b.Counters) > 0) {
		best = b.judge.better(best, b.judge.settle(insert(b.model, base, slices.Concat(clinging, others), false)))
	}
	if worthRetrying() && rationed {
		best = b.admit(best, admitWork)
	}
	if impossible != nil {
		best.left = untied(append(impossible, best.left...))
		b.judge.rate(best)
	}
	return best
}

// dealAndPack adds the pods by the fast methods. It also reports whether any lacked room, rather than a cell.
func (b *builder) dealAndPack(base *plan, pods []load) (p *plan, crowded bool) {
	j, refused := deal(b.model, base, pods)
	nodes, left := fullStock(b.model, j, base.nodes).packGreedily(b.withIdleNodes(base.nodes, j.items), 0)
	p = &plan{nodes: untiedNodes(nodes), lenient: base.lenient, patched: len(base.nodes) > 0}
	p.left = untied(slices.Concat(base.left, refused, left))
	return p, len(left) > 0
}

// On nodes that are there already, pods that could go anywhere may take the only room that choosier ones have.
// choosyOrders gives the turns of pods without rules, pods that are kept apart on nodes, and pods that are confined to a domain.
var choosyOrders = [...][3]int{{2, 0, 1}, {2, 1, 0}}

// inTurns adds each of those three kinds of pods in its turn.
func (b *builder) inTurns(base *plan, pods []load, turnOf [3]int) *plan {
	var turns [3][]load
	for _, l := range pods {
		rules := min(1, len(l.item.class.owns))
		turn := turnOf[rules+min(rules, len(l.item.class.zonal))]
		turns[turn] = append(turns[turn], l)
	}
	for _, turn := range turns {
		if len(turn) > 0 {
			base, _ = b.dealAndPack(base, turn)
			base = b.complete(base)
		}
	}
	return base
}

// complete settles a plan and gives its leftovers another chance.
func (b *builder) complete(p *plan) *plan {
	if b.judge.settle(p); len(p.left) == 0 || b.stopped() {
		return p
	}
	return b.judge.better(p, b.judge.settle(insert(b.model, p, p.left, false)))
}
