package solver

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// Realising turns the program's fractions into nodes by diving (Sadykov et al., 2019): it takes the whole uses of each
// pattern and the likeliest fractions, and solves again for the items left. A pattern is only a guide: its slots are
// filled from the real stock through a bin, so the caps and zones that the rows merged away hold again.

// realise dives while the work lasts, or until it has a packing that costs no more than is good enough. The greedy method
// packs what a depth leaves. The cheapest result is returned, or nil if there is none that places all.
func (s *patternSearch) realise(work int, goodEnough float64) (best []node) {
	m, nodes, bestCost := s.m, slices.Clone(s.kept), math.Inf(1)
	st := s.stockOf(s.counts, m.Headroom)
	for work += s.work; !m.stopped(); {
		st.prices = s.itemPrices()
		before := len(nodes)
		nodes = s.takeUses(st, nodes, s.work >= work)
		completer := s.stockOf(st.left, st.budget)
		rest, left := completer.packGreedily(nil, 0)
		if cost := m.costOf(nodes) + m.costOf(rest); len(left) == 0 && cost < bestCost {
			best, bestCost = slices.Concat(nodes, rest), cost
		}
		if st.copies == 0 || len(nodes) == before || s.work >= work || bestCost <= goodEnough {
			break
		}
		s.restart(st.left, st.budget)
		s.work += 2*completer.work + 20*len(s.items) + 200*len(s.patterns)
		s.generate((work-s.work)/3, divePatience, 1e-3)
		if m.costOf(nodes)+s.lp.objective() >= bestCost {
			break // the depths to come can only add to what the program foresees
		}
	}
	return best
}

func (s *patternSearch) stockOf(counts []int, b budget) *stock {
	st := newStock(s.m, s.job)
	st.setBudget(slices.Clone(b))
	for id, n := range counts {
		st.restock(s.items[id].item, n)
	}
	return st
}

// takeUses appends nodes for the patterns in use. Of the fractions it takes the largest few, or with last set all that it can.
func (s *patternSearch) takeUses(st *stock, nodes []node, last bool) []node {
	type use struct {
		pattern *node
		times   float64
	}
	var uses []use
	total, before := 0.0, len(nodes)
	for i, c := range s.lp.basis {
		if c >= s.lp.own() && s.lp.values[i] > 1e-4 {
			uses = append(uses, use{&s.patterns[c-s.lp.own()], s.lp.values[i] + 1e-4})
			total += s.lp.values[i]
		}
	}
	lanes := s.newLanes(st)
	place := func(u *use, least float64) {
		if nd, dealt := s.dealInto(st, lanes, u.pattern, least); dealt {
			nodes = append(nodes, nd)
			u.times--
		} else {
			u.times = 0
		}
	}
	// Taking turns spreads the items that have caps over all patterns.
	for more := true; more && !s.m.stopped(); {
		more = false
		for i := range uses {
			for range int(math.Ceil(math.Floor(uses[i].times) / 8)) {
				if uses[i].times >= 1 {
					place(&uses[i], leastDealt)
					more = true
				}
			}
		}
	}
	slices.SortStableFunc(uses, func(a, b use) int { return cmp.Compare(b.times, a.times) })
	for i := range uses {
		if last && uses[i].times > leastFraction || !last && uses[i].times > 0 && float64(len(nodes)-before) < total*diveShare {
			place(&uses[i], 0.999)
		}
	}
	return nodes
}

// A lane is those real items of a row that may use the same shapes and have as many caps.
type lane struct {
	allowed       bitset.Set
	caps, breadth int
	// items stand by the copies that they have left, the most first, and left sums those.
	items []*item
	left  int
}

