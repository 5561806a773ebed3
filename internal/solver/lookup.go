package solver

import (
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

// haveRoom reports whether the nodes together have that much free.
func (p *Problem) haveRoom(nodes []node, size []int64) bool {
	for r, amount := range size {
		for i := 0; i < len(nodes) && amount > 0; i++ {
			amount -= p.Shapes[nodes[i].shape].Room[r] - nodes[i].used[r]
		}
		if amount > 0 {
			return false
		}
	}
	return true
}

func fitsWithin(size, room []int64) bool {
	for r, amount := range size {
		if amount > room[r] {
			return false
		}
	}
	return true
}
