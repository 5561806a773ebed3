package solver

import (
	"cmp"
	"slices"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// Small batches are solved by branch and bound over whole nodes: give the first pod left a node and company,
// or leave it out. The subset tables bound the cost of the rest, and each complete plan faces the true rules.
// The tables ignore rules that span nodes, which can only raise a cost, so a search that ends has seen the best plan.

type exactSearch struct {
	*subsets
	judge           *judge
	best, incumbent *plan
	lenient         []bool
	// impossible pods are left out of every plan.
	impossible []load
	steps      int

	nodes    []node
	left     []load
	budget   budget
	census   *census
	occupied bitset.Set
	// unlimited holds the offers that no limit can use up.
	unlimited bitset.Set
	// branches caches the blocks of each set, the most promising first, and choices the nodes for each block.
	branches map[int][]int
	choices  map[int][]node
}

// exact returns the best plan for the same pods if they are few, and whether it is proven to be the best.
func (pl *planner) exact(incumbent *plan, effort Effort) (*plan, bool) {
	if pl.stopped() {
		return incumbent, false
	}
	e := &exactSearch{judge: pl.judge, best: incumbent, incumbent: incumbent, lenient: incumbent.lenient, steps: exactSteps[effort]}
	var pods []load
	for _, l := range append(pl.roster.placedPods(incumbent.nodes), incumbent.left...) {
		if l.item.allowed.Empty() {
			e.impossible = append(e.impossible, l)
		} else {
			pods = append(pods, l)
		}
	}
	if incumbent.score.nodes == 0 && podCount(incumbent.left) == podCount(e.impossible) {
		return incumbent, true
	}
	if len(pods) > 2*maxSubsetClasses {
		return incumbent, false
	}
	if pods = untied(pods); podCount(pods) <= tinyBatch {
		e.steps = max(e.steps, tinyBatchSteps)
	}
	slices.SortStableFunc(pods, func(a, b load) int { return a.item.class.rank - b.item.class.rank })
	// A first plan may try many variants of a request that no search can finish, so the later tries get less.
	if effort == Fast {
		e.steps = max(e.steps-pl.exactSpent/2, e.steps/16)
	}
	budget := e.steps
	if e.subsets = newSubsets(pl.model, pods, e.lenient); e.subsets == nil {
		return incumbent, false
	}
	e.budget, e.census = slices.Clone(pl.Headroom), newCensus(pl.model, nil, e.lenient, nil)
	e.occupied, e.unlimited = bitset.New(len(pl.Shapes)), pl.offers.Clone().Drop(pl.limited)
	e.branches, e.choices = map[int][]int{}, map[int][]node{}
	start := pl.judge.emptyScore(e.lenient)
	for _, l := range e.impossible {
		start.left[l.item.class.rank] += l.n
	}
	e.search(e.all, start, 0)
	pl.exactSpent += budget - e.steps
	return e.best, e.steps > 0
}

// hopeless reports whether a partial plan cannot beat the best, even if all the rest is placed as cheaply as can be.
func (e *exactSearch) hopeless(rest int, partial score) bool {
	e.steps -= 4
	partial.cost += e.packed[rest].cost
	partial.nodes += e.packed[rest].nodes
	if len(e.best.left) == 0 {
		partial.dropped += e.concessionsOf(rest)
	}
	return e.judge.compare(&partial, &e.best.score) >= 0
}

// search completes a partial plan. previous is the last node's block, or 0.
func (e *exactSearch) search(rest int, partial score, previous int) {
	if e.m.stopped() {
		e.steps = 0
	}
	if rest == 0 {
		e.steps -= 2000 + 20*(len(e.m.Shapes)-e.m.Offers)
		p := &plan{nodes: untiedNodes(e.nodes), left: untied(slices.Concat(e.impossible, e.left)), lenient: e.lenient}
		e.judge.orderSteps = 0
		if e.lenient == nil || e.m.fair(p, e.incumbent) {
			e.best = e.judge.better(e.best, e.judge.validated(p))
		}
		e.steps -= e.judge.orderSteps
		return
	}
	first := e.first(rest)
	// Nodes that start with the same class could be listed in any order, so only one order is tried.
	ordered := previous > 0 && e.first(previous) == first
	for _, block := range e.blocksOf(rest) {
		bare := partial
		bare.cost, bare.nodes = bare.cost+e.alone[block].cost, bare.nodes+e.alone[block].nodes
		bare.dropped += e.concessionsOf(block)
		if ordered && block > previous || e.hopeless(rest-block, bare) {
			continue
		}
		for _, nd := range e.nodesFor(block) {
			if e.steps <= 0 {
				return
			}
			e.branch(nd, block, rest-block, partial)
		}
	}
	l := load{e.pods[first].item, e.count(rest, first)}
	partial.left = slices.Clone(partial.left)
	partial.left[l.item.class.rank] += l.n
	if rest -= l.n * e.stride[first]; e.steps > 0 && !e.hopeless(rest, partial) && e.plausible(rest) {
		e.left = append(e.left, l)
		e.search(rest, partial, 0)
		e.left = e.left[:len(e.left)-1]
	}
}

func (e *exactSearch) concessionsOf(set int) int {
	total := 0
	for class, l := range e.pods {
		if concessions := l.item.class.concessions(); concessions > 0 {
			total += concessions * e.count(set, class)
		}
	}
	return total
}

func (e *exactSearch) branch(nd node, block, rest int, partial score) {
	m, shape := e.m, &e.m.Shapes[nd.shape]
	if e.steps--; e.occupied.Has(nd.shape) || !e.budget.affords(shape) {
		return
	}
	e.judge.addToScore(&partial, &nd, e.unlimited)
	if e.hopeless(rest, partial) || !m.flexible(nd.shape, nd.loads, nd.used, e.budget) {
		return
	}
	at := m.spotOf(nd.shape, len(e.nodes))
	account := func(n int) {
		e.budget.spend(shape, n)
		for _, l := range nd.loads {
			e.census.add(l.item.class, at, l.n*n)
		}
		if m.isOffer(nd.shape) {
			e.census.addNode(nd.shape, at, n)
		}
	}
	account(1)
	if e.nodes = append(e.nodes, nd); !m.isOffer(nd.shape) {
		e.occupied.Add(nd.shape)
	}
	if e.steps -= 20; e.plausible(rest) {
		e.search(rest, partial, block)
	}
	e.occupied.Remove(nd.shape)
	e.nodes = e.nodes[:len(e.nodes)-1]
	account(-1)
}

// plausible reports whether the rest could still mend every rule that the placed pods break.
func (e *exactSearch) plausible(rest int) bool {
	for k, t := range e.census.tallies {
		if t == nil {
			continue
		}
		e.steps -= 10
		coming := 0
		for class, l := range e.pods {
			coming += feeding(l.item.class, k) * e.count(rest, class)
		}
		if e.m.daemonFed[k] {
			coming += e.m.pods * e.m.pods
		}
		if !e.census.mendable(k, coming) {
			return false
		}
	}
	return true
}

// mendable reports whether so many more counted pods could make a rule hold for all its owners.
func (c *census) mendable(k, coming int) bool {
	counter, t := &c.m.Counters[k], c.tallies[k]
	highest, lonely := -1, 0
	see := func(h headcount) {
		if h.owners > 0 {
			highest = max(highest, int(h.fed))
			if h.fed == 0 || h.fed == 1 && h.owners == 1 && t.lone > 1 && t.lone == t.total && coming == 0 {
				lonely++
			}
		}
	}
	for _, h := range t.byDomain {
		see(h)
	}
	for _, h := range t.byNode {
		see(h)
	}
	switch {
	case counter.Rule == Affinity:
		return lonely <= coming
	case counter.Rule == Cap:
		return highest <= counter.Max
	case c.isLenient(k):
		return true
	}
	for d, h := range t.byDomain {
		if c.counted(k, d, false) {
			coming -= max(0, highest-counter.Max-int(h.fed))
		}
	}
	return coming >= 0
}

func (e *exactSearch) blocksOf(set int) []int {
	blocks, known := e.branches[set]
	if !known {
		e.eachBlock(set, func(block int) { blocks = append(blocks, block) })
		promise := func(block int) float64 { return e.alone[block].cost + e.packed[set-block].cost }
		slices.SortFunc(blocks, func(a, b int) int { return cmp.Or(cmp.Compare(promise(a), promise(b)), b-a) })
		e.branches[set] = blocks
		e.steps -= 20 * len(blocks)
	}
	return blocks
}

// nodesFor returns the existing nodes that hold a block, and then each offer that no cheaper one can stand in for.
func (e *exactSearch) nodesFor(block int) []node {
	nodes, known := e.choices[block]
	if known {
		return nodes
	}
	m, loads := e.m, e.loads(block, nil)
	var existing []node
	for s := range e.holders[block].All() {
		e.steps -= 1 + len(nodes)
		if !m.isOffer(s) {
			existing = append(existing, m.scratch.nodeOf(s, loads))
		} else if !slices.ContainsFunc(nodes, func(cheaper node) bool { return standsIn(&m.Shapes[cheaper.shape], &m.Shapes[s]) }) {
			nodes = append(nodes, m.scratch.nodeOf(s, loads))
		}
	}
	e.choices[block] = append(existing, nodes...)
	return e.choices[block]
}

// standsIn reports whether a plan stays valid when a node that either shape holds takes a in place of b.
func standsIn(a, b *Shape) bool {
	if a.Site != b.Site || a.Weight != b.Weight || a.Market != b.Market || !slices.Equal(a.Residents, b.Residents) {
		return false
	}
	return !slices.ContainsFunc(a.Charges, func(mine Charge) bool {
		covers := func(theirs Charge) bool { return theirs.Limit == mine.Limit && theirs.Amount >= mine.Amount }
		return !slices.ContainsFunc(b.Charges, covers)
	})
}
