package fleet

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/nodepack/nodepack/internal/pack/compile"
)

// Each rung has a little more room than the last, up to twice the demand.
const (
	rungs      = 70
	rungFactor = 1.01
)

// scrapCores is a guess at what each node wastes. It only decides which ladder is tried first.
const scrapCores = 8

// A bundle is groups that are given more room together.
type bundle []part

// ladders yields a lone group's ladders. Several groups climb in step: each its most promising ladder, and then its own nodes.
func (b bundle) ladders() iter.Seq[[]compile.Fleet] {
	if len(b) == 1 {
		return b[0].ladders()
	}
	inStep := func(ladderOf func(*part) []compile.Fleet) []compile.Fleet {
		joint := make([]compile.Fleet, rungs)
		for i := range b {
			ladder := ladderOf(&b[i])
			for rung := range joint {
				joint[rung] = append(joint[rung], ladder[rung*len(ladder)/rungs]...)
			}
		}
		return byCost(joint)
	}
	first := func(g *part) []compile.Fleet {
		for ladder := range g.ladders() {
			if len(ladder) > 0 {
				return ladder
			}
		}
		return g.grown()
	}
	return func(yield func([]compile.Fleet) bool) {
		_ = yield(inStep(first)) && yield(inStep((*part).grown))
	}
}

// ladders yields the ways to give the group more room, the most promising first.
func (g *part) ladders() iter.Seq[[]compile.Fleet] {
	return func(yield func([]compile.Fleet) bool) {
		bySize := g.kinds()
		sizes := slices.Sorted(maps.Keys(bySize))
		slices.Reverse(sizes)
		// A size is judged by its price with a tenth of room to spare, and scraps on each node.
		promise := map[int64]float64{}
		for _, size := range sizes {
			promise[size] = math.Inf(1)
			if f := g.cover(bySize[size], 1.1, true); f != nil {
				promise[size] = f.Cost() * (1 + scrapCores/float64(size+1))
			}
		}
		slices.SortStableFunc(sizes, func(a, b int64) int { return cmp.Compare(promise[a], promise[b]) })
		for i, size := range sizes {
			mixed, single := g.ladder(bySize[size], true), g.ladder(bySize[size], false)
			if !yield(mixed) || (!slices.EqualFunc(mixed, single, slices.Equal) && !yield(single)) || (i == 0 && !yield(g.grown())) {
				return
			}
		}
		if len(sizes) == 0 {
			yield(g.grown())
		}
	}
}

// grown returns the planned nodes with ever more copies of them, taken evenly.
func (g *part) grown() []compile.Fleet {
	ladder := []compile.Fleet{g.Planned}
	for rung, factor := 0, rungFactor; rung < rungs; rung, factor = rung+1, factor*rungFactor {
		extra := int(math.Ceil(float64(len(g.Planned)) * (factor - 1)))
		if len(g.Planned)+extra == len(ladder[len(ladder)-1]) {
			continue
		}
		f := slices.Clone(g.Planned)
		for i := range extra {
			f = append(f, g.Planned[i*len(g.Planned)/extra])
		}
		ladder = append(ladder, f)
	}
	return byCost(ladder)
}

func byCost(ladder []compile.Fleet) []compile.Fleet {
	slices.SortStableFunc(ladder, func(a, b compile.Fleet) int { return cmp.Compare(a.Cost(), b.Cost()) })
	return slices.CompactFunc(ladder, slices.Equal)
}

func (g *part) ladder(kinds []kind, mixed bool) []compile.Fleet {
	var ladder []compile.Fleet
	for rung, factor := 0, 1.0; rung < rungs; rung, factor = rung+1, factor*rungFactor {
		if f := g.cover(kinds, factor, mixed); f != nil {
			ladder = append(ladder, f)
		}
	}
	return byCost(ladder)
}

// A kind is an instance type with an offer in each of the group's zones.
type kind struct {
	offers []*compile.Offer
	price  float64
	room   []int64
}

// kinds returns, by number of cores, the kinds that no other of that size beats in both price and room.
func (g *part) kinds() map[int64][]kind {
	var zones []string
	for _, offer := range g.Planned {
		zones = append(zones, offer.Zone)
	}
	zones = slices.Compact(slices.Sorted(slices.Values(zones)))
	byType := map[string][]*compile.Offer{}
	for _, zone := range zones {
		for _, offer := range g.Offers {
			if offer.Zone == zone {
				byType[offer.Type] = append(byType[offer.Type], offer)
			}
		}
	}
	var all []kind
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		if offers := byType[name]; len(offers) == len(zones) {
			all = append(all, kind{offers, compile.Fleet(offers).Cost() / float64(len(zones)), offers[0].Room})
		}
	}
	slices.SortStableFunc(all, func(a, b kind) int { return cmp.Compare(a.price, b.price) })
	bySize := map[int64][]kind{}
	for _, k := range all {
		size := k.offers[0].Cores
		if !slices.ContainsFunc(bySize[size], func(cheaper kind) bool { return g.asRoomy(cheaper, k) }) {
			bySize[size] = append(bySize[size], k)
		}
	}
	return bySize
}

func (g *part) asRoomy(a, b kind) bool {
	for d, demand := range g.Demand {
		if a.room[d] < min(b.room[d], 2*demand) {
			return false
		}
	}
	return true
}

// cover returns the cheapest fleet of one kind, or if mixed of two, with room for the demand times factor, or nil.
// Nodes are dealt out over the zones in turn.
func (g *part) cover(kinds []kind, factor float64, mixed bool) compile.Fleet {
	// fill is how many nodes of b are needed beside n of a.
	fill := func(a kind, n int, b kind) float64 {
		count := 0.0
		for d, demand := range g.Demand {
			if short := float64(float64(demand)*factor) - float64(float64(n)*float64(a.room[d])); short > 0 {
				count = max(count, math.Ceil(short/float64(max(b.room[d], 0))))
			}
		}
		return max(count, float64(len(b.offers)-n))
	}
	var best [2]kind
	var counts [2]int
	least := math.Inf(1)
	for i, a := range kinds {
		alone := fill(a, 0, a)
		if math.IsInf(alone, 1) {
			continue
		}
		if cost := alone * a.price; cost < least {
			least, best, counts = cost, [2]kind{a, a}, [2]int{int(alone), 0}
		}
		for j := 0; j < i && mixed; j++ {
			for n := 1; n < int(alone); n += 1 + int(alone)/256 {
				rest := fill(a, n, kinds[j])
				if cost := float64(float64(n)*a.price) + float64(rest*kinds[j].price); cost < least {
					least, best, counts = cost, [2]kind{a, kinds[j]}, [2]int{n, int(rest)}
				}
			}
		}
	}
	var f compile.Fleet
	for i, k := range best {
		for range counts[i] {
			f = append(f, k.offers[len(f)%len(k.offers)])
		}
	}
	return f
}
