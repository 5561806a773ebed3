package compile

import (
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A Refit puts the pods of a result on new nodes that are chosen elsewhere.
type Refit struct {
	c    *Compiled
	base *solver.Result
	// Parts divide the result's new nodes, and held counts each part's pods by class.
	Parts  []FleetPart
	held   []map[int]int
	offers []*Offer
}

// NewRefit prepares to change the new nodes of a result.
func (c *Compiled) NewRefit(base *solver.Result) *Refit {
	r := &Refit{c: c, base: base, offers: make([]*Offer, c.market.targets.offerCount())}
	r.divide()
	return r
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
	from := func(hints map[solver.Placement]int) *solver.Result {
		fixed := c.problem
		fixed.Offers, fixed.Hints, fixed.AllOrNothing = 0, hintsOf(lo.OmitByValues(hints, []int{0})), r.isWhole()
		if result := solve(&fixed); result != nil && r.servesAsWell(result) {
			return result
		}
		return nil
	}
	hints, left := r.onExisting(c)
	result := from(hints)
	if result == nil && c.dealCapped(hints, left) {
		result = from(hints)
	}
	if result == nil {
		return nil
	}
	if hints, moved := c.occupyAll(result); moved {
		return from(hints)
	}
	return result
}

// onExisting returns what the first result put on existing nodes, as hints for the fleet's problem, and each class's other pods.
func (r *Refit) onExisting(c *Compiled) (hints map[solver.Placement]int, left []int) {
	hints, left = map[solver.Placement]int{}, make([]int, len(c.problem.Classes))
	for _, n := range r.base.Nodes {
		for _, count := range n.Pods {
			if existing := n.Shape - r.c.problem.Offers; existing >= 0 {
				hints[solver.Placement{Node: c.problem.Offers + existing, Class: count.Of}] += count.N
			} else {
				left[count.Of] += count.N
			}
		}
	}
	return hints, left
}

// suits reports whether a pod could be alone on a new node, and keep its preferences about nodes.
func (c *Compiled) suits(class, shape int) bool {
	cl := &c.problem.Classes[class]
	return cl.Allowed.Has(shape) && atMost(cl.Size, c.problem.Shapes[shape].Room) &&
		!slices.ContainsFunc(cl.Preferences, func(p solver.Preference) bool { return !p.Allowed.Has(shape) && !p.Allowed.Empty() })
}

// dealCapped deals out the pods of which a node takes only a few, since they may need every node. It reports whether there are any.
func (c *Compiled) dealCapped(hints map[solver.Placement]int, left []int) (dealt bool) {
	nodes, next := c.problem.Offers, 0
	for id := range c.problem.Classes {
		if !slices.ContainsFunc(c.problem.Classes[id].Owns, c.market.perNode) {
			continue
		}
		for refused := 0; left[id] > 0 && refused < nodes; next = (next + 1) % nodes {
			if refused++; c.suits(id, next) {
				hints[solver.Placement{Node: next, Class: id}]++
				left[id], refused, dealt = left[id]-1, 0, true
			}
		}
	}
	return dealt
}

// occupyAll returns a result as hints, with a pod moved to each new node that it leaves empty, and whether it moved any.
// A pod from the same site is best, as that move changes no count that spans nodes.
func (c *Compiled) occupyAll(result *solver.Result) (hints map[solver.Placement]int, moved bool) {
	p := &c.problem
	hints, pods := map[solver.Placement]int{}, make([]int, len(p.Shapes))
	var movable []solver.Placement
	for _, n := range result.Nodes {
		for _, count := range n.Pods {
			at := solver.Placement{Node: n.Shape, Class: count.Of}
			hints[at] += count.N
			pods[n.Shape] += count.N
			if n.Shape < p.Offers && !c.needsCompany(count.Of) {
				movable = append(movable, at)
			}
		}
	}
	for shape := range p.Offers {
		if pods[shape] > 0 {
			continue
		}
		canMove := func(at solver.Placement) bool { return pods[at.Node] > 1 && c.suits(at.Class, shape) && hints[at] > 0 }
		from, found := lo.Find(movable, func(at solver.Placement) bool { return p.Shapes[at.Node].Site == p.Shapes[shape].Site && canMove(at) })
		if !found {
			from, found = lo.Find(movable, canMove)
		}
		if !found {
			return nil, false
		}
		hints[from]--
		pods[from.Node]--
		hints[solver.Placement{Node: shape, Class: from.Class}], moved = 1, true
	}
	return hints, moved
}

// needsCompany reports whether a class has a part in an affinity over hostnames.
func (c *Compiled) needsCompany(class int) bool {
	cl := &c.market.classes[class]
	isCompany := func(k int) bool {
		return k != solver.NoCounter && c.problem.Counters[k].Rule == solver.Affinity && c.market.perNode(k)
	}
	return slices.ContainsFunc(cl.Owns, isCompany) || slices.ContainsFunc(cl.Feeds, isCompany) ||
		slices.ContainsFunc(cl.wishes, func(w wish) bool { return isCompany(w.counter) })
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
