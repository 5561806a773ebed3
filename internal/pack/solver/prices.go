package solver

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// Resource prices come from the duals of a small linear program that buys fractions of nodes to cover the
// total demand. It has a row for each resource in each region, a region being a set of shapes to which some
// items are confined (Hall's condition), a row for the least node count that per-node caps force there,
// and a row for each limit. Any valid plan satisfies all rows, so the program is also a lower bound.

// A territory sorts items into regions.
type territory struct {
	m       *model
	items   []load
	regions []bitset.Set
	// within lists, for each item, the regions that contain its reach.
	within [][]int
	usable bitset.Set
	// These are scratch memory for its programs.
	columns []column
	entries []entry
	prices  prices
}

// prices say what items are worth and what shapes could be worth.
type prices struct {
	// value is indexed by item id.
	value []float64
	// unit holds each shape's price of a unit in each dimension, and premium what it is worth for being a node.
	unit, premium []float64
	// effective is a shape's cost with the shadow price of its limits.
	effective []float64
	// bought is how many of each shape the program takes, and nodes is their sum.
	bought []float64
	nodes  float64
	// bound is a proven least cost of the demand.
	bound float64
}

// newTerritory confines each item to what reachOf gives. There must be some items.
func newTerritory(m *model, items []load, reachOf func(*item) bitset.Set) *territory {
	type group struct {
		reach  bitset.Set
		pods   int
		within []int
	}
	t := &territory{m: m, items: items, usable: allowedToAny(items), within: make([][]int, len(items))}
	var groups []*group
	index, groupOf := map[setID]*group{}, make([]*group, len(items))
	everywhere := bitset.New(len(m.Shapes))
	for i, l := range items {
		reach := reachOf(l.item)
		g := index[idOf(reach)]
		if g == nil {
			g = &group{reach: reach}
			index[idOf(reach)], groups = g, append(groups, g)
			everywhere.Merge(reach)
		}
		g.pods, groupOf[i] = g.pods+l.n, g
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(b.pods, a.pods) })
	t.regions = []bitset.Set{everywhere}
	for _, g := range groups {
		if len(t.regions) < maxRegions && !everywhere.Within(g.reach) {
			t.regions = append(t.regions, g.reach)
		}
	}
	for _, g := range groups {
		for e, region := range t.regions {
			if g.reach.Within(region) {
				g.within = append(g.within, e)
			}
		}
	}
	for i, g := range groupOf {
		t.within[i] = g.within
	}
	return t
}

func fullReach(it *item) bitset.Set { return it.reach }

// A program is the linear program for one demand. Its rows are scaled to a demand of 1.
type program struct {
	*territory
	// total and need are indexed by region*(dims+1)+dimension, the last dimension being the node count.
	// need is total less what existing nodes give.
	total, need []float64
	rowOf       []int
	// tightest is each region's counter that forces the most nodes.
	tightest []int
	// limitRow is negative for a limit that has no row.
	limitRow []int
	demand   []float64
	budget   budget
}

// price solves the program for so many of each item. With existing set, the existing nodes' room is free.
// The next call overwrites the result.
func (t *territory) price(counts []int, cost []float64, b budget, existing bool) *prices {
	m, p := t.m, t.newProgram(counts, b, existing)
	dearest, pods := max(1e-6, lo.Max(cost[:m.Offers])), 0
	for i, n := range counts {
		pods += n * max(1, len(t.items[i].item.parts))
	}
	lp := newSimplex(p.demand, slices.Repeat([]float64{4 * dearest * float64(pods+1)}, len(p.demand)), t.columns)
	usable := m.affordable(b).Keep(t.usable)
	shapes := make([]int, 0, usable.Count())
	lp.columns = slices.Grow(lp.columns, cap(shapes))
	most := (m.dims+1)*lo.SumBy(t.regions, func(region bitset.Set) int { return region.And(usable).Count() }) + m.limited.Count()
	t.columns, t.entries = lp.columns, slices.Grow(t.entries[:0], most)
	for s := range usable.All() {
		from := len(t.entries)
		t.entries = p.appendEntries(t.entries, s)
		shapes, lp.columns = append(shapes, s), append(lp.columns, column{cost[s], t.entries[from:]})
	}
	lp.solve(20*len(p.demand) + 50)
	for i := range lp.duals {
		lp.duals[i] = max(0, lp.duals[i])
	}
	out := &t.prices
	*out = prices{
		value: zeroed(out.value, len(t.items)), unit: zeroed(out.unit, len(m.Shapes)*m.dims), premium: zeroed(out.premium, len(m.Shapes)),
		effective: append(out.effective[:0], cost...), bought: zeroed(out.bought, len(m.Shapes)), bound: p.certify(lp, pods),
	}
	for i, c := range lp.basis {
		if c >= lp.own() {
			out.bought[shapes[c-lp.own()]] = lp.values[i]
			out.nodes += lp.values[i]
		}
	}
	p.spread(lp.duals, out)
	return out
}

// zeroed returns n zeros, in the memory of the given slice if they fit.
func zeroed[T int64 | float64](old []T, n int) []T { return append(old[:0], make([]T, n)...) }

