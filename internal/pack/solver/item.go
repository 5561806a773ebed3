package solver

import (
	"slices"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// An item is what the packing methods move: one pod of a class, or a bundle of pods that must share a node.
type item struct {
	// id indexes the items of one job.
	id    int
	class *class
	// parts is set in place of class for a bundle.
	parts []load
	size  []int64
	// allowed holds the shapes that can take the item alone. reach ignores its size, and both are shared.
	allowed, reach bitset.Set
	touches        []touch
	shares         []Share
	// quota, if set, caps the copies in each domain.
	quota *quota
}

// A touch is an item's part in one per-node counter.
type touch struct {
	counter, adds, max int
	owns               bool
}

// A load is a number of copies of an item.
type load struct {
	item *item
	n    int
}

func (it *item) touch(m *model, counter, adds int, owns bool) {
	if !m.perNode(counter) {
		return
	}
	i := slices.IndexFunc(it.touches, func(t touch) bool { return t.counter == counter })
	if i < 0 {
		i = len(it.touches)
		it.touches = append(it.touches, touch{counter: counter, max: m.Counters[counter].Max})
	}
	it.touches[i].adds += adds
	// A bin cannot judge affinity, which it only counts.
	it.touches[i].owns = it.touches[i].owns || owns && m.Counters[counter].Rule != Affinity
}

func (it *item) narrow(sets *setTable, shapes bitset.Set) {
	it.allowed, it.reach = sets.and(it.allowed, shapes), sets.and(it.reach, shapes)
}

// eachClass calls visit for the pods in the loads, with bundles opened.
func eachClass(loads []load, visit func(c *class, n int)) {
	for _, l := range loads {
		if l.item.class != nil {
			visit(l.item.class, l.n)
		}
		for _, part := range l.item.parts {
			visit(part.item.class, part.n*l.n)
		}
	}
}

func classCounts(loads []load) []Count {
	counts := make([]Count, 0, len(loads))
	eachClass(loads, func(c *class, n int) { counts = append(counts, Count{c.root, n}) })
	return counts
}

func podCount(loads []load) int {
	pods := 0
	eachClass(loads, func(_ *class, n int) { pods += n })
	return pods
}

// untied returns the loads as plain pods, in the order of their classes, each class once.
func untied(loads []load) []load {
	plain := make([]load, 0, len(loads))
	eachClass(loads, func(c *class, n int) {
		if n > 0 {
			plain = append(plain, load{c.item, n})
		}
	})
	slices.SortFunc(plain, func(a, b load) int { return a.item.class.order() - b.item.class.order() })
	return merged(plain)
}

// cut divides the loads after n copies.
func cut(loads []load, n int) (head, tail []load) {
	for _, l := range loads {
		taken := min(n, l.n)
		if n -= taken; taken > 0 {
			head = append(head, load{l.item, taken})
		}
		if taken < l.n {
			tail = append(tail, load{l.item, l.n - taken})
		}
	}
	return head, tail
}

// merged adds up neighbouring loads of one item, in place.
func merged(loads []load) []load {
	kept := loads[:0]
	for _, l := range loads {
		if last := len(kept) - 1; last >= 0 && kept[last].item == l.item {
			kept[last].n += l.n
		} else {
			kept = append(kept, l)
		}
	}
	return kept
}

// allowedToAny returns the shapes that can take one of the loads, of which there must be some.
func allowedToAny(loads []load) bitset.Set {
	shapes, seen := loads[0].item.allowed.Clone(), map[setID]bool{}
	for _, l := range loads[1:] {
		if id := idOf(l.item.allowed); !seen[id] {
			seen[id] = true
			shapes.Merge(l.item.allowed)
		}
	}
	return shapes
}

func indexOf(loads []load, it *item) int {
	return slices.IndexFunc(loads, func(l load) bool { return l.item == it })
}
