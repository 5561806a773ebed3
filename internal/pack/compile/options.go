package compile

import (
	"iter"
	"slices"

	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A cargo is what a new node carries, in the terms that decide which other offers could carry it.
type cargo struct {
	market *market
	offer  int
	used   []int64
	// masks are those that the pods need, and those that they wish for and the offer meets.
	masks bitset.Set
	// sites, if set, are those that the node may move to, as no count by domain depends on it.
	sites map[int]bool
}

func (m *market) cargoOf(offer int, pods []solver.Count, used []int64) cargo {
	load := cargo{market: m, offer: offer, used: used, masks: bitset.New(len(m.masks))}
	for _, count := range pods {
		if count.N == 0 {
			continue
		}
		cl := &m.classes[count.Of]
		load.masks.Add(cl.mask)
		for _, w := range cl.wishes {
			if m.masks[w.mask].Has(offer) {
				load.masks.Add(w.mask)
			}
		}
	}
	return load
}

// fits reports whether the plan stays valid, limits aside, if the node takes another offer. room is scratch memory.
func (load *cargo) fits(offer int, room []int64) bool {
	m := load.market
	if first := m.rooms[0]; first != nil && first[m.table.offers[offer].machine] < load.used[0] {
		return false
	}
	k, own := m.kind(offer), m.kind(load.offer)
	sameCounts := k.role == own.role || (load.sites[k.site] && slices.Equal(k.residents, own.residents))
	return sameCounts && load.masks.Within(k.masks) && m.roomOf(offer, room) && atMost(load.used, room)
}

// alternatives yields, cheapest first, the offers in the cargo's market that carry it within the headroom, which is that without the node.
func (load *cargo) alternatives(headroom []int64) iter.Seq[int] {
	return func(yield func(int) bool) {
		m := load.market
		room := m.newRoom()
		var charges []solver.Charge
		for _, offer := range m.table.markets[m.table.offers[load.offer].market] {
			if !load.fits(int(offer), room) || !m.targets.sameAliases(int(offer), load.offer) {
				continue
			}
			if charges = m.limits.appendCharges(charges[:0], int(offer)); exceeded(charges, nil, 1, headroom) < 0 && !yield(int(offer)) {
				return
			}
		}
	}
}

// sameAliases reports whether two offers' nodes would be given the same old labels.
func (t *targets) sameAliases(a, b int) bool {
	return !slices.ContainsFunc(t.aliases, func(alias string) bool {
		col := t.table.column(nodelabel.Original(alias))
		return col.id(a) != col.id(b)
	})
}

// A spanning tracks which values a list of options has of each key that needs a least number.
type spanning struct {
	columns []*column
	missing []int
	seen    map[[2]int32]bool
}

func (t *table) newSpanning(offer int) *spanning {
	s := &spanning{}
	for _, r := range t.setupOf(offer).minValues {
		s.columns, s.missing, s.seen = append(s.columns, t.column(r.Key)), append(s.missing, r.MinValues), map[[2]int32]bool{}
	}
	return s
}

// add counts an option, and reports whether it brings a value that was still needed.
func (s *spanning) add(offer int) (needed bool) {
	for i, col := range s.columns {
		if key := [2]int32{int32(i), col.id(offer)}; key[1] >= 0 && s.missing[i] > 0 && !s.seen[key] {
			s.seen[key], needed = true, true
			s.missing[i]--
		}
	}
	return needed
}

func (s *spanning) complete() bool {
	return !slices.ContainsFunc(s.missing, func(n int) bool { return n > 0 })
}

// spans reports whether the offers are enough options for a node of the first.
func (t *table) spans(first int, offers iter.Seq[int]) bool {
	s := t.newSpanning(first)
	if s.complete() {
		return true
	}
	for offer := range offers {
		if s.add(offer); s.complete() {
			return true
		}
	}
	return false
}

// flexible reports whether the cargo's node has enough options within the headroom, which is that without the node.
func (load *cargo) flexible(headroom []int64) bool {
	return load.market.table.spans(load.offer, load.alternatives(headroom))
}

// options lists the cargo's own offer and then its alternatives: MaxOptions in all, and further ones that minValues needs.
func (load *cargo) options(headroom []int64) []int {
	m, most := load.market, load.market.request.MaxOptions
	options, s := append(make([]int, 0, min(most, 64)), load.offer), m.table.newSpanning(load.offer)
	s.add(load.offer)
	for offer := range load.alternatives(headroom) {
		if len(options) >= most && s.complete() {
			break
		}
		if offer != load.offer && (s.add(offer) || len(options) < most) {
			options = append(options, offer)
		}
	}
	return options
}

// twins yields those of the wanted offers that differ from the cargo's in zone only, and that could carry it.
func (load cargo) twins(headroom []int64, wanted func(offer int) bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		m := load.market
		offers, room, charges := m.table.offers, m.newRoom(), m.limits.chargesOf(load.offer)
		own, first := offers[load.offer], load.offer
		// Such offers stand next to each other.
		for first > 0 && offers[first-1].machine == own.machine && offers[first-1].price == own.price {
			first--
		}
		for i := first; i < len(offers) && offers[i].machine == own.machine && offers[i].price == own.price; i++ {
			if i == load.offer || offers[i].setup != own.setup || !wanted(i) {
				continue
			}
			moved := load
			moved.offer, moved.sites = i, nil
			if load.fits(i, room) && slices.Equal(m.limits.chargesOf(i), charges) && moved.flexible(headroom) && !yield(i) {
				return
			}
		}
	}
}
