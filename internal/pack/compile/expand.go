package compile

import (
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// Expand names a result, which is empty if there was no problem to solve.
func (c *Compiled) Expand(result *solver.Result) *model.Plan {
	s := c.seat(result)
	s.chooseZones()
	// Arrivals are never bound, so parting them would be wasted work.
	if r := c.market.request; r.abandoned() == nil && len(r.Arrivals) == 0 {
		s.scatter()
	}
	return s.finish()
}

// finish lists the pods where they now sit.
func (s *seating) finish() *model.Plan {
	plan, m := s.plan, s.c.market
	for i := range s.existing() {
		if h := &s.hosts[i]; len(h.seats) > 0 {
			s.usage.used[h.Shape] = h.Used
			plan.Existing = append(plan.Existing, model.Assignment{Node: m.request.nodes[i].name, Pods: h.names()})
		}
	}
	slices.SortStableFunc(plan.Relaxed, func(a, b model.Relaxation) int { return strings.Compare(a.Pod, b.Pod) })
	lots := s.lots()
	plan.Packings = lo.Map(lots, func(l lot, _ int) model.Packing { return m.packingOf(l) })
	s.c.grantDevices(plan, lots)
	sortPackings(plan.Packings)
	plan.Left = s.usage.exclusions(s.left)
	return plan
}

func (b *rulebook) describeSpreads(id int) string {
	cl := &b.classes[id]
	if cl.spreads == "" {
		var spreads []string
		for _, k := range cl.Owns {
			if b.counters.list[k].rule == solver.Spread {
				spreads = append(spreads, b.counters.list[k].String())
			}
		}
		cl.spreads = "the strict reading of its " + joinWords(spreads)
	}
	return cl.spreads
}
