package solver

import (
	"math"
	"slices"

	"github.com/samber/lo"
)

// Squeezing adds items to nodes that have no room for them, and then works the overload off: an overloaded node gives
// an item away, or swaps it, where that lowers the weighted overload most. When nothing does, its overload weighs more
// from then on, which pushes it on to other nodes until it meets free room (the breakout method of Morris, 1993).
// It suits nodes that hold few items, where refilling a few at a time gets stuck. Every move keeps shapes and caps and
// buys nothing, and bins check the sizes at the end, so a result is a packing.

type squeeze struct {
	*stock
	slots []slot
	// tight lists the dimensions in which a node can be overloaded, and unit gives each a first weight.
	tight []int
	unit  []float64
	step  int
	// giver and taker are scratch memory for the overloads that a move would leave.
	giver, taker []float64
}

// A slot is a node whose loads may be too much for it.
type slot struct {
	shape   int
	tenants []tenant
	// sizes holds the tight dimensions of nothing, and then those of each tenant.
	sizes []float64
	// over is negative where there is room left.
	over, weight []float64
}

type tenant struct {
	load
	// until is the step before which it stays put.
	until int
}

// A swap moves a copy of a tenant to another slot, and one of that slot's tenants back unless that is -1.
type swap struct {
	to        *slot
	out, back int
	gain      float64
}

// squeezable reports whether every pod's size is the same wherever it goes, as a slot's accounts assume.
func (p *Problem) squeezable() bool {
	return !slices.ContainsFunc(p.Classes, func(c Class) bool { return len(c.Shares) > 0 })
}

// squeezeIn returns the nodes with the extra loads on them too, or nil if the work is spent first.
func (s *stock) squeezeIn(nodes []node, extra []load, work int) []node {
	limit := s.work + work
	q := s.newSqueeze(nodes, extra)
	for _, l := range extra {
		for range l.n {
			if s.work > limit || !q.force(l.item) {
				return nil
			}
		}
	}
	var overloaded []*slot
	for ; s.work <= limit && !s.m.stopped(); q.step++ {
		overloaded = overloaded[:0]
		for i := range q.slots {
			if q.slots[i].strain() > 0 {
				overloaded = append(overloaded, &q.slots[i])
			}
		}
		if s.work += 20 + len(q.slots)*len(q.tight); len(overloaded) == 0 {
			return q.result()
		}
		q.relieve(overloaded[s.rng.IntN(len(overloaded))])
	}
	return nil
}

func (s *stock) newSqueeze(nodes []node, extra []load) *squeeze {
	q := &squeeze{stock: s, slots: make([]slot, len(nodes))}
	for r := range s.m.dims {
		total := lo.SumBy(extra, func(l load) float64 { return float64(float64(l.item.size[r]) * float64(l.n)) })
		room, least := 0.0, math.Inf(1)
		for _, nd := range nodes {
			here := float64(s.m.Shapes[nd.shape].Room[r])
			total, room, least = total+float64(nd.used[r]), room+here, min(least, here)
		}
		if total > least {
			q.tight, q.unit = append(q.tight, r), append(q.unit, float64(len(nodes))/max(1, room))
		}
	}
	width := len(q.tight)
	q.giver, q.taker = make([]float64, width), make([]float64, width)
	for i, nd := range nodes {
		sl := &q.slots[i]
		sl.shape, sl.weight, sl.sizes = nd.shape, slices.Clone(q.unit), make([]float64, width, width*(len(nd.loads)+2))
		sl.over = lo.Map(q.tight, func(r, _ int) float64 { return -float64(s.m.Shapes[nd.shape].Room[r]) })
		sl.tenants = make([]tenant, 0, len(nd.loads)+1)
		for _, l := range nd.loads {
			q.put(sl, l, 0)
		}
		s.work += 40 + 8*len(nd.loads)
	}
	return q
}

// strain is the slot's weighted overload.
func (sl *slot) strain() float64 {
	total := 0.0
	for r, over := range sl.over {
		if over > 0 {
			total += float64(sl.weight[r] * over)
		}
	}
	return total
}

func (q *squeeze) put(sl *slot, l load, until int) {
	at := slices.IndexFunc(sl.tenants, func(t tenant) bool { return t.item == l.item })
	if at < 0 {
		at, sl.tenants = len(sl.tenants), append(sl.tenants, tenant{load: load{item: l.item}})
		for _, r := range q.tight {
			sl.sizes = append(sl.sizes, float64(l.item.size[r]))
		}
	}
	sl.tenants[at].n += l.n
	sl.tenants[at].until = until
	addScaled(sl.over, q.sizeOf(sl, at), float64(l.n))
}

func (q *squeeze) sizeOf(sl *slot, tenant int) []float64 {
	return sl.sizes[(tenant+1)*len(q.tight):][:len(q.tight)]
}

// takeOne takes a copy of a tenant off a slot.
func (q *squeeze) takeOne(sl *slot, at int) load {
	it, width := sl.tenants[at].item, len(q.tight)
	addScaled(sl.over, q.sizeOf(sl, at), -1)
	if sl.tenants[at].n--; sl.tenants[at].n == 0 {
		sl.tenants, sl.sizes = slices.Delete(sl.tenants, at, at+1), slices.Delete(sl.sizes, (at+1)*width, (at+2)*width)
	}
	return load{it, 1}
}

// force puts a copy where it adds the least strain, and reports whether shapes and caps allow it anywhere.
func (q *squeeze) force(it *item) bool {
	var best *slot
	least := math.Inf(1)
	for i := 0; i < len(q.slots) && least > 0; i++ {
		sl, added := &q.slots[i], 0.0
		for t, r := range q.tight {
			added += float64(sl.weight[t] * (max(0, sl.over[t]+float64(it.size[r])) - max(0, sl.over[t])))
		}
		if q.work += 2 * len(q.tight); added < least && q.accepts(sl, it, -1) {
			best, least = sl, added
		}
	}
	if best != nil {
		q.put(best, load{it, 1}, 0)
	}
	return best != nil
}

