package fleet

import (
	"cmp"
	"slices"
	"sort"

	"github.com/nodepack/nodepack/internal/pack/compile"
)

// tallest is how many times the nodes of its first rung a ladder may have.
const tallest = 2

// A ladder is the fleets of one mix, each a prefix of the next. It holds the lowest that has not failed.
type ladder struct {
	mix   mix
	fleet compile.Fleet
	cost  float64
	// failedNodes is the size of the last fleet that did, or 0.
	failedNodes, mostNodes int
}

// A rung is a fleet, and where it stands on its ladder.
type rung struct {
	fleet       compile.Fleet
	ladder      *ladder
	failedNodes int
}

func newLadder(m mix, first compile.Fleet) *ladder {
	return &ladder{mix: m, fleet: first, cost: first.Cost(), mostNodes: tallest * len(first)}
}

func (l *ladder) rung() rung { return rung{l.fleet, l, l.failedNodes} }

// raise adds a share of the nodes, at least one, as far as the limits allow. It reports whether it added any.
func (l *ladder) raise(share float64, allowed func(compile.Fleet) bool) bool {
	nodes := len(l.fleet)
	wanted := min(nodes+max(1, int(float64(nodes)*min(share, 1))), l.mostNodes)
	f := l.mix.grow(l.fleet, wanted)
	added := sort.Search(wanted-nodes, func(i int) bool { return !allowed(f[:nodes+i+1]) })
	l.fleet, l.failedNodes = f[:nodes+added], nodes
	l.cost = l.fleet.Cost()
	return added > 0
}

// A part is sized by itself.
type part struct {
	compile.FleetPart
	current rung
	planned rung
	// offers, and all ladders but the plan's own, are made once the plan has failed. A ladder goes once it is climbed.
	offers  []*compile.Offer
	ladders []*ladder
	opened  bool
}

func newPart(p compile.FleetPart) *part {
	own := newLadder(mixOf(p.Planned), p.Planned)
	planned := own.rung()
	return &part{FleetPart: p, current: planned, planned: planned, ladders: []*ladder{own}}
}

// raise takes the current rung as failed.
func (p *part) raise(share float64, allowed func(compile.Fleet) bool) {
	if !p.opened {
		p.opened, p.offers = true, p.Offers()
		for _, m := range p.mixes() {
			first := m.covering(p.LeastNodes)
			known := slices.ContainsFunc(p.ladders, func(l *ladder) bool { return slices.Equal(l.fleet, first) })
			if !known && allowed(first) {
				p.ladders = append(p.ladders, newLadder(m, first))
			}
		}
	}
	p.ladders = slices.DeleteFunc(p.ladders, func(l *ladder) bool { return l == p.current.ladder && !l.raise(share, allowed) })
}

// narrow keeps one ladder: the favourite, if that can still be climbed.
func (p *part) narrow(favourite *ladder) {
	if slices.Contains(p.ladders, favourite) {
		p.ladders = []*ladder{favourite}
	} else if len(p.ladders) > 1 {
		p.ladders = []*ladder{p.cheapest()}
	}
}

func (p *part) cheapest() *ladder {
	return slices.MinFunc(p.ladders, func(a, b *ladder) int { return cmp.Compare(a.cost, b.cost) })
}

// takeCheapest moves to the cheapest rung that has not failed. If there is none it takes the fallback, and reports false.
func (p *part) takeCheapest(fallback rung) bool {
	if len(p.ladders) == 0 {
		p.current = fallback
		return false
	}
	p.current = p.cheapest().rung()
	return true
}

// premium is what the current rung costs over the plan.
func (p *part) premium() float64 { return p.current.fleet.Cost() - p.Planned.Cost() }

// dropCurrent gives up the current rung's ladder, and reports false if the part is as planned already.
func (p *part) dropCurrent() bool {
	if slices.Equal(p.current.fleet, p.Planned) {
		return false
	}
	p.ladders = slices.DeleteFunc(p.ladders, func(l *ladder) bool { return l == p.current.ladder })
	p.takeCheapest(p.planned)
	return true
}
