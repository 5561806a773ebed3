package compile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A Refit puts the pods of a result on new nodes that are chosen elsewhere.
type Refit struct {
	c    *Compiled
	base *solver.Result
	// Groups divides the result's new nodes by pool, capacity type and the pods that they admit.
	Groups []FleetPart
}

// NewRefit prepares to change the new nodes of a result.
func (c *Compiled) NewRefit(base *solver.Result) *Refit {
	r, m := &Refit{c: c, base: base}, c.market
	index, offers, zoneLoad := map[string]int{}, map[int]*Offer{}, m.targets.zoneLoads()
	for _, n := range base.Nodes {
		if n.Shape >= c.problem.Offers {
			continue
		}
		// The zone is the one that the plan names.
		load := m.cargoOf(c.targetOf[n.Shape], n.Pods, n.Used)
		load.moveToEmptiestZone(zoneLoad, c.problem.Headroom)
		target := load.offer
		o, masks, capacityType := m.table.offers[target], m.kind(target).masks, m.table.offeringOf(target).CapacityType
		key := fmt.Sprint(o.setup, masks, capacityType)
		if _, known := index[key]; !known {
			g := FleetPart{Demand: make([]int64, m.request.asked)}
			for i, other := range m.table.offers {
				if other.setup != o.setup || m.table.offeringOf(i).CapacityType != capacityType || !masks.Within(m.kind(i).masks) {
					continue
				}
				if offers[i] = cmp.Or(offers[i], m.fleetOffer(i)); offers[i] != nil {
					g.Offers = append(g.Offers, offers[i])
				}
			}
			index[key], r.Groups = len(r.Groups), append(r.Groups, g)
		}
		g := &r.Groups[index[key]]
		g.Planned = append(g.Planned, offers[target])
		addTo(g.Demand, n.Used)
	}
	return r
}

func (m *market) fleetOffer(target int) *Offer {
	o, room := m.table.offers[target], m.newRoom()
	if !m.roomOf(target, room) {
		return nil
	}
	return &Offer{
		ID: target, Type: m.table.typeOf(target).Name, Zone: m.table.offeringOf(target).Zone, Price: o.price,
		Cores: m.table.catalog.capacity[corev1.ResourceCPU][o.machine] / 1000, Room: room[:m.request.asked],
	}
}

// Template returns the node that an offer gives.
func (r *Refit) Template(offer *Offer) (*corev1.Node, error) {
	m := r.c.market
	node, err := m.request.catalog.Template("(new)", m.targets.specOf(offer.ID))
	if err == nil {
		node.Labels = onceUp(node.Labels, m.table.setupOf(offer.ID).pool)
	}
	return node, err
}

// Existing returns the running and launching nodes as they will be once all are ready.
func (r *Refit) Existing() []*corev1.Node {
	nodes := make([]*corev1.Node, len(r.c.market.request.nodes))
	for i, n := range r.c.market.request.nodes {
		nodes[i] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: onceUp(n.labels, n.pool)}, Spec: corev1.NodeSpec{Taints: n.taints}}
		nodes[i].Spec.Unschedulable = n.cordoned
		if !n.closed {
			nodes[i].Status.Allocatable = n.allocatable
		}
	}
	return nodes
}

// Starting reports whether one of the existing nodes is not up yet.
func (r *Refit) Starting(node *corev1.Node) bool {
	shape, known := r.c.shapeOf(node.Name)
	return known && r.c.market.targets.node(r.c.targetOf[shape]).starting
}

func (r *Refit) headroom(f Fleet) []int64 {
	headroom := slices.Clone(r.c.problem.Headroom)
	for _, offer := range f {
		spend(headroom, r.c.market.limits.chargesOf(offer.ID), 1)
	}
	return headroom
}

// Allowed reports whether the limits allow the fleet.
func (r *Refit) Allowed(f Fleet) bool {
	return len(r.c.problem.Headroom) == 0 || slices.Min(r.headroom(f)) >= 0
}

// Place returns a plan that launches just the fleet, whose options are no smaller than its own types.
// It returns nil if it finds none that uses every node and serves the pods as well as the first result.
// solve returns nil for a search that did not finish.
func (r *Refit) Place(f Fleet, solve func(*solver.Problem) *solver.Result) *model.Plan {
	c, m := r.restricted(f), r.c.market
	result := r.solve(c, solve)
	if result == nil {
		return nil
	}
	total, _ := m.demand()
	s := c.seat(result)
	flexible := true
	for i := s.existing(); i < len(s.hosts); i++ {
		// Options are chosen for what a node holds, and the scheduler may fill it to the brim.
		h := &s.hosts[i]
		h.brim = slices.Clone(f[h.Shape].Room)
		for d := range h.brim {
			h.brim[d] = min(h.brim[d], total[d])
		}
		s.withCargo(h, func(load *cargo, headroom []int64) { flexible = flexible && load.flexible(headroom) })
	}
	if !flexible || len(s.hosts)-s.existing() < len(f) {
		return nil
	}
	s.chooseZones()
	return s.finish()
}

