package solver

import (
	"math"
	"slices"
)

// Choosing a shape takes two steps: the prices shortlist the shapes that would give the most value for their price if
// they could be filled, and each of those is then really filled. Only a filled bin becomes a node, so a poor estimate
// costs money and breaks no rule.

// A chooser is the scratch memory for picking a new node's shape.
type chooser struct {
	// trust, by family, scales a shape's promise by how well it has been filled of late. It may be nil.
	trust []float64
	// facets, if set, price the stock under other mixes.
	facets [][]float64
	picks  []pick
	best   []load
}

type pick struct {
	shape   int
	promise float64
}

// promise returns the value for its price that a shape would have if what is left could fill it.
func (s *stock) promise(shape int) float64 {
	total, dims := s.prices.premium[shape], s.m.dims
	for r, room := range s.m.Shapes[shape].Room {
		total += float64(s.prices.unit[shape*dims+r] * min(float64(room), s.demand[r]))
	}
	return total / s.prices.effective[shape]
}

// shortlist appends up to n promising shapes for a node around the seed, each of another family.
func (s *stock) shortlist(shapes []int, seed *item, n int, noise float64) []int {
	m, tier := s.m, s.tier(seed)
	if tier == len(m.tiers) {
		return shapes
	}
	s.picks = s.picks[:0]
	for shape := range seed.allowed.All() {
		if !m.isOffer(shape) {
			break
		}
		s.work += 3
		if m.tierOf[shape] != tier || !s.affordable.Has(shape) || s.available(seed, shape) == 0 {
			continue
		}
		family, promise := m.Shapes[shape].Family, s.promise(shape)
		if s.trust != nil {
			promise *= s.trust[family]
		}
		if noise > 0 {
			promise *= 1 + float64(noise*s.rng.Float64())
		}
		if s.prices.bought[shape] > 0 {
			promise *= boughtBonus
		}
		if len(s.picks) == n && promise <= s.picks[n-1].promise {
			continue
		}
		if twin := slices.IndexFunc(s.picks, func(p pick) bool { return m.Shapes[p.shape].Family == family }); twin >= 0 {
			if promise <= s.picks[twin].promise {
				continue
			}
			s.picks = slices.Delete(s.picks, twin, twin+1)
		}
		at := len(s.picks)
		for at > 0 && s.picks[at-1].promise < promise {
			at--
		}
		s.picks = slices.Insert(s.picks, at, pick{shape, promise})
		s.picks = s.picks[:min(n, len(s.picks))]
	}
	for _, p := range s.picks {
		shapes = s.propose(shapes, seed, p.shape)
	}
	return shapes
}

// propose appends the member of a shape's family that suits the seed and most of what is on offer, if there is one.
func (s *stock) propose(shapes []int, seed *item, like int) []int {
	m, best, bestValue := s.m, -1, -1.0
	if m.tierOf[like] != s.tier(seed) {
		return shapes
	}
	family := m.families[m.Shapes[like].Family]
	for _, shape := range family {
		if slices.Contains(shapes, shape) {
			return shapes
		}
		if !s.affordable.Has(shape) || s.available(seed, shape) == 0 {
			continue
		}
		if best < 0 {
			best = shape
			continue
		}
		if bestValue < 0 {
			bestValue = s.offeredValue(best)
		}
		if value := s.offeredValue(shape); value > bestValue {
			best, bestValue = shape, value
		}
	}
	if best < 0 {
		return shapes
	}
	return append(shapes, best)
}

func (s *stock) offeredValue(shape int) float64 {
	total := 0.0
	for i := range s.offered {
		it := s.offered[i].item
		total += float64(s.prices.value[it.id] * float64(s.available(it, shape)))
	}
	s.work += len(s.offered)
	return total
}

// bestNode fills each shape around the seed, and returns the node with the most value for its price.
func (s *stock) bestNode(seed *item, shapes []int) (node, bool) {
	b, bestShape, bestRatio := s.bin, -1, math.Inf(-1)
	for _, shape := range shapes {
		if b.open(shape); b.room(seed) == 0 {
			continue
		}
		b.add(seed, 1)
		s.fill(seed)
		if s.trimToFlexible(); len(b.loads) == 0 {
			continue
		}
		value := s.prices.valueOf(b.loads)
		if s.trust != nil {
			trust := &s.trust[s.m.Shapes[shape].Family]
			*trust = (*trust + min(1, value/s.prices.effective[shape]/s.promise(shape))) / 2
		}
		s.used = b.used(s.used)
		value -= s.harm(s.used)
		held := len(s.best)
		s.best = append(s.best, b.loads...)
		if smaller := s.cheapest(s.best[held:], s.used, shape); smaller >= 0 && s.prices.effective[smaller] < s.prices.effective[shape] {
			shape = smaller
		}
		if ratio := value / s.prices.effective[shape]; ratio > bestRatio {
			bestShape, bestRatio, s.best = shape, ratio, slices.Delete(s.best, 0, held)
		} else {
			s.best = s.best[:held]
		}
	}
	if bestShape < 0 {
		return node{}, false
	}
	best := b.nodeOf(bestShape, s.best)
	s.best = s.best[:0]
	return best, true
}
