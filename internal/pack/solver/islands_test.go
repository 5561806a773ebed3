package solver

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// sideBySide returns one problem that holds several random ones, which share nothing but their zones.
func sideBySide(parts []*Problem) *Problem {
	type origin struct{ part, shape int }
	var origins []origin
	for i, part := range parts {
		origins = append(origins, lo.Times(len(part.Shapes), func(s int) origin { return origin{i, s} })...)
	}
	price := func(o origin) float64 { return cmp.Or(parts[o.part].Shapes[o.shape].Price, math.Inf(1)) }
	slices.SortStableFunc(origins, func(a, b origin) int { return cmp.Compare(price(a), price(b)) })
	whole := &Problem{Layouts: parts[0].Layouts}
	families, firstLimit := &numbering{}, []int{}
	for i, part := range parts {
		allowed := bitset.Of(len(origins), func(s int) bool { return origins[s].part == i })
		for _, class := range part.Classes {
			class.Owns = lo.Map(class.Owns, func(k, _ int) int { return len(whole.Counters) + k })
			class.Allowed, class.Feeds = allowed, class.Owns
			whole.Classes = append(whole.Classes, class)
		}
		firstLimit = append(firstLimit, len(whole.Headroom))
		whole.Counters, whole.Headroom = append(whole.Counters, part.Counters...), append(whole.Headroom, part.Headroom...)
		whole.Offers += part.Offers
	}
	for _, o := range origins {
		shape := parts[o.part].Shapes[o.shape]
		shape.Family = families.of(shape.Family*len(parts) + o.part)
		shape.Charges = lo.Map(shape.Charges, func(c Charge, _ int) Charge { return Charge{firstLimit[o.part], c.Amount} })
		whole.Shapes = append(whole.Shapes, shape)
	}
	return whole
}

func TestIslandsCostAndProveWhatEachDoesAlone(t *testing.T) {
	var parts []*Problem
	cost, bound := 0.0, 0.0
	for seed := range 30 {
		part := randomProblem(seed, 6, 12)
		alone, err := Solve(part, Fast, never)
		require.NoError(t, err)
		if requireSound(t, part, alone) > 0 || !isLevel(part, alone) {
			continue // a lenient spread counts the others' nodes
		}
		parts, cost, bound = append(parts, part), cost+costOf(part, alone), bound+alone.Bound
	}
	whole := sideBySide(parts)
	require.Greater(t, len(split(whole, false)), 20)
	result, err := Solve(whole, Fast, never)
	require.NoError(t, err)
	require.Zero(t, requireSound(t, whole, result))
	require.InDelta(t, cost, costOf(whole, result), 1e-6)
	require.InDelta(t, bound, result.Bound, 1e-6)
	for _, step := range result.Order {
		require.True(t, lo.SomeBy(result.Nodes[step.Node].Pods, func(c Count) bool { return c.Of == step.Class }))
	}
}

// twoPools has two offers in zones of their own, and a class that may use each. The first class is spread over zones.
func twoPools() *Problem {
	p := &Problem{Offers: 2, Shapes: []Shape{{Price: 1, Room: []int64{9}}, {Price: 1, Room: []int64{9}, Site: 1, Family: 1}}}
	p.Layouts = []Layout{{Domain: []int{0, -1}, Offered: []bool{true, false}}}
	p.Counters = []Counter{{Rule: Spread, Max: 1}}
	p.Classes = []Class{{Count: 3, Size: []int64{1}, Allowed: bitset.Set{1}, Owns: []int{0}, Feeds: []int{0}}, class1D(3, 1)}
	p.Classes[1].Allowed = bitset.Set{2}
	return p
}

func TestWhatIsSharedJoinsIslands(t *testing.T) {
	require.Len(t, split(twoPools(), true), 2)
	for name, share := range map[string]func(p *Problem){
		"a node":    func(p *Problem) { p.Classes[1].Allowed = bitset.Set{3} },
		"a counter": func(p *Problem) { p.Classes[1].Feeds = []int{0} },
		"a daemon":  func(p *Problem) { p.Shapes[1].Residents = []Count{{0, 1}} },
		"a domain":  func(p *Problem) { p.Layouts[0].Domain[1] = 1 },
		"a limit": func(p *Problem) {
			p.Headroom, p.Shapes[0].Charges, p.Shapes[1].Charges = []int64{1}, []Charge{{0, 1}}, []Charge{{0, 1}}
		},
		"a limit on options": func(p *Problem) {
			p.Headroom, p.Shapes[0].Market, p.Shapes[1].Charges = []int64{1}, 1, []Charge{{0, 1}}
		},
	} {
		p := twoPools()
		share(p)
		require.Len(t, split(p, false), 1, name)
	}
}

func TestALenientSpreadSeesTheNodesOfOtherIslands(t *testing.T) {
	p := twoPools()
	p.Layouts[0] = Layout{Domain: []int{0, 1}, Offered: []bool{true, true}}
	require.Len(t, split(p, false), 2)
	result, err := Solve(p, Fast, never)
	require.NoError(t, err)
	// Alone, the spread pods would see one zone and all be placed. The other pool's node brings a second.
	require.Positive(t, requireSound(t, p, result))
}

func TestAnIslandCountsNodesThatItCannotUse(t *testing.T) {
	for residents, wantLeft := range []int{2, 1, 0} {
		p := twoPools()
		p.Shapes = append(p.Shapes, Shape{Room: []int64{9}, Site: 2})
		if residents > 0 {
			p.Shapes[2].Residents = []Count{{0, residents}}
		}
		p.Layouts[0].Domain = []int{0, -1, 1}
		require.Len(t, split(p, true), 2)
		result, err := Solve(p, Fast, never)
		require.NoError(t, err)
		require.Equal(t, wantLeft, requireSound(t, p, result))
	}
}
