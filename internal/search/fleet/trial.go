package fleet

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/search/forecast"
)

const (
	// tolerance is the share of the pods that a scenario may strand.
	tolerance = 0.015
	// A fleet that strands more is taken to cost a fifth more, and a tenth for each further hundredth of the pods.
	flatPenalty, penalty = 0.2, 10

	// Scenarios come in whole rounds, unless the budget is not enough for two.
	mostRounds, leastScenarios = 4, 4
	// fullTests is how many fleets the budget must be enough for, if each played all scenarios.
	fullTests = 4
)

// A trial is a fleet, and what is known of it so far.
type trial struct {
	// rungs has one item for each part.
	rungs []rung
	fleet compile.Fleet
	cost  float64
	// played has a bit for each scenario, and outcomes their results, the worst first.
	played   uint64
	outcomes []Outcome
}

func newTrial(rungs []rung) *trial {
	f := compile.Fleet(lo.FlatMap(rungs, func(r rung, _ int) []*compile.Offer { return r.fleet }))
	return &trial{rungs: rungs, fleet: f, cost: f.Cost()}
}

// with returns a new trial in which one part has other nodes.
func (t *trial) with(part int, f compile.Fleet) *trial {
	rungs := slices.Clone(t.rungs)
	rungs[part].fleet = f
	return newTrial(rungs)
}

// begin plays the first scenario, whose work decides how many there are.
func (s *Search) begin(t *trial) {
	s.scenarios = []int{0}
	s.play(t)
	affordable := s.Budget / (s.spent + 1)
	rounds := min(max(affordable/fullTests/forecast.Round, 1), mostRounds)
	s.scenarios = lo.Range(min(rounds*forecast.Round, max(affordable/2, leastScenarios)))
}

// play forecasts one more scenario.
func (s *Search) play(t *trial) {
	i := slices.IndexFunc(s.scenarios, func(scenario int) bool { return t.played&(1<<scenario) == 0 })
	scenario := s.scenarios[i]
	outcome := s.Forecast(t.fleet, scenario)
	s.spent += outcome.Work
	t.played |= 1 << scenario
	t.outcomes = append(t.outcomes, outcome)
	slices.SortStableFunc(t.outcomes, func(a, b Outcome) int { return cmp.Compare(b.Stranded, a.Stranded) })
	if outcome.Stranded > tolerance {
		copy(s.scenarios[1:], s.scenarios[:i])
		s.scenarios[0] = scenario
	}
}

func (s *Search) isComplete(t *trial) bool { return len(t.outcomes) == len(s.scenarios) }

// decisive returns a trial's worst outcome but for one outlier in each further round, so that more rounds make no stricter test.
func (s *Search) decisive(t *trial) Outcome {
	if outliers := (len(s.scenarios) - 1) / forecast.Round; outliers < len(t.outcomes) {
		return t.outcomes[outliers]
	}
	return Outcome{}
}

// risk is what the decisive scenario strands, or twice the mean if that is more.
// Where every order strands a little, the mean tells with fewer scenarios how often one will strand too much.
func (s *Search) risk(t *trial) float64 {
	sum := lo.SumBy(t.outcomes, func(o Outcome) float64 { return min(o.Stranded, tolerance) })
	return max(s.decisive(t).Stranded, 2*sum/float64(len(s.scenarios)))
}

func (s *Search) fails(t *trial) bool { return s.risk(t) > tolerance }

func (s *Search) score(t *trial) float64 {
	if !s.fails(t) {
		return t.cost
	}
	return t.cost * (1 + flatPenalty + float64(penalty*(s.risk(t)-tolerance)))
}
