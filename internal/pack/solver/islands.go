package solver

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// Pods that can share no node, limit or counter do not affect each other. Each such group is an island: a problem of its
// own, solved as if it were alone. Every term of a score is a sum over islands, so the best plans add up to the best
// plan, and the bounds to a bound.

// An island is a part of a problem. classes and shapes give the index that each of its own has in the whole.
type island struct {
	*Problem
	classes, shapes []int
}

// A linker joins the things that bear on each other. It numbers classes, shapes, counters, limits and layouts in a row.
type linker struct {
	p                             *Problem
	parent                        []int
	shape, counter, limit, layout int
}

func (l *linker) root(i int) int {
	for l.parent[i] != i {
		l.parent[i] = l.parent[l.parent[i]]
		i = l.parent[i]
	}
	return i
}

// join keeps the lower root, so that whatever is joined to a class has a class as its root.
func (l *linker) join(a, b int) {
	a, b = l.root(a), l.root(b)
	l.parent[max(a, b)] = min(a, b)
}

// split returns the islands that have somewhere to put a pod. With leniently set, they stay independent even if a spread
// is read as Kubernetes does, where any new node may bring a domain.
func split(p *Problem, leniently bool) []*island {
	l := &linker{p: p, shape: len(p.Classes)}
	l.counter = l.shape + len(p.Shapes)
	l.limit = l.counter + len(p.Counters)
	l.layout = l.limit + len(p.Headroom)
	l.parent = lo.Range(l.layout + len(p.Layouts))
	l.linkClasses()
	l.linkOffers()
	l.linkSpreads(leniently)
	var islands []*island
	byRoot := make([]*island, len(p.Classes))
	for s := range p.Shapes {
		if root := l.root(l.shape + s); root < len(p.Classes) {
			if byRoot[root] == nil {
				byRoot[root] = &island{}
				islands = append(islands, byRoot[root])
			}
			byRoot[root].shapes = append(byRoot[root].shapes, s)
		}
	}
	if len(islands) == 1 {
		return []*island{{p, lo.Range(len(p.Classes)), lo.Range(len(p.Shapes))}}
	}
	cutOut(p, islands, func(class int) *island { return byRoot[l.root(class)] })
	return islands
}

func (l *linker) linkClasses() {
	// joined holds, for each word of a set, some shapes that are joined already, so that a class costs its words and not its shapes.
	joined := bitset.New(len(l.p.Shapes))
	for c := range l.p.Classes {
		class := &l.p.Classes[c]
		for i, word := range class.Allowed {
			pending := word
			if common := word & joined[i]; common != 0 {
				pending, word = word&^common|common&-common, word|joined[i]
			}
			for ; pending != 0; pending &= pending - 1 {
				l.join(c, l.shape+64*i+bits.TrailingZeros64(pending))
			}
			joined[i] = cmp.Or(word, joined[i])
		}
		for _, k := range class.counters() {
			l.join(c, l.counter+k)
		}
	}
	for k, counter := range l.p.Counters {
		for _, sibling := range counter.Siblings {
			l.join(l.counter+k, l.counter+sibling)
		}
	}
}

// counters lists all that the class has to do with, some perhaps twice.
func (c *Class) counters() []int {
	counters := slices.Concat(c.Owns, c.Feeds)
	for _, share := range c.Shares {
		counters = append(counters, share.Counter)
	}
	for _, preference := range c.Preferences {
		if preference.Counter != NoCounter {
			counters = append(counters, preference.Counter)
		}
	}
	return counters
}

func (l *linker) linkOffers() {
	for s, shape := range l.p.Shapes[:l.p.Offers] {
		for _, charge := range shape.Charges {
			l.join(l.shape+s, l.limit+charge.Limit)
		}
		// A node's options may take from any limit.
		for limit := 0; shape.Market > 0 && limit < len(l.p.Headroom); limit++ {
			l.join(l.shape+s, l.limit+limit)
		}
		// A new node's daemons count beyond that node, except towards a cap on it.
		for _, resident := range shape.Residents {
			if !l.p.perNode(resident.Of) || l.p.Counters[resident.Of].Rule != Cap {
				l.join(l.shape+s, l.counter+resident.Of)
			}
		}
	}
}

// linkSpreads joins each spread to the offers that would bring it a domain that it does not count anyway.
func (l *linker) linkSpreads(leniently bool) {
	type reading struct {
		layout  int
		lenient bool
	}
	swayed := map[reading]bool{}
	for k, counter := range l.p.Counters {
		if counter.Rule != Spread {
			continue
		}
		r, layout := reading{counter.Layout, leniently && !counter.Soft}, &l.p.Layouts[counter.Layout]
		if _, known := swayed[r]; !known {
			swayed[r] = false
			for s, shape := range l.p.Shapes[:l.p.Offers] {
				if d := layout.Domain[shape.Site]; d >= 0 && (r.lenient || !layout.PerNode && !layout.Offered[d]) {
					swayed[r] = true
					l.join(l.layout+r.layout, l.shape+s)
				}
			}
		}
		if swayed[r] {
			l.join(l.counter+k, l.layout+r.layout)
		}
	}
}
