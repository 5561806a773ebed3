// Package fleet looks for the cheapest set of nodes that a scheduler fills by itself.
//
// A scheduler that spreads leaves some room on every node, so the last large pods find none. Nodes of one size, as large as
// the pods' rules allow, waste the least, and often cost much less than adding nodes to a tight plan.
//
// Each mix of instance types gives a ladder of ever larger fleets. The search always forecasts the cheapest fleet that
// has not failed, so all ladders climb together, and a further instance type only adds competitors.
package fleet

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/pack/compile"
)

const (
	// stride is the room that a step adds for each share of the pods that was stranded beyond the tolerance.
	// New room is spread as thinly as the old, so it takes two to five times as much.
	stride = 2
	// leastStep is the smallest step while the budget lasts.
	leastStep = 0.015
	// refusalStep is what all parts grow by after one refusal, and twice that after two.
	refusalStep = 0.02
	// mostRefusals ends a search that has spent its budget.
	mostRefusals = 3
)

// An Outcome is the forecast for one fleet in one scenario.
type Outcome struct {
	// Stranded is the share of all pods that stays pending.
	Stranded float64
	// Shortfalls gives that share for each part's own pods.
	Shortfalls []float64
	Work       int
}

// A Search says how to judge fleets.
type Search struct {
	Forecast func(f compile.Fleet, scenario int) Outcome
	// Allowed reports quickly whether the limits allow the fleet.
	Allowed func(compile.Fleet) bool
	// Holds reports whether there is a valid plan for the fleet.
	Holds func(compile.Fleet) bool
	// Budget is the work after which only the best ladders are climbed, in ever longer steps. It must be above 0.
	Budget int
	// Refusal is the work that is charged each time that Holds says no.
	Refusal int

	spent int
	// scenarios has first those that a fleet failed last, which the next is likely to fail too.
	scenarios []int
	parts     []*part
	trials    []*trial
}

// Run returns the last fleet that Holds accepted, or else the planned one. It stops early if the context ends.
// If that fleet fails the test, stranded is the mean share of the pods that it leaves pending.
func (s *Search) Run(ctx context.Context, plan []compile.FleetPart) (_ compile.Fleet, stranded float64) {
	s.parts = lo.Map(plan, func(p compile.FleetPart, _ int) *part { return newPart(p) })
	planned := s.propose()
	s.begin(planned)
	best := s.race(ctx, planned)
	if best != planned {
		best = s.trim(ctx, s.stepBack(ctx, best))
	}
	if s.fails(best) {
		stranded = lo.MeanBy(best.outcomes, func(o Outcome) float64 { return o.Stranded })
	}
	return best.fleet, stranded
}

// race returns the best trial that has a valid plan.
// A score can only rise as more scenarios are played, so the lowest is the best once it has played them all.
func (s *Search) race(ctx context.Context, planned *trial) *trial {
	s.trials = []*trial{planned}
	for newest, refusals := planned, 0; ctx.Err() == nil; {
		switch best := s.best(); {
		case newest != nil && s.fails(newest):
			newest = s.climb(stepsFor(s.decisive(newest)))
		case !s.isComplete(best):
			s.play(best)
		case best == planned || s.holds(best):
			return best
		case s.spent > s.Budget && refusals >= mostRefusals:
			return planned
		default:
			refusals++
			s.trials = lo.Without(s.trials, best)
			if best == newest {
				newest = s.climb(slices.Repeat([]float64{refusalStep * float64(refusals)}, len(s.parts)))
			}
		}
	}
	return planned
}

func (s *Search) holds(t *trial) bool {
	holds := s.Holds(t.fleet)
	if !holds {
		s.spent += s.Refusal
	}
	return holds
}

func (s *Search) best() *trial {
	return slices.MinFunc(s.trials, func(a, b *trial) int { return cmp.Compare(s.score(a), s.score(b)) })
}

// propose joins each part's current rung.
func (s *Search) propose() *trial {
	return newTrial(lo.Map(s.parts, func(p *part, _ int) rung { return p.current }))
}

// stepsFor returns the share by which each part should grow: those beyond the tolerance, or else the worst.
func stepsFor(o Outcome) []float64 {
	blamedFrom := min(slices.Max(o.Shortfalls), tolerance)
	return lo.Map(o.Shortfalls, func(shortfall float64, _ int) float64 {
		if shortfall == 0 || shortfall < blamedFrom {
			return 0
		}
		return max(stride*(shortfall-tolerance), leastStep)
	})
}

// climb takes the current rung as failed in each part that has a step, and adds the next trial. It returns nil if there is none.
func (s *Search) climb(steps []float64) *trial {
	best, moved := s.best(), false
	overspent := float64(s.spent) / float64(s.Budget)
	for i, p := range s.parts {
		if steps[i] == 0 {
			continue
		}
		p.raise(max(steps[i], leastStep*overspent*overspent), s.Allowed)
		if overspent > 1 {
			p.narrow(best.rungs[i].ladder)
		}
		moved = p.takeCheapest(best.rungs[i]) || moved
	}
	if !moved {
		return nil
	}
	t := s.propose()
	// Parts that share a limit may each keep it and break it together. The one that has grown most then gives way.
	for !s.Allowed(t.fleet) {
		p := slices.MaxFunc(s.parts, func(a, b *part) int { return cmp.Compare(a.premium(), b.premium()) })
		if !p.dropCurrent() {
			return nil
		}
		t = s.propose()
	}
	s.trials = append(s.trials, t)
	return t
}
