package solver

import (
	"slices"
)

// A packing is all of a job's items on nodes.
type packing struct {
	*job
	nodes  []node
	prices *prices
}

// newPacking pins a plan and prices its items.
func (m *model) newPacking(p *plan, withSpares bool) *packing {
	j, nodes := m.pin(p, withSpares)
	onNew := make([]int, len(j.items))
	for _, nd := range nodes {
		for _, l := range nd.loads {
			if m.isOffer(nd.shape) {
				onNew[l.item.id] += l.n
			}
		}
	}
	return &packing{job: j, nodes: nodes, prices: m.newTerritory(j.items, fullReach).price(onNew, m.cost, m.Headroom, false)}
}

func (m *model) costOf(nodes []node) float64 {
	total := 0.0
	for i := range nodes {
		total += m.cost[nodes[i].shape]
	}
	return total
}

// partSize is the most nodes that one goroutine improves at a time.
const partSize = 48

// A rounds runs ruin and recreate on all cores. Each round deals the nodes into parts, which are improved apart
// and then joined. A plan too small to divide is improved twice over, and the better result goes on.
type rounds struct {
	*packing
	stocks [maxWorkers]*stock
	// best is the cheapest state so far, as the current one may trade some cost for gathered waste.
	best     []node
	bestCost float64
	played   int
}

func (p *packing) newRounds(seed int) *rounds {
	r := &rounds{packing: p, best: p.nodes, bestCost: p.m.costOf(p.nodes), played: seed << 20}
	r.nodes = p.m.withIdleNodes(p.nodes, p.items)
	return r
}

// afresh packs the items of the new nodes again from nothing. It returns nil if some find no place.
func (p *packing) afresh(seed int, noise float64) []node {
	m := p.m
	existing := slices.DeleteFunc(slices.Clone(p.nodes), func(nd node) bool { return m.isOffer(nd.shape) })
	s := m.fullStock(p.job, nil)
	s.rng = newRand(seed, -2)
	for i := range existing {
		s.take(&existing[i], 1)
	}
	if nodes, left := s.packGreedily(m.withIdleNodes(existing, p.items), noise); len(left) == 0 {
		return nodes
	}
	return nil
}

// restart goes on from the best of a few new packings, and reports whether it did. That pays only on a small
// plan, where an early choice of shapes can be too much for any move to undo.
func (r *rounds) restart() bool {
	if r.m.newNodes(r.nodes) > partSize {
		return false
	}
	const noise = 0.2
	var starts [4][]node
	inParallel(len(starts), func(_, i int) { starts[i] = r.afresh(r.played*len(starts)+i, noise) })
	complete := slices.DeleteFunc(starts[:], func(nodes []node) bool { return nodes == nil })
	if len(complete) > 0 {
		r.nodes = slices.MinFunc(complete, func(a, b []node) int { return compareCost(r.m.costOf(a), r.m.costOf(b)) })
	}
	return len(complete) > 0
}

func (m *model) newNodes(nodes []node) int {
	count := 0
	for i := range nodes {
		if m.isOffer(nodes[i].shape) {
			count++
		}
	}
	return count
}

// play spends the work on one round, and returns the least cost that it saw.
func (r *rounds) play(work int) float64 {
	m := r.m
	r.played++
	hands, whole := r.divide()
	shares := r.shareSlack(hands, whole)
	var favourites []int
	for _, nd := range r.nodes {
		if m.isOffer(nd.shape) {
			favourites = append(favourites, nd.shape)
		}
	}
	if favourites == nil {
		return 0
	}
	meanCost, overflow := m.costOf(r.nodes)/float64(len(favourites)), r.overflows()
	parts := make([]*part, len(hands))
	inParallel(len(hands), func(worker, i int) {
		if r.stocks[worker] == nil {
			r.stocks[worker] = m.newStock(r.job)
		}
		s := r.stocks[worker]
		s.prices, s.rng = r.prices, newRand(r.played, i)
		s.setBudget(shares[i].budget)
		clear(s.quotas)
		for _, slack := range shares[i].quotas {
			s.quotas[slack.Of] = slack.N
		}
		parts[i] = &part{stock: s, meanCost: meanCost, favourites: favourites, overflow: overflow}
		parts[i].improve(hands[i], int(float64(work)*shares[i].work))
	})
	return r.join(parts, whole)
}