// accepts reports whether a slot's shape and caps allow a copy of the item in place of one of a tenant, or of none for -1.
func (q *squeeze) accepts(sl *slot, it *item, leaving int) bool {
	if !it.allowed.Has(sl.shape) || len(it.touches) == 0 {
		return it.allowed.Has(sl.shape)
	}
	q.bin.open(sl.shape)
	for i, t := range sl.tenants {
		q.bin.loads = append(q.bin.loads, t.load)
		q.bin.account(t.item, t.n-lo.Ternary(i == leaving, 1, 0))
	}
	q.work += 10 + 4*len(sl.tenants)
	return q.bin.underCaps(it, 1, false) > 0
}

// relieve makes the best swap that it finds for an overloaded slot, or else raises that slot's weights.
func (q *squeeze) relieve(from *slot) {
	strain := from.strain()
	best, start, limit := swap{gain: strain * 1e-9}, q.rng.IntN(len(q.slots)), q.work+swapWork
	for i := 0; i < len(q.slots) && best.gain < strain*0.999 && q.work < limit; i++ {
		if to := &q.slots[(start+i)%len(q.slots)]; to != from {
			q.findSwap(from, to, strain+to.strain(), &best)
		}
	}
	if best.to != nil {
		out := q.takeOne(from, best.out)
		if best.back >= 0 {
			q.put(from, q.takeOne(best.to, best.back), q.step+tenure)
		}
		q.put(best.to, out, q.step+tenure)
		return
	}
	for r, over := range from.over {
		if over > 0 {
			from.weight[r] = min(from.weight[r]*growth, q.unit[r]*heaviest)
		}
	}
	for i := 0; q.step%fadeEvery == 0 && i < len(q.slots); i++ {
		for r, unit := range q.unit {
			q.slots[i].weight[r] = unit + float64((q.slots[i].weight[r]-unit)*fade)
		}
	}
}

// findSwap replaces best if a swap between two slots, whose strain together is given, gains more.
func (q *squeeze) findSwap(from, to *slot, strain float64, best *swap) {
	width := len(q.tight)
	giver, taker, giverWeight, takerWeight := q.giver[:width], q.taker[:width], from.weight[:width], to.weight[:width]
	for out, leaving := range from.tenants {
		if q.work++; leaving.until > q.step || !leaving.item.allowed.Has(to.shape) {
			continue
		}
		for r, amount := range q.sizeOf(from, out) {
			giver[r], taker[r] = from.over[r]-amount, to.over[r]+amount
		}
		q.work += len(to.sizes)/2 + len(to.tenants) + width
		for back, sizes := -1, to.sizes; len(sizes) > 0; back, sizes = back+1, sizes[width:] {
			twice := 0.0
			for r, amount := range sizes[:width] {
				// x + |x| is twice the overload, without a branch.
				x, y := giver[r]+amount, taker[r]-amount
				twice += float64(giverWeight[r]*(x+math.Abs(x))) + float64(takerWeight[r]*(y+math.Abs(y)))
			}
			if gain := strain - float64(twice/2); gain > best.gain && q.allows(from, swap{to: to, out: out, back: back}) {
				*best = swap{to, out, back, gain}
			}
		}
	}
}

func (q *squeeze) allows(from *slot, s swap) bool {
	it := from.tenants[s.out].item
	if s.back >= 0 {
		if other := s.to.tenants[s.back]; other.item == it || other.until > q.step || !q.accepts(from, other.item, s.out) {
			return false
		}
	}
	return q.accepts(s.to, it, s.back)
}

// result returns the slots as nodes, or nil if rounding hid an overload.
func (q *squeeze) result() []node {
	var nodes []node
	for _, sl := range q.slots {
		nd := q.bin.nodeOf(sl.shape, lo.Map(sl.tenants, func(t tenant, _ int) load { return t.load }))
		if q.work += 40 + 8*len(nd.loads); !fitsWithin(nd.used, q.m.Shapes[nd.shape].Room) {
			return nil
		}
		if len(nd.loads) > 0 || !q.m.isOffer(nd.shape) {
			nodes = append(nodes, nd)
		}
	}
	return nodes
}

// dropNodes takes away one new node after another, the emptiest first, while the work lasts and the rest could hold all.
// The packing must have no spares.
func (p *packing) dropNodes(seed, work int, bound float64) []node {
	m, s, nodes := p.m, newStock(p.m, p.job), p.m.withIdleNodes(p.nodes, p.items)
	s.prices, s.rng = p.prices, newRand(seed, 0)
	fullness := func(nd node) float64 { return s.prices.valueOf(nd.loads) / p.prices.effective[nd.shape] }
	for s.work < work {
		victim, cost := -1, m.costOf(nodes)
		for i, nd := range nodes {
			droppable := m.isOffer(nd.shape) && compareCost(cost-m.cost[nd.shape], bound) >= 0
			if droppable && (victim < 0 || fullness(nd) < fullness(nodes[victim])) {
				victim = i
			}
		}
		if victim < 0 || len(nodes) < 2 || !fitsWithin(m.Shapes[nodes[victim].shape].Room, m.freeOn(nodes)) {
			break
		}
		fewer := s.squeezeIn(slices.Delete(slices.Clone(nodes), victim, victim+1), nodes[victim].loads, work-s.work)
		if fewer == nil {
			break
		}
		nodes = fewer
	}
	return nodes
}
