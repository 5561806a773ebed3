package solver

import (
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/bitset"
)

// A roster makes the classes and their looser variants, and works out where each may go.
type roster struct {
	m *model
	// classes holds the problem's classes with all their preferences. made counts the variants too.
	classes []*class
	made    int
	// ranks is the number of distinct priorities.
	ranks     int
	divisions map[string]*division
}

func newRoster(m *model) *roster {
	r := &roster{m: m, divisions: map[string]*division{}}
	var rankOf []int
	rankOf, r.ranks = fallingRanks(lo.Map(m.Classes, func(c Class, _ int) int32 { return c.Priority }))
	for root, rank := range rankOf {
		r.classes = append(r.classes, r.newClass(root, rank, nil, false))
	}
	return r
}

func (r *roster) newClass(root, rank int, dropped []int, heedless bool) *class {
	m := r.m
	c := &class{Class: &m.Classes[root], roster: r, root: root, id: r.made, rank: rank, dropped: dropped, heedless: heedless}
	r.made++
	c.owns, c.feeds = c.Owns, c.Feeds
	if len(dropped) > 0 || heedless {
		// A pod that gives up a rule about its own kind must not be held back by its siblings' copy of it.
		c.feeds = slices.DeleteFunc(slices.Clone(c.Feeds), func(k int) bool {
			givenUp := slices.ContainsFunc(dropped, func(p int) bool { return c.Preferences[p].Counter == k })
			return m.Counters[k].Soft && (heedless || givenUp)
		})
	}
	c.item = newItem(m, c, c.Allowed)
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
		c.item = newItem(m, c, c.item.reach)
	}
	for _, k := range slices.Concat(c.owns, c.feeds) {
		if !m.perNode(k) && !slices.Contains(c.zonal, k) {
			c.zonal = append(c.zonal, k)
		}
		c.clings = c.clings || m.clings(k)
	}
	if len(c.zonal) > 0 {
		c.division = r.divide(c.zonal)
	}
	return c
}

func newItem(m *model, c *class, reach bitset.Set) *item {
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
	it.findAllowed(m)
	return it
}

// findAllowed keeps those shapes in the item's reach whose room, residents and options allow one copy.
func (it *item) findAllowed(m *model) {
	it.allowed = it.reach.Clone()
	flexible := map[int]bool{}
	for s := range it.allowed.All() {
		shape := &m.Shapes[s]
		if !fitsWithin(it.size, shape.Room) {
			it.allowed.Remove(s)
			continue
		}
		if market := shape.Market; market > 0 {
			if _, known := flexible[market]; !known {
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

// placedPods returns the nodes' plain loads, summed by class.
func (r *roster) placedPods(nodes []node) []load {
	counts, distinct := make([]int, r.made), 0
	for _, n := range nodes {
		for _, l := range n.loads {
			distinct += 1 - min(1, counts[l.item.class.id])
			counts[l.item.class.id] += l.n
		}
	}
	pods := make([]load, 0, distinct)
	for _, c := range r.classes {
		for ; c != nil; c = c.next {
			if counts[c.id] > 0 {
				pods = append(pods, load{c.item, counts[c.id]})
			}
		}
	}
	return pods
}