func (r *rounds) divide() (hands [][]node, whole bool) {
	if r.m.newNodes(r.nodes) <= partSize {
		return [][]node{r.nodes, r.nodes}, true
	}
	rng, nodes := newRand(r.played, -1), slices.Clone(r.nodes)
	rng.Shuffle(len(nodes), func(a, b int) { nodes[a], nodes[b] = nodes[b], nodes[a] })
	var fresh, existing []node
	for _, nd := range nodes {
		if r.m.isOffer(nd.shape) {
			fresh = append(fresh, nd)
		} else {
			existing = append(existing, nd)
		}
	}
	count := (len(fresh) + 2*partSize - 1) / (2 * partSize) * 2
	for i := range count {
		hands = append(hands, slices.Concat(fresh[i*len(fresh)/count:(i+1)*len(fresh)/count], existing[i*len(existing)/count:(i+1)*len(existing)/count]))
	}
	return hands, false
}

// A share is what a part may use beyond what it frees itself.
type share struct {
	quotas []Count
	budget budget
	// work is its fraction of the round's.
	work float64
}

// shareSlack gives what is unused of each quota and limit to one part, so that any results can be joined.
func (r *rounds) shareSlack(hands [][]node, whole bool) []share {
	m, slack := r.m, slices.Clone(r.quotas)
	for _, nd := range r.nodes {
		for _, l := range nd.loads {
			if l.item.quota != nil {
				slack[l.item.quota.at(m.Shapes[nd.shape].Site)] -= l.n
			}
		}
	}
	shares, given, headroom := make([]share, len(hands)), make([]bool, len(slack)), m.budgetAfter(r.nodes)
	for i, hand := range hands {
		shares[i] = share{budget: make(budget, len(headroom)), work: 1 / float64(len(hands))}
		if whole {
			clear(given)
		}
		// All parts must agree on which pools are used up, or one would wrongly turn to a lighter pool.
		for l, left := range headroom {
			if whole || i == 0 {
				shares[i].budget[l] = left
			}
			if !whole && left/int64(len(hands)) >= m.largestCharge(l) {
				shares[i].budget[l] = left / int64(len(hands))
			}
		}
		for _, nd := range hand {
			for _, l := range nd.loads {
				if q := l.item.quota; q != nil && !given[q.offset] {
					given[q.offset] = true
					for at := q.offset; at < q.offset+q.domains; at++ {
						shares[i].quotas = append(shares[i].quotas, Count{at, slack[at]})
					}
				}
			}
		}
	}
	return shares
}

func (m *model) largestCharge(limit int) int64 {
	largest := int64(0)
	for s := range m.limited.All() {
		for _, charge := range m.Shapes[s].Charges {
			if charge.Limit == limit {
				largest = max(largest, charge.Amount)
			}
		}
	}
	return largest
}

// overflows reports whether some node would come from a heavier pool if there were no limits.
func (r *rounds) overflows() bool {
	m := r.m
	return len(m.tiers) > 1 && slices.ContainsFunc(r.nodes, func(nd node) bool {
		return m.isOffer(nd.shape) && !slices.ContainsFunc(nd.loads, func(l load) bool { return m.topTier(l.item.allowed) >= m.tierOf[nd.shape] })
	})
}

func (r *rounds) join(parts []*part, whole bool) float64 {
	var current, best []node
	if whole {
		total := func(p *part) float64 {
			sum := 0.0
			for _, badness := range p.badness {
				sum += badness
			}
			return sum
		}
		current = slices.MinFunc(parts, func(a, b *part) int { return compareCost(total(a), total(b)) }).nodes
		best = slices.MinFunc(parts, func(a, b *part) int { return compareCost(a.bestCost, b.bestCost) }).best
	} else {
		for _, p := range parts {
			current, best = append(current, p.nodes...), append(best, p.best...)
		}
	}
	r.nodes = current
	cost := r.m.costOf(best)
	if order := compareCost(cost, r.bestCost); order < 0 || order == 0 && len(best) < len(r.best) {
		r.best, r.bestCost = best, cost
	}
	return cost
}
