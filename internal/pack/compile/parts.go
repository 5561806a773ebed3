package compile

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/pack/solver"
)

// divide sorts the first result's new nodes into parts, by pool, capacity type and the pods that they admit.
func (r *Refit) divide() {
	c, m := r.c, r.c.market
	index, zoneLoad := map[string]int{}, m.targets.zoneLoads()
	var held []map[int]int
	for _, n := range r.base.Nodes {
		if n.Shape >= c.problem.Offers {
			continue
		}
		// The zone is the one that the plan names.
		load := m.cargoOf(c.targetOf[n.Shape], n.Pods, n.Used)
		load.moveToEmptiestZone(zoneLoad, c.problem.Headroom)
		target := load.offer
		i := numberOf(index, fmt.Append(nil, r.family(target), m.kind(target).masks, m.table.offeringOf(target).CapacityType))
		if i == len(r.Parts) {
			r.Parts, held = append(r.Parts, FleetPart{Demand: make([]int64, m.request.asked)}), append(held, map[int]int{})
		}
		p := &r.Parts[i]
		p.Planned = append(p.Planned, r.offer(target))
		addTo(p.Demand, n.Used)
		for _, count := range n.Pods {
			held[i][count.Of] += count.N
		}
	}
	for i := range r.Parts {
		p := &r.Parts[i]
		p.LeastNodes = r.leastNodes(p.Planned, held[i])
		p.Offers = func() []*Offer { return r.standIns(p.Planned[0].ID, held[i]) }
	}
	r.held = held
}

// family numbers the pools whose nodes may stand in for each other. A node group has one type, so all groups count as one pool.
func (r *Refit) family(target int) int {
	table := r.c.market.table
	if table.setupOf(target).NodeGroup {
		return -1
	}
	return int(table.offers[target].setup)
}

// offer returns the same pointer for a target each time, or nil if its DaemonSets do not fit.
func (r *Refit) offer(target int) *Offer {
	if known := r.offers[target]; known != nil {
		return known
	}
	m := r.c.market
	o, room := m.table.offers[target], m.newRoom()
	if !m.roomOf(target, room) {
		return nil
	}
	r.offers[target] = &Offer{
		ID: target, Type: m.table.typeOf(target).Name, Zone: m.table.offeringOf(target).Zone, Price: o.price,
		Cores: m.table.catalog.capacity[corev1.ResourceCPU][o.machine] / 1000, Room: room[:m.request.asked],
	}
	return r.offers[target]
}

// standIns returns the offers that are like a target in pool and capacity type, and could take any one of the pods held.
func (r *Refit) standIns(target int, held map[int]int) []*Offer {
	m := r.c.market
	largest := make([]int64, m.request.asked)
	for id := range held {
		for d, amount := range m.classes[id].Size {
			largest[d] = max(largest[d], amount)
		}
	}
	family, capacityType, masks := r.family(target), m.table.offeringOf(target).CapacityType, m.kind(target).masks
	var offers []*Offer
	for i := range m.table.offers {
		if r.family(i) != family || m.table.offeringOf(i).CapacityType != capacityType || !masks.Within(m.kind(i).masks) {
			continue
		}
		if offer := r.offer(i); offer != nil && atMost(largest, offer.Room) {
			offers = append(offers, offer)
		}
	}
	return offers
}

// leastNodes is one node for each of the planned zones, or as many as the held pods' rules over hostnames need.
func (r *Refit) leastNodes(planned Fleet, held map[int]int) int {
	p, counted := &r.c.problem, map[int]int{}
	for id, pods := range held {
		cl := &p.Classes[id]
		for _, k := range cl.Feeds {
			if slices.Contains(cl.Owns, k) || slices.ContainsFunc(cl.Preferences, func(p solver.Preference) bool { return p.Counter == k }) {
				counted[k] += pods
			}
		}
	}
	least := len(lo.UniqBy(planned, func(offer *Offer) string { return offer.Zone }))
	for k, pods := range counted {
		if counter := &p.Counters[k]; counter.Max > 0 && r.c.market.perNode(k) {
			least = max(least, (pods+counter.Max-1)/counter.Max)
		}
	}
	return min(least, len(planned))
}

// A Stake is the share of a workload's pods that a part is there for.
type Stake struct {
	Part  int
	Share float64
}

// Stakes says, for each of a view's workloads, which parts must grow if its pods stay pending: those that the first result
// gives some of its class, or else the first that admits it.
func (r *Refit) Stakes(view *View) [][]Stake {
	byClass := make([][]Stake, len(r.c.problem.Classes))
	for part, held := range r.held {
		for id, pods := range held {
			byClass[id] = append(byClass[id], Stake{part, float64(pods) / float64(r.c.problem.Classes[id].Count)})
		}
	}
	classOf := make(map[*corev1.Pod]int, r.c.Pending)
	for id, p := range r.c.market.pods {
		classOf[p.Pod] = id
	}
	return lo.Map(view.Workloads, func(w Workload, _ int) []Stake {
		if stakes := byClass[classOf[w.Pods[0]]]; len(stakes) > 0 {
			return stakes
		}
		if part := slices.IndexFunc(r.Parts, func(p FleetPart) bool { return w.Allowed.Has(p.Planned[0].ID) }); part >= 0 {
			return []Stake{{part, 1}}
		}
		return nil
	})
}
