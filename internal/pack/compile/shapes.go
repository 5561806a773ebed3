package compile

import (
	"cmp"
	"slices"

	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A contender is an offer that the solver may be given.
type contender struct {
	offer int
	solver.Shape
}

// An arena is shared by the offers that could replace each other.
type arena struct{ role, weight, market int }

// nodeShape returns what a running or launching node has left.
func (m *market) nodeShape(target int) solver.Shape {
	n := m.targets.node(target)
	room, residents := m.tenancy(target)
	for d, dim := range m.request.dims {
		total := attachRoom(n.attachLimits, dim.driver)
		if dim.resource != "" {
			total = units.Amount(dim.resource, n.allocatable[dim.resource])
		}
		room[d] = max(0, total-room[d])
	}
	m.targets.stocks.fill(target, room)
	return solver.Shape{Room: room[:m.request.asked], Site: int(m.sites.group[target]), Residents: residents}
}

// undominated drops an offer if one that costs no more could replace it in every plan: as large, up to
// what all pods ask for, in the same domains and pool weight, open to the same pods, and no harder on limits.
func (m *market) undominated() []contender {
	var kept []contender
	frontiers, byKind := map[arena]*[]int{}, make([]*[]int, len(m.kinds))
	total, least := m.demand()
	wanted, full := m.wantedMasks(), m.newRoom()
	var charges []solver.Charge
	for i, o := range whileWanted(m.request.Input, m.table.offers) {
		k, p, room := m.kind(i), m.table.setupOf(i).pool, full[:m.request.asked]
		inAnotherZone := i > 0 && m.kindOf[i] == m.kindOf[i-1] && o.machine == m.table.offers[i-1].machine
		if inAnotherZone && len(m.limits.list)+len(p.minValues) == 0 {
			continue
		}
		if !k.masks.Meets(wanted) || m.limits.isOversized(i) || !m.roomOf(i, full) || !atMost(least, room) {
			continue
		}
		for d := range room {
			room[d] = min(room[d], total[d])
		}
		if charges = m.limits.appendCharges(charges[:0], i); exceeded(charges, nil, 1, m.limits.headroom) >= 0 {
			continue
		}
		a := arena{role: k.role, weight: int(p.Weight), market: oneIf(len(p.minValues) > 0) * int(o.market+1)}
		frontier := byKind[m.kindOf[i]]
		if frontier == nil || a.market > 0 {
			if frontiers[a] == nil {
				frontiers[a] = new([]int)
			}
			frontier, byKind[m.kindOf[i]] = frontiers[a], frontiers[a]
		}
		dominated := false
		for _, j := range slices.Backward(*frontier) {
			other := &kept[j]
			if atMost(room, other.Room) && k.masks.Within(m.kind(other.offer).masks) && chargesAtMost(other.Charges, charges) {
				dominated = true
				break
			}
		}
		if !dominated {
			*frontier = append(*frontier, len(kept))
			kept = append(kept, contender{i, solver.Shape{
				Price: o.price, Room: slices.Clone(room), Site: k.site, Weight: p.Weight,
				Charges: slices.Clone(charges), Residents: k.residents, Market: a.market,
			}})
		}
	}
	return kept
}

// arrange puts the emptier zone first among equal prices, as the solver takes the first of equals, and numbers the families.
func (m *market) arrange(kept []contender) []contender {
	load := m.targets.zoneLoads()
	slices.SortStableFunc(kept, func(a, b contender) int {
		if a.Price != b.Price {
			return cmp.Compare(a.Price, b.Price)
		}
		return cmp.Compare(load[m.table.offeringOf(a.offer).Zone], load[m.table.offeringOf(b.offer).Zone])
	})
	families := map[string]int{}
	var key []byte
	for i := range kept {
		o := m.table.offers[kept[i].offer]
		key = appendInts(appendInts(key[:0], int64(o.machine), int64(o.setup), int64(o.price*1e9)), kept[i].Room...)
		kept[i].Family = numberOf(families, key)
	}
	return kept
}
