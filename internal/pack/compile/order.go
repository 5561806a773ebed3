package compile

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// The solver breaks ties and draws its random numbers by position. So that renaming a workload cannot change a plan,
// classes, counters and layouts are numbered by what they are. Names order only those that nothing else tells apart.

// A digest is a hash that is the same in every run. The sum of several stands for them in any order.
type digest uint64

func digestOf[T ~int | ~int32 | ~int64 | ~uint64 | ~byte](values ...T) digest {
	d := digest(len(values))
	for _, value := range values {
		d = (d + digest(value) + 1) * 0x9e3779b97f4a7c15
		d ^= d >> 29
	}
	return d
}

// A link joins a class and a counter.
type link struct {
	class, counter int
	// role tells owning from feeding, sharing and each rank of wish.
	role digest
}

// A ruleGraph is the classes and counters, each with a digest of itself and of what it is linked to.
type ruleGraph struct {
	classes, counters []digest
	links             []link
}

// orderByContent renumbers the classes, counters and layouts.
func (b *rulebook) orderByContent() {
	g := b.ruleGraph()
	g.refine()
	classes, counters := g.walk(func(i, j int) int {
		first, second := &b.classes[i], &b.classes[j]
		// Sizes go before digests, so that a small change to a request leaves most classes where they were.
		return cmp.Or(slices.Compare(second.Size, first.Size), cmp.Compare(g.classes[i], g.classes[j]))
	})
	b.classes = inOrder(b.classes, classes)
	b.renumberCounters(counters)
	b.renumberLayouts()
}

func (b *rulebook) ruleGraph() *ruleGraph {
	g := &ruleGraph{classes: make([]digest, len(b.classes)), counters: b.counterDigests()}
	masks := lo.Map(b.masks, func(mask bitset.Set, _ int) digest { return digestOf(mask...) })
	const owns, feeds, shares, firstWish = 0, 1, 2, 3
	for i := range b.classes {
		cl := &b.classes[i]
		g.classes[i] = digestOf(digest(cl.Count), digest(cl.Priority), digestOf(cl.Size...), masks[cl.mask])
		for _, k := range cl.Owns {
			g.links = append(g.links, link{i, k, owns})
		}
		for _, k := range cl.Feeds {
			g.links = append(g.links, link{i, k, feeds})
		}
		for _, share := range cl.Shares {
			g.links = append(g.links, link{i, share.Counter, digestOf(shares, int64(share.Dim), share.Amount)})
		}
		for rank, w := range cl.wishes {
			g.classes[i] = digestOf(g.classes[i], masks[w.mask])
			if w.counter != solver.NoCounter {
				g.links = append(g.links, link{i, w.counter, digest(firstWish + rank)})
			}
		}
	}
	return g
}

// counterDigests covers each counter's rule, its layout, and the bound and DaemonSet pods that feed it.
func (b *rulebook) counterDigests() []digest {
	if len(b.counters.list) == 0 {
		return nil
	}
	layouts := lo.Map(b.layouts.list, func(l layout, _ int) digest {
		offered := lo.Map(l.offered, func(is bool, _ int) int { return oneIf(is) })
		return digestOf(digestOf([]byte(l.key)...), digestOf(l.eligible...), digestOf(offered...))
	})
	digests := lo.Map(b.counters.list, func(k counter, _ int) digest {
		return digestOf(layouts[k.layout], digestOf(int(k.rule), k.max, k.minDomains, oneIf(k.soft), len(k.siblingIDs)))
	})
	var feeds []int
	feed := func(o *occupants, who digest) {
		feeds = b.counters.appendFeeds(feeds[:0], o.marks)
		for _, k := range feeds {
			digests[k] += who
		}
	}
	for i, n := range b.request.nodes {
		feed(&n.occupants, digestOf(i))
	}
	for _, d := range b.request.daemons {
		feed(&d.occupants, digestOf(d.used...))
	}
	return digests
}

