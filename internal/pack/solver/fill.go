package solver

import (
	"math"
	"slices"
	"sort"

	"github.com/samber/lo"
)

// Filling one node is a knapsack in several dimensions. The rule is greedy: add the item with the most value
// for the largest share that it takes of any free resource, which keeps the resources in step, with a bias
// towards large items, as small ones fill gaps later. A few exchanges then use up what is left.
// Floats only rank the items: the bin decides, in integers, whether one fits.

// A filler is the scratch memory for filling nodes.
type filler struct {
	offered []candidate
	// nodesLeft estimates how many nodes the stock needs.
	nodesLeft float64
	// scale makes the mean value 1, which keeps values within the range of a float32.
	scale float64
	// pool is offered, as far as it suits the open shape.
	pool    []candidate
	inverse []float32
	used    []int64
}

// inline is the number of dimensions that a candidate carries itself. Few problems have more.
const inline = 4

type candidate struct {
	size   [inline]float32
	appeal float32
	// value is in the same unit for all that are offered together.
	value float32
	avail int32
	item  *item
}

// offer sets the items that the next fills choose from, given an estimate of the nodes that the stock needs.
func (s *stock) offer(ids []int, nodesLeft, noise float64) {
	s.offered, s.nodesLeft = s.offered[:0], nodesLeft
	s.scale = float64(s.copies) / max(s.value, math.SmallestNonzeroFloat32)
	for _, id := range ids {
		it := s.items[id].item
		value := s.prices.value[id] * s.scale
		appeal := value * math.Sqrt(math.Sqrt(value))
		if noise > 0 {
			appeal *= 1 + float64(noise*s.rng.Float64())
		}
		if s.isUrgent(it) {
			appeal *= urgency
		}
		c := candidate{appeal: float32(appeal) + 1e-20, value: float32(value), item: it}
		for r, amount := range it.size[:min(inline, len(it.size))] {
			c.size[r] = float32(amount)
		}
		s.offered = append(s.offered, c)
	}
	s.work += 4 * len(ids)
}

// fill adds offered items to the bin. Its loads that are not fixed count as taken from the stock.
func (s *stock) fill(seed *item) {
	b := s.bin
	s.pool = s.pool[:0]
	for _, c := range s.offered {
		c.avail = int32(s.available(c.item, b.shape))
		for _, l := range b.loads[b.fixed:] {
			if l.item == c.item {
				c.avail -= int32(l.n)
			}
		}
		if c.avail > 0 {
			s.pool = append(s.pool, c)
		}
	}
	s.work += 2 * len(s.offered)
	s.addGreedily()
	for range exchanges {
		if s.m.hasty || !s.exchange(seed) {
			break
		}
		s.addGreedily()
	}
}

func (s *stock) addGreedily() {
	b, pool := s.bin, s.pool
	for len(pool) > 0 {
		s.work += len(pool) + 8
		var best int
		if pool, best = s.mostAppealing(pool); best < 0 {
			return
		}
		c := &pool[best]
		bySize := b.sizeRoom(c.item)
		// Far from full, several copies go in at once.
		n := min(b.underCaps(c.item, bySize, false), int(c.avail), max(1, bySize/4))
		if n > 0 {
			b.add(c.item, n)
			c.avail -= int32(n)
		}
		if n == 0 || c.avail == 0 || len(c.item.touches) > 0 && b.underCaps(c.item, 1, false) == 0 {
			last := len(pool) - 1
			pool[best], pool[last], pool = pool[last], pool[best], pool[:last]
		}
	}
}

// mostAppealing moves the candidates that no longer fit to the back, and returns the others and the best of them.
func (s *stock) mostAppealing(pool []candidate) ([]candidate, int) {
	s.inverse = s.inverse[:0]
	for _, free := range s.bin.free {
		s.inverse = append(s.inverse, 1/(float32(free)+1e-3))
	}
	var inverse [inline]float32
	copy(inverse[:], s.inverse)
	// Floats that are not negative order as their bits do, and integers compare without branches.
	bits, full := math.Float32bits, math.Float32bits(1.0001)
	best, bestScore := -1, float32(0)
	for i := 0; i < len(pool); {
		c := &pool[i]
		share := max(bits(c.size[0]*inverse[0]), bits(c.size[1]*inverse[1]), bits(c.size[2]*inverse[2]), bits(c.size[3]*inverse[3]))
		for r := inline; r < len(s.inverse); r++ {
			share = max(share, bits(float32(c.item.size[r])*s.inverse[r]))
		}
		if share > full || c.avail == 0 {
			last := len(pool) - 1
			pool[i], pool[last], pool = pool[last], pool[i], pool[:last]
			continue
		}
		if taken := math.Float32frombits(share); c.appeal > bestScore*taken {
			best, bestScore = i, c.appeal/taken
		}
		i++
	}
	return pool, best
}

