package solver

import (
	"cmp"
	"slices"
)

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
	best := b.complete(first)
	if len(best.left) > 0 && crowded && podsOn(first.nodes) > podsOn(start.nodes) {
		best = b.judge.better(best, b.complete(b.ration(start, others)))
	}
	if len(best.left) > 0 && (crowded || clinging != nil || len(b.Counters) > 0) {
		best = b.judge.better(best, b.judge.settle(insert(b.model, base, slices.Concat(clinging, others), false)))
	}
	if crowded {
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

// complete settles a plan and gives its leftovers another chance.
func (b *builder) complete(p *plan) *plan {
	if b.judge.settle(p); len(p.left) == 0 {
		return p
	}
	return b.judge.better(p, b.judge.settle(insert(b.model, p, p.left, false)))
}

// ration serves pods by priority and then from the smallest up, where there is not room for all.
// It finds the longest run that packs whole, skips the class that ended it, and goes on, as others may use other pools.
func (b *builder) ration(base *plan, pods []load) *plan {
	pods = smallestFirst(b.model, pods)
	for range rationRuns {
		best, low, high := base, 0, podCount(pods)+1
		for try := high - 1; high-low > max(1, low/rationPrecision) && !b.stopped(); try = (low + high) / 2 {
			head, _ := cut(pods, try)
			if p, crowded := b.dealAndPack(base, head); crowded {
				high = try
			} else {
				best, low = p, try
			}
		}
		if _, pods = cut(pods, low); len(pods) == 0 {
			return best
		}
		base = insert(b.model, best, pods[:1], false)
		base.left = append(base.left, best.left...)
		affordable := b.affordable(b.budgetAfter(base.nodes))
		if pods = pods[1:]; !slices.ContainsFunc(pods, func(l load) bool { return l.item.allowed.Meets(affordable) }) {
			break
		}
	}
	return &plan{nodes: base.nodes, left: slices.Concat(base.left, pods), lenient: base.lenient}
}

func smallestFirst(m *model, pods []load) []load {
	supply := make([]float64, m.dims)
	for _, shape := range m.Shapes {
		for r, room := range shape.Room {
			supply[r] += float64(room)
		}
	}
	bulk := func(l load) float64 {
		total := 0.0
		for r, amount := range l.item.size {
			total += float64(amount) / max(1, supply[r])
		}
		return total
	}
	return slices.SortedStableFunc(slices.Values(pods), func(a, b load) int {
		return cmp.Or(a.item.class.rank-b.item.class.rank, cmp.Compare(bulk(a), bulk(b)))
	})
}
