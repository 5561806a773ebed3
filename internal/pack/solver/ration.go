package solver

import (
	"cmp"
	"slices"
)

// Rationing serves pods by priority and then from the smallest up, where there is not room for all. It finds the
// longest run that packs whole, skips the class that ended it, and goes on, as others may use other pools.
// No pod of a run is packed at the cost of an earlier one, since a run counts only if all of it found room.

// ration adds pods to the base, given a plan that tried to add them all. The result is not settled.
func (b *builder) ration(base *plan, pods []load, overfull *plan) *plan {
	pods = smallestFirst(b.model, pods)
	for range rationRuns {
		best, served := b.longestRun(base, pods, overfull)
		if _, pods = cut(pods, served); len(pods) == 0 {
			return best
		}
		base = insert(b.model, best, pods[:1], false)
		base.left = append(base.left, best.left...)
		pods = pods[1:]
		if len(pods) == 0 || b.stopped() || !allowedToAny(pods).Meets(b.affordable(b.budgetAfter(base.nodes))) {
			break
		}
		var crowded bool
		if overfull, crowded = b.dealAndPack(base, pods); !crowded {
			return overfull
		}
	}
	return &plan{nodes: base.nodes, left: slices.Concat(base.left, pods), lenient: base.lenient}
}

// rationOnce is ration in haste: it packs a run that is likely to fit, and leaves the rest out.
func (b *builder) rationOnce(base *plan, pods []load, overfull *plan) *plan {
	pods = smallestFirst(b.model, pods)
	head, tail := cut(pods, int(hastyRun*float64(b.runWithin(base, pods, overfull))))
	p, _ := b.dealAndPack(base, head)
	p.left = append(p.left, tail...)
	return p
}

// longestRun packs as many of the leading pods as all find room. Each try packs them afresh, so it starts from a guess
// and takes growing steps until it has passed the answer, and only then halves.
func (b *builder) longestRun(base *plan, pods []load, overfull *plan) (best *plan, served int) {
	best, tooMany, placed := base, podCount(pods), podsOn(base.nodes)
	try := b.runWithin(base, pods, overfull)
	precision := func(run int) int { return max(1, (placed+run)/rationPrecision) }
	for step := precision(try); tooMany-served > precision(served) && !b.stopped(); step *= 3 {
		if try <= served || try >= tooMany {
			try, step = (served+tooMany)/2, 0
		}
		head, _ := cut(pods, try)
		if p, crowded := b.dealAndPack(base, head); crowded {
			tooMany, try = try, try-step
		} else {
			best, served, try = p, try, try+step
		}
	}
	return best, served
}

// runWithin returns how many of the leading pods would fit the overfull plan's nodes if no room were lost between pods.
func (b *builder) runWithin(base *plan, pods []load, overfull *plan) int {
	free, run := make([]float64, b.dims), 0
	for _, nd := range b.withIdleNodes(overfull.nodes, pods) {
		for r, room := range b.Shapes[nd.shape].Room {
			free[r] += float64(room)
		}
	}
	for _, nd := range base.nodes {
		for r, used := range nd.used {
			free[r] -= float64(used)
		}
	}
	for _, l := range pods {
		fit := float64(l.n)
		for r, amount := range l.item.size {
			if amount > 0 {
				fit = max(0, min(fit, free[r]/float64(amount)))
				free[r] -= float64(float64(amount) * float64(l.n))
			}
		}
		if run += int(fit); int(fit) < l.n {
			break
		}
	}
	return max(1, run)
}

func smallestFirst(m *model, pods []load) []load {
	supply := make([]float64, m.dims)
	for _, shape := range m.Shapes {
		for r, room := range shape.Room {
			supply[r] += float64(room)
		}
	}
	bulk := make([]float64, m.roster.made)
	for _, l := range pods {
		bulk[l.item.class.id] = 0
		for r, amount := range l.item.size {
			bulk[l.item.class.id] += float64(amount) / max(1, supply[r])
		}
	}
	return slices.SortedStableFunc(slices.Values(pods), func(a, b load) int {
		return cmp.Or(a.item.class.rank-b.item.class.rank, cmp.Compare(bulk[a.item.class.id], bulk[b.item.class.id]))
	})
}
