package solver

import (
	"math"
	"slices"

	"github.com/samber/lo"
)

// These are the questions about nodes and counters that the problem answers by itself.

func (p *Problem) isOffer(shape int) bool { return shape < p.Offers }

func (p *Problem) perNode(counter int) bool { return p.Layouts[p.Counters[counter].Layout].PerNode }

// clings reports whether a counter is an affinity within a node.
func (p *Problem) clings(counter int) bool {
	return p.perNode(counter) && p.Counters[counter].Rule == Affinity
}

func (p *Problem) hasResident(shape, counter int) bool {
	return slices.ContainsFunc(p.Shapes[shape].Residents, func(r Count) bool { return r.Of == counter })
}

// spotOf returns the spot of a plan's i-th node.
func (p *Problem) spotOf(shape, i int) spot {
	if p.isOffer(shape) {
		return spot{len(p.Shapes) + i, p.Shapes[shape].Site}
	}
	return spot{shape, p.Shapes[shape].Site}
}

func (p *Problem) prices() []float64 {
	prices := make([]float64, len(p.Shapes))
	for s := range p.Offers {
		prices[s] = p.Shapes[s].Price
	}
	return prices
}

func (p *Problem) newAndExisting(nodes []node) (fresh, existing []node) {
	return lo.FilterReject(nodes, func(nd node, _ int) bool { return p.isOffer(nd.shape) })
}

// flexible reports whether a node would have enough options. The budget is that without the node.
func (p *Problem) flexible(shape int, loads []load, used []int64, b budget) bool {
	return p.Shapes[shape].Market == 0 || p.Flexible(shape, classCounts(loads), used, b)
}

// spares reports whether a node has that much left.
func (p *Problem) spares(n *node, size []int64) bool {
	room := p.Shapes[n.shape].Room
	for r, amount := range size {
		if amount > room[r]-n.used[r] {
			return false
		}
	}
	return true
}

// freeOn returns the room that the nodes have left together.
func (p *Problem) freeOn(nodes []node) []int64 {
	free := make([]int64, len(p.Classes[0].Size))
	for _, nd := range nodes {
		for r, room := range p.Shapes[nd.shape].Room {
			free[r] = min(free[r]+room-nd.used[r], math.MaxInt64/2)
		}
	}
	return free
}

func fitsWithin(size, room []int64) bool {
	for r, amount := range size {
		if amount > room[r] {
			return false
		}
	}
	return true
}
