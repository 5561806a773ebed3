package solver

import (
	"cmp"
	"math"
	"slices"
)

// realise deals the real items into the patterns that the program chose, and packs the rest greedily.
// It returns nil if some find no place.
func (s *patternSearch) realise() []node {
	m := s.m
	st := m.newStock(s.job)
	st.setBudget(slices.Clone(m.Headroom))
	st.prices = s.itemPrices()
	for id, n := range s.counts {
		st.restock(s.items[id].item, n)
	}
	type use struct {
		pattern *node
		times   float64
	}
	var uses []use
	total := 0.0
	for i, c := range s.lp.basis {
		if c >= s.lp.own() && s.lp.values[i] > 1e-6 {
			uses, total = append(uses, use{&s.patterns[c-s.lp.own()], s.lp.values[i] + 1e-4}), total+s.lp.values[i]
		}
	}
	nodes := slices.Clone(s.kept)
	place := func(u *use, least float64) {
		if nd, dealt := s.dealInto(st, u.pattern, least); dealt {
			st.take(&nd, 1)
			nodes = append(nodes, nd)
			u.times--
		} else {
			u.times = 0
		}
	}
	// Taking turns spreads the items that have caps over all patterns.
	for more := true; more && !m.stopped(); {
		more = false
		for i := range uses {
			for range int(math.Ceil(math.Floor(uses[i].times) / 8)) {
				if uses[i].times >= 1 {
					place(&uses[i], tune.leastFull)
					more = true
				}
			}
		}
	}
	slices.SortStableFunc(uses, func(a, b use) int { return cmp.Compare(b.times, a.times) })
	for i := range uses {
		if uses[i].times > tune.fraction {
			place(&uses[i], 0.999)
		}
	}
	trace("realised %d of %.1f nodes, cost %.4f, %d copies left", len(nodes), total, m.costOf(nodes), st.copies)
	rest, left := st.packGreedily(nil, 0)
	if len(left) > 0 {
		return nil
	}
	return append(nodes, rest...)
}

// dealInto fills a pattern's slots with real items, in the zone that wants it most. It fails if too little of its value is met.
func (s *patternSearch) dealInto(st *stock, pattern *node, least float64) (node, bool) {
	m, b := s.m, st.bin
	shape, bestWant := -1, -1.0
	for _, twin := range m.families[m.Shapes[pattern.shape].Family] {
		want := 0.0
		for _, l := range pattern.loads {
			available := 0
			for _, it := range s.members[l.item.id] {
				available += st.available(it, twin)
			}
			want += float64(st.prices.value[s.members[l.item.id][0].id]*float64(l.n)) * (min(1, float64(available)/float64(l.n)) + 1e-3*float64(available)/float64(s.rows.items[l.item.id].n))
		}
		if want > bestWant && st.affordable.Has(twin) {
			shape, bestWant = twin, want
		}
	}
	if shape < 0 {
		return node{}, false
	}
	b.open(shape)
	wanted := 0.0
	for _, l := range pattern.loads {
		members := s.members[l.item.id]
		wanted += float64(st.prices.value[members[0].id] * float64(l.n))
		// Items with fewer places to go come first.
		slices.SortStableFunc(members, func(a, b *item) int {
			return cmp.Or(len(b.touches)-len(a.touches), s.breadth[a.id]-s.breadth[b.id], st.left[b.id]-st.left[a.id])
		})
		for _, it := range members {
			if n := min(l.n, st.available(it, shape)); n > 0 {
				if n = min(n, b.room(it)); n > 0 {
					b.add(it, n)
					l.n -= n
				}
			}
			if l.n == 0 {
				break
			}
		}
	}
	if len(b.loads) == 0 || st.valueOf(b.loads) < least*wanted {
		return node{}, false
	}
	nd := b.node()
	return nd, st.suits(shape, nd.loads, nd.used)
}
