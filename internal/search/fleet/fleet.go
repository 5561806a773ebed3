// Package fleet looks for the cheapest set of nodes that a scheduler fills by itself.
//
// A scheduler that spreads leaves its free room in equal scraps, so the last large pods find none. Few large nodes of
// one size gather the scraps, and cost much less than adding nodes to a tight plan. The search therefore builds a ladder
// of ever roomier fleets for each size, and bisects each ladder with forecasts.
package fleet

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/pack/compile"
)

const (
	// Tolerance is the share of the pods that may be stranded, on average over the scenarios.
	Tolerance = 0.004
	// penalty prices what is stranded beyond that: a hundredth of the pods is as bad as a tenth more cost.
	penalty = 10

	minScenarios, maxScenarios = 2, 32
	// leastForecasts is how many fleets the budget must be enough for.
	leastForecasts = 12
	// mostParts is how many parts of a fleet are sized one by one. Each takes forecasts of the whole.
	mostParts = 6
)

// A part is sized by itself.
type part compile.FleetPart

// A Search says how to judge fleets.
type Search struct {
	// Forecast returns the share of the pods that is stranded in a scenario, and the work that it took to tell.
	Forecast func(f compile.Fleet, scenario int) (stranded float64, work int)
	// Hardest is a scenario that is always run. It alone may strand twice what is allowed on average.
	Hardest int
	// Allowed reports quickly whether the limits allow the fleet.
	Allowed func(compile.Fleet) bool
	// Holds reports whether there is a valid plan for the fleet. The last fleet for which it says so is the result.
	Holds func(compile.Fleet) bool
	// Budget is the work after which no further ladder is begun.
	Budget int
	// Refusal is the work that is charged each time that Holds says no.
	Refusal int

	scenarios int
	// parts has the best fleet so far, group by group, and stranded its forecast.
	parts    []compile.Fleet
	stranded float64
}

// Run improves on the planned fleet, and returns the share that the best one strands. It stops early if the context ends.
func (s *Search) Run(ctx context.Context, plan []compile.FleetPart) float64 {
	groups := lo.Map(plan, func(p compile.FleetPart, _ int) part { return part(p) })
	slices.SortStableFunc(groups, func(a, b part) int { return cmp.Compare(b.Planned.Cost(), a.Planned.Cost()) })
	bundles := bundled(groups)
	for _, b := range bundles {
		s.parts = append(s.parts, lo.FlatMap(b, func(g part, _ int) []*compile.Offer { return g.Planned }))
	}
	planned := slices.Concat(s.parts...)
	_, work := s.Forecast(planned, 0)
	s.scenarios = min(max(s.Budget/leastForecasts/(work+1), minScenarios), maxScenarios)
	if s.stranded = s.forecast(ctx, planned, math.Inf(1)); s.stranded <= Tolerance {
		return s.stranded
	}
	// A second pass takes back what a group got only because those after it were still short.
	for range min(len(groups), 2) {
		for i := range bundles {
			first := true
			for ladder := range bundles[i].ladders() {
				if ctx.Err() != nil || (s.Budget <= 0 && (!first || s.stranded <= Tolerance)) {
					break
				}
				s.climb(ctx, i, ladder)
				first = false
			}
		}
	}
	return s.stranded
}

// bundled leaves the first groups by themselves, and joins all that would be too many.
func bundled(groups []part) []bundle {
	var bundles []bundle
	for len(groups) > 1 && len(bundles) < mostParts-1 {
		bundles, groups = append(bundles, groups[:1]), groups[1:]
	}
	return append(bundles, groups)
}

// forecast returns the mean share stranded, or infinity as soon as it must be above limit.
func (s *Search) forecast(ctx context.Context, f compile.Fleet, limit float64) float64 {
	mean, hardest := 0.0, 0.0
	for scenario := range s.scenarios {
		stranded, work := s.Forecast(f, scenario)
		s.Budget -= work
		mean += stranded / float64(s.scenarios)
		if scenario == s.Hardest {
			hardest = stranded
		}
		if max(mean, hardest/2) > limit || ctx.Err() != nil {
			return math.Inf(1)
		}
	}
	return max(mean, hardest/2)
}

func score(cost, stranded float64) float64 {
	return cost * (1 + float64(penalty*max(0, stranded-Tolerance)))
}

// climb looks for a better fleet with one group's nodes taken from a ladder, which rises in cost.
func (s *Search) climb(ctx context.Context, group int, ladder []compile.Fleet) {
	with := func(part compile.Fleet) compile.Fleet {
		return slices.Concat(slices.Concat(s.parts[:group]...), part, slices.Concat(s.parts[group+1:]...))
	}
	best := score(with(s.parts[group]).Cost(), s.stranded)
	ladder = slices.DeleteFunc(ladder, func(part compile.Fleet) bool {
		f := with(part)
		return f.Cost() >= best || !s.Allowed(f)
	})
	if len(ladder) == 0 {
		return
	}
	// The top rung shows how little this ladder can strand. The lowest rung that does as well is wanted.
	low, high := -1, len(ladder)-1
	stranded := s.forecast(ctx, with(ladder[high]), max(Tolerance, s.stranded))
	if math.IsInf(stranded, 1) {
		return
	}
	goal := stranded + Tolerance
	if stranded <= Tolerance {
		goal = Tolerance
	}
	type rung struct {
		part     compile.Fleet
		stranded float64
	}
	passed := []rung{{ladder[high], stranded}}
	for high-low > 1 {
		middle := (low + high) / 2
		if stranded := s.forecast(ctx, with(ladder[middle]), goal); stranded <= goal {
			high, passed = middle, append(passed, rung{ladder[middle], stranded})
		} else {
			low = middle
		}
	}
	for _, r := range slices.Backward(passed) {
		f := with(r.part)
		if score(f.Cost(), r.stranded) >= best {
			continue
		}
		if s.Holds(f) {
			s.parts[group], s.stranded = r.part, r.stranded
			return
		}
		s.Budget -= s.Refusal
	}
}
