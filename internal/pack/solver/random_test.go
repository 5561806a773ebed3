package solver

import (
	"cmp"
	"slices"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

func never() bool { return false }

// randomProblem returns up to so many pods in each of a few classes, over three zones, with spreads, caps,
// and sometimes an existing node or a limit.
func randomProblem(seed, classes, pods int) *Problem {
	rng := newRand(seed, 7)
	p := &Problem{Layouts: []Layout{
		{Domain: []int{0, 1, 2}, Offered: []bool{true, true, true}},
		{PerNode: true, Domain: []int{0, 0, 0}, Offered: []bool{false}},
	}}
	limited, zonePrices := rng.IntN(4) == 0, rng.IntN(2) == 0
	if limited {
		p.Headroom = []int64{int64(20 + rng.IntN(60))}
	}
	for range 1 + rng.IntN(4) {
		room := []int64{int64(10 + rng.IntN(30)), int64(10 + rng.IntN(30))}
		price, family := float64(room[0]+room[1]+int64(rng.IntN(30))), len(p.Shapes)
		for site := range 3 {
			shape := Shape{Price: price, Room: room, Site: site, Family: family}
			if zonePrices {
				shape.Price, shape.Family = price+float64(rng.IntN(20)), len(p.Shapes)
			}
			if limited && family == 0 {
				shape.Charges = []Charge{{Amount: room[0]}}
			}
			p.Shapes = append(p.Shapes, shape)
		}
	}
	slices.SortStableFunc(p.Shapes, func(a, b Shape) int { return cmp.Compare(a.Price, b.Price) })
	families := map[int]int{}
	for i := range p.Shapes {
		if _, known := families[p.Shapes[i].Family]; !known {
			families[p.Shapes[i].Family] = len(families)
		}
		p.Shapes[i].Family = families[p.Shapes[i].Family]
	}
	if p.Offers = len(p.Shapes); rng.IntN(3) == 0 {
		p.Shapes = append(p.Shapes, Shape{Room: []int64{int64(rng.IntN(20)), int64(rng.IntN(20))}, Site: rng.IntN(3)})
	}
	for range 1 + rng.IntN(classes) {
		c := Class{Count: 1 + rng.IntN(pods), Size: []int64{int64(1 + rng.IntN(10)), int64(rng.IntN(11))}}
		c.Allowed = bitset.Full(len(p.Shapes))
		for _, counter := range []Counter{{Rule: Spread, Max: 1 + rng.IntN(2)}, {Layout: 1, Max: 1 + rng.IntN(2)}} {
			if rng.IntN(3) == 0 {
				c.Owns, p.Counters = append(c.Owns, len(p.Counters)), append(p.Counters, counter)
			}
		}
		c.Feeds = c.Owns
		p.Classes = append(p.Classes, c)
	}
	return p
}
