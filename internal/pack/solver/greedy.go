package solver

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// The greedy method builds one node at a time around the most valuable item left, keeps the shape that gives the
// most value for its price, and repeats that node while the items last: the sequential heuristic of cutting stock
// (Haessler, 1971), with values from the resource prices of what is left. Bins keep sizes and caps, and the stock
// keeps quotas, limits and weights, so whatever it builds is a packing of its job.

type greedy struct {
	*stock
	territory *territory
	// noise varies the choices, for a restart.
	noise float64
	// sampler is made on first use.
	sampler *sampler
	// seeds holds the items, the next to start a node last.
	seeds []*item
	// pricedValue is the stock's value when it was last priced, and pricedTier the tier that was being served.
	pricedValue float64
	pricedTier  int
}

// fullStock returns a stock of all the job's items, beside nodes that hold none of them.
func fullStock(m *model, j *job, beside []node) *stock {
	s := newStock(m, j)
	copy(s.quotas, j.quotas)
	s.setBudget(m.budgetAfter(beside))
	for _, l := range j.items {
		s.restock(l.item, l.n)
	}
	return s
}

// packGreedily adds the stock to the open nodes and to new ones, and returns all nodes and what found no place.
func (s *stock) packGreedily(open []node, noise float64) ([]node, []load) {
	if s.copies == 0 {
		return open, nil
	}
	g := &greedy{stock: s, noise: noise}
	s.trust = slices.Repeat([]float64{1}, len(s.m.families))
	g.reprice()
	nodes := g.topUpAll(open)
	if s.value < g.pricedValue && s.copies > 0 {
		g.reprice()
	}
	nodes, left := g.buy(nodes)
	s.trust, s.facets = nil, nil
	return nodes, left
}

func (g *greedy) reprice() {
	m := g.m
	if g.territory == nil || len(m.tiers) > 1 {
		sets := newSetTable() // the model's is not for this goroutine
		g.territory = newTerritory(m, g.items, func(it *item) bitset.Set {
			if tier := g.tier(it); len(m.tiers) > 1 && tier < len(m.tiers) {
				return sets.and(it.reach, m.tiers[tier])
			}
			return it.reach
		})
	}
	g.prices = g.territory.price(g.left, m.cost, g.budget, false)
	g.value = 0
	for _, id := range g.waiting() {
		g.value += float64(g.prices.value[id] * float64(g.left[id]))
	}
	g.pricedValue, g.facets = g.value, nil
	if g.prices.nodes < fewNodes && len(m.families) > 1 && !m.hasty {
		g.facets = g.territory.facets(g.demand, m.cost, g.budget)
	}
	for family := range g.trust {
		g.trust[family] = (g.trust[family] + 1) / 2
	}
	tiers := make([]int, len(g.items))
	g.seeds = g.seeds[:0]
	for _, id := range g.waiting() {
		it := g.items[id].item
		g.seeds, tiers[id] = append(g.seeds, it), g.tier(it)
	}
	slices.SortFunc(g.seeds, func(a, b *item) int {
		if tiers[a.id] != tiers[b.id] {
			return tiers[b.id] - tiers[a.id]
		}
		return cmp.Or(cmp.Compare(g.prices.value[a.id], g.prices.value[b.id]), b.id-a.id)
	})
	g.pricedTier = tiers[g.seeds[len(g.seeds)-1].id]
}

// draw returns the waiting items, or a sample of about six for each that a node holds.
// The sample is of those whose reach is wanted.
func (g *greedy) draw(perNode float64, wanted func(reach bitset.Set) bool) []int {
	if len(g.live) <= 2*largestSample && len(g.waiting()) <= largestSample {
		return g.live
	}
	if g.sampler == nil {
		g.sampler = newSampler(g.stock)
	}
	if g.m.hasty {
		perNode /= hastyDivisor
	}
	return g.sampler.draw(min(max(int(6*perNode), largestSample/3), largestSample), wanted)
}

