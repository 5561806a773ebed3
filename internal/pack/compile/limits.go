package compile

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A limit caps one resource over a set of offers.
type limit struct {
	owner    string
	resource corev1.ResourceName
	amount   int64
	// offers holds all for a pool's own limit, which only its offers are charged to.
	offers bitset.Set
}

// limits holds those that a request's pods could reach, and what the existing nodes leave of each.
type limits struct {
	catalog  *Catalog
	table    *table
	list     []limit
	headroom []int64
	// The pools' own limits stand first in the list, up to shared. ofPool gives the range of each pool's.
	ofPool map[*pool][2]int
	shared int
	// oversized holds, for each cap on single nodes, the offers above it.
	oversized []bitset.Set
}

func findLimits(t *targets, nodes []*node, pods int) *limits {
	catalog, ls := t.catalog, &limits{catalog: t.catalog, table: t.table, ofPool: map[*pool][2]int{}}
	add := func(owner string, resources corev1.ResourceList, offers bitset.Set, covers func(*node) bool) {
		for _, name := range slices.Sorted(maps.Keys(resources)) {
			l := limit{owner: owner, resource: name, amount: units.Amount(name, resources[name]), offers: offers}
			headroom, largest := l.leftBy(nodes, covers), int64(1)
			if catalog.capacity[name] != nil {
				largest = catalog.largestCapacity(name)
			}
			// Running nodes may show more of those than the catalog has.
			mayGrow := name != corev1.ResourceCPU && name != corev1.ResourceMemory && name != constraints.ResourceNodes && len(catalog.lessons.Pools) > 0
			if name == corev1.ResourcePods || mayGrow || times(largest, pods) > headroom {
				ls.list, ls.headroom = append(ls.list, l), append(ls.headroom, headroom)
			}
		}
	}
	for _, p := range catalog.pools {
		if len(p.Limits) > 0 {
			add(fmt.Sprintf("pool %q", p.Name), p.Limits, t.all, func(n *node) bool { return n.pool == p })
			ls.ofPool[p], ls.shared = [2]int{ls.shared, len(ls.list)}, len(ls.list)
		}
	}
	for _, l := range catalog.limits {
		offers := t.all.Clone()
		for _, r := range l.Selector {
			r.Key = nodelabel.Original(r.Key)
			offers.Keep(t.matching(r))
		}
		add(fmt.Sprintf("limit %q", l.Name), l.Resources, offers, func(n *node) bool { return cluster.Matches(n.name, n.labels, l.Selector) })
	}
	for _, o := range catalog.reserved {
		name, offering := catalog.types[o.machine].Name, catalog.offering(o)
		offers := bitset.Of(t.size, func(i int) bool {
			return i < t.offerCount() && t.table.offers[i].machine == o.machine && t.table.offers[i].offering == o.offering
		})
		count := corev1.ResourceList{constraints.ResourceNodes: units.Quantity(constraints.ResourceNodes, int64(*offering.Count))}
		add(fmt.Sprintf("the reservation of %s in %q", name, offering.Zone), count, offers, func(n *node) bool {
			return n.labels[corev1.LabelInstanceTypeStable] == name && n.labels[corev1.LabelTopologyZone] == offering.Zone &&
				n.labels[constraints.LabelCapacityType] == offering.CapacityType
		})
	}
	return ls
}

// leftBy returns what the covered nodes leave of the limit.
func (l *limit) leftBy(nodes []*node, covers func(*node) bool) int64 {
	left := l.amount
	for _, n := range nodes {
		if !n.deleted && covers(n) {
			taken := max(units.Amount(l.resource, n.capacity[l.resource]), int64(oneIf(l.resource == constraints.ResourceNodes)))
			left = max(0, left-taken)
		}
	}
	return left
}

// appendCharges appends what one node of an offer takes from each limit.
func (ls *limits) appendCharges(charges []solver.Charge, offer int) []solver.Charge {
	if len(ls.list) == 0 {
		return charges
	}
	p, machine := ls.table.setupOf(offer).pool, ls.table.offers[offer].machine
	for _, span := range [...][2]int{ls.ofPool[p], {ls.shared, len(ls.list)}} {
		for i := span[0]; i < span[1]; i++ {
			if l := &ls.list[i]; l.offers.Has(offer) {
				if amount := ls.catalog.capacityOf(p, machine, l.resource); amount > 0 {
					charges = append(charges, solver.Charge{Limit: i, Amount: amount})
				}
			}
		}
	}
	return charges
}

func (ls *limits) chargesOf(offer int) []solver.Charge { return ls.appendCharges(nil, offer) }

// exceeded returns the first charge that n nodes cannot meet, or -1. Each gives back the refund.
func exceeded(charges, refund []solver.Charge, n int, headroom []int64) int {
	return slices.IndexFunc(charges, func(charge solver.Charge) bool {
		return times(max(0, charge.Amount-chargeTo(refund, charge.Limit)), n) > headroom[charge.Limit]
	})
}

func chargeTo(charges []solver.Charge, limit int) int64 {
	for _, charge := range charges {
		if charge.Limit == limit {
			return charge.Amount
		}
	}
	return 0
}

func spend(headroom []int64, charges []solver.Charge, n int) {
	for _, charge := range charges {
		headroom[charge.Limit] -= charge.Amount * int64(n)
	}
}

func chargesAtMost(a, b []solver.Charge) bool {
	return !slices.ContainsFunc(a, func(charge solver.Charge) bool { return charge.Amount > chargeTo(b, charge.Limit) })
}
