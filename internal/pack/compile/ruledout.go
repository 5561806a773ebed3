package compile

import (
	"iter"
	"maps"
	"slices"
)

// RuledOut yields each instance type that the solver is not given, by name, and why.
func (c *Compiled) RuledOut() iter.Seq2[string, string] {
	// A type is judged by the offer of it that got furthest.
	reasons := [...]string{
		"no pool allows it", "it is unavailable", "no pod can use its labels and taints", "it is too small for any pod beside the DaemonSets",
		"it is beyond a limit", "another that costs no more holds all that it could",
	}
	m := c.market
	catalog := m.table.catalog
	return func(yield func(name, reason string) bool) {
		if len(m.classes) == 0 {
			return
		}
		furthest, room := make([]int, len(catalog.types)), m.newRoom()
		_, least := m.demand()
		wanted := m.wantedMasks()
		for i, o := range m.table.offers {
			passed := []bool{true, m.targets.available.Has(i), m.kind(i).masks.Meets(wanted), m.roomOf(i, room) && atMost(least, room),
				exceeded(m.limits.chargesOf(i), nil, 1, c.problem.Headroom) < 0, false}
			furthest[o.machine] = max(furthest[o.machine], slices.Index(passed, false))
		}
		for _, offer := range c.targetOf[:c.problem.Offers] {
			furthest[m.table.offers[offer].machine] = len(reasons)
		}
		for _, name := range slices.Sorted(maps.Keys(catalog.byName)) {
			if step := furthest[catalog.byName[name]]; step < len(reasons) && !yield(name, reasons[step]) {
				return
			}
		}
	}
}
