package verify

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// A quota is a pool's limits, a limit across pools, or a reservation.
type quota struct {
	name   string
	covers func(*node) bool
	limit  amounts
	// used is what running and launching nodes take.
	used amounts
}

func (c *Cluster) readQuotas() {
	add := func(name string, limit amounts, covers func(*node) bool) {
		if len(limit) > 0 {
			q := &quota{name: name, covers: covers, limit: limit}
			q.used = q.charge(c.existing)
			c.quotas = append(c.quotas, q)
		}
	}
	for _, pool := range c.in.Pools {
		own := c.pools[pool.Name]
		add(fmt.Sprintf("pool %q", pool.Name), amountsOf(pool.Limits), func(n *node) bool { return n.pool == own })
	}
	for _, limit := range c.in.Limits {
		add(fmt.Sprintf("limit %q", limit.Name), amountsOf(limit.Resources), func(n *node) bool { return firstUnmet(limit.Selector, n.Labels) == nil })
	}
	for _, t := range c.in.Catalog.InstanceTypes {
		for _, o := range t.Offerings {
			if key := (model.Offering{InstanceType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType}); o.Count != nil {
				add(fmt.Sprintf("the reservation of %q in zone %q", t.Name, o.Zone),
					amounts{constraints.ResourceNodes: int64(*o.Count)}, func(n *node) bool { return n.offering == key })
			}
		}
	}
}

func (q *quota) charge(nodes []*node) amounts {
	total := amounts{}
	for _, n := range nodes {
		if n.DeletionTimestamp != nil || nodelabel.IsVirtual(n.Node) || !q.covers(n) {
			continue
		}
		for name := range q.limit {
			if name == constraints.ResourceNodes {
				total[name]++
			} else {
				total[name] = min(total[name]+n.capacity[name], vast)
			}
		}
	}
	return total
}

// checkLimits returns what the new nodes take of each quota.
func (c *Cluster) checkLimits(launched []*node, report reporter) []amounts {
	return lo.Map(c.quotas, func(q *quota, _ int) amounts {
		added := q.charge(launched)
		q.check(added, report)
		return added
	})
}

// checkExchange judges the quotas once some equal new nodes take the place of others. charged is what checkLimits returned.
func (c *Cluster) checkExchange(charged []amounts, old, next []*node, report reporter) {
	for i, q := range c.quotas {
		if q.covers(next[0]) {
			added := q.charge(next)
			for name, amount := range q.charge(old) {
				added[name] -= amount
			}
			added.add(charged[i])
			q.check(added, report)
		}
	}
}

// check looks only at what the new nodes add to: the running ones may have overdrawn anything else.
func (q *quota) check(added amounts, report reporter) {
	for _, name := range slices.Sorted(maps.Keys(added)) {
		if total := q.used[name] + added[name]; added[name] > 0 && total > q.limit[name] {
			report(RuleLimits, "%s allows %s of %q, and the plan takes it to %s", q.name, quantity(name, q.limit[name]), name, quantity(name, total))
		}
	}
}
