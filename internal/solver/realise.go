package solver

import (
	"cmp"
	"math"
	"slices"
)

// Realising turns the program's fractions into nodes by diving (Sadykov et al., 2019): it takes the whole uses of each
// pattern and the likeliest fractions, and solves again for the items left. A pattern is only a guide: its slots are
// filled from the real stock through a bin, so the caps and zones that the rows merged away hold again.

// realise dives while the work lasts. At each depth the greedy method packs the rest, and the cheapest result is
// returned, or nil if there is none that places all.
func (s *patternSearch) realise(work int) (best []node) {
	m, nodes := s.m, slices.Clone(s.kept)
	st := s.stockOf(s.counts, m.Headroom)
	for work += s.work; !m.stopped(); {
		st.prices = s.itemPrices()
		before := len(nodes)
		nodes = s.takeUses(st, nodes, s.work >= work)
		completer := s.stockOf(st.left, st.budget)
		rest, left := completer.packGreedily(nil, 0)
		if len(left) == 0 && (best == nil || m.costOf(nodes)+m.costOf(rest) < m.costOf(best)) {
			best = slices.Concat(nodes, rest)
		}
		if st.copies == 0 || len(nodes) == before || s.work >= work {
			break
		}
		s.restart(st.left, st.budget)
		s.work += 2*completer.work + 200*len(s.items)
		s.generate((work-s.work)/3, 2, 1e-3)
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
			value := float64(st.prices.value[s.members[l.item.id][0].id] * float64(l.n))
			met := min(1, float64(available)/float64(l.n))
			plenty := float64(available) / float64(1000*s.rows.items[l.item.id].n)
			want += float64(value * (met + plenty))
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
