package solver

import (
	"cmp"
	"slices"

	"github.com/nodepack/nodepack/internal/bitset"
)

// A model is a problem with what the methods derive from it.
type model struct {
	*Problem
	dims int
	pods int
	// cost is what the search minimises for each shape.
	cost              []float64
	classes           []*class
	classCount, ranks int
	offers            bitset.Set
	// tiers holds the offers of each pool weight, heaviest first.
	tiers  []bitset.Set
	tierOf []int
	// families lists the offers of each family.
	families [][]int
	// limited holds the offers that take from a limit.
	limited bitset.Set
	// guarded holds the shapes whose residents count towards a per-node cap.
	guarded bitset.Set
	// daemonFed marks the counters that a new node feeds by itself.
	daemonFed []bool
	// supplied holds, for each dimension, the shapes that have any of it.
	supplied  []bitset.Set
	cellCache map[string][]cell
	// scratch serves the phases that run on one goroutine.
	scratch *bin
	// orderSteps counts the work spent on trying all orders, and exactSpent that of all exact searches.
	orderSteps, exactSpent int
	stopped                func() bool
}

func newModel(p *Problem, stopped func() bool) *model {
	m := &model{Problem: p, dims: len(p.Classes[0].Size), stopped: stopped, cellCache: map[string][]cell{}}
	n := len(p.Shapes)
	m.offers = bitset.Of(n, m.isOffer)
	m.limited = bitset.Of(n, func(s int) bool { return len(p.Shapes[s].Charges) > 0 })
	m.guarded = bitset.Of(n, func(s int) bool {
		return slices.ContainsFunc(p.Shapes[s].Residents, func(r Count) bool { return m.perNode(r.Of) })
	})
	for r := range m.dims {
		m.supplied = append(m.supplied, bitset.Of(n, func(s int) bool { return p.Shapes[s].Room[r] > 0 }))
	}
	m.daemonFed = make([]bool, len(p.Counters))
	for s, shape := range p.Shapes[:p.Offers] {
		for len(m.families) <= shape.Family {
			m.families = append(m.families, nil)
		}
		m.families[shape.Family] = append(m.families[shape.Family], s)
		for _, resident := range shape.Residents {
			m.daemonFed[resident.Of] = true
		}
	}
	m.scratch = newBin(m)
	m.findTiers()
	m.buildClasses()
	m.setCosts()
	return m
}

func (m *model) isOffer(shape int) bool { return shape < m.Offers }

func (m *model) perNode(counter int) bool { return m.Layouts[m.Counters[counter].Layout].PerNode }

// watched reports whether a counter's rule reaches beyond what a bin can judge by itself.
func (m *model) watched(counter int) bool {
	return !m.perNode(counter) || m.Counters[counter].Rule == Affinity
}

func (m *model) findTiers() {
	weights := make([]int32, m.Offers)
	for s := range weights {
		weights[s] = m.Shapes[s].Weight
	}
	m.tierOf, _ = fallingRanks(weights)
	for s, tier := range m.tierOf {
		for len(m.tiers) <= tier {
			m.tiers = append(m.tiers, bitset.New(len(m.Shapes)))
		}
		m.tiers[tier].Add(s)
	}
}

// fallingRanks numbers the distinct values from the highest down.
func fallingRanks(values []int32) (ranks []int, distinct int) {
	falling := func(a, b int32) int { return cmp.Compare(b, a) }
	sorted := slices.Compact(slices.SortedFunc(slices.Values(values), falling))
	ranks = make([]int, len(values))
	for i, value := range values {
		ranks[i], _ = slices.BinarySearchFunc(sorted, value, falling)
	}
	return ranks, len(sorted)
}

func (m *model) buildClasses() {
	priorities := make([]int32, len(m.Classes))
	for c := range m.Classes {
		priorities[c] = m.Classes[c].Priority
		m.pods += m.Classes[c].Count
	}
	var ranks []int
	ranks, m.ranks = fallingRanks(priorities)
	m.classes = make([]*class, len(m.Classes))
	for c := range m.Classes {
		m.classes[c] = m.newClass(c, ranks[c], nil, false)
	}
}

// setCosts makes a node outweigh any difference in price where the count comes first.
func (m *model) setCosts() {
	m.cost = m.prices()
	if m.FewestNodes && m.Offers > 0 {
		perNode := float64(m.cost[m.Offers-1]*float64(min(m.pods, 1000))) + 1
		for s := range m.Offers {
			m.cost[s] += perNode
		}
	}
}

func (m *model) prices() []float64 {
	prices := make([]float64, len(m.Shapes))
	for s := range m.Offers {
		prices[s] = m.Shapes[s].Price
	}
	return prices
}

// topTier returns the heaviest tier that has one of the shapes, or len(m.tiers).
func (m *model) topTier(shapes bitset.Set) int {
	for tier, members := range m.tiers {
		if members.Meets(shapes) {
			return tier
		}
	}
	return len(m.tiers)
}

// A budget is what is left of each limit.
type budget []int64

func (b budget) affords(shape *Shape) bool {
	for _, charge := range shape.Charges {
		if charge.Amount > b[charge.Limit] {
			return false
		}
	}
	return true
}

// spend buys n nodes, or gives them back if n is negative.
func (b budget) spend(shape *Shape, n int) {
	for _, charge := range shape.Charges {
		b[charge.Limit] -= charge.Amount * int64(n)
	}
}

// budgetAfter returns the headroom that the nodes leave.
func (m *model) budgetAfter(nodes []node) budget {
	b := budget(slices.Clone(m.Headroom))
	for i := range nodes {
		b.spend(&m.Shapes[nodes[i].shape], 1)
	}
	return b
}

// affordable returns the offers of which one more can be bought.
func (m *model) affordable(b budget) bitset.Set {
	set := m.offers.Clone()
	for s := range m.limited.All() {
		if !b.affords(&m.Shapes[s]) {
			set.Remove(s)
		}
	}
	return set
}

// flexible reports whether a node would have enough options. The budget is that without the node.
func (m *model) flexible(shape int, loads []load, used []int64, b budget) bool {
	return m.Shapes[shape].Market == 0 || m.Flexible(shape, classCounts(loads), used, b)
}

func fitsWithin(size, room []int64) bool {
	for r, amount := range size {
		if amount > room[r] {
			return false
		}
	}
	return true
}
