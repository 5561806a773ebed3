package solver

import (
	"slices"

	"github.com/samber/lo"
)

// A class is a [Class] with some of its preferences dropped and the rest taken as required.
type class struct {
	*Class
	roster *roster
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
	// division is set if zonal has any.
	*division
}

// looser returns the class with its least important preference dropped, or nil if nothing is left to drop.
func (c *class) looser() *class {
	switch {
	case c.next != nil:
	case len(c.kept) > 0:
		c.next = c.roster.newClass(c.root, c.rank, append(slices.Clip(c.dropped), c.kept[len(c.kept)-1]), false)
	case slices.ContainsFunc(c.feeds, func(k int) bool { return c.roster.m.Counters[k].Soft }):
		c.next = c.roster.newClass(c.root, c.rank, c.dropped, true)
	}
	return c.next
}

func (c *class) loosest() *class {
	for c.looser() != nil {
		c = c.next
	}
	return c
}

// concessions counts the steps from the class as it was given.
func (c *class) concessions() int { return len(c.dropped) + lo.Ternary(c.heedless, 1, 0) }

// order is distinct for every class and every step down its preferences.
func (c *class) order() int { return c.root<<12 + c.concessions() }
