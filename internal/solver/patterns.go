package solver

import (
	"cmp"
	"math"
	"slices"

	"github.com/nodepack/nodepack/internal/bitset"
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
	// breadth counts the shapes that each real item may use.
	breadth []int
	// counts holds the real items on new nodes, and kept the existing nodes, which stay as they are.
	counts []int
	kept   []node

	lp       *simplex
	patterns []node
	known    map[string]bool
	// shapes has one offer of each family, and ratios the value for its price that each last reached.
	shapes []int
	ratios []float64
	stocks [2]*stock
	round  int
}

// newPatternSearch returns nil if the rows are too many.
func (p *packing) newPatternSearch(maxRows int) *patternSearch {
	m := p.m
	s := &patternSearch{packing: p, rows: &job{m: m}, counts: make([]int, len(p.items)), known: map[string]bool{}}
	var fresh []node
	lightest := make([]int, len(p.items))
	for _, nd := range p.nodes {
		if !m.isOffer(nd.shape) {
			s.kept = append(s.kept, nd)
			continue
		}
		fresh = append(fresh, nd)
		for _, l := range nd.loads {
			s.counts[l.item.id] += l.n
			lightest[l.item.id] = max(lightest[l.item.id], m.tierOf[nd.shape])
		}
	}
	if len(fresh) == 0 || !s.mergeRows(len(fresh), lightest, maxRows) {
		return nil
	}
	var demand, penalty []float64
	// A row's penalty is about what an item costs on a node of its own, and must not be a way round the limits.
	usable, alone := bitset.New(len(m.Shapes)), 1.001+float64(100*min(1, len(m.Headroom)))
	for i, l := range s.rows.items {
		// Unequal demands keep the pivots from stalling.
		demand = append(demand, float64(l.n)+float64(1e-7*float64(i%97+1)))
		penalty = append(penalty, float64(m.cost[l.item.allowed.First()]*alone)+1e-9)
		usable.Merge(l.item.allowed)
	}
	for _, headroom := range m.Headroom {
		demand, penalty = append(demand, -float64(min(1, headroom))), append(penalty, 1)
	}
	s.lp = newSimplex(demand, penalty)
	for _, family := range m.families {
		if usable.Has(family[0]) {
			s.shapes, s.ratios = append(s.shapes, family[0]), append(s.ratios, math.Inf(1))
		}
	}
	for i := range s.stocks {
		s.stocks[i] = m.fullStock(s.rows, nil)
	}
	for _, nd := range fresh {
		pattern := node{shape: m.families[m.Shapes[nd.shape].Family][0]}
		for _, l := range nd.loads {
			pattern.loads = append(pattern.loads, load{s.rows.items[s.rowOf[l.item.id]].item, l.n})
		}
		s.addPattern(pattern)
	}
	return s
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
	s.rowOf, s.breadth = make([]int, len(s.items)), make([]int, len(s.items))
	var key []byte
	for id, n := range s.counts {
		it := s.items[id].item
		if s.rowOf[id] = -1; n == 0 {
			continue
		}
		s.breadth[id] = it.allowed.Count()
		row := &item{class: it.class, parts: it.parts, size: it.size, allowed: bitset.New(len(m.Shapes))}
		for shape := range it.allowed.All() {
			if m.isOffer(shape) && m.tierOf[shape] <= lightest[id] {
				row.allowed.Add(m.families[m.Shapes[shape].Family][0])
			}
		}
		key = row.allowed.AppendKey(appendInts(key[:0], it.size...))
		for _, t := range it.touches {
			if t.owns && t.adds > 0 && float64(capped[t.counter]) > tune.binding*float64(nodes*t.max) {
				row.touches, key = append(row.touches, t), appendInts(key, t.counter, t.adds)
			}
		}
		r, known := index[string(key)]
		if !known {
			if r = len(s.members); r == maxRows {
				return false
			}
			index[string(key)], s.members = r, append(s.members, nil)
			s.rows.add(row, n)
		} else {
			s.rows.items[r].n += n
		}
		s.members[r], s.rowOf[id] = append(s.members[r], it), r
	}
	return true
}

func (s *patternSearch) addPattern(pattern node) bool {
	var entries []entry
	slices.SortFunc(pattern.loads, func(a, b load) int { return a.item.id - b.item.id })
	loads := pattern.loads[:0]
	for _, l := range pattern.loads {
		if last := len(loads) - 1; last >= 0 && loads[last].item == l.item {
			loads[last].n += l.n
		} else {
			loads = append(loads, l)
		}
	}
	pattern.loads = loads
	key := appendInts(make([]byte, 0, 64), pattern.shape)
	for _, l := range loads {
		key, entries = appendInts(key, l.item.id, l.n), append(entries, entry{l.item.id, float64(l.n)})
	}
	if s.known[string(key)] {
		return false
	}
	for _, charge := range s.m.Shapes[pattern.shape].Charges {
		entries = append(entries, entry{len(s.members) + charge.Limit, -float64(charge.Amount) / float64(max(1, s.m.Headroom[charge.Limit]))})
	}
	s.known[string(key)], s.patterns = true, append(s.patterns, pattern)
	s.lp.columns = append(s.lp.columns, column{s.m.cost[pattern.shape], entries})
	return true
}

