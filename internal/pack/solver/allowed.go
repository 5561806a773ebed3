package solver

import "github.com/nodepack/nodepack/internal/model/bitset"

// A sieve finds the shapes that can take an item alone. Its answer may hold existing nodes that cannot, as every
// method asks a bin before it places a pod. It never lacks a shape that can, so bounds may rely on it.
type sieve struct {
	m *model
	// sifted is the number of leading shapes that are tested one by one: all, unless classes times nodes are too many.
	sifted int
	// roomiest is the most room that any other shape has in each dimension.
	roomiest []int64
	// hosts lists, for each per-node counter, the sifted shapes whose residents feed it.
	hosts map[int][]int
	// marketed holds the offers that must leave enough options.
	marketed bitset.Set
	bySize   map[sizedReach]bitset.Set
	key      []byte
}

type sizedReach struct {
	reach setID
	size  string
}

func newSieve(m *model) *sieve {
	v := &sieve{m: m, sifted: len(m.Shapes), roomiest: make([]int64, m.dims), hosts: map[int][]int{}, bySize: map[sizedReach]bitset.Set{}}
	if len(m.Classes)*(len(m.Shapes)-m.Offers) > mostSifted {
		v.sifted = m.Offers
	}
	v.marketed = bitset.Of(len(m.Shapes), func(s int) bool { return m.Shapes[s].Market > 0 })
	for s, shape := range m.Shapes[:v.sifted] {
		for _, resident := range shape.Residents {
			if m.perNode(resident.Of) {
				v.hosts[resident.Of] = append(v.hosts[resident.Of], s)
			}
		}
	}
	for _, shape := range m.Shapes[v.sifted:] {
		for r, room := range shape.Room {
			v.roomiest[r] = max(v.roomiest[r], room)
		}
	}
	return v
}

// allowed returns those shapes in the item's reach whose room, residents and options allow one copy.
func (v *sieve) allowed(it *item) bitset.Set {
	m, fitting := v.m, v.fitting(it)
	var refusing []int
	askBin := func(s int) {
		if m.scratch.open(s); m.scratch.roomBesideSpread(it) == 0 {
			refusing = append(refusing, s)
		}
	}
	for _, t := range it.touches {
		for _, s := range v.hosts[t.counter] {
			askBin(s)
		}
	}
	for s := 0; len(it.shares) > 0 && s < v.sifted; s++ {
		askBin(s)
	}
	flexible := map[int]bool{}
	for s := range m.sets.and(fitting, v.marketed).All() {
		market := m.Shapes[s].Market
		if _, known := flexible[market]; !known {
			flexible[market] = m.flexible(s, []load{{it, 1}}, it.size, m.Headroom)
		}
		if !flexible[market] {
			refusing = append(refusing, s)
		}
	}
	if refusing == nil {
		return fitting
	}
	allowed := fitting.Clone()
	for _, s := range refusing {
		allowed.Remove(s)
	}
	return m.sets.shared(allowed)
}

// fitting returns the shapes in the item's reach that are large enough.
func (v *sieve) fitting(it *item) bitset.Set {
	v.key = appendInts(v.key[:0], it.size...)
	key := sizedReach{idOf(it.reach), string(v.key)}
	if shapes, known := v.bySize[key]; known {
		return shapes
	}
	shapes, othersMay := it.reach.Clone(), fitsWithin(it.size, v.roomiest)
	for s := range shapes.All() {
		if s >= v.sifted && othersMay {
			break
		}
		if s >= v.sifted || !fitsWithin(it.size, v.m.Shapes[s].Room) {
			shapes.Remove(s)
		}
	}
	v.bySize[key] = v.m.sets.shared(shapes)
	return v.bySize[key]
}