// newLanes sorts each row's items into lanes. Those with fewer places to go come first.
func (s *patternSearch) newLanes(st *stock) [][]*lane {
	return lo.Map(s.members, func(members []*item, _ int) []*lane {
		var lanes []*lane
		for _, it := range members {
			if st.left[it.id] == 0 {
				continue
			}
			at := slices.IndexFunc(lanes, func(ln *lane) bool { return idOf(ln.allowed) == idOf(it.allowed) && ln.caps == len(it.touches) })
			if at < 0 {
				at, lanes = len(lanes), append(lanes, &lane{allowed: it.allowed, caps: len(it.touches), breadth: it.allowed.Count()})
			}
			lanes[at].items = append(lanes[at].items, it)
			lanes[at].left += st.left[it.id]
		}
		for _, ln := range lanes {
			slices.SortFunc(ln.items, func(a, b *item) int { return cmp.Or(st.left[b.id]-st.left[a.id], a.id-b.id) })
		}
		slices.SortStableFunc(lanes, func(a, b *lane) int { return cmp.Or(b.caps-a.caps, a.breadth-b.breadth) })
		return lanes
	})
}

// took notes that the stock has given so many copies of one of the lane's items.
func (ln *lane) took(st *stock, it *item, n int) {
	ln.left -= n
	at := slices.Index(ln.items, it)
	if st.left[it.id] == 0 {
		copy(ln.items[1:], ln.items[:at])
		ln.items = ln.items[1:]
		return
	}
	rest := ln.items[at+1:]
	passed := sort.Search(len(rest), func(i int) bool { return st.left[rest[i].id] <= st.left[it.id] })
	copy(ln.items[at:], rest[:passed])
	ln.items[at+passed] = it
}

// keenestTwin returns the offer of a pattern's family whose zone has most of the items for it, or -1.
func (s *patternSearch) keenestTwin(st *stock, lanes [][]*lane, pattern *node) int {
	shape, bestWant := -1, -1.0
	for _, twin := range s.m.families[s.m.Shapes[pattern.shape].Family] {
		want := 0.0
		for _, l := range pattern.loads {
			available := lo.SumBy(lanes[l.item.id], func(ln *lane) int { return lo.Ternary(ln.allowed.Has(twin), ln.left, 0) })
			value := float64(st.prices.value[s.members[l.item.id][0].id] * float64(l.n))
			met := min(1, float64(available)/float64(l.n))
			plenty := float64(available) / float64(1000*s.rows.items[l.item.id].n)
			want += float64(value * (met + plenty))
		}
		if want > bestWant && st.affordable.Has(twin) {
			shape, bestWant = twin, want
		}
	}
	return shape
}

// dealInto takes a node from the stock by filling a pattern's slots with real items. It fails if too little of its value is met.
func (s *patternSearch) dealInto(st *stock, lanes [][]*lane, pattern *node, least float64) (node, bool) {
	b, shape := st.bin, s.keenestTwin(st, lanes, pattern)
	if shape < 0 {
		return node{}, false
	}
	b.open(shape)
	wanted, from := 0.0, make([]*lane, 0, len(pattern.loads))
	for _, l := range pattern.loads {
		wanted += float64(st.prices.value[s.members[l.item.id][0].id] * float64(l.n))
		for _, ln := range lanes[l.item.id] {
			for i, refused := 0, 0; ln.allowed.Has(shape) && i < len(ln.items) && l.n > 0 && refused < largestSample; i++ {
				if n := min(l.n, st.left[ln.items[i].id], b.room(ln.items[i])); n > 0 {
					b.add(ln.items[i], n)
					l.n, from = l.n-n, append(from, ln)
				} else {
					refused++
				}
			}
		}
	}
	if len(b.loads) == 0 || st.prices.valueOf(b.loads) < least*wanted {
		return node{}, false
	}
	nd := b.node()
	if !st.suits(shape, nd.loads, nd.used) {
		return node{}, false
	}
	for i, l := range nd.loads {
		st.restock(l.item, -l.n)
		from[i].took(st, l.item, l.n)
	}
	st.charge(&nd, 1)
	return nd, true
}
