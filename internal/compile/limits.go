package compile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/bitset"
	"github.com/nodepack/nodepack/internal/solver"
)

// A limit caps one resource over a set of offers.
type limit struct {
	owner    string
	resource corev1.ResourceName
	amount   int64
	offers   bitset.Set
}

func validateLimits(limits []constraints.Limit) error {
	names := map[string]bool{}
	for i, l := range limits {
		err := cmp.Or(validateRequirements("selector", l.Selector), checkList("resources", l.Resources))
		if l.Name != "" && names[l.Name] {
			err = errors.New("name: is used twice")
		}
		if names[l.Name] = true; err != nil {
			return fmt.Errorf("limits[%d] %q: %w", i, l.Name, err)
		}
	}
	return nil
}

// findLimits collects the limits that the request's pods could reach.
func (c *Compiled) findLimits() {
	for _, p := range c.catalog.pools {
		if len(p.Limits) > 0 {
			c.addLimits(fmt.Sprintf("pool %q", p.Name), p.Limits, c.offersOf(func(s *setup) bool { return s.pool == p }),
				func(n *node) bool { return n.pool == p })
		}
	}
	for _, l := range c.catalog.limits {
		offers := c.all.Clone()
		for _, r := range l.Selector {
			r.Key = stableKey(r.Key)
			offers.Keep(c.matching(r))
		}
		c.addLimits(fmt.Sprintf("limit %q", l.Name), l.Resources, offers, func(n *node) bool { return n.matches(l.Selector) })
	}
	for _, o := range c.catalog.reserved {
		name, offering := c.catalog.types[o.machine].Name, c.catalog.offering(o)
		offers := bitset.Of(c.size, func(i int) bool {
			return i < c.offerCount() && c.table.offers[i].machine == o.machine && c.table.offers[i].offering == o.offering
		})
		count := corev1.ResourceList{constraints.ResourceNodes: quantityOf(constraints.ResourceNodes, int64(*offering.Count))}
		c.addLimits(fmt.Sprintf("the reservation of %s in %q", name, offering.Zone), count, offers, func(n *node) bool {
			return n.labels[corev1.LabelInstanceTypeStable] == name && n.labels[corev1.LabelTopologyZone] == offering.Zone &&
				n.labels[constraints.LabelCapacityType] == offering.CapacityType
		})
	}
}

func (c *Compiled) addLimits(owner string, resources corev1.ResourceList, offers bitset.Set, covers func(*node) bool) {
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		l := limit{owner: owner, resource: name, amount: amountOf(name, resources[name]), offers: offers}
		headroom, largest := l.amount, int64(1)
		for _, n := range c.nodes {
			if !n.leaving && covers(n) {
				headroom = max(0, headroom-max(amountOf(name, n.capacity[name]), int64(oneIf(name == constraints.ResourceNodes))))
			}
		}
		if amounts := c.catalog.capacity[name]; amounts != nil {
			largest = slices.Max(amounts)
		}
		if name == corev1.ResourcePods || times(largest, c.Pending) > headroom {
			c.limits, c.problem.Headroom = append(c.limits, l), append(c.problem.Headroom, headroom)
		}
	}
}

// appendCharges appends what one node of an offer takes from each limit.
func (c *Compiled) appendCharges(charges []solver.Charge, offer int) []solver.Charge {
	for i := range c.limits {
		if l := &c.limits[i]; l.offers.Has(offer) {
			if amount := c.catalog.capacityOf(c.table.setupOf(offer).pool, c.table.offers[offer].machine, l.resource); amount > 0 {
				charges = append(charges, solver.Charge{Limit: i, Amount: amount})
			}
		}
	}
	return charges
}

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
