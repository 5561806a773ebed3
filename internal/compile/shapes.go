package compile

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/bitset"
	"github.com/nodepack/nodepack/internal/solver"
)

// A market is the offers as this call's pods see them.
type market struct {
	// kindOf is indexed by offer.
	kindOf []int32
	kinds  []kind
	// rooms holds each dimension's allocatable by type, or nil where it depends on more.
	rooms [][]int64
	// targetOf is indexed by shape.
	targetOf []int
}

// A kind is the offers of one setup that no rule tells apart.
type kind struct {
	site      int
	daemons   []int64
	residents []solver.Count
	// role is shared by kinds that can stand in for each other without changing any count.
	role int
	// masks holds those that contain the kind.
	masks bitset.Set
}

// chooseShapes gives the solver the offers that no other beats, and all nodes.
func (c *Compiled) chooseShapes() {
	sites := c.findSites()
	c.findKinds(sites)
	for _, dim := range c.dims {
		if c.rooms = append(c.rooms, c.catalog.allocatable[dim.resource]); dim.resource == corev1.ResourcePods &&
			slices.ContainsFunc(c.catalog.pools, func(p *pool) bool { return p.MaxPods > 0 || p.PodsPerCore > 0 }) {
			c.rooms[len(c.rooms)-1] = nil
		}
	}
	c.keepUndominated()
	c.problem.Offers = len(c.problem.Shapes)
	c.problem.Shapes = slices.Grow(c.problem.Shapes, len(c.nodes))
	for i, n := range c.nodes {
		target := c.offerCount() + i
		room, residents := c.tenancy(target, n)
		for d, dim := range c.dims {
			total := attachRoom(n.attachLimits, dim.driver)
			if dim.driver == "" {
				total = amountOf(dim.resource, n.allocatable[dim.resource])
			}
			room[d] = max(0, total-room[d])
		}
		c.problem.Shapes = append(c.problem.Shapes, solver.Shape{Room: room[:c.asked], Site: int(sites.group[target]), Residents: residents})
		c.targetOf = append(c.targetOf, target)
	}
	c.setAllowed()
	c.problem.Flexible = c.flexible
}

// setAllowed turns each class's sets of targets into sets of shapes.
func (c *Compiled) setAllowed() {
	byShape := make([]bitset.Set, len(c.masks))
	for i, mask := range c.masks {
		byShape[i] = bitset.Of(len(c.targetOf), func(shape int) bool { return mask.Has(c.targetOf[shape]) })
	}
	for i, cl := range c.classes {
		out := &c.problem.Classes[i]
		out.Allowed, out.Preferences = byShape[cl.mask], nil
		for _, w := range cl.wishes {
			out.Preferences = append(out.Preferences, solver.Preference{Allowed: byShape[w.mask], Counter: w.counter})
		}
	}
}

func (c *Compiled) findKinds(sites *partition) {
	offers := c.table.offers
	kinds := &partition{group: slices.Clone(sites.group[:len(offers)]), count: sites.count}
	kinds.refine(len(c.table.setups), func(i int) int32 { return offers[i].setup })
	for _, set := range slices.Concat(c.masks, c.awaited) {
		kinds.refineBy(set)
	}
	c.kindOf, c.kinds = kinds.group, make([]kind, 0, kinds.count)
	roles := map[string]int{}
	for i, id := range c.kindOf {
		if int(id) < len(c.kinds) {
			continue
		}
		k := kind{site: int(sites.group[i]), masks: bitset.Of(len(c.masks), func(mask int) bool { return c.masks[mask].Has(i) })}
		k.daemons, k.residents = c.tenancy(i, nil)
		role := appendInts(nil, k.site)
		for _, resident := range k.residents {
			role = appendInts(role, resident.Of, resident.N)
		}
		if _, known := roles[string(role)]; !known {
			roles[string(role)] = len(roles)
		}
		k.role = roles[string(role)]
		c.kinds = append(c.kinds, k)
	}
}

// roomOf fills in what an offer leaves for pending pods, and reports whether its daemons can run at all.
func (c *Compiled) roomOf(offer int, room []int64) bool {
	machine, daemons := c.table.offers[offer].machine, c.kinds[c.kindOf[offer]].daemons
	for d := range room {
		switch dim := &c.dims[d]; {
		case c.rooms[d] != nil:
			room[d] = c.rooms[d][machine]
		case dim.driver != "":
			room[d] = attachRoom(c.catalog.types[machine].VolumeLimits, dim.driver)
		default:
			room[d] = c.catalog.allocatableOf(c.table.setupOf(offer).pool, machine, dim.resource)
		}
		if room[d] -= daemons[d]; room[d] < 0 {
			if name := c.dims[d].resource; name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourcePods {
				return false
			}
			room[d] = 0
		}
	}
	return true
}

