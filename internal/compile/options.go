package compile

import (
	"iter"
	"slices"

	"github.com/nodepack/nodepack/internal/bitset"
	"github.com/nodepack/nodepack/internal/solver"
)

// A cargo is what a new node carries, in the terms that decide which other offers could carry it.
type cargo struct {
	offer int
	used  []int64
	// masks are those that the pods need, and those that they wish for and the offer meets.
	masks bitset.Set
}

func (c *Compiled) cargoOf(offer int, pods []solver.Count, used []int64) cargo {
	load := cargo{offer: offer, used: used, masks: bitset.New(len(c.masks))}
	for _, count := range pods {
		cl := &c.classes[count.Of]
		load.masks.Add(cl.mask)
		for _, w := range cl.wishes {
			if c.masks[w.mask].Has(offer) {
				load.masks.Add(w.mask)
			}
		}
	}
	return load
}

// carries reports whether the plan stays valid, limits aside, if the node takes another offer. room is scratch memory.
func (c *Compiled) carries(offer int, load *cargo, room []int64) bool {
	if first := c.rooms[0]; first != nil && first[c.table.offers[offer].machine] < load.used[0] {
		return false
	}
	k := &c.kinds[c.kindOf[offer]]
	return k.role == c.kinds[c.kindOf[load.offer]].role && load.masks.Within(k.masks) && c.roomOf(offer, room) && atMost(load.used, room)
}

// alternatives yields, cheapest first, the offers in the cargo's market that carry it within the headroom, which is that without the node.
func (c *Compiled) alternatives(load *cargo, headroom []int64) iter.Seq[int] {
	return func(yield func(int) bool) {
		room := make([]int64, len(c.dims))
		var charges []solver.Charge
		for _, offer := range c.table.markets[c.table.offers[load.offer].market] {
			if !c.carries(int(offer), load, room) || !c.sameAliases(int(offer), load.offer) {
				continue
			}
			if charges = c.appendCharges(charges[:0], int(offer)); exceeded(charges, nil, 1, headroom) < 0 && !yield(int(offer)) {
				return
			}
		}
	}
}

// sameAliases reports whether two offers' nodes would be given the same old labels.
func (c *Compiled) sameAliases(a, b int) bool {
	return !slices.ContainsFunc(c.aliases, func(alias string) bool {
		col := c.table.column(stableKey(alias))
		return col.id(a) != col.id(b)
	})
}

// A spanning tracks which values a list of options has of each key that needs a least number.
type spanning struct {
	columns []*column
	missing []int
	seen    map[[2]int32]bool
}

func (c *Compiled) newSpanning(offer int) *spanning {
	s := &spanning{}
	for _, r := range c.table.setupOf(offer).minValues {
		s.columns, s.missing, s.seen = append(s.columns, c.table.column(r.Key)), append(s.missing, r.MinValues), map[[2]int32]bool{}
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

func (c *Compiled) spans(load *cargo, offers iter.Seq[int]) bool {
	s := c.newSpanning(load.offer)
	for offer := range offers {
		if s.add(offer); s.complete() {
			return true
		}
	}
	return s.complete()
}

func (c *Compiled) flexible(shape int, pods []solver.Count, used, headroom []int64) bool {
	load := c.cargoOf(c.targetOf[shape], pods, used)
	return c.spans(&load, c.alternatives(&load, headroom))
}

// optionsFor lists the cargo's own offer and then its alternatives: MaxOptions in all, and further ones that minValues needs.
func (c *Compiled) optionsFor(load *cargo, headroom []int64) []int {
	options, s := append(make([]int, 0, min(c.MaxOptions, 64)), load.offer), c.newSpanning(load.offer)
	s.add(load.offer)
	for offer := range c.alternatives(load, headroom) {
		if len(options) >= c.MaxOptions && s.complete() {
			break
		}
		if offer != load.offer && (s.add(offer) || len(options) < c.MaxOptions) {
			options = append(options, offer)
		}
	}
	return options
}
