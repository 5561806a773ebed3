package fleet

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/pack/compile"
)

// A mix is offers, each with the number of nodes that would just cover a part's demand. That need not be whole.
type mix []portion

type portion struct {
	offer *compile.Offer
	nodes float64
}

func mixOf(f compile.Fleet) mix {
	counts := lo.CountValues(f)
	return lo.Map(lo.Uniq(f), func(offer *compile.Offer, _ int) portion { return portion{offer, float64(counts[offer])} })
}

func (m mix) cost() float64 {
	return lo.SumBy(m, func(p portion) float64 { return float64(p.nodes * p.offer.Price) })
}

// grow adds nodes to a fleet up to a number. Each goes to the zone, and there to the offer, that is furthest below its share.
func (m mix) grow(f compile.Fleet, nodes int) compile.Fleet {
	type quota struct{ share, taken float64 }
	due := func(q *quota) float64 { return (q.taken + 0.5) / q.share }
	byZone, counts := map[string]*quota{}, lo.CountValues(f)
	zones, offers := make([]*quota, len(m)), make([]quota, len(m))
	for i, p := range m {
		zones[i] = cmp.Or(byZone[p.offer.Zone], &quota{})
		byZone[p.offer.Zone], offers[i] = zones[i], quota{p.nodes, float64(counts[p.offer])}
		zones[i].share += p.nodes
		zones[i].taken += offers[i].taken
	}
	f = slices.Clip(f)
	for len(f) < nodes {
		next := 0
		for i := range m {
			// A zone that has no node yet goes first, as a spread may need it.
			if cmp.Or(cmp.Compare(min(zones[i].taken, 1), min(zones[next].taken, 1)),
				cmp.Compare(due(zones[i]), due(zones[next])), cmp.Compare(due(&offers[i]), due(&offers[next]))) < 0 {
				next = i
			}
		}
		zones[next].taken++
		offers[next].taken++
		f = append(f, m[next].offer)
	}
	return f
}

// covering returns the smallest fleet that has the nodes of the mix, and at least so many.
func (m mix) covering(leastNodes int) compile.Fleet {
	nodes := lo.SumBy(m, func(p portion) float64 { return p.nodes })
	return m.grow(nil, max(int(math.Ceil(nodes)), leastNodes))
}

// mixes returns, for each size of node, each worthwhile instance type alone, and in each zone the cheapest type and pair of types.
// The plan's zones get even shares, since that is how the scheduler spreads replicas.
func (p *part) mixes() []mix {
	zones := lo.Uniq(lo.Map(p.Planned, func(offer *compile.Offer, _ int) string { return offer.Zone }))
	slices.Sort(zones)
	share := 1 / float64(len(zones))
	bySize := lo.GroupBy(p.offers, func(offer *compile.Offer) int64 { return offer.Cores })
	var mixes []mix
	for _, size := range slices.Backward(slices.Sorted(maps.Keys(bySize))) {
		byZone := lo.GroupBy(bySize[size], func(offer *compile.Offer) string { return offer.Zone })
		if !lo.EveryBy(zones, func(zone string) bool { return len(byZone[zone]) > 0 }) {
			continue
		}
		var worthwhile []string
		var singles, pairs mix
		alone := map[string]mix{}
		for _, zone := range zones {
			for _, offer := range byZone[zone] {
				alone[offer.Type] = append(alone[offer.Type], p.alone(offer, share))
			}
			offers := p.undominated(byZone[zone])
			worthwhile = append(worthwhile, lo.Map(offers, func(offer *compile.Offer, _ int) string { return offer.Type })...)
			singles = append(singles, p.cheapestSingle(offers, share)...)
			pairs = append(pairs, p.cheapestPair(offers, share)...)
		}
		for _, name := range lo.Uniq(worthwhile) {
			if len(alone[name]) == len(zones) {
				mixes = append(mixes, alone[name])
			}
		}
		mixes = append(mixes, singles, pairs)
	}
	return mixes
}

// undominated drops each offer for which a cheaper one has as much room. Offers stand cheapest first.
func (p *part) undominated(offers []*compile.Offer) []*compile.Offer {
	var kept []*compile.Offer
	for _, offer := range offers {
		if !slices.ContainsFunc(kept, func(cheaper *compile.Offer) bool { return p.asRoomy(cheaper, offer) }) {
			kept = append(kept, offer)
		}
	}
	return kept
}

// asRoomy passes over room that a node of b could not use, as it would long have run out of something else.
func (p *part) asRoomy(a, b *compile.Offer) bool {
	nodes := p.alone(b, 1).nodes
	for d, demand := range p.Demand {
		if a.Room[d] < b.Room[d] && float64(a.Room[d])*nodes < float64(demand)*2 {
			return false
		}
	}
	return true
}

// alone returns the portion of an offer that covers a share of the demand.
func (p *part) alone(offer *compile.Offer, share float64) portion {
	return portion{offer, p.nodesFor(offer, share, portion{offer: offer})}
}

// nodesFor returns how many nodes of an offer cover a share of the demand, beside another portion.
func (p *part) nodesFor(offer *compile.Offer, share float64, beside portion) float64 {
	nodes := 0.0
	for d, demand := range p.Demand {
		if short := float64(float64(demand)*share) - float64(beside.nodes*float64(beside.offer.Room[d])); short > 0 {
			nodes = max(nodes, short/float64(max(offer.Room[d], 1)))
		}
	}
	return nodes
}

// cheapestSingle covers a share of the demand with one of the offers.
func (p *part) cheapestSingle(offers []*compile.Offer, share float64) mix {
	singles := lo.Map(offers, func(offer *compile.Offer, _ int) mix { return mix{p.alone(offer, share)} })
	return slices.MinFunc(singles, func(a, b mix) int { return cmp.Compare(a.cost(), b.cost()) })
}

// cheapestPair covers a share of the demand with one or two of the offers.
func (p *part) cheapestPair(offers []*compile.Offer, share float64) mix {
	const steps = 20
	best := p.cheapestSingle(offers, share)
	for i, a := range offers {
		alone := p.alone(a, share).nodes
		for _, b := range offers[i+1:] {
			for step := 1; step < steps; step++ {
				first := portion{a, alone * float64(step) / steps}
				if pair := (mix{first, {b, p.nodesFor(b, share, first)}}); pair.cost() < best.cost() {
					best = slices.Clone(pair)
				}
			}
		}
	}
	return best
}
