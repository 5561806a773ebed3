package fleet

import (
	"context"
	"iter"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/pack/compile"
)

// This file spends what is left of the budget on fleets that lie between the rungs.

// leastSaving is the share of the cost that a change must save to be tried.
const leastSaving = 0.01

// stepBack bisects each part's last step, which may have been longer than was needed.
func (s *Search) stepBack(ctx context.Context, best *trial) *trial {
	for i := range s.parts {
		for low := best.rungs[i].failedNodes; low > 0 && s.spent < s.Budget; {
			f := best.rungs[i].fleet
			middle := (low + len(f) + 1) / 2
			if f[middle:].Cost() <= leastSaving*best.cost {
				break
			}
			if t := best.with(i, f[:middle]); s.passes(ctx, t) {
				best = t
			} else {
				low = middle
			}
		}
	}
	return best
}

// trim makes single nodes smaller. In a fleet of a few nodes, a whole one is a long step.
func (s *Search) trim(ctx context.Context, best *trial) *trial {
	for t := range s.smaller(best) {
		if s.spent >= s.Budget {
			break
		}
		if s.passes(ctx, t) {
			return s.trim(ctx, t)
		}
	}
	return best
}

// passes reports whether a fleet is allowed, strands little, and has a valid plan.
func (s *Search) passes(ctx context.Context, t *trial) bool {
	if !s.Allowed(t.fleet) {
		return false
	}
	for !s.isComplete(t) && !s.fails(t) && ctx.Err() == nil {
		s.play(t)
	}
	return !s.fails(t) && ctx.Err() == nil && s.holds(t)
}

// smaller yields cheaper trials in which one node is of the next size down, in the given fleet or on any ladder.
func (s *Search) smaller(from *trial) iter.Seq[*trial] {
	return func(yield func(*trial) bool) {
		for i, p := range s.parts {
			most := from.rungs[i].fleet.Cost() - float64(leastSaving*from.cost)
			fleets := []compile.Fleet{from.rungs[i].fleet}
			for _, l := range p.ladders {
				fleets = append(fleets, l.fleet)
			}
			for _, f := range lo.FlatMap(fleets, func(f compile.Fleet, _ int) []compile.Fleet { return p.oneSizeDown(f, most) }) {
				if !yield(from.with(i, f)) {
					return
				}
			}
		}
	}
}

// oneSizeDown returns the fleets, up to a cost, in which one node gives way to a smaller one, or to that and a still smaller one.
func (p *part) oneSizeDown(f compile.Fleet, most float64) []compile.Fleet {
	var fleets []compile.Fleet
	excess := f.Cost() - most
	for _, offer := range lo.Uniq(f) {
		if offer.Price < excess {
			continue
		}
		half := p.sizeDown(offer)
		if half == nil {
			continue
		}
		smaller := lo.Replace(f, offer, half, 1)
		fleets = append(fleets, smaller)
		if quarter := p.sizeDown(half); quarter != nil {
			fleets = append(fleets, append(slices.Clip(smaller), quarter))
		}
	}
	return slices.DeleteFunc(fleets, func(f compile.Fleet) bool { return f.Cost() >= most })
}

// sizeDown returns, of the offers in the same zone with fewer cores, the one that covers the most demand
// and is about as good for its price. It may be nil.
func (p *part) sizeDown(offer *compile.Offer) *compile.Offer {
	const aboutAsGood = 1.3
	nodesOf := func(o *compile.Offer) float64 { return p.alone(o, 1).nodes }
	most := nodesOf(offer) * offer.Price * aboutAsGood
	candidates := lo.Filter(p.offers, func(o *compile.Offer, _ int) bool {
		return o.Zone == offer.Zone && o.Cores < offer.Cores && nodesOf(o)*o.Price <= most
	})
	return lo.MinBy(candidates, func(a, b *compile.Offer) bool { return nodesOf(a) < nodesOf(b) })
}
