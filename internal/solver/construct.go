package solver

import (
	"cmp"
	"slices"
)

// admitWork is what a first plan may spend on squeezing in the pods that it left out.
const admitWork = 500_000

// extend returns a settled plan with as many of the pods added to the base as will go.
func (m *model) extend(base *plan, pods []load) *plan {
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
		start = m.insert(base, clinging, true)
	}
	first, crowded := m.dealAndPack(start, others)
	best := m.complete(first)
	if len(best.left) > 0 && crowded && podsOn(first.nodes) > podsOn(start.nodes) {
		best = m.better(best, m.complete(m.ration(start, others)))
	}
	if len(best.left) > 0 && (crowded || clinging != nil || len(m.Counters) > 0) {
		best = m.better(best, m.settle(m.insert(base, slices.Concat(clinging, others), false)))
	}
	if crowded {
		best = m.admit(best, admitWork)
	}
	if impossible != nil {
		best.left = untied(append(impossible, best.left...))
		m.rate(best)
	}
	return best
}

// dealAndPack adds the pods by the fast methods. It also reports whether any lacked room, rather than a cell.
func (m *model) dealAndPack(base *plan, pods []load) (p *plan, crowded bool) {
	j, refused := m.deal(base, pods)
	nodes, left := m.fullStock(j, base.nodes).packGreedily(m.withIdleNodes(base.nodes, j.items), 0)
	return &plan{nodes: untiedNodes(nodes), left: untied(slices.Concat(base.left, refused, left)), lenient: base.lenient, patched: len(base.nodes) > 0}, len(left) > 0
}

// complete settles a plan and gives its leftovers another chance.
func (m *model) complete(p *plan) *plan {
	if m.settle(p); len(p.left) == 0 {
		return p
	}
	return m.better(p, m.settle(m.insert(p, p.left, false)))
}

// ration serves pods by priority and then from the smallest up, where there is not room for all.
// It finds the longest run that packs whole, skips the class that ended it, and goes on, as others may use other pools.
func (m *model) ration(base *plan, pods []load) *plan {
	pods = m.smallestFirst(pods)
	const runs, precision = 6, 200
	for range runs {
		best, low, high := base, 0, podCount(pods)+1
		for try := high - 1; high-low > max(1, low/precision) && !m.stopped(); try = (low + high) / 2 {
			head, _ := cut(pods, try)
			if p, crowded := m.dealAndPack(base, head); crowded {
				high = try
			} else {
				best, low = p, try
			}
		}
		if _, pods = cut(pods, low); len(pods) == 0 {
			return best
		}
		base = m.insert(best, pods[:1], false)
		base.left = append(base.left, best.left...)
		affordable := m.affordable(m.budgetAfter(base.nodes))
		if pods = pods[1:]; !slices.ContainsFunc(pods, func(l load) bool { return l.item.allowed.Meets(affordable) }) {
			break
		}
	}
	return &plan{nodes: base.nodes, left: slices.Concat(base.left, pods), lenient: base.lenient}
}

func (m *model) smallestFirst(pods []load) []load {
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

// cut divides the loads after n copies.
func cut(loads []load, n int) (head, tail []load) {
	for _, l := range loads {
		taken := min(n, l.n)
		if n -= taken; taken > 0 {
			head = append(head, load{l.item, taken})
		}
		if taken < l.n {
			tail = append(tail, load{l.item, l.n - taken})
		}
	}
	return head, tail
}

func podsOn(nodes []node) int {
	pods := 0
	for _, n := range nodes {
		pods += podCount(n.loads)
	}
	return pods
}
