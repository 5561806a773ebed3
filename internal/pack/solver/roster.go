package solver

import (
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// A roster makes the classes and their looser variants, and works out where each may go.
type roster struct {
	m     *model
	sieve *sieve
	// classes holds the problem's classes with all their preferences. made counts the variants too.
	classes []*class
	made    int
	// ranks is the number of distinct priorities.
	ranks     int
	divisions map[string]*division
}

func newRoster(m *model) *roster {
	r := &roster{m: m, sieve: newSieve(m), divisions: map[string]*division{}}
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
	c.item = r.newItem(c, c.Allowed)
	for p, preference := range c.Preferences {
		if slices.Contains(dropped, p) || !preference.Allowed.Meets(c.item.allowed) {
			continue
		}
		c.kept = append(c.kept, p)
		if preference.Counter != NoCounter && !slices.Contains(c.owns, preference.Counter) {
			c.owns = append(slices.Clip(c.owns), preference.Counter)
		}
		c.item.narrow(m.sets, preference.Allowed)
	}
	if len(c.owns) > len(c.Owns) {
		c.item = r.newItem(c, c.item.reach)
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

func (r *roster) newItem(c *class, reach bitset.Set) *item {
	m := r.m
	it := &item{class: c, size: c.Size, shares: c.Shares, reach: reach}
	for dim, amount := range c.Size {
		if amount > 0 {
			it.reach = m.sets.and(it.reach, m.supplied[dim])
		}
	}
	for _, k := range c.feeds {
		it.touch(m, k, 1, false)
	}
	for _, k := range c.owns {
		it.touch(m, k, 0, true)
	}
	it.allowed = r.sieve.allowed(it)
	return it
}

// everyone returns all the problem's pods, with all their preferences.
func (r *roster) everyone() []load {
	return lo.Map(r.classes, func(c *class, _ int) load { return load{c.item, c.Count} })
}