// refine mixes each digest with those of its neighbours, as in colour refinement.
func (g *ruleGraph) refine() {
	// Each round sees one workload further along a chain of rules, and real chains are short.
	const rounds = 8
	for range rounds {
		for _, l := range g.links {
			g.counters[l.counter] += digestOf(l.role, g.classes[l.class])
		}
		for _, l := range g.links {
			g.classes[l.class] += digestOf(l.role, g.counters[l.counter])
		}
	}
}

// walk lists the classes and counters breadth first. Two copies of one application have equal digests,
// and a sort could pair their parts in either way. A walk keeps each copy together.
func (g *ruleGraph) walk(compareClasses func(i, j int) int) (classes, counters []int) {
	roots := lo.Range(len(g.classes))
	slices.SortFunc(roots, func(i, j int) int { return cmp.Or(compareClasses(i, j), i-j) })
	rank := positions(roots)
	slices.SortFunc(g.links, func(a, b link) int {
		return cmp.Or(rank[a.class]-rank[b.class], cmp.Compare(g.counters[a.counter], g.counters[b.counter]), a.counter-b.counter)
	})
	countersOf, classesOf := make([][]int, len(g.classes)), make([][]int, len(g.counters))
	for _, l := range g.links {
		countersOf[l.class] = append(countersOf[l.class], l.counter)
		classesOf[l.counter] = append(classesOf[l.counter], l.class)
	}
	seenClasses, seenCounters := bitset.New(len(g.classes)), bitset.New(len(g.counters))
	for _, root := range roots {
		next := len(classes)
		for classes = appendUnseen(classes, seenClasses, root); next < len(classes); next++ {
			known := len(counters)
			counters = appendUnseen(counters, seenCounters, countersOf[classes[next]]...)
			for _, k := range counters[known:] {
				classes = appendUnseen(classes, seenClasses, classesOf[k]...)
			}
		}
	}
	return classes, appendUnseen(counters, seenCounters, lo.Range(len(g.counters))...)
}

func (b *rulebook) renumberCounters(order []int) {
	position := positions(order)
	renumbered := func(ids []int) []int { return lo.Map(ids, func(k, _ int) int { return position[k] }) }
	b.counters.list = inOrder(b.counters.list, order)
	for k := range b.counters.list {
		b.counters.list[k].siblingIDs = renumbered(b.counters.list[k].siblingIDs)
	}
	for m, fed := range b.counters.fedBy {
		b.counters.fedBy[m] = renumbered(fed)
	}
	for i := range b.classes {
		cl := &b.classes[i]
		cl.Owns, cl.Feeds = renumbered(cl.Owns), renumbered(cl.Feeds)
		slices.Sort(cl.Owns)
		slices.Sort(cl.Feeds)
		for j, share := range cl.Shares {
			cl.Shares[j].Counter = position[share.Counter]
		}
		for j, w := range cl.wishes {
			if w.counter != solver.NoCounter {
				cl.wishes[j].counter = position[w.counter]
			}
		}
	}
}

// renumberLayouts orders the layouts by their first counter, and indexes the counters anew, as their keys name layouts.
func (b *rulebook) renumberLayouts() {
	ls, seen := &b.layouts, bitset.New(len(b.layouts.list))
	var order []int
	for k := range b.counters.list {
		order = appendUnseen(order, seen, b.counters.list[k].layout)
	}
	order = appendUnseen(order, seen, lo.Range(len(ls.list))...)
	position := positions(order)
	ls.list = inOrder(ls.list, order)
	for _, index := range [...]map[string]int{ls.index, ls.asked} {
		for key, l := range index {
			index[key] = position[l]
		}
	}
	clear(b.counters.index)
	for k := range b.counters.list {
		key := &b.counters.list[k].counterKey
		key.layout = position[key.layout]
		b.counters.index[*key] = k
	}
}

func appendUnseen(list []int, seen bitset.Set, ids ...int) []int {
	for _, id := range ids {
		if !seen.Has(id) {
			seen.Add(id)
			list = append(list, id)
		}
	}
	return list
}

func inOrder[T any](list []T, order []int) []T {
	return lo.Map(order, func(i, _ int) T { return list[i] })
}

// positions inverts an order.
func positions(order []int) []int {
	position := make([]int, len(order))
	for i, id := range order {
		position[id] = i
	}
	return position
}
