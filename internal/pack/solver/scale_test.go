package solver

import (
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

func TestVacanciesFindTheNodesThatAScanFinds(t *testing.T) {
	rng := newRand(1, 2)
	m := newModel(&Problem{Shapes: []Shape{{Room: []int64{9, 9}}}, Classes: []Class{{Size: []int64{1, 1}, Allowed: bitset.Full(1)}}}, never)
	draw := func() []int64 { return []int64{rng.Int64N(10), rng.Int64N(10)} }
	v, nodes := newVacancies(m, nil), []node{}
	for range 300 {
		i := min(rng.IntN(2*len(nodes)+1), len(nodes))
		if i == len(nodes) {
			nodes = append(nodes, node{})
		}
		nodes[i].used = draw()
		v.update(i, &nodes[i])
		size := draw()
		want := lo.Filter(lo.Range(len(nodes)), func(i, _ int) bool { return m.spares(&nodes[i], size) })
		require.Equal(t, want, slices.AppendSeq([]int{}, v.shelves[0].fitting(size)))
	}
}

// crowdedCluster has so many nodes, each of one of a few sizes, and as many classes, each capped at one pod a node.
func crowdedCluster(n int) *Problem {
	rng, p, everywhere := newRand(n, 3), &Problem{Layouts: []Layout{hostnames}}, bitset.Full(n)
	for i := range n {
		p.Shapes = append(p.Shapes, Shape{Room: []int64{8 + rng.Int64N(9), 8 + rng.Int64N(9)}, Residents: []Count{{i, 1}}})
		p.Counters = append(p.Counters, Counter{Max: 1})
		size := []int64{1 + rng.Int64N(9), 1 + rng.Int64N(9)}
		p.Classes = append(p.Classes, Class{Count: 3, Size: size, Allowed: everywhere, Owns: []int{i}, Feeds: []int{i}})
	}
	return p
}

func TestManyClassesOnManyNodesShareTheirSets(t *testing.T) {
	m := newModel(crowdedCluster(1000), never)
	require.Len(t, lo.UniqBy(m.roster.classes, func(c *class) setID { return idOf(c.item.allowed) }), 1)
}

func TestTheGreedyMethodMissesNoRoomOnManyNodes(t *testing.T) {
	p := crowdedCluster(1000)
	pl := newPlanner(newModel(p, never))
	packed, crowded := pl.builder.dealAndPack(&plan{}, pl.roster.everyone())
	require.True(t, crowded)
	require.Equal(t, podCount(packed.left), requireSound(t, p, resultOf(packed.nodes)))
	for _, nd := range pl.withIdleNodes(packed.nodes, packed.left) {
		pl.scratch.resume(&nd)
		require.False(t, slices.ContainsFunc(packed.left, func(l load) bool { return pl.scratch.room(l.item) > 0 }))
	}
}

func TestTheGreedyMethodFillsNodesOfPoolsThatFewPodsMayUse(t *testing.T) {
	const pools, podsEach = 100, 20
	p := &Problem{Offers: pools}
	for pool := range pools {
		p.Shapes = append(p.Shapes, Shape{Price: 1, Room: []int64{podsEach}, Family: pool})
		own := bitset.Of(pools, func(s int) bool { return s == pool })
		p.Classes = append(p.Classes, slices.Repeat([]Class{{Count: 1, Size: []int64{1}, Allowed: own}}, podsEach)...)
	}
	pl := newPlanner(newModel(p, never))
	packed, _ := pl.builder.dealAndPack(&plan{}, pl.roster.everyone())
	require.Len(t, packed.nodes, pools)
}
