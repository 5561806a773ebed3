package solver

import (
	"slices"

	"github.com/nodepack/nodepack/internal/bitset"
)

// Admitting finds room for left-out pods by moving placed ones, with the pushes of squeeze.go. Placed pods are pinned
// to their cells, so moving them changes no count that spans nodes, and the census admits each newcomer to its cell.

// admit squeezes in pods that a settled plan leaves out, the most important first, and returns the better plan.
func (b *builder) admit(p *plan, work int) *plan {
	if len(p.left) == 0 || !b.squeezable() || b.stopped() {
		return p
	}
	nodes := b.withIdleNodes(p.nodes, p.left)
	present, free := bitset.New(len(b.Shapes)), b.freeOn(nodes)
	for _, nd := range nodes {
		present.Add(nd.shape)
	}
	hopeful := func(l load) bool {
		return !l.item.class.clings && l.item.allowed.Meets(present) && fitsWithin(l.item.size, free)
	}
	if !slices.ContainsFunc(p.left, hopeful) {
		return p
	}
	j, pinned := pin(b.model, p, false)
	left := smallestFirst(b.model, p.left)
	// Each pod may try any cell that admits it, and is tied to that cell while it is pushed around.
	tied := make([][]*item, len(left))
	for i, l := range left {
		switch c := l.item.class; {
		case !hopeful(l):
		case len(c.zonal) == 0:
			tied[i] = []*item{j.add(j.within(l.item, nil), l.n)}
		default:
			for _, cell := range c.cells {
				if l.item.allowed.Meets(cell.shapes) {
					tied[i] = append(tied[i], j.add(j.within(l.item, cell.shapes), l.n))
				}
			}
		}
	}
	s, admitted := newStock(b.model, j), false
	s.prices = newTerritory(b.model, j.items, fullReach).price(j.counts(), b.cost, b.Headroom, false)
	nodes = b.withIdleNodes(pinned, j.items)
	pushIn := func(it *item) bool {
		at := spot{-1, b.Shapes[it.allowed.First()].Site}
		if s.work >= work || b.stopped() || !j.census.admits(it.class, at) || !fitsWithin(it.size, free) {
			return false
		}
		q := s.newSqueeze(nodes)
		if q.queue = []*item{it}; !q.run((work - s.work) / 3) {
			return false
		}
		j.census.add(it.class, at, 1)
		nodes = q.result()
		free = b.freeOn(nodes)
		return true
	}
	for progress := true; progress; admitted = admitted || progress {
		progress = false
		for i := range left {
			for left[i].n > 0 && slices.ContainsFunc(tied[i], pushIn) {
				left[i].n, progress = left[i].n-1, true
			}
		}
	}
	if !admitted {
		return p
	}
	return b.judge.better(p, b.judge.settle(&plan{nodes: untiedNodes(nodes), left: left, lenient: p.lenient, patched: p.patched}))
}
