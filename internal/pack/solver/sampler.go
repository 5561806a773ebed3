package solver

import "github.com/nodepack/nodepack/internal/model/bitset"

// A sampler draws a few of a stock's items, in the mix of those that could share a node. Items that are confined to
// other shapes, such as another team's pool, would crowd out the ones that can fill it, so each reach has its own deck.
type sampler struct {
	stock *stock
	decks []*deck
	// turn is the deck that the next draw starts from.
	turn   int
	chosen []*deck
	drawn  []bool
	sample []int
}

// A deck holds each copy of the items of one reach once, shuffled.
type deck struct {
	reach  bitset.Set
	cards  []int32
	cursor int
}

func newSampler(s *stock) *sampler {
	sm, byReach := &sampler{stock: s, drawn: make([]bool, len(s.items))}, map[setID]*deck{}
	for _, id := range s.waiting() {
		reach := s.items[id].item.reach
		d := byReach[idOf(reach)]
		if d == nil {
			d = &deck{reach: reach}
			byReach[idOf(reach)], sm.decks = d, append(sm.decks, d)
		}
		for range s.left[id] {
			d.cards = append(d.cards, int32(id))
		}
	}
	for _, d := range sm.decks {
		s.rng.Shuffle(len(d.cards), func(a, b int) { d.cards[a], d.cards[b] = d.cards[b], d.cards[a] })
	}
	return sm
}

// draw returns about so many distinct items, from the wanted decks in proportion to their size.
func (sm *sampler) draw(size int, wanted func(reach bitset.Set) bool) []int {
	sm.chosen, sm.sample = sm.chosen[:0], sm.sample[:0]
	cards := 0
	for range sm.decks {
		sm.turn = (sm.turn + 1) % len(sm.decks)
		if d := sm.decks[sm.turn]; len(d.cards) > 0 && wanted(d.reach) {
			sm.chosen, cards = append(sm.chosen, d), cards+len(d.cards)
		}
		if len(sm.chosen) == size {
			break
		}
	}
	for _, d := range sm.chosen {
		sm.drawFrom(d, (size*len(d.cards)+cards-1)/cards)
	}
	for _, id := range sm.sample {
		sm.drawn[id] = false
	}
	return sm.sample
}

func (sm *sampler) drawFrom(d *deck, n int) {
	for looks := min(len(d.cards), 3*n); looks > 0 && n > 0 && len(d.cards) > 0; {
		d.cursor %= len(d.cards)
		id, last := d.cards[d.cursor], len(d.cards)-1
		if sm.stock.left[id] == 0 {
			d.cards[d.cursor], d.cards = d.cards[last], d.cards[:last]
			continue
		}
		if !sm.drawn[id] {
			sm.drawn[id], sm.sample = true, append(sm.sample, int(id))
			n--
		}
		d.cursor, looks = d.cursor+1, looks-1
	}
}
