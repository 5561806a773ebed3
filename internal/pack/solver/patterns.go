package solver

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// Column generation (Gilmore and Gomory, 1961) chooses how often to use each pattern, a pattern being what one
// node holds, by a linear program with a row for each sort of item. New patterns come from filling nodes with the
// duals as values. Items that differ only by zone or by caps that seldom bind share a row, which keeps the program
// small; the real items are dealt into the chosen patterns afterwards, and the greedy method places the rest.

// A patternSearch works on the items of a packing's new nodes.
type patternSearch struct {
	*packing
	// rows is a job with one item for each row. members lists the real items of each, and rowOf is its inverse.
	rows    *job
	members [][]*item
	rowOf   []int
	// counts holds the real items on new nodes, and kept the existing nodes, which stay as they are.
	counts []int
	kept   []node

	lp       *simplex
	budget   budget
	patterns []node
	known    map[string]bool
	// shapes has one offer of each family, and ratios the value for its price that each last reached.
	shapes []int
	ratios []float64
	stocks [2]*stock
	round  int
	// steadied holds the values of the last round.
	steadied []float64
	// work is all that has been spent.
	work int
}

// newPatternSearch returns nil if the rows are too many.
func (p *packing) newPatternSearch(maxRows int) *patternSearch {
	m := p.m
	s := &patternSearch{packing: p, rows: &job{m: m}, counts: make([]int, len(p.items))}
	fresh, kept := m.newAndExisting(p.nodes)
	s.kept = kept
	lightest := make([]int, len(p.items))
	for _, nd := range fresh {
		for _, l := range nd.loads {
			s.counts[l.item.id] += l.n
			lightest[l.item.id] = max(lightest[l.item.id], m.tierOf[nd.shape])
		}
	}
	if len(fresh) == 0 || !s.mergeRows(len(fresh), lightest, maxRows) {
		return nil
	}
	usable := allowedToAny(s.rows.items)
	for _, family := range m.families {
		if usable.Has(family[0]) {
			s.shapes, s.ratios = append(s.shapes, family[0]), append(s.ratios, math.Inf(1))
		}
	}
	for _, nd := range fresh {
		pattern := node{shape: m.families[m.Shapes[nd.shape].Family][0]}
		for _, l := range nd.loads {
			pattern.loads = append(pattern.loads, load{s.rows.items[s.rowOf[l.item.id]].item, l.n})
		}
		s.patterns = append(s.patterns, pattern)
	}
	s.restart(s.counts, m.Headroom)
	return s
}

// restart sets up the program for so many of each real item, with the known patterns cut down to those.
func (s *patternSearch) restart(counts []int, b budget) {
	m := s.m
	var demand, penalty []float64
	// A row's penalty is about what an item costs on a node of its own, and must not be a way round the limits.
	alone := 1.001 + float64(100*min(1, len(b)))
	for r, members := range s.members {
		row := &s.rows.items[r]
		row.n = 0
		for _, it := range members {
			row.n += counts[it.id]
		}
		// Unequal demands keep the pivots from stalling.
		demand = append(demand, float64(row.n)+float64(1e-7*float64(min(1, row.n)*(r%97+1))))
		penalty = append(penalty, float64(m.cost[row.item.allowed.First()]*alone)+1e-9)
	}
	for _, headroom := range b {
		demand, penalty = append(demand, -float64(min(1, headroom))), append(penalty, 1)
	}
	for i := range s.stocks {
		s.stocks[i] = fullStock(m, s.rows, nil)
	}
	known := s.patterns
	s.lp, s.budget, s.patterns, s.known = newSimplex(demand, penalty, nil), slices.Clone(b), nil, map[string]bool{}
	for _, pattern := range known {
		loads := pattern.loads[:0]
		for _, l := range pattern.loads {
			if l.n = min(l.n, s.rows.items[l.item.id].n); l.n > 0 {
				loads = append(loads, l)
			}
		}
		if len(loads) > 0 {
			s.addPattern(node{shape: pattern.shape, loads: loads})
		}
	}
}

// mergeRows gives one row to items of equal size, families and binding caps.
func (s *patternSearch) mergeRows(nodes int, lightest []int, maxRows int) bool {
	m, capped := s.m, make([]int, len(s.m.Counters))
	for id, n := range s.counts {
		for _, t := range s.items[id].item.touches {
			if t.owns {
				capped[t.counter] += t.adds * n
			}
		}
	}
	index := map[string]int{}
	s.rowOf = make([]int, len(s.items))
	type tiered struct {
		shapes setID
		tier   int
	}
	families := map[tiered]bitset.Set{}
	// familiesOf returns the first offer of each family that has one of the shapes, down to a tier.
	familiesOf := func(shapes bitset.Set, tier int) bitset.Set {
		firsts := families[tiered{idOf(shapes), tier}]
		if firsts == nil {
			firsts = bitset.New(len(m.Shapes))
			for shape := range m.sets.and(shapes, m.offers).All() {
				if m.tierOf[shape] <= tier {
					firsts.Add(m.families[m.Shapes[shape].Family][0])
				}
			}
			families[tiered{idOf(shapes), tier}] = firsts
		}
		return firsts
	}
	var key []byte
	for id, n := range s.counts {
		it := s.items[id].item
		if s.rowOf[id] = -1; n == 0 {
			continue
		}
		row := item{class: it.class, parts: it.parts, size: it.size, allowed: familiesOf(it.allowed, lightest[id])}
		key = row.allowed.AppendKey(appendInts(key[:0], it.size...))
		for _, t := range it.touches {
			if t.owns && t.adds > 0 && float64(capped[t.counter]) > bindingShare*float64(nodes*t.max) {
				row.touches, key = append(row.touches, t), appendInts(key, t.counter, t.adds)
			}
		}
		r, known := index[string(key)]
		if !known {
			if r = len(s.members); r == maxRows {
				return false
			}
			index[string(key)], s.members = r, append(s.members, nil)
			s.rows.add(new(row), n)
		} else {
			s.rows.items[r].n += n
		}
		s.members[r], s.rowOf[id] = append(s.members[r], it), r
	}
	return true
}

