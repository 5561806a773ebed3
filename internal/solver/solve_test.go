package solver

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/internal/bitset"
)

func costOf(p *Problem, result *Result) float64 {
	total := 0.0
	for _, n := range result.Nodes {
		total += p.Shapes[n.Shape].Price
	}
	return total
}

// requireSound checks what the replay of a plan takes on trust: sizes, per-node caps, limits, and that no pod is placed twice.
func requireSound(t *testing.T, p *Problem, result *Result) (left int) {
	t.Helper()
	placed, headroom := make([]int, len(p.Classes)), budget(slices.Clone(p.Headroom))
	for _, n := range result.Nodes {
		used := make([]int64, len(n.Used))
		for _, pods := range n.Pods {
			class := p.Classes[pods.Of]
			placed[pods.Of] += pods.N
			for r, amount := range class.Size {
				used[r] += amount * int64(pods.N)
			}
			for _, k := range class.Owns {
				require.True(t, p.Counters[k].Rule != Cap || pods.N <= p.Counters[k].Max, "a cap is passed")
			}
		}
		require.Equal(t, used, n.Used)
		require.True(t, fitsWithin(used, p.Shapes[n.Shape].Room), "a node is over full")
		require.True(t, headroom.affords(&p.Shapes[n.Shape]), "a limit is passed")
		headroom.spend(&p.Shapes[n.Shape], 1)
	}
	for c, n := range placed {
		require.LessOrEqual(t, n, p.Classes[c].Count)
		left += p.Classes[c].Count - n
	}
	return left
}

func TestLargePlansAreSoundAndImproveWithEffort(t *testing.T) {
	improved := 0
	for seed := range 24 {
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
	require.Greater(t, improved, 8)
}

func TestSqueezingFindsAPerfectPacking(t *testing.T) {
	// Each node's worth is cut into three at random, so 20 nodes hold all with nothing to spare.
	const nodes, room = 20, 60
	rng := newRand(1, 1)
	p := &Problem{Offers: 1, Shapes: []Shape{{Price: 1, Room: []int64{room}}}}
	for range nodes {
		a, b := int64(15+rng.IntN(8)), int64(15+rng.IntN(8))
		for _, size := range []int64{a, b, room - a - b} {
			p.Classes = append(p.Classes, Class{Count: 1, Size: []int64{size}, Allowed: bitset.Full(1)})
		}
	}
	result, err := Solve(p, Default, never)
	require.NoError(t, err)
	require.Zero(t, requireSound(t, p, result))
	require.Len(t, result.Nodes, nodes)
	require.Equal(t, float64(nodes), result.Bound)
}

func TestStoppingAtAnyMomentGivesASoundPlanOrAnError(t *testing.T) {
	p, interrupted := randomProblem(3, 20, 60), 0
	for polls := int64(1); polls < 1e5; polls = polls*3/2 + 1 {
		var seen atomic.Int64
		result, err := Solve(p, Default, func() bool { return seen.Add(1) > polls })
		if err != nil {
			require.ErrorIs(t, err, ErrStopped)
			continue
		}
		require.Zero(t, requireSound(t, p, result))
		if result.Interrupted {
			interrupted++
		}
	}
	require.Positive(t, interrupted)
}
