package solver

import (
	"slices"

	"github.com/samber/lo"
)

// A placing is the search for places for the pods of one class.
type placing struct {
	*inserter
	class *class
	left  int
	// roomy lists the nodes found so far that may take a pod as they are, and cramped those that would have to grow.
	roomy, cramped []int
	// cursors holds how far each shelf has been searched.
	cursors []int
}

// place returns how many of the pods it placed.
func (in *inserter) place(l load) int {
	c := l.item.class
	p := &placing{inserter: in, class: c, left: l.n}
	candidates, confined := in.partnersOf(c)
	if !confined {
		p.cursors = make([]int, len(in.vacancies.shelves))
	}
	for _, i := range candidates {
		if nd := &in.nodes[i]; l.item.allowed.Has(nd.shape) && in.m.spares(nd, c.Size) {
			p.roomy = append(p.roomy, i)
		} else {
			p.cramped = append(p.cramped, i)
		}
	}
	p.roomiestFirst()
	put := func(i int) bool { return in.put(c, i, in.nodes[i].shape) }
	grow := func(i int) bool { return in.grow(c, i) }
	for listed := confined; p.left > 0 && !in.m.stopped(); {
		if in.ownNodes && in.leads(c) && p.buy() || p.sweep(&p.roomy, put, &p.cramped) || p.findMore() {
			continue
		}
		if !listed && in.growthSteps > 0 {
			listed, p.cramped = true, slices.Clone(in.bought)
			in.growthSteps -= len(in.bought)
		}
		if !p.sweep(&p.cramped, grow, new([]int)) && !p.buy() {
			break
		}
	}
	return l.n - p.left
}

// partnersOf returns the only nodes that can take a class, if it must join pods that are on some node already.
func (in *inserter) partnersOf(c *class) (nodes []int, confined bool) {
	for _, k := range c.owns {
		if in.m.clings(k) && (feeding(c, k) == 0 || in.census.partners(k) > 0) && !in.m.daemonFed[k] {
			for at := range in.census.tallies[k].byNode {
				if i, listed := in.indexAt[at]; listed {
					nodes = append(nodes, i)
				}
			}
			slices.Sort(nodes)
			return nodes, true
		}
	}
	return nil, false
}

// findMore lists some more nodes with room from each site that admits the class, and reports whether there were any.
func (p *placing) findMore() bool {
	c, known := p.class, len(p.roomy)
	for s := range p.cursors {
		shelf, leaf := p.vacancies.shelves[s], &p.cursors[s]
		if !c.item.allowed.Meets(shelf.shapes) || !c.clings && !p.census.admits(c, spot{-1, shelf.site}) {
			continue
		}
		for wanted := p.left + lo.Ternary(c.clings, groupChoices, 0); wanted > 0; *leaf++ {
			if *leaf = shelf.next(*leaf, c.Size); *leaf == len(shelf.nodes) {
				break
			}
			if i := shelf.nodes[*leaf]; c.item.allowed.Has(p.nodes[i].shape) {
				p.roomy, wanted = append(p.roomy, i), wanted-1
			}
		}
	}
	slices.Sort(p.roomy[known:])
	p.roomiestFirst()
	return len(p.roomy) > known
}

// sweep tries to put one pod on each node, and reports whether any took one. Those that refuse go to the other list.
func (p *placing) sweep(nodes *[]int, put func(i int) bool, refused *[]int) bool {
	before, kept := p.left, (*nodes)[:0]
	for _, i := range *nodes {
		if p.left > 0 && p.census.admits(p.class, p.m.spotOf(p.nodes[i].shape, i)) {
			if !put(i) {
				*refused = append(*refused, i)
				continue
			}
			p.left--
		}
		kept = append(kept, i)
	}
	*nodes = kept
	return p.left < before
}

func (p *placing) buy() bool {
	if !p.buyFor(p.class) {
		return false
	}
	p.left--
	p.roomy = append(p.roomy, len(p.nodes)-1)
	return true
}

// roomiestFirst orders the nodes so that a group starts where most of it fits.
func (p *placing) roomiestFirst() {
	if !p.class.clings {
		return
	}
	room := make(map[int]int, len(p.roomy))
	for _, i := range p.roomy {
		p.bin.resume(&p.nodes[i])
		room[i] = p.bin.room(p.class.item)
	}
	slices.SortStableFunc(p.roomy, func(a, b int) int { return room[b] - room[a] })
}