// demand returns the most that any node could be asked for, and the least that any pod needs.
func (c *Compiled) demand() (total, least []int64) {
	total, least = make([]int64, c.asked), slices.Clone(c.problem.Classes[0].Size)
	for _, cl := range c.problem.Classes {
		for d, amount := range cl.Size {
			total[d], least[d] = plus(total[d], times(amount, cl.Count)), min(least[d], amount)
		}
		for _, share := range cl.Shares {
			total[share.Dim]++
		}
	}
	return total, least
}

// wantedMasks returns the masks that classes require, as against those that they prefer.
func (c *Compiled) wantedMasks() bitset.Set {
	wanted := bitset.New(len(c.masks))
	for _, cl := range c.classes {
		wanted.Add(cl.mask)
	}
	return wanted
}

// keepUndominated drops an offer if one that costs no more could replace it in every plan: as large, up to
// what all pods ask for, in the same domains and pool weight, open to the same pods, and no harder on limits.
func (c *Compiled) keepUndominated() {
	type arena struct{ role, weight, market int }
	type contender struct {
		offer int
		solver.Shape
	}
	var kept []contender
	frontiers, byKind := map[arena]*[]int{}, make([]*[]int, len(c.kinds))
	total, least := c.demand()
	wanted := c.wantedMasks()
	full := make([]int64, len(c.dims))
	var charges []solver.Charge
	for i, o := range c.table.offers {
		k, room := &c.kinds[c.kindOf[i]], full[:c.asked]
		if i > 0 && len(c.limits) == 0 && c.kindOf[i] == c.kindOf[i-1] && o.machine == c.table.offers[i-1].machine && len(c.table.setups[o.setup].minValues) == 0 {
			continue // the same node in another zone
		}
		if !k.masks.Meets(wanted) || !c.roomOf(i, full) || !atMost(least, room) {
			continue
		}
		for d := range room {
			room[d] = min(room[d], total[d])
		}
		if charges = c.appendCharges(charges[:0], i); exceeded(charges, nil, 1, c.problem.Headroom) >= 0 {
			continue
		}
		p, frontier := c.table.setups[o.setup].pool, byKind[c.kindOf[i]]
		a := arena{role: k.role, weight: int(p.Weight), market: oneIf(len(p.minValues) > 0) * int(o.market+1)}
		if frontier == nil || a.market > 0 {
			if frontiers[a] == nil {
				frontiers[a] = new([]int)
			}
			frontier, byKind[c.kindOf[i]] = frontiers[a], frontiers[a]
		}
		dominated := false
		for _, j := range slices.Backward(*frontier) {
			other := &kept[j]
			if dominated = atMost(room, other.Room) && k.masks.Within(c.kinds[c.kindOf[other.offer]].masks) && chargesAtMost(other.Charges, charges); dominated {
				break
			}
		}
		if !dominated {
			*frontier = append(*frontier, len(kept))
			kept = append(kept, contender{i, solver.Shape{Price: o.price, Room: slices.Clone(room), Site: k.site, Weight: p.Weight,
				Charges: slices.Clone(charges), Residents: k.residents, Market: a.market}})
		}
	}
	// The solver takes the first of equals, so the emptier zone stands first.
	load := c.zoneLoads()
	slices.SortStableFunc(kept, func(a, b contender) int {
		if a.Price != b.Price {
			return cmp.Compare(a.Price, b.Price)
		}
		return cmp.Compare(load[c.zoneOf(a.offer)], load[c.zoneOf(b.offer)])
	})
	families := map[string]int{}
	for _, contender := range kept {
		o := c.table.offers[contender.offer]
		c.scratch = appendInts(appendInts(c.scratch[:0], int64(o.machine), int64(o.setup), int64(o.price*1e9)), contender.Room...)
		if _, known := families[string(c.scratch)]; !known {
			families[string(c.scratch)] = len(families)
		}
		contender.Family = families[string(c.scratch)]
		c.problem.Shapes, c.targetOf = append(c.problem.Shapes, contender.Shape), append(c.targetOf, contender.offer)
	}
}

func atMost(a, b []int64) bool {
	for d, amount := range a {
		if amount > b[d] {
			return false
		}
	}
	return true
}

func chargesAtMost(a, b []solver.Charge) bool {
	return !slices.ContainsFunc(a, func(charge solver.Charge) bool { return charge.Amount > chargeTo(b, charge.Limit) })
}

func (c *Compiled) zoneOf(offer int) string { return c.catalog.offering(c.table.offers[offer]).Zone }

// zoneLoads returns the CPU capacity of the existing nodes in each zone.
func (c *Compiled) zoneLoads() map[string]int64 {
	load := map[string]int64{}
	for _, n := range c.nodes {
		zone := n.labels[corev1.LabelTopologyZone]
		load[zone] = plus(load[zone], amountOf(corev1.ResourceCPU, n.capacity[corev1.ResourceCPU]))
	}
	return load
}