// generate adds patterns and solves again until the work is spent or nothing better turns up.
func (s *patternSearch) generate(work, patience int, worthwhile float64) {
	mark, markRound := math.Inf(1), 0
	for spent, idle := 0, 0; spent < work && idle < patience && !s.m.stopped(); s.round++ {
		s.lp.work = 0
		s.lp.solve(tune.pivots * s.lp.rows / 10)
		if objective := s.lp.objective(); objective < mark*(1-worthwhile) {
			mark, markRound = objective, s.round
		} else if s.round-markRound > 2*patience {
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
		spent += s.lp.work + s.stocks[0].work + s.stocks[1].work
		trace("cg round %d rows %d cols %d obj %.4f lp %d price %d", s.round, s.lp.rows, len(s.patterns), s.lp.objective(), s.lp.work, s.stocks[0].work+s.stocks[1].work)
	}
	s.lp.solve(2 * s.lp.rows)
}

// rowPrices returns the duals as values. At first they swing wildly, so resource prices steady them.
func (s *patternSearch) rowPrices() *prices {
	p := &prices{value: make([]float64, len(s.members)), effective: slices.Clone(s.m.cost)}
	steady := 0.0
	if s.round < tune.steadyRounds {
		steady = 1 - float64(s.round)/float64(tune.steadyRounds)
	}
	for r, members := range s.members {
		p.value[r] = float64((1-steady)*max(s.lp.duals[r], 0)) + float64((steady+1e-6)*s.prices.value[members[0].id])
	}
	for _, shape := range s.shapes {
		for _, charge := range s.m.Shapes[shape].Charges {
			p.effective[shape] += max(0, s.lp.duals[len(s.members)+charge.Limit]) * float64(charge.Amount) / float64(max(1, s.m.Headroom[charge.Limit]))
		}
		p.effective[shape] = max(p.effective[shape], 1e-12)
	}
	return p
}

// findPatterns does one half of a round's search: it fills empty shapes, and refills the patterns in use after taking a little out.
func (s *patternSearch) findPatterns(half int, rowPrices *prices) []node {
	st, b := s.stocks[half], s.stocks[half].bin
	st.prices, st.work, st.rng = rowPrices, 0, newRand(s.round, half)
	st.value = st.valueOf(s.rows.items)
	var found []node
	try := func(shape int) float64 {
		st.fill(nil)
		st.trimToFlexible()
		ratio := st.valueOf(b.loads) / rowPrices.effective[shape]
		if ratio > 1+1e-6 || s.round < tune.steadyRounds && ratio > 0.98 {
			found = append(found, node{shape: shape, loads: slices.Clone(b.loads)})
		}
		return ratio
	}
	st.offer(st.waiting(), math.Inf(1), tune.cgNoise*float64(s.round%2))
	for i := half; i < len(s.shapes) && !s.m.stopped(); i += len(s.stocks) {
		// A shape that was far from paying is tried less often.
		if s.ratios[i] += tune.revive; s.ratios[i] >= 1 {
			b.open(s.shapes[i])
			s.ratios[i] = try(s.shapes[i])
		}
	}
	for i := half; i < s.lp.rows && !s.m.stopped(); i += len(s.stocks) {
		if s.lp.basis[i] < s.lp.own() || st.rng.IntN(100) >= tune.perturb {
			continue
		}
		pattern := s.patterns[s.lp.basis[i]-s.lp.own()]
		if !b.takes(pattern.shape, pattern.loads) {
			continue
		}
		for range min(1+st.rng.IntN(3), len(b.loads)) {
			at := st.rng.IntN(len(b.loads))
			b.remove(at, 1+st.rng.IntN(b.loads[at].n))
		}
		// A random newcomer keeps the refill from putting back what was there.
		for range 4 {
			if l := s.rows.items[st.rng.IntN(len(s.rows.items))]; l.item.allowed.Has(pattern.shape) && b.room(l.item) > 0 &&
				!slices.ContainsFunc(b.loads, func(have load) bool { return have.item == l.item && have.n >= l.n }) {
				b.add(l.item, 1)
				break
			}
		}
		try(pattern.shape)
	}
	return found
}

// prune drops the patterns that are furthest from paying, once they slow the pivots down.
func (s *patternSearch) prune() {
	lp := s.lp
	keep := tune.keep*lp.rows + 50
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
	columns, patterns, moved := slices.Clone(lp.columns[:lp.own()]), make([]node, 0, 2*keep), make([]int, len(lp.columns))
	for _, c := range order[:keep] {
		moved[c], columns, patterns = len(columns), append(columns, lp.columns[c]), append(patterns, s.patterns[c-lp.own()])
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
		values[r] = float64(tune.dualShare*max(0, s.lp.duals[r])) + float64((1-tune.dualShare)*s.prices.value[members[0].id])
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
			values[c], pods[c] = values[c]+float64(max(0, byRow[r])*float64(s.counts[id])), pods[c]+s.counts[id]
		}
	}
	for c, n := range pods {
		values[c] /= float64(n)
	}
	return values
}