// exchange swaps the one copy in the bin for the one outside that gains the most value, and reports whether it did.
func (s *stock) exchange(seed *item) bool {
	b, value := s.bin, s.prices.value
	out, in, bestGain := -1, -1, 0.0
	for i := b.fixed; i < len(b.loads); i++ {
		l := b.loads[i]
		if l.item == seed && l.n == 1 {
			continue
		}
		b.account(l.item, -1)
		var free [inline]float32
		for r, amount := range b.free[:min(inline, len(b.free))] {
			free[r] = float32(amount)
		}
		urgent := s.isUrgent(l.item)
		toBeat := float32((value[l.item.id] + bestGain) * s.scale)
		for p := range s.pool {
			// Nearly all fail one of these, and a single test of the signs is a branch that the processor can foresee.
			c, bits := &s.pool[p], math.Float32bits
			signs := bits(free[0]-c.size[0]) | bits(free[1]-c.size[1]) | bits(free[2]-c.size[2]) | ^bits(toBeat-c.value)
			if int32(signs) < 0 || c.avail == 0 {
				continue
			}
			gain := value[c.item.id] - value[l.item.id]
			if gain > bestGain && (!urgent || sharesCounter(c.item, l.item)) && b.room(c.item) > 0 {
				out, in, bestGain = i, p, gain
			}
		}
		b.account(l.item, 1)
		s.work += len(s.pool)/3 + 8
	}
	if out < 0 {
		return false
	}
	leaving := b.loads[out].item
	b.remove(out, 1)
	b.add(s.pool[in].item, 1)
	s.pool[in].avail--
	if p := slices.IndexFunc(s.pool, func(c candidate) bool { return c.item == leaving }); p >= 0 {
		s.pool[p].avail++
	}
	return true
}

func (s *stock) isUrgent(it *item) bool {
	return slices.ContainsFunc(it.touches, func(t touch) bool {
		return t.owns && t.adds > 0 && float64(s.capped[t.counter]) > pressure*s.nodesLeft*float64(t.max)
	})
}

func sharesCounter(a, b *item) bool {
	return len(a.touches) > 0 && a.touches[0].counter == b.touches[0].counter
}

// trimToFlexible takes the latest loads off the bin until enough instance types could stand in for it.
func (s *stock) trimToFlexible() {
	b := s.bin
	shape := b.shape
	if s.m.Shapes[shape].Market == 0 {
		return
	}
	loads, fixed := slices.Clone(b.loads), b.fixed
	copies := lo.SumBy(loads[fixed:], func(l load) int { return l.n })
	flexibleWith := func(n int) bool {
		b.resume(&node{shape: shape, loads: loads[:fixed]})
		b.fixed = fixed
		head, _ := cut(loads[fixed:], n)
		for _, l := range head {
			b.add(l.item, l.n)
		}
		s.used = b.used(s.used)
		s.work += 1000
		return len(b.loads) == 0 || s.m.flexible(shape, b.loads, s.used, s.budget)
	}
	if !flexibleWith(copies) {
		flexibleWith(sort.Search(copies, func(n int) bool { return !flexibleWith(n + 1) }))
	}
}

// topUp fills a node's free room from the stock, and returns the node and what was added.
func (s *stock) topUp(nd *node) (filled, added node) {
	b := s.bin
	b.resume(nd)
	b.fixed = len(nd.loads)
	s.fill(nil)
	s.budget.spend(&s.m.Shapes[nd.shape], -1)
	s.trimToFlexible()
	s.budget.spend(&s.m.Shapes[nd.shape], 1)
	filled = b.node()
	return filled, node{shape: nd.shape, loads: filled.loads[len(nd.loads):]}
}
