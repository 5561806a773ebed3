package compile

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/pack/solver"
)

// chooseZones moves each new node to the zone with the least capacity so far, where that changes nothing else.
// Nodes that no count by domain depends on go last, largest first, to even out the rest.
func (s *seating) chooseZones() {
	if len(s.hosts) == s.existing() {
		return
	}
	m := s.c.market
	zoneLoad, peopled := m.targets.zoneLoads(), map[int]bool{}
	settle := func(h *host, sites map[int]bool) {
		s.withCargo(h, func(load *cargo, headroom []int64) {
			load.sites = sites
			load.moveToEmptiestZone(zoneLoad, headroom)
			h.target = load.offer
		})
		peopled[m.kind(h.target).site] = true
	}
	var free []*host
	for i := range s.hosts {
		switch h := &s.hosts[i]; {
		case i < s.existing():
			peopled[s.c.problem.Shapes[h.Shape].Site] = true
		case len(s.c.problem.Layouts) > 0 && s.countsOnlyByNode(h):
			free = append(free, h)
		default:
			settle(h, nil)
		}
	}
	slices.SortStableFunc(free, func(a, b *host) int {
		return cmp.Compare(m.table.offers[b.target].price, m.table.offers[a.target].price)
	})
	for _, h := range free {
		// The domains that have nodes must stay the same, since spread is measured against them.
		from := m.kind(h.target).site
		if !peopled[from] {
			settle(h, nil)
			continue
		}
		settle(h, lo.PickBy(peopled, func(site int, _ bool) bool {
			return !slices.ContainsFunc(s.c.problem.Layouts, func(l solver.Layout) bool { return l.PerNode && l.Domain[site] != l.Domain[from] })
		}))
	}
}

// countsOnlyByNode reports whether all counters that a new node's pods own or feed take each node alone.
func (s *seating) countsOnlyByNode(h *host) bool {
	m := s.c.market
	for _, count := range h.Pods {
		cl := &m.classes[count.Of]
		if !lo.EveryBy(cl.Owns, m.perNode) || !lo.EveryBy(cl.Feeds, m.perNode) ||
			slices.ContainsFunc(cl.wishes, func(w wish) bool { return w.counter != solver.NoCounter && !m.perNode(w.counter) }) {
			return false
		}
	}
	return lo.EveryBy(m.kind(h.target).residents, func(resident solver.Count) bool { return m.perNode(resident.Of) })
}

// moveToEmptiestZone picks the twin whose zone has the least capacity so far.
func (load *cargo) moveToEmptiestZone(zoneLoad map[string]int64, headroom []int64) {
	table := load.market.table
	zoneOf := func(offer int) string { return table.offeringOf(offer).Zone }
	for offer := range load.twins(headroom, func(offer int) bool { return zoneLoad[zoneOf(offer)] < zoneLoad[zoneOf(load.offer)] }) {
		load.offer = offer
	}
	zone := zoneOf(load.offer)
	zoneLoad[zone] = plus(zoneLoad[zone], table.catalog.capacity[corev1.ResourceCPU][table.offers[load.offer].machine])
}
