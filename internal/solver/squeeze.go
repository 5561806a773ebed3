package solver

import (
	"math"
	"slices"
)

// Squeezing is guided ejection search (Nagata and Bräysy, 2009). It takes a node away and pushes its items into
// the others: each goes where it displaces the least weight, and gains weight each time that it has to wait, so
// that awkward items settle first. It suits nodes that hold few items, where refilling a few at a time gets stuck.
// The same pushes find room for pods that were left out. A push keeps sizes and caps and buys nothing, so once
// no item waits, the nodes are a packing again.

type squeeze struct {
	*stock
	nodes []slot
	// queue holds single copies, and weight is indexed by item id.
	queue  []*item
	weight []float64
	step   int
}

// A slot is a node with one entry for each copy on it.
type slot struct {
	shape   int
	free    []int64
	tenants []tenant
}

type tenant struct {
	item *item
	// until is the step before which it may not be displaced.
	until int
}

// squeezable reports whether every pod's size is the same wherever it goes, as a slot's accounts assume.
func (p *Problem) squeezable() bool {
	return !slices.ContainsFunc(p.Classes, func(c Class) bool { return len(c.Shares) > 0 })
}

func (s *stock) newSqueeze(nodes []node) *squeeze {
	q := &squeeze{stock: s, weight: slices.Clone(s.prices.value)}
	for _, nd := range nodes {
		sl := slot{shape: nd.shape, free: slices.Clone(s.m.Shapes[nd.shape].Room)}
		for r, used := range nd.used {
			sl.free[r] -= used
		}
		for _, l := range nd.loads {
			for range l.n {
				sl.tenants = append(sl.tenants, tenant{item: l.item})
			}
		}
		q.nodes, s.work = append(q.nodes, sl), s.work+20+4*len(sl.tenants)
	}
	return q
}

// run pushes until the queue is empty, which it reports, or the work is spent.
func (q *squeeze) run(work int) bool {
	for limit := q.work + work; len(q.queue) > 0; {
		if q.work > limit || q.step%64 == 0 && q.m.stopped() {
			return false
		}
		q.step++
		at := 0
		for i, it := range q.queue {
			q.weight[it.id] += float64(growth*q.prices.value[it.id]) / float64(q.items[it.id].n)
			if q.weight[it.id] > q.weight[q.queue[at].id] {
				at = i
			}
		}
		if q.oneIn(5) {
			at = q.rng.IntN(len(q.queue))
		}
		q.push(at)
	}
	return true
}

// push places a waiting copy where it displaces the least weight.
func (q *squeeze) push(at int) {
	it, dims := q.queue[at], q.m.dims
	best, bestA, bestB, bestLoss := -1, -1, -1, math.Inf(1)
	lack := q.used[:0]
	lack = slices.Grow(lack, dims)[:dims]
	covers := func(a, b []int64) bool {
		for r, amount := range lack {
			if b != nil {
				amount -= b[r]
			}
			if a[r] < amount {
				return false
			}
		}
		return true
	}
	start := q.rng.IntN(len(q.nodes))
	for k := range q.nodes {
		i := (start + k) % len(q.nodes)
		sl := &q.nodes[i]
		if !it.allowed.Has(sl.shape) {
			continue
		}
		fits := true
		for r, amount := range it.size {
			lack[r] = amount - sl.free[r]
			fits = fits && lack[r] <= 0
		}
		consider := func(a, b int, loss float64) {
			if len(it.touches) == 0 || q.capsAllow(sl, it, a, b) {
				best, bestA, bestB, bestLoss = i, a, b, loss
			}
		}
		if fits {
			if consider(-1, -1, 0); bestLoss == 0 {
				break
			}
		}
		q.work += 2 + len(sl.tenants)
		for a, first := range sl.tenants {
			loss := q.weight[first.item.id]
			if loss >= bestLoss || first.until > q.step || first.item == it {
				continue
			}
			if covers(first.item.size, nil) {
				consider(a, -1, loss)
				continue
			}
			if len(sl.tenants) > maxTenants {
				continue
			}
			q.work += len(sl.tenants) - a
			for b := a + 1; b < len(sl.tenants); b++ {
				second := sl.tenants[b]
				both := loss + q.weight[second.item.id]
				if both < bestLoss && second.until <= q.step && second.item != it && covers(first.item.size, second.item.size) {
					consider(a, b, both)
				}
			}
		}
	}
	q.used, q.work = lack, q.work+20
	if best < 0 {
		return
	}
	sl := &q.nodes[best]
	q.queue = slices.Delete(q.queue, at, at+1)
	for _, out := range [...]int{bestB, bestA} {
		if out >= 0 {
			q.displace(sl, out)
		}
	}
	sl.tenants = append(sl.tenants, tenant{it, q.step + 1 + q.rng.IntN(tenure)})
	for r, amount := range it.size {
		sl.free[r] -= amount
	}
}

func (q *squeeze) displace(sl *slot, i int) {
	it := sl.tenants[i].item
	q.queue, sl.tenants = append(q.queue, it), slices.Delete(sl.tenants, i, i+1)
	for r, amount := range it.size {
		sl.free[r] += amount
	}
}

func (q *squeeze) capsAllow(sl *slot, it *item, a, b int) bool {
	q.bin.open(sl.shape)
	for i, t := range sl.tenants {
		if i != a && i != b {
			q.bin.loads = append(q.bin.loads, load{t.item, 1})
			q.bin.account(t.item, 1)
		}
	}
	q.work += 4 * len(sl.tenants)
	return q.bin.room(it) > 0
}

func (q *squeeze) result() []node {
	var nodes []node
	for _, sl := range q.nodes {
		q.bin.open(sl.shape)
		for _, t := range sl.tenants {
			q.bin.add(t.item, 1)
		}
		if len(sl.tenants) > 0 || !q.m.isOffer(sl.shape) {
			nodes = append(nodes, q.bin.node())
		}
	}
	return nodes
}

// dropNodes takes away one new node after another, the emptiest first, while the work lasts and the rest could hold all.
// The packing must have no spares.
func (p *packing) dropNodes(seed, work int, bound float64) []node {
	m, s, nodes := p.m, newStock(p.m, p.job), p.m.withIdleNodes(p.nodes, p.items)
	s.prices, s.rng = p.prices, newRand(seed, 0)
	fullness := func(nd node) float64 { return s.valueOf(nd.loads) / p.prices.effective[nd.shape] }
	for s.work < work {
		q, victim, cost := s.newSqueeze(nodes), -1, m.costOf(nodes)
		for i, nd := range nodes {
			droppable := m.isOffer(nd.shape) && compareCost(cost-m.cost[nd.shape], bound) >= 0
			if droppable && (victim < 0 || fullness(nd) < fullness(nodes[victim])) {
				victim = i
			}
		}
		if victim < 0 || len(nodes) < 2 || !fitsWithin(m.Shapes[nodes[victim].shape].Room, m.freeOn(nodes)) {
			break
		}
		for len(q.nodes[victim].tenants) > 0 {
			q.displace(&q.nodes[victim], 0)
		}
		if q.nodes = slices.Delete(q.nodes, victim, victim+1); !q.run(work - s.work) {
			break
		}
		nodes = q.result()
	}
	return nodes
}
