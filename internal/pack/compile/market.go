package compile

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A market is the offers as one call's pods see them.
type market struct {
	*rulebook
	table  *table
	limits *limits
	// awaited holds each daemon's targets.
	awaited []bitset.Set
	sites   *partition
	// kindOf is indexed by offer.
	kindOf []int32
	kinds  []kind
	// rooms holds each dimension's allocatable by type, or nil where it depends on more.
	rooms [][]int64
	// corrected holds the types for which running nodes may say otherwise. It is nil if there is none.
	corrected bitset.Set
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

// newMarket applies every rule that reads labels. The kinds and rooms come later, once the table is known to be final.
func newMarket(r *request, table *table, pods int) *market {
	t := newTargets(r.catalog, table, r.nodes, lo.Ternary(r.BuysNothing, []model.Offering{{}}, r.Unavailable))
	m := &market{table: table}
	for _, d := range r.daemons {
		m.awaited = append(m.awaited, t.awaiting(d))
	}
	for _, n := range r.MinNewNodes {
		pods += n
	}
	for _, res := range r.reserved {
		pods += res.Count
	}
	t.stocks = r.findStocks(t, m.awaited)
	m.limits, m.rulebook = findLimits(t, slices.Concat(r.nodes, r.lost), pods), newRulebook(r, t)
	m.limits.addCaps(t, r.Caps)
	return m
}

func (m *market) kind(offer int) *kind { return &m.kinds[m.kindOf[offer]] }

// newRoom returns scratch memory for roomOf.
func (m *market) newRoom() []int64 { return make([]int64, len(m.request.dims)) }

func (m *market) findKinds() {
	offers, sites := m.table.offers, m.sites
	kinds := &partition{group: slices.Clone(sites.group[:len(offers)]), count: sites.count}
	if len(m.table.setups) > 1 {
		kinds.refine(m.targets.all, len(m.table.setups), func(i int) int32 { return offers[i].setup })
	}
	for _, set := range slices.Concat(m.masks, m.awaited) {
		kinds.refineBy(set)
	}
	kinds.renumber()
	m.kindOf, m.kinds = kinds.group, make([]kind, 0, kinds.count)
	roles := map[string]int{}
	for _, i := range kinds.first {
		k := kind{site: int(sites.group[i]), masks: bitset.Of(len(m.masks), func(mask int) bool { return m.masks[mask].Has(i) })}
		k.daemons, k.residents = m.tenancy(i)
		role := appendInts(nil, k.site)
		for _, resident := range k.residents {
			role = appendInts(role, resident.Of, resident.N)
		}
		k.role = numberOf(roles, role)
		m.kinds = append(m.kinds, k)
	}
}

// roomOf fills in what an offer leaves for pending pods, and reports whether its daemons can run at all.
func (m *market) roomOf(offer int, room []int64) bool {
	machine, daemons := m.table.offers[offer].machine, m.kind(offer).daemons
	corrected := m.corrected != nil && m.corrected.Has(int(machine))
	for d := range room {
		switch dim := &m.request.dims[d]; {
		case m.rooms[d] != nil && !corrected:
			room[d] = m.rooms[d][machine]
		case dim.tied != "":
			room[d] = m.request.NodeSize.Tied.of(dim.tied)
		case dim.driver != "":
			room[d] = attachRoom(m.table.typeOf(offer).VolumeLimits, dim.driver)
		default:
			room[d] = m.request.catalog.allocatableOf(m.table.setupOf(offer).pool, machine, dim.resource)
		}
		if room[d] -= daemons[d]; room[d] < 0 {
			if name := m.request.dims[d].resource; name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourcePods {
				return false
			}
			room[d] = 0
		}
	}
	m.targets.stocks.fill(offer, room)
	return true
}

func (m *market) findRooms() {
	catalog := m.request.catalog
	m.corrected = catalog.correctedTypes()
	m.rooms = make([][]int64, len(m.request.dims))
	for d, dim := range m.request.dims {
		if !catalog.variesByPool(dim.resource) {
			m.rooms[d] = catalog.allocatable[dim.resource]
		}
	}
}

// tenancy adds the daemons that await a target to its bound pods, and returns what all take and count for.
func (m *market) tenancy(target int) (used []int64, residents []solver.Count) {
	used = m.newRoom()
	var feeds []int
	add := func(o *occupants) {
		addTo(used, o.used)
		feeds = m.counters.appendFeeds(feeds, o.marks)
	}
	if n := m.targets.node(target); n != nil {
		add(&n.occupants)
	}
	for i, d := range m.request.daemons {
		if m.awaited[i].Has(target) {
			add(&d.occupants)
		}
	}
	slices.Sort(feeds)
	for i, k := range feeds {
		if i == 0 || k != feeds[i-1] {
			residents = append(residents, solver.Count{Of: k})
		}
		residents[len(residents)-1].N++
	}
	return used, residents
}
