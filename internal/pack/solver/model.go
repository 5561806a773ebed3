package solver

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// A model is a problem with the tables that all methods look things up in. It makes no decision.
type model struct {
	*Problem
	dims int
	pods int
	// cost is what the search minimises for each shape.
	cost   []float64
	offers bitset.Set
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
	supplied []bitset.Set
	// largest is the most room that any offer has in each dimension.
	largest []float64
	// charged lists the offers that take from each limit, and largestCharge is the most that one takes.
	charged       [][]int
	largestCharge []int64

	roster *roster
	// sets and scratch serve the phases that run on one goroutine.
	sets    *setTable
	scratch *bin
	stopped func() bool
	// hasty is set while a plan is finished after the time is up.
	hasty bool
	// clanOf is filled in once it is needed.
	clanOf []int
}

func newModel(p *Problem, stopped func() bool) *model {
	m := &model{Problem: p, dims: len(p.Classes[0].Size), stopped: stopped, sets: newSetTable()}
	m.pods = lo.SumBy(p.Classes, func(c Class) int { return c.Count })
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
	m.largest = make([]float64, m.dims)
	m.charged, m.largestCharge = make([][]int, len(p.Headroom)), make([]int64, len(p.Headroom))
	for s, shape := range p.Shapes[:p.Offers] {
		for r, room := range shape.Room {
			m.largest[r] = max(m.largest[r], float64(room))
		}
		for _, charge := range shape.Charges {
			m.charged[charge.Limit] = append(m.charged[charge.Limit], s)
			m.largestCharge[charge.Limit] = max(m.largestCharge[charge.Limit], charge.Amount)
		}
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
	m.roster = newRoster(m)
	m.setCosts()
	return m
}

func (m *model) findTiers() {
	m.tierOf, _ = fallingRanks(lo.Times(m.Offers, func(s int) int32 { return m.Shapes[s].Weight }))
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

// setCosts makes a node outweigh any difference in price where the count comes first.
func (m *model) setCosts() {
	m.cost = m.prices()
	if m.FewestNodes && m.Offers > 0 {
		perNode := float64(m.cost[m.Offers-1]*float64(min(m.pods, outweighedNodes))) + 1
		for s := range m.Offers {
			m.cost[s] += perNode
		}
	}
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

func (m *model) costOf(nodes []node) float64 {
	return lo.SumBy(nodes, func(nd node) float64 { return m.cost[nd.shape] })
}

// withIdleNodes adds the existing nodes that hold nothing yet and could take one of the items.
func (m *model) withIdleNodes(nodes []node, items []load) []node {
	nodes = slices.Clone(nodes)
	if len(items) == 0 || m.Offers == len(m.Shapes) {
		return nodes
	}
	usable := allowedToAny(items)
	for _, n := range nodes {
		usable.Remove(n.shape)
	}
	nothing := make([]int64, m.dims)
	for s := range usable.Drop(m.offers).All() {
		nodes = append(nodes, node{shape: s, used: nothing})
	}
	return nodes
}
