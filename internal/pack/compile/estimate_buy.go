package compile

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/pack/solver"
)

// buy returns the price of new nodes for the pods, site by site. Those that rules tie to a site go first, and take the free ones along.
func (e *Estimator) buy(pods []evictee, weight int32) (price float64) {
	for len(pods) > 0 {
		first := pods[max(0, slices.IndexFunc(pods, e.isTied))]
		offers := e.offersFor(first, weight)
		if len(offers) == 0 {
			return math.Inf(1)
		}
		var batch []evictee
		batch, pods = lo.FilterReject(pods, func(other evictee, _ int) bool {
			return other == first || e.suitsSite(other, offers[0])
		})
		price += e.buyAmong(offers, batch)
	}
	return price
}

// suitsSite reports whether the pods could go to a shape's site, under their rules and the caps that they prefer.
func (e *Estimator) suitsSite(pods evictee, shape int) bool {
	cl := &e.problem.Classes[pods.class]
	return cl.Allowed.Has(shape) && e.sharesDomains(pods, shape) && !slices.ContainsFunc(cl.Preferences, func(p solver.Preference) bool {
		return p.Counter != solver.NoCounter && e.counts[p.Counter] != nil && e.allows(p.Counter, e.newNode(shape), pods) < pods.count
	})
}

// isTied reports whether the pods have a rule that spans nodes.
func (e *Estimator) isTied(pods evictee) bool {
	return slices.ContainsFunc(e.problem.Classes[pods.class].Owns, func(k int) bool { return e.counts[k] != nil })
}

// sharesDomains reports whether such rules see a shape as they do the one that the pods come from.
func (e *Estimator) sharesDomains(pods evictee, shape int) bool {
	return !slices.ContainsFunc(e.problem.Classes[pods.class].Owns, func(k int) bool {
		return e.counts[k] != nil && e.domain(k, shape) != e.domain(k, pods.from)
	})
}

// offersFor returns the offers that suit the pods at one site: their own, or else the one where they are cheapest.
func (e *Estimator) offersFor(pods evictee, weight int32) []int {
	p := &e.problem
	at := func(site int) []int {
		return lo.Filter(e.offersAt[site], func(shape, _ int) bool {
			return p.Shapes[shape].Weight >= weight && p.Classes[pods.class].Allowed.Has(shape)
		})
	}
	if offers := at(p.Shapes[pods.from].Site); len(offers) > 0 {
		return offers
	}
	for shape := range p.Classes[pods.class].Allowed.All() {
		if shape < p.Offers && p.Shapes[shape].Weight >= weight && e.sharesDomains(pods, shape) {
			return at(p.Shapes[shape].Site)
		}
	}
	return nil
}

// buyAmong looks for the cheapest one or two nodes that hold the pods. Where none do, it takes the best value for its price, and looks again.
func (e *Estimator) buyAmong(offers []int, pods []evictee) (spent float64) {
	rest := make([]evictee, 0, len(pods))
	for {
		price := e.cheapest(offers, pods, math.Inf(1))
		best, bestValue := -1, 0.0
		for _, shape := range slices.Backward(offers) {
			own := e.problem.Shapes[shape].Price
			if own >= price {
				continue
			}
			if own < price/3 && !math.IsInf(price, 1) {
				break // two such nodes are seldom enough
			}
			var value float64
			if rest, value = e.fill(shape, pods, rest[:0]); value == 0 {
				continue
			}
			price = min(price, own+e.cheapest(offers, rest, min(price-own, 2*own)))
			if best < 0 || value*e.problem.Shapes[best].Price > bestValue*own {
				best, bestValue = shape, value
			}
		}
		if !math.IsInf(price, 1) || best < 0 {
			return spent + price
		}
		spent += e.problem.Shapes[best].Price
		pods, _ = e.fill(best, pods, pods[:0])
	}
}

// cheapest returns the price of the cheapest offer that holds all the pods, or infinity if none under the limit does.
func (e *Estimator) cheapest(offers []int, pods []evictee, limit float64) float64 {
	if len(pods) == 0 {
		return 0
	}
	total := e.total[:0]
	for d := range e.problem.Classes[0].Size {
		total = append(total, lo.SumBy(pods, func(p evictee) int64 { return times(e.problem.Classes[p.class].Size[d], p.count) }))
	}
	e.total = total
	for _, shape := range offers {
		s := &e.problem.Shapes[shape]
		if s.Price >= limit {
			break
		}
		if !atMost(total, s.Room) {
			continue
		}
		n := e.newNode(shape)
		refused := slices.IndexFunc(pods, func(p evictee) bool { return e.load(n, p) < p.count })
		if refused < 0 {
			return s.Price
		}
		if e.problem.Classes[pods[refused].class].Allowed.Has(shape) {
			break // a cap on each node is as tight on a larger one
		}
	}
	return math.Inf(1)
}

// fill puts what it can on a new node. It appends the other pods to rest, and returns the value of those that it took.
func (e *Estimator) fill(shape int, pods, rest []evictee) (_ []evictee, value float64) {
	n := e.newNode(shape)
	for _, p := range pods {
		taken := e.load(n, p)
		value += float64(max(e.value[p.class], math.SmallestNonzeroFloat32) * float64(taken))
		if p.count -= taken; p.count > 0 {
			rest = append(rest, p)
		}
	}
	return rest, value
}

// newNode returns an empty one, which lasts until the next call.
func (e *Estimator) newNode(shape int) *estimatedNode {
	n := &e.spare
	n.shape, n.pods, n.free = shape, n.pods[:0], append(n.free[:0], e.problem.Shapes[shape].Room...)
	return n
}

func (e *Estimator) load(n *estimatedNode, pods evictee) int {
	taken := e.takes(n, pods)
	if taken > 0 {
		n.add(&e.problem.Classes[pods.class], pods.class, taken)
	}
	return taken
}
