package solver

import (
	"slices"

	"github.com/nodepack/nodepack/internal/bitset"
)

// A class is a [Class] with some of its preferences dropped and the rest taken as required.
type class struct {
	*Class
	// root indexes the problem's classes. id is distinct for each step down their preferences too.
	root, id int
	// rank numbers the priorities from the highest down.
	rank          int
	kept, dropped []int
	// heedless pods also ignore the preferences that other pods have about them.
	heedless    bool
	owns, feeds []int
	// zonal lists the owned and fed counters that span nodes.
	zonal []int
	// clings is set if the pods take part in affinity within a node.
	clings bool
	// item is one pod, tied to nothing.
	item *item
	next *class
	// cells is set on first use.
	cells []cell
}

func (m *model) newClass(root, rank int, dropped []int, heedless bool) *class {
	c := &class{Class: &m.Classes[root], root: root, id: m.classCount, rank: rank, dropped: dropped, heedless: heedless}
	m.classCount++
	c.owns, c.feeds = c.Owns, c.Feeds
	if len(dropped) > 0 || heedless {
		// A pod that gives up a rule about its own kind must not be held back by its siblings' copy of it.
		c.feeds = slices.DeleteFunc(slices.Clone(c.Feeds), func(k int) bool {
			return m.Counters[k].Soft && (heedless || slices.ContainsFunc(dropped, func(p int) bool { return c.Preferences[p].Counter == k }))
		})
	}
	c.item = m.newItem(c, c.Allowed)
	for p, preference := range c.Preferences {
		if slices.Contains(dropped, p) || !preference.Allowed.Meets(c.item.allowed) {
			continue
		}
		c.kept = append(c.kept, p)
		if preference.Counter != NoCounter && !slices.Contains(c.owns, preference.Counter) {
			c.owns = append(slices.Clip(c.owns), preference.Counter)
		}
		c.item.allowed.Keep(preference.Allowed)
		c.item.reach = c.item.reach.And(preference.Allowed)
	}
	if len(c.owns) > len(c.Owns) {
		c.item = m.newItem(c, c.item.reach)
	}
	for _, k := range slices.Concat(c.owns, c.feeds) {
		if !m.perNode(k) && !slices.Contains(c.zonal, k) {
			c.zonal = append(c.zonal, k)
		}
		c.clings = c.clings || m.perNode(k) && m.Counters[k].Rule == Affinity
	}
	return c
}

// looser returns the class with its least important preference dropped, or nil if nothing is left to drop.
func (m *model) looser(c *class) *class {
	switch {
	case c.next != nil:
	case len(c.kept) > 0:
		c.next = m.newClass(c.root, c.rank, append(slices.Clip(c.dropped), c.kept[len(c.kept)-1]), false)
	case slices.ContainsFunc(c.feeds, func(k int) bool { return m.Counters[k].Soft }):
		c.next = m.newClass(c.root, c.rank, c.dropped, true)
	}
	return c.next
}

func (m *model) loosest(c *class) *class {
	for m.looser(c) != nil {
		c = c.next
	}
	return c
}

// An item is what the packing methods move: one pod of a class, or a bundle of pods that must share a node.
type item struct {
	// id indexes the items of one job.
	id    int
	class *class
	// parts is set in place of class for a bundle.
	parts []load
	size  []int64
	// allowed holds the shapes that can take the item alone. reach ignores its size, so many items share one.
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

func (m *model) newItem(c *class, reach bitset.Set) *item {
	it := &item{class: c, size: c.Size, shares: c.Shares, reach: reach}
	for r, amount := range c.Size {
		if amount > 0 && !it.reach.Within(m.supplied[r]) {
			it.reach = it.reach.And(m.supplied[r])
		}
	}
	for _, k := range c.feeds {
		it.touch(m, k, 1, false)
	}
	for _, k := range c.owns {
		it.touch(m, k, 0, true)
	}
	m.findAllowed(it)
	return it
}

// findAllowed keeps those shapes in the item's reach whose room, residents and options allow one copy.
func (m *model) findAllowed(it *item) {
	it.allowed = it.reach.Clone()
	var flexible map[int]bool
	for s := range it.allowed.All() {
		shape := &m.Shapes[s]
		if !fitsWithin(it.size, shape.Room) {
			it.allowed.Remove(s)
			continue
		}
		if market := shape.Market; market > 0 {
			if _, known := flexible[market]; !known {
				if flexible == nil {
					flexible = map[int]bool{}
				}
				flexible[market] = m.flexible(s, []load{{it, 1}}, it.size, m.Headroom)
			}
			if !flexible[market] {
				it.allowed.Remove(s)
			}
		}
		if len(it.shares) > 0 || len(it.touches) > 0 && m.guarded.Has(s) {
			m.scratch.open(s)
			if m.scratch.roomBesideSpread(it) == 0 {
				it.allowed.Remove(s)
			}
		}
	}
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

// within returns a copy of the item that may use only the given shapes.
func (it *item) within(shapes bitset.Set) *item {
	tied := *it
	if shapes != nil {
		tied.allowed, tied.reach = it.allowed.And(shapes), it.reach.And(shapes)
	}
	return &tied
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
	merged := plain[:0]
	for _, l := range plain {
		if last := len(merged) - 1; last >= 0 && merged[last].item == l.item {
			merged[last].n += l.n
		} else {
			merged = append(merged, l)
		}
	}
	return merged
}

// concessions counts the steps from the class as it was given.
func (c *class) concessions() int {
	if c.heedless {
		return len(c.dropped) + 1
	}
	return len(c.dropped)
}

// order is distinct for every class and every step down its preferences.
func (c *class) order() int { return c.root<<12 + c.concessions() }
