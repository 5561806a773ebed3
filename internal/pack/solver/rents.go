package solver

import (
	"math"
	"slices"

	"github.com/samber/lo"
)

// Rents bound the cost where resource prices do not see that a pod is too large for the shapes that suit its mix, or that
// it takes all its resources from one node. Each offer divides its cost among its dimensions, and a pod's rent there
// is what its share of each dimension comes to. The rents on a node never exceed its cost, however that is divided,
// so the least rent of each pod, summed, is a bound. The divisions are improved step by step: pods lean towards the offers
// where they pay least, and each offer moves its cost to the dimensions that they would fill first.

// A payer is the pods that pay the same rents.
type payer struct {
	pods float64
	// offers lists where they may go, and shares holds their share of each dimension of each of those.
	offers []int
	shares []float64
}

type rents struct {
	cost   []float64
	payers []*payer
	// width counts the dimensions, of which the last is the cap that forces the most nodes.
	width int
	// rate is each offer's cost by dimension, and demand what leans towards each dimension.
	rate, demand []float64
	scratch      []float64
}

// rentBound returns that bound for a job's items, or 0 if the work is too little. Items that could use an existing node pay nothing.
func rentBound(j *job, work int) float64 {
	m := j.m
	r := &rents{cost: m.cost, width: m.dims + 1}
	pairs := r.findPayers(j, work/fewestRentSteps)
	if pairs == 0 {
		return 0
	}
	r.rate, r.demand = make([]float64, m.Offers*r.width), make([]float64, m.Offers*r.width)
	for i := range r.rate {
		r.rate[i] = m.cost[i/r.width] / float64(r.width)
	}
	best, steps := 0.0, min(work/pairs, mostRentSteps)
	for step := 0; step < steps && !m.stopped(); step++ {
		// Keener leaning is nearer the truth, and needs shorter steps.
		keenness := firstKeenness + step*(lastKeenness+1-firstKeenness)/steps
		best = max(best, r.collect(keenness))
		r.adjust(rentStep / float64(int(1)<<keenness))
	}
	return best * (1 - 1e-9)
}

// findPayers returns the number of their shares, or 0 if that is above the most.
func (r *rents) findPayers(j *job, most int) (shares int) {
	m, tightest := j.m, tightestCap(j)
	known := map[sizedReach]*payer{}
	for _, l := range j.items {
		it, capShare := l.item, 0.0
		if !it.allowed.Within(m.offers) || it.allowed.Empty() {
			continue
		}
		size := appendInts(nil, it.size...)
		for _, t := range it.touches {
			if t.counter == tightest && t.owns {
				capShare, size = float64(t.adds)/float64(t.max), appendInts(size, t.adds)
			}
		}
		key := sizedReach{idOf(it.allowed), string(size)}
		if known[key] == nil {
			if shares += it.allowed.Count() * r.width; shares > most {
				return 0
			}
			known[key] = newPayer(m, it, capShare)
			r.payers = append(r.payers, known[key])
		}
		known[key].pods += float64(l.n)
	}
	return shares
}

// tightestCap returns the per-node counter that forces the most nodes, or NoCounter.
func tightestCap(j *job) int {
	nodes, tightest := map[int]float64{NoCounter: 0}, NoCounter
	for _, l := range j.items {
		for _, t := range l.item.touches {
			if t.owns && t.max > 0 {
				if nodes[t.counter] += float64(t.adds*l.n) / float64(t.max); nodes[t.counter] > nodes[tightest] {
					tightest = t.counter
				}
			}
		}
	}
	return tightest
}

func newPayer(m *model, it *item, capShare float64) *payer {
	l := &payer{offers: slices.AppendSeq(make([]int, 0, it.allowed.Count()), it.allowed.All())}
	l.shares = make([]float64, 0, len(l.offers)*(m.dims+1))
	for _, offer := range l.offers {
		for dim, room := range m.Shapes[offer].Room {
			l.shares = append(l.shares, float64(it.size[dim])/float64(max(1, room)))
		}
		l.shares = append(l.shares, capShare)
	}
	return l
}

// collect returns the sum of the least rents, and sets the demand. An offer draws a payer in proportion to its least
// rent over its rent there, squared so many times.
func (r *rents) collect(keenness int) (total float64) {
	clear(r.demand)
	width := r.width
	for _, l := range r.payers {
		r.scratch = slices.Grow(r.scratch[:0], len(l.offers))
		draws, least := r.scratch[:len(l.offers)], math.Inf(1)
		for i, offer := range l.offers {
			rent, rate := 0.0, r.rate[offer*width:][:width]
			for dim, share := range l.shares[i*width:][:width] {
				rent += float64(share * rate[dim])
			}
			if draws[i] = rent; rent < least {
				least = rent
			}
		}
		if total += float64(least * l.pods); least == 0 {
			continue
		}
		sum, tooDear := 0.0, least*(1+rentReach/float64(int(1)<<keenness))
		for i, rent := range draws {
			if draws[i] = 0; rent < tooDear {
				draw := least / rent
				for range keenness {
					draw = float64(draw * draw)
				}
				draws[i], sum = draw, sum+draw
			}
		}
		for i, draw := range draws {
			if draw > 0 {
				addScaled(r.demand[l.offers[i]*width:][:width], l.shares[i*width:][:width], l.pods*draw/sum)
			}
		}
	}
	return total
}

// adjust moves each offer's cost towards the dimensions in most demand, and keeps its sum.
func (r *rents) adjust(step float64) {
	for offer := range len(r.rate) / r.width {
		rate, demand, paid := r.rate[offer*r.width:][:r.width], r.demand[offer*r.width:][:r.width], 0.0
		for dim := range rate {
			paid += float64(rate[dim] * demand[dim])
		}
		if paid == 0 {
			continue
		}
		for dim := range rate {
			excess := min(demand[dim]*r.cost[offer]/paid-1, 2)
			rate[dim] = max(float64(rate[dim]*(1+float64(step*excess))), float64(leastRentShare*r.cost[offer]))
		}
		scale := r.cost[offer] / lo.Sum(rate)
		for dim := range rate {
			rate[dim] *= scale
		}
	}
}