// restricted returns a copy whose offers are the fleet's nodes, one each.
func (r *Refit) restricted(f Fleet) *Compiled {
	c, m, offers := *r.c, r.c.market, make([]contender, len(f))
	for i, offer := range f {
		k := m.kind(offer.ID)
		offers[i] = contender{offer.ID, solver.Shape{Room: offer.Room, Site: k.site, Residents: k.residents, Charges: m.limits.chargesOf(offer.ID)}}
	}
	c.setShapes(offers, r.c.problem.Shapes[r.c.problem.Offers:])
	c.hinted = map[solver.Placement][]pending{}
	for hint, pods := range r.c.hinted {
		hint.Node += len(f) - r.c.problem.Offers
		c.hinted[hint] = pods
	}
	return &c
}

// solve packs onto the fleet as if it existed already, with nothing to buy.
func (r *Refit) solve(c *Compiled, solve func(*solver.Problem) *solver.Result) *solver.Result {
	for _, dealCapped := range []bool{false, true} {
		fixed := c.problem
		fixed.Offers, fixed.Hints, fixed.AllOrNothing = 0, r.hints(c, dealCapped), r.isWhole()
		if result := solve(&fixed); result != nil && r.servesAsWell(result) {
			return result
		}
	}
	return nil
}

// hints keep what the first result put on existing nodes, and start each new node with a pod, so that none stays empty.
// With dealCapped, pods of which a node takes only a few are dealt out too, since they may need every node.
func (r *Refit) hints(c *Compiled, dealCapped bool) []solver.Placement {
	newNodes, classes := c.problem.Offers, c.problem.Classes
	counts, left := map[solver.Placement]int{}, make([]int, len(classes))
	for _, n := range r.base.Nodes {
		for _, count := range n.Pods {
			if existing := n.Shape - r.c.problem.Offers; existing >= 0 {
				counts[solver.Placement{Node: newNodes + existing, Class: count.Of}] += count.N
			} else {
				left[count.Of] += count.N
			}
		}
	}
	started := make([]bool, newNodes)
	give := func(shape, id int) bool {
		cl := &classes[id]
		if left[id] == 0 || !cl.Allowed.Has(shape) || !atMost(cl.Size, c.problem.Shapes[shape].Room) ||
			slices.ContainsFunc(cl.Preferences, func(p solver.Preference) bool { return !p.Allowed.Has(shape) && !p.Allowed.Empty() }) {
			return false
		}
		counts[solver.Placement{Node: shape, Class: id}]++
		left[id], started[shape] = left[id]-1, true
		return true
	}
	next := 0
	for id := range classes {
		if !dealCapped || !slices.ContainsFunc(classes[id].Owns, c.market.perNode) {
			continue
		}
		for refused := 0; left[id] > 0 && refused < newNodes; next = (next + 1) % newNodes {
			refused = (refused + 1) * oneIf(!give(next, id))
		}
	}
	// The best pod to start with is one which few other nodes take, and then one that no rule ties to other pods.
	seeds, choices := make([]int, len(classes)), make([]int, len(classes))
	for id := range seeds {
		seeds[id], choices[id] = id, classes[id].Allowed.Count()
	}
	slices.SortStableFunc(seeds, func(a, b int) int { return cmp.Or(choices[a]-choices[b], len(classes[a].Owns)-len(classes[b].Owns)) })
	for shape := range newNodes {
		for i := 0; i < len(seeds) && !started[shape]; i++ {
			give(shape, seeds[i])
		}
	}
	return hintsOf(counts)
}

// isWhole reports whether the first result places every pod and gives up nothing.
func (r *Refit) isWhole() bool {
	left := lo.SumBy(r.c.problem.Classes, func(cl solver.Class) int { return cl.Count })
	for _, step := range r.base.Order {
		left -= step.Count * oneIf(len(step.Unmet) == 0 && !step.Lenient)
	}
	return left == 0
}

// servesAsWell reports whether a result places the same pods as the first, and gives up no more for any class.
func (r *Refit) servesAsWell(result *solver.Result) bool {
	placed, unmet := make([]int, len(r.c.problem.Classes)), make([]int, len(r.c.problem.Classes))
	for sign, steps := range map[int][]solver.Step{1: result.Order, -1: r.base.Order} {
		for _, step := range steps {
			placed[step.Class] += sign * step.Count
			unmet[step.Class] += sign * step.Count * (len(step.Unmet) + oneIf(step.Lenient))
		}
	}
	return slices.Min(placed) >= 0 && slices.Max(unmet) <= 0
}