func (s *patternSearch) addPattern(pattern node) bool {
	slices.SortFunc(pattern.loads, func(a, b load) int { return a.item.id - b.item.id })
	pattern.loads = merged(pattern.loads)
	key := appendInts(make([]byte, 0, 64), pattern.shape)
	for _, l := range pattern.loads {
		key = appendInts(key, l.item.id, l.n)
	}
	if s.known[string(key)] {
		return false
	}
	entries := lo.Map(pattern.loads, func(l load, _ int) entry { return entry{l.item.id, float64(l.n)} })
	for _, charge := range s.m.Shapes[pattern.shape].Charges {
		share := float64(charge.Amount) / float64(max(1, s.budget[charge.Limit]))
		entries = append(entries, entry{len(s.members) + charge.Limit, -share})
	}
	s.known[string(key)], s.patterns = true, append(s.patterns, pattern)
	s.lp.columns = append(s.lp.columns, column{s.m.cost[pattern.shape], entries})
	return true
}

// generate adds patterns and solves again until nothing much better turns up, which it reports, or the work is spent.
func (s *patternSearch) generate(work, patience int, worthwhile float64) (settled bool) {
	mark, markRound := math.Inf(1), 0
	work += s.work
	for idle := 0; s.work < work && idle < patience && !s.m.stopped(); s.round++ {
		s.lp.work = 0
		s.lp.solve(2 * s.lp.rows)
		if objective := s.lp.objective(); objective < mark*(1-worthwhile) {
			mark, markRound = objective, s.round
		} else if s.round-markRound > patience {
			break
		}
		rowPrices := s.rowPrices()
		var found [len(s.stocks)][]node
		inParallel(len(s.stocks), func(_, half int) { found[half] = s.findPatterns(half, rowPrices) })
		idle++
		s.prune()
		for _, pattern := range slices.Concat(found[:]...) {
			if s.addPattern(pattern) {
				idle = 0
			}
		}
		s.work += s.lp.work + s.stocks[0].work + s.stocks[1].work
	}
	s.lp.solve(2 * s.lp.rows)
	return s.work < work
}

// prune drops the patterns that are furthest from paying, once they slow the pivots down.
func (s *patternSearch) prune() {
	lp := s.lp
	keep := patternsPerRow*lp.rows + 50
	if len(s.patterns) <= keep*3/2 {
		return
	}
	merit, order := make([]float64, len(lp.columns)), make([]int, 0, len(s.patterns))
	for c := lp.own(); c < len(lp.columns); c++ {
		merit[c], order = lp.worth(&lp.columns[c])/max(lp.columns[c].cost, 1e-12), append(order, c)
	}
	for _, c := range lp.basis {
		merit[c] = math.Inf(1)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(merit[b], merit[a]) })
	columns, patterns := slices.Clone(lp.columns[:lp.own()]), make([]node, 0, 2*keep)
	moved := make([]int, len(lp.columns))
	for _, c := range order[:keep] {
		moved[c] = len(columns)
		columns, patterns = append(columns, lp.columns[c]), append(patterns, s.patterns[c-lp.own()])
	}
	for i, c := range lp.basis {
		if c >= lp.own() {
			lp.basis[i] = moved[c]
		}
	}
	lp.columns, s.patterns = columns, patterns
	clear(s.known)
}

// rowValues returns the duals with a little of the resource prices, so that no item is worth nothing.
func (s *patternSearch) rowValues() []float64 {
	values := make([]float64, len(s.members))
	for r, members := range s.members {
		values[r] = float64(dualShare*max(0, s.lp.duals[r])) + float64((1-dualShare)*s.prices.value[members[0].id])
	}
	return values
}

// itemPrices returns the packing's prices with the rows' values.
func (s *patternSearch) itemPrices() *prices {
	p, values := *s.prices, s.rowValues()
	p.value = slices.Clone(p.value)
	for id, r := range s.rowOf {
		if r >= 0 {
			p.value[id] = values[r]
		}
	}
	return &p
}

// classValues averages values by row over each class's pods.
func (s *patternSearch) classValues(byRow []float64) map[*class]float64 {
	values, pods := map[*class]float64{}, map[*class]int{}
	for id, r := range s.rowOf {
		if c := s.items[id].item.class; c != nil && r >= 0 {
			values[c] += float64(max(0, byRow[r]) * float64(s.counts[id]))
			pods[c] += s.counts[id]
		}
	}
	for c, n := range pods {
		values[c] /= float64(n)
	}
	return values
}
