package solver

import (
	"slices"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// Admitting finds room for left-out pods by moving placed ones, by squeezing. Placed pods are pinned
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
	nodes = b.withIdleNodes(pinned, j.items)
	pushIn := func(it *item) bool {
		at := spot{-1, b.Shapes[it.allowed.First()].Site}
		if s.work >= work || b.stopped() || !j.census.admits(it.class, at) || !fitsWithin(it.size, free) {
			return false
		}
		fuller := s.squeezeIn(nodes, []load{{it, 1}}, (work-s.work)/3)
		if fuller == nil {
			return false
		}
		j.census.add(it.class, at, 1)
		nodes, free = fuller, b.freeOn(fuller)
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