func (t *territory) newProgram(counts []int, b budget, existing bool) *program {
	m, width := t.m, t.m.dims+1
	p := &program{territory: t, total: make([]float64, len(t.regions)*width), tightest: make([]int, len(t.regions)), budget: b}
	capped := make([][]int, len(t.regions))
	for i, n := range counts {
		it := t.items[i].item
		if n == 0 || !existing && !it.allowed.Meets(m.offers) {
			continue
		}
		for _, e := range t.within[i] {
			for r, amount := range it.size {
				p.total[e*width+r] += float64(float64(amount) * float64(n))
			}
			for _, touch := range it.touches {
				if !touch.owns || touch.adds == 0 || touch.max == 0 {
					continue
				}
				if capped[e] == nil {
					capped[e] = make([]int, len(m.Counters))
				}
				capped[e][touch.counter] += touch.adds * n
				if nodes := float64((capped[e][touch.counter] + touch.max - 1) / touch.max); nodes > p.total[e*width+m.dims] {
					p.total[e*width+m.dims], p.tightest[e] = nodes, touch.counter
				}
			}
		}
	}
	p.need, p.rowOf = slices.Clone(p.total), make([]int, len(p.total))
	for i := range p.need {
		if existing {
			for s := range t.regions[i/width].And(t.usable).Drop(m.offers).All() {
				p.need[i] -= p.supply(s, i%width)
			}
		}
		if p.rowOf[i] = -1; p.need[i] > float64(1e-9*p.total[i]) {
			p.rowOf[i], p.demand = len(p.demand), append(p.demand, 1)
		}
	}
	p.limitRow = slices.Repeat([]int{-1}, len(b))
	for l, headroom := range b {
		if headroom > 0 && len(p.demand) < maxPriceRows {
			p.limitRow[l], p.demand = len(p.demand), append(p.demand, -1)
		}
	}
	return p
}

func (p *program) supply(shape, dim int) float64 {
	if dim == p.m.dims {
		return 1
	}
	return float64(p.m.Shapes[shape].Room[dim])
}

func (p *program) appendEntries(entries []entry, shape int) []entry {
	width := p.m.dims + 1
	for e, region := range p.regions {
		if !region.Has(shape) {
			continue
		}
		for r := range width {
			if i := e*width + r; p.rowOf[i] >= 0 {
				entries = append(entries, entry{p.rowOf[i], min(1, p.supply(shape, r)/p.need[i])})
			}
		}
	}
	for _, charge := range p.m.Shapes[shape].Charges {
		if row := p.limitRow[charge.Limit]; row >= 0 {
			entries = append(entries, entry{row, -float64(charge.Amount) / float64(p.budget[charge.Limit])})
		}
	}
	return entries
}

// certify returns the bound that the duals prove, however far from optimal or feasible they are (Farley, 1990):
// scaled down until no node is worth more than it costs, or else less the excess on the most nodes that a plan can have.
func (p *program) certify(lp *simplex, pods int) float64 {
	worth, scale, excess := 0.0, 1.0, 0.0
	for i, d := range p.demand {
		worth += float64(lp.duals[i] * d)
	}
	for i := lp.own(); i < len(lp.columns); i++ {
		c := &lp.columns[i]
		if w := lp.worth(c); w > c.cost {
			scale, excess = min(scale, c.cost/w), max(excess, w-c.cost)
		}
	}
	return max(0, float64(worth*scale), worth-float64(excess*float64(pods))) * (1 - 1e-9)
}

// spread turns the duals into values of items and shapes.
func (p *program) spread(duals []float64, out *prices) {
	m, width := p.m, p.m.dims+1
	for s := range p.m.limited.All() {
		for _, charge := range m.Shapes[s].Charges {
			if row := p.limitRow[charge.Limit]; row >= 0 {
				out.effective[s] += duals[row] * float64(charge.Amount) / float64(p.budget[charge.Limit])
			}
		}
	}
	rate := make([]float64, len(p.need))
	for i, row := range p.rowOf {
		if row >= 0 {
			rate[i] = duals[row] / p.need[i] * (1 - scarcity)
		}
	}
	for r, base := range p.baseRates(out) {
		rate[r] += float64(scarcity * base)
	}
	for e, region := range p.regions {
		for s := range region.All() {
			for r := range m.dims {
				out.unit[s*m.dims+r] += rate[e*width+r]
			}
			out.premium[s] += rate[e*width+m.dims]
		}
	}
	for i, l := range p.items {
		value := math.SmallestNonzeroFloat32
		for _, e := range p.within[i] {
			for r, amount := range l.item.size {
				value += float64(rate[e*width+r] * float64(amount))
			}
			for _, touch := range l.item.touches {
				if touch.counter == p.tightest[e] && touch.owns && touch.max > 0 {
					value += rate[e*width+m.dims] * float64(touch.adds) / float64(touch.max)
				}
			}
		}
		out.value[i] = value
	}
	for s := range m.Offers {
		out.effective[s] = max(out.effective[s], 1e-12)
	}
}

// baseRates shares the cost of what was bought equally among the dimensions.
func (p *program) baseRates(out *prices) []float64 {
	m := p.m
	rates, spent := make([]float64, m.dims), 0.0
	for s, n := range out.bought {
		spent += float64(n * out.effective[s])
	}
	if spent <= 0 {
		spent = 1e-9
	}
	for r := range rates {
		supply, largest := 0.0, 1.0
		for s, n := range out.bought {
			supply, largest = supply+float64(n*p.supply(s, r)), max(largest, p.supply(s, r))
		}
		rates[r] = spent / float64(m.dims) / cmp.Or(supply, largest)
	}
	return rates
}

func (p *prices) valueOf(loads []load) float64 {
	total := 0.0
	for _, l := range loads {
		total += float64(p.value[l.item.id] * float64(l.n))
	}
	return total
}