// topUpAll fills the nodes that are there already, the smallest room first so that large rooms stay for large items.
func (g *greedy) topUpAll(open []node) []node {
	nodes := slices.Clone(open)
	order, room := lo.Range(len(nodes)), make([]float64, len(nodes))
	for i, nd := range nodes {
		for r, used := range nd.used {
			room[i] += float64(g.prices.unit[nd.shape*g.m.dims+r] * float64(g.m.Shapes[nd.shape].Room[r]-used))
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(room[a], room[b]) })
	least := slices.Clone(g.items[g.live[0]].item.size)
	for _, id := range g.live {
		for r, amount := range g.items[id].item.size {
			least[r] = min(least[r], amount)
		}
	}
	order = slices.DeleteFunc(order, func(i int) bool { return !g.m.spares(&nodes[i], least) })
	sampled := false
	for done, i := range order {
		if g.copies == 0 || g.m.stopped() {
			break
		}
		ids := g.live
		if len(ids)*(len(order)-done) > exhaustiveUpTo {
			ids = g.draw(largestSample, func(reach bitset.Set) bool { return reach.Has(nodes[i].shape) })
			sampled = true
		}
		if g.topUpFrom(ids, &nodes[i], max(g.prices.nodes, float64(len(order)-done))) && len(ids) == len(g.live) {
			g.waiting()
		}
	}
	if sampled {
		g.fitMissed(nodes)
	}
	return nodes
}

// topUpFrom adds some of the items to a node that is there already, and reports whether any fitted.
func (g *greedy) topUpFrom(ids []int, nd *node, nodesLeft float64) bool {
	g.offer(ids, nodesLeft, 0)
	filled, added := g.topUp(nd)
	g.budget.spend(&g.m.Shapes[added.shape], -1)
	g.take(&added, 1)
	*nd = filled
	return len(added.loads) > 0
}

// fitMissed gives each item the room that the samples missed, which would else be paid for twice.
func (g *greedy) fitMissed(nodes []node) {
	vacant := newVacancies(g.m, nodes)
	for _, it := range slices.Backward(g.seeds) {
		for _, shelf := range vacant.shelves {
			if g.left[it.id] == 0 || !it.allowed.Meets(shelf.shapes) {
				continue
			}
			for i := range shelf.fitting(it.size) {
				if g.left[it.id] == 0 || g.m.stopped() {
					break
				}
				if g.available(it, nodes[i].shape) > 0 && g.topUpFrom([]int{it.id}, &nodes[i], math.Inf(1)) {
					vacant.update(i, &nodes[i])
				}
			}
		}
	}
}

func (g *greedy) buy(nodes []node) ([]node, []load) {
	m := g.m
	var (
		shapes   []int
		stranded []load
		// An ending is the nodes so far and one for all the rest, which may beat going on.
		ending     []node
		spent      float64
		endingCost = math.Inf(1)
		previous   = -1
	)
	for g.copies > 0 && !m.stopped() {
		if last, found := g.finisher(); found && spent+m.cost[last.shape] < endingCost && stranded == nil {
			ending, endingCost = append(slices.Clip(nodes), last), spent+m.cost[last.shape]
		}
		seed := g.nextSeed()
		nodesLeft := max(1, g.prices.nodes*g.value/g.pricedValue)
		g.offer(g.draw(float64(g.copies)/nodesLeft, seed.allowed.Meets), nodesLeft, g.noise)
		shapes = g.shortlist(shapes[:0], seed, g.shapesToTry(nodesLeft), g.noise/2)
		if previous >= 0 {
			shapes = g.propose(shapes, seed, previous)
		}
		nd, found := g.bestNode(seed, shapes)
		if !found {
			stranded = append(stranded, load{seed, g.left[seed.id]})
			g.restock(seed, -g.left[seed.id])
			continue
		}
		copies := min(g.repeats(&nd), max(1, int(nodesLeft/repeatDivisor)))
		g.take(&nd, copies)
		for range copies {
			nodes = append(nodes, nd)
		}
		spent, previous = spent+float64(m.cost[nd.shape]*float64(copies)), nd.shape
	}
	if ending != nil && (stranded != nil || compareCost(endingCost, spent) <= 0) {
		return ending, nil
	}
	return nodes, append(stranded, g.leftovers()...)
}

func (g *greedy) nextSeed() *item {
	for g.left[g.seeds[len(g.seeds)-1].id] == 0 {
		g.seeds = g.seeds[:len(g.seeds)-1]
	}
	seed := g.seeds[len(g.seeds)-1]
	tier := g.tier(seed)
	if tier < len(g.m.tiers) && (g.value < repriceAt*g.pricedValue || tier != g.pricedTier) {
		g.reprice()
		seed = g.seeds[len(g.seeds)-1]
	}
	return seed
}

// shapesToTry is higher where nodes hold few items: promise says less there, and a fill is cheap.
func (g *greedy) shapesToTry(nodesLeft float64) int {
	if g.m.hasty {
		return 1
	}
	if nodesLeft < fewNodes {
		return 5
	}
	return min(max(int(24*nodesLeft/float64(g.copies)), 2), 4)
}
