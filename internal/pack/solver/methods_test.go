package solver

import (
	"math"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// The judge throws away what a broken method makes, so Solve would only get dearer. These tests look before it does.

func TestEachMethodPacksEveryPodValidly(t *testing.T) {
	const work = 200_000
	methods := []struct {
		name string
		pack func(pl *planner, first *plan) []node
		// saves is set if the method must beat a careless plan on most seeds.
		saves bool
	}{
		{"dealing and the greedy method", func(pl *planner, _ *plan) []node {
			p, _ := pl.builder.dealAndPack(&plan{}, pl.roster.everyone())
			return p.nodes
		}, true},
		{"inserting", func(_ *planner, first *plan) []node { return first.nodes }, false},
		{"finishing in haste", func(pl *planner, _ *plan) []node { return pl.finish(nil).nodes }, true},
		{"pinning and packing afresh", func(pl *planner, first *plan) []node {
			return newPacking(pl.model, first, true).afresh(1, 0.1)
		}, true},
		{"ruin and recreate", func(pl *planner, first *plan) []node {
			r := newPacking(pl.model, first, true).newRounds(1)
			r.play(work)
			return r.best
		}, true},
		{"patterns", func(pl *planner, first *plan) []node {
			s := newPacking(pl.model, first, false).newPatternSearch(100)
			s.generate(work, 3, 1e-4)
			return s.realise(work, 0)
		}, true},
		{"squeezing", func(pl *planner, first *plan) []node { return newPacking(pl.model, first, false).dropNodes(1, work, 0) }, false},
	}
	for _, method := range methods {
		t.Run(method.name, func(t *testing.T) {
			const seeds = 16
			saved := 0
			for seed := range seeds {
				p := withoutLimits(seed, 12, 40)
				pl := newPlanner(newModel(p, never))
				first := pl.judge.settle(insert(pl.model, &plan{}, pl.roster.everyone(), false))
				nodes := method.pack(pl, first)
				require.Zero(t, requireSound(t, p, resultOf(nodes)), "pods are left out, seed %d", seed)
				require.True(t, isLevel(p, resultOf(nodes)), "a spread is broken, seed %d", seed)
				saved += lo.Ternary(pl.costOf(nodes) < first.score.cost, 1, 0)
			}
			require.True(t, !method.saves || saved > seeds/2, "it saved on only %d of %d seeds", saved, seeds)
		})
	}
}

func TestSqueezingFindsAPerfectPacking(t *testing.T) {
	// Each node's worth is cut into three at random, so 20 nodes hold all with nothing to spare.
	const nodes, room = 20, 60
	rng, p := newRand(1, 1), oneShape(room)
	for range nodes {
		a, b := int64(15+rng.IntN(8)), int64(15+rng.IntN(8))
		p.Classes = append(p.Classes, class1D(1, a), class1D(1, b), class1D(1, room-a-b))
	}
	result, err := Solve(p, Default, never)
	require.NoError(t, err)
	require.Zero(t, requireSound(t, p, result))
	require.Len(t, result.Nodes, nodes)
	require.Equal(t, float64(nodes), result.Bound)
}

// cheapestByTrial tries each of the pods on every node so far and on every new one.
func cheapestByTrial(p *Problem, pods []int, nodes []Node) float64 {
	if len(pods) == 0 {
		return lo.Ternary(isLevel(p, &Result{Nodes: nodes}), costOf(p, &Result{Nodes: nodes}), math.Inf(1))
	}
	best, class := math.Inf(1), p.Classes[pods[0]]
	try := func(others []Node, n Node) {
		n.Pods = append(slices.Clip(n.Pods), Count{pods[0], 1})
		n.Used = []int64{n.Used[0] + class.Size[0], n.Used[1] + class.Size[1]}
		alike := lo.Count(n.Pods, Count{pods[0], 1})
		capped := slices.ContainsFunc(class.Owns, func(k int) bool { return p.Counters[k].Rule == Cap && alike > p.Counters[k].Max })
		if !capped && fitsWithin(n.Used, p.Shapes[n.Shape].Room) {
			best = min(best, cheapestByTrial(p, pods[1:], append(slices.Clip(others), n)))
		}
	}
	for i, n := range nodes {
		try(slices.Delete(slices.Clone(nodes), i, i+1), n)
	}
	for s := range p.Shapes {
		if p.isOffer(s) || !slices.ContainsFunc(nodes, func(n Node) bool { return n.Shape == s }) {
			try(nodes, Node{Shape: s, Used: []int64{0, 0}})
		}
	}
	return best
}

func TestTheExactSearchFindsTheCheapestPlan(t *testing.T) {
	for seed := range 60 {
		p := withoutLimits(seed, 2, 2)
		var pods []int
		for c, class := range p.Classes {
			pods = append(pods, slices.Repeat([]int{c}, class.Count)...)
		}
		pl := newPlanner(newModel(p, never))
		best, proven := pl.exact(pl.judge.settle(&plan{left: pl.roster.everyone()}), Fast)
		require.True(t, proven, "seed %d", seed)
		require.InDelta(t, cheapestByTrial(p, pods, nil), best.score.cost, 1e-9, "seed %d", seed)
	}
}

func TestRationingServesPriorityAndThenSmallPods(t *testing.T) {
	urgent := class1D(20, 5)
	urgent.Priority = 1
	p := oneShape(10, class1D(100, 10), class1D(100, 1), class1D(100, 2), urgent)
	p.Shapes[0].Charges, p.Headroom = []Charge{{Amount: 1}}, []int64{30}
	pl := newPlanner(newModel(p, never))
	overfull, crowded := pl.builder.dealAndPack(&plan{}, pl.roster.everyone())
	require.True(t, crowded)
	rationed := pl.builder.ration(&plan{}, pl.roster.everyone(), overfull)
	require.Equal(t, []Count{{1, 100}, {2, 50}, {3, 20}}, classCounts(pl.roster.placedPods(rationed.nodes)))
}

func TestAdmittingMovesPlacedPodsToMakeRoom(t *testing.T) {
	p := &Problem{Shapes: []Shape{{Room: []int64{10}}, {Room: []int64{10}}}}
	p.Classes = []Class{{Count: 2, Size: []int64{5}, Allowed: bitset.Full(2)}, {Count: 1, Size: []int64{10}, Allowed: bitset.Full(2)}}
	pl := newPlanner(newModel(p, never))
	half, whole := []load{{pl.roster.classes[0].item, 1}}, []load{{pl.roster.classes[1].item, 1}}
	scattered := pl.judge.settle(&plan{nodes: []node{pl.scratch.nodeOf(0, half), pl.scratch.nodeOf(1, half)}, left: whole})
	require.Zero(t, requireSound(t, p, resultOf(pl.builder.admit(scattered, admitWork).nodes)))
}

func TestTheJudgeLeavesOutWhatBreaksASpreadAndOrdersTheRest(t *testing.T) {
	p := &Problem{Offers: 2, Shapes: []Shape{{Price: 1, Room: []int64{9}}, {Price: 1, Room: []int64{9}, Site: 1}}}
	p.Layouts, p.Counters = []Layout{{Domain: []int{0, 1}, Offered: []bool{true, true}}}, []Counter{{Rule: Spread, Max: 1}}
	p.Classes = []Class{{Count: 7, Size: []int64{1}, Allowed: bitset.Full(2), Owns: []int{0}, Feeds: []int{0}}}
	pl := newPlanner(newModel(p, never))
	pod := pl.roster.classes[0].item
	skewed := &plan{nodes: []node{pl.scratch.nodeOf(0, []load{{pod, 5}}), pl.scratch.nodeOf(1, []load{{pod, 2}})}}
	require.Nil(t, pl.judge.validated(skewed))
	require.Equal(t, []load{{pod, 2}}, pl.judge.settle(skewed).left)
	var bound [2]int
	for _, step := range skewed.order {
		bound[step.Node] += step.Count
		require.LessOrEqual(t, bound[step.Node]-min(bound[0], bound[1]), 1)
	}
	require.Equal(t, [2]int{3, 2}, bound)
}

func TestHintsAreKeptAsFarAsTheyFit(t *testing.T) {
	p := &Problem{Shapes: []Shape{{Room: []int64{4}}, {Room: []int64{4}}, {Room: []int64{4}}}}
	p.Classes = []Class{{Count: 7, Size: []int64{1}, Allowed: bitset.Full(3)}}
	p.Hints = []Placement{{Node: 1, Count: 5}, {Node: 2, Count: 1}}
	pl := newPlanner(newModel(p, never))
	hinted, others := pl.hinted(pl.roster.everyone(), nil)
	want := []Node{{1, []Count{{0, 4}}, []int64{4}}, {2, []Count{{0, 1}}, []int64{1}}}
	require.Equal(t, want, resultOf(hinted.nodes).Nodes)
	require.Equal(t, 2, podCount(others))
}
