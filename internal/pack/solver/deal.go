package solver

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// Dealing gives each pod with a rule that spans nodes a cell, by the true rules, before any node is chosen. Within its
// cell a pod can go anywhere without changing such a count, so the packing methods need not know those rules.

// A hand is the pods of one class as they are dealt out to cells.
type hand struct {
	class *class
	seats []seat
	left  int
	// dealt counts the pods in each cell.
	dealt []int
}

// A seat is a cell that can take pods of a class.
type seat struct {
	cell int
	// free estimates how many of the hand fit without a new node.
	free int
	// tier and price describe the best offer. tier is len(m.tiers) where nothing can be bought.
	tier  int
	price float64
}

// deal gives each pod a cell, one pod at a time and by the true rules, before any node is chosen.
// It returns the pods as a job, and those that no cell admits.
func deal(m *model, base *plan, pods []load) (*job, []load) {
	census := fullCensus(m, base)
	j := newJob(m, census, census.hazards(pods, false), slices.Concat(pods, m.roster.placedPods(base.nodes)))
	j.affordable = m.sets.shared(m.affordable(m.budgetAfter(base.nodes)))
	zonal, free := lo.FilterReject(pods, func(l load, _ int) bool { return len(l.item.class.zonal) > 0 })
	for _, l := range free {
		j.add(j.clearOfHazards(j.within(l.item, nil)), l.n)
	}
	if len(zonal) == 0 {
		return j, nil
	}
	d := &dealer{m: m, census: census, nodes: m.withIdleNodes(base.nodes, zonal)}
	d.vacancies = newVacancies(m, d.nodes)
	d.crowd = make([]int, len(zonal[0].item.class.bySite))
	hands := lo.Map(zonal, func(l load, _ int) *hand {
		return d.newHand(l, m.sets.and(j.clearOfHazards(j.within(l.item, nil)).allowed, j.affordable))
	})
	// Pods with no choice go first, so that those with one can make up for them.
	slices.SortStableFunc(hands, func(a, b *hand) int {
		return cmp.Or(a.class.rank-b.class.rank, len(a.seats)-len(b.seats), len(a.class.owns)-len(b.class.owns))
	})
	for live := slices.Clone(hands); d.round(live); {
		live = slices.DeleteFunc(live, func(h *hand) bool { return h.left == 0 })
	}
	var left []load
	for _, h := range hands {
		j.tie(h.class, h.dealt, true)
		if h.left > 0 {
			left = append(left, load{h.class.item, h.left})
		}
	}
	return j, left
}

// newHand finds the seats of some pods, given the offers that they may take.
func (d *dealer) newHand(l load, offers bitset.Set) *hand {
	m, c := d.m, l.item.class
	h := &hand{class: c, left: l.n, dealt: make([]int, len(c.cells)), seats: make([]seat, 0, len(c.cells))}
	free := make([]int, len(c.cells))
	for _, shelf := range d.vacancies.shelves {
		cell := c.bySite[shelf.site]
		if free[cell] >= l.n || !l.item.allowed.Meets(shelf.shapes) {
			continue
		}
		for i := range shelf.fitting(c.Size) {
			if !l.item.allowed.Has(d.nodes[i].shape) {
				continue
			}
			m.scratch.resume(&d.nodes[i])
			if free[cell] += m.scratch.room(l.item); free[cell] >= l.n {
				break
			}
		}
	}
	for i, cell := range c.cells {
		here := m.sets.and(offers, cell.shapes)
		s := seat{cell: i, free: free[i], tier: m.topTier(here), price: math.Inf(1)}
		if s.tier < len(m.tiers) {
			s.price = m.cost[m.sets.and(here, m.tiers[s.tier]).First()]
		} else if s.free == 0 {
			continue
		}
		h.seats = append(h.seats, s)
	}
	return h
}

// room returns how many of the pods left the seat takes without a new node.
func (h *hand) room(s *seat) int { return min(max(s.free, 0), h.left) }

type dealer struct {
	m      *model
	census *census
	// crowd counts the pods dealt to each site.
	crowd []int
	// nodes are those that are there already.
	nodes     []node
	vacancies *vacancies
}

// round deals all that can be dealt at present, and reports whether that was anything.
func (d *dealer) round(hands []*hand) bool {
	progress := false
	for _, h := range hands {
		for h.left > 0 {
			s := d.choose(h)
			if s == nil {
				break
			}
			site := h.class.cells[s.cell].site
			if h.dealt[s.cell] == 0 {
				d.census.addSite(site, 1)
			}
			d.census.add(h.class, spot{-1, site}, 1)
			d.crowd[site]++
			h.dealt[s.cell]++
			h.left--
			s.free--
			progress = true
		}
	}
	return progress
}

// choose returns the admitted seat that keeps spreads level, then the one with room, the heaviest, the cheapest, the emptiest.
func (d *dealer) choose(h *hand) *seat {
	var best *seat
	bestSkew := 0
	for i := range h.seats {
		s := &h.seats[i]
		at := spot{-1, h.class.cells[s.cell].site}
		if s.free <= 0 && s.tier == len(d.m.tiers) || !d.census.admits(h.class, at) {
			continue
		}
		skew := d.census.skew(h.class, at)
		order := -1
		if best != nil {
			order = cmp.Or(skew-bestSkew, h.room(best)-h.room(s), s.tier-best.tier, cmp.Compare(s.price, best.price))
		}
		if order < 0 || order == 0 && d.crowd[at.site] < d.crowd[h.class.cells[best.cell].site] {
			best, bestSkew = s, skew
		}
	}
	return best
}
