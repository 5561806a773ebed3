package solver

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"
)

// Ruin and recreate runs on all cores in rounds. Each deals the nodes into parts, which are improved apart and then
// joined. Parts share no item, and what is unused of a quota or limit is shared out beforehand, so any results can be
// joined. A plan too small to divide is improved twice over, and the better result goes on.

// A packing is all of a job's items on nodes.
type packing struct {
	*job
	nodes  []node
	prices *prices
}

// newPacking pins a plan and prices its items.
func newPacking(m *model, p *plan, withSpares bool) *packing {
	j, nodes := pin(m, p, withSpares)
	onNew := make([]int, len(j.items))
	for _, nd := range nodes {
		for _, l := range nd.loads {
			if m.isOffer(nd.shape) {
				onNew[l.item.id] += l.n
			}
		}
	}
	return &packing{job: j, nodes: nodes, prices: newTerritory(m, j.items, fullReach).price(onNew, m.cost, m.Headroom, false)}
}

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
	_, existing := m.newAndExisting(p.nodes)
	s := fullStock(m, p.job, nil)
	s.rng = newRand(seed, -2)
	for i := range existing {
		s.take(&existing[i], 1)
	}
	if nodes, left := s.packGreedily(m.withIdleNodes(existing, p.items), noise); len(left) == 0 {
		return nodes
	}
	return nil
}

// restart goes on from the best of a few new packings, since on a small plan an early choice of shapes
// can be too much for any move to undo.
func (r *rounds) restart() {
	var starts [4][]node
	inParallel(len(starts), func(_, i int) { starts[i] = r.afresh(r.played*len(starts)+i, restartNoise) })
	complete := slices.DeleteFunc(starts[:], func(nodes []node) bool { return nodes == nil })
	if len(complete) > 0 {
		r.nodes = slices.MinFunc(complete, func(a, b []node) int { return compareCost(r.m.costOf(a), r.m.costOf(b)) })
	}
}

func (r *rounds) isSmall() bool {
	return lo.CountBy(r.nodes, func(nd node) bool { return r.m.isOffer(nd.shape) }) <= smallPlan
}

// play spends the work on one round, and returns the least cost that it saw.
func (r *rounds) play(work int) float64 {
	m := r.m
	r.played++
	hands, resting, whole := r.divide(work)
	shares := r.shareSlack(hands, whole)
	favourites := lo.FilterMap(r.nodes, func(nd node, _ int) (int, bool) { return nd.shape, m.isOffer(nd.shape) })
	if len(favourites) == 0 {
		return 0
	}
	meanCost, overflow := m.costOf(r.nodes)/float64(len(favourites)), r.overflows()
	parts, boldness := make([]*part, len(hands)), lo.Ternary(len(favourites) < fewNodes, bold, careful)
	inParallel(len(hands), func(worker, i int) {
		if r.stocks[worker] == nil {
			r.stocks[worker] = newStock(m, r.job)
		}
		s := r.stocks[worker]
		s.prices, s.rng = r.prices, newRand(r.played, i)
		s.setBudget(shares[i].budget)
		clear(s.quotas)
		for _, slack := range shares[i].quotas {
			s.quotas[slack.Of] = slack.N
		}
		parts[i] = &part{stock: s, meanCost: meanCost, favourites: favourites, overflow: overflow, boldness: boldness}
		parts[i].improve(hands[i], int(float64(work)*shares[i].work))
	})
	return r.join(parts, resting, whole)
}

// divide returns the nodes of each part, and those that sit this round out.
func (r *rounds) divide(work int) (hands [][]node, resting []node, whole bool) {
	if r.isSmall() {
		return [][]node{r.nodes, r.nodes}, nil, true
	}
	rng, count := newRand(r.played, -1), 2*max(1, work/workPerPair)
	fresh, existing := r.m.newAndExisting(r.nodes)
	fresh, resting = r.mostWasteful(fresh, count*activeNodes, rng)
	count = min(count, 2*max(1, len(fresh)/(2*activeNodes)))
	for _, nodes := range [][]node{fresh, existing} {
		rng.Shuffle(len(nodes), func(a, b int) { nodes[a], nodes[b] = nodes[b], nodes[a] })
	}
	for i := range count {
		slice := func(nodes []node) []node { return nodes[i*len(nodes)/count : (i+1)*len(nodes)/count] }
		hands = append(hands, slices.Concat(slice(fresh), slice(existing)))
	}
	return hands, resting, false
}

// mostWasteful draws up to n of the nodes, by waste and by chance.
func (r *rounds) mostWasteful(nodes []node, n int, rng *rand.Rand) (drawn, others []node) {
	urge := lo.Map(nodes, func(nd node, _ int) float64 {
		cost := r.prices.effective[nd.shape]
		return (max(0, cost-r.prices.valueOf(nd.loads)) + float64(hiddenWaste*cost)) * rng.Float64()
	})
	order := lo.Range(len(nodes))
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(urge[b], urge[a]), a-b) })
	sorted, n := lo.Map(order, func(i, _ int) node { return nodes[i] }), min(n, len(nodes))
	return sorted[:n:n], sorted[n:]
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
			if !whole && left/int64(len(hands)) >= m.largestCharge[l] {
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

// overflows reports whether some node would come from a heavier pool if there were no limits.
func (r *rounds) overflows() bool {
	m := r.m
	return len(m.tiers) > 1 && slices.ContainsFunc(r.nodes, func(nd node) bool {
		anchors := func(l load) bool { return m.topTier(l.item.allowed) >= m.tierOf[nd.shape] }
		return m.isOffer(nd.shape) && !slices.ContainsFunc(nd.loads, anchors)
	})
}

func (r *rounds) join(parts []*part, resting []node, whole bool) float64 {
	current, best := slices.Clone(resting), resting
	if whole {
		current = slices.MinFunc(parts, func(a, b *part) int { return compareCost(lo.Sum(a.badness), lo.Sum(b.badness)) }).nodes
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
