package solver

import (
	"sync/atomic"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

func costOf(p *Problem, result *Result) float64 {
	total := 0.0
	for _, n := range result.Nodes {
		total += p.Shapes[n.Shape].Price
	}
	return total
}

func TestLargePlansAreSoundAndImproveWithEffort(t *testing.T) {
	improved := 0
	for seed := range 12 {
		p := randomProblem(seed, 20, 60)
		fast, err := Solve(p, Fast, never)
		require.NoError(t, err)
		better, err := Solve(p, Default, never)
		require.NoError(t, err)
		leftFast, leftBetter := requireSound(t, p, fast), requireSound(t, p, better)
		require.LessOrEqual(t, leftBetter, leftFast, "seed %d", seed)
		require.LessOrEqual(t, better.Bound, costOf(p, better), "seed %d", seed)
		if leftBetter == leftFast {
			require.LessOrEqual(t, costOf(p, better), costOf(p, fast), "seed %d", seed)
		}
		if costOf(p, better) < costOf(p, fast) {
			improved++
		}
	}
	require.Greater(t, improved, 4)
}

func TestStoppingAtAnyMomentGivesAValidPlanForAllPods(t *testing.T) {
	for _, seed := range []int{3, 5} {
		p, interrupted := randomProblem(seed, 20, 60), 0
		for polls := int64(0); polls < 1e5; polls = polls*2 + 1 {
			var seen atomic.Int64
			result, err := Solve(p, Default, func() bool { return seen.Add(1) > polls })
			require.NoError(t, err)
			require.Zero(t, requireSound(t, p, result), "after %d polls", polls)
			require.LessOrEqual(t, result.Bound, costOf(p, result))
			interrupted += lo.Ternary(result.Interrupted, 1, 0)
		}
		require.Positive(t, interrupted)
	}
}

func TestAnAbandonedProblemGetsNoFirstPlan(t *testing.T) {
	p := randomProblem(3, 20, 60)
	var polls atomic.Int64
	p.Abandoned = func() bool { return polls.Add(1) > 3 }
	_, err := Solve(p, Default, p.Abandoned)
	require.ErrorIs(t, err, ErrStopped)
	require.Less(t, polls.Load(), int64(40), "it went on working")
}

func TestAHastyPlanGivesUpAPreferenceRatherThanAPod(t *testing.T) {
	p := oneShape(10, class1D(3, 1))
	p.Layouts, p.Counters = []Layout{hostnames}, []Counter{{Max: 1, Soft: true}}
	p.Classes[0].Feeds, p.Classes[0].Preferences = []int{0}, []Preference{{Allowed: bitset.Full(1)}}
	p.Shapes[0].Charges, p.Headroom = []Charge{{Amount: 1}}, []int64{2}
	result, err := Solve(p, Fast, func() bool { return true })
	require.NoError(t, err)
	require.True(t, result.Interrupted)
	require.Zero(t, requireSound(t, p, result))
}

func TestPreferencesSurviveALimitThatLeavesPodsOut(t *testing.T) {
	for seed := range 4 {
		rng, p := newRand(seed, 4), oneShape(1000)
		p.Layouts, p.Headroom, p.Shapes[0].Charges = []Layout{hostnames}, []int64{20}, []Charge{{Amount: 1}}
		for k := range 300 {
			class := class1D(2+rng.IntN(8), 5+rng.Int64N(20))
			class.Feeds, class.Preferences = []int{k}, []Preference{{Allowed: class.Allowed, Counter: k}}
			p.Classes, p.Counters = append(p.Classes, class), append(p.Counters, Counter{Max: 1, Soft: true})
		}
		result, err := Solve(p, Fast, never)
		require.NoError(t, err)
		require.Positive(t, requireSound(t, p, result))
		require.Less(t, lo.CountBy(result.Order, func(step Step) bool { return len(step.Unmet) > 0 }), 30, "seed %d", seed)
	}
}

func TestAHastyPlanServesPriorityUnderALimit(t *testing.T) {
	urgent := class1D(100, 1)
	urgent.Priority = 1
	p := oneShape(10, class1D(100, 10), urgent)
	p.Shapes[0].Charges, p.Headroom = []Charge{{Amount: 1}}, []int64{30}
	for polls := range int64(12) {
		var seen atomic.Int64
		result, err := Solve(p, Fast, func() bool { return seen.Add(1) > polls })
		require.NoError(t, err)
		require.Equal(t, 80, requireSound(t, p, result), "after %d polls", polls)
	}
}
