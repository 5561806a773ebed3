package recommend_test

import (
	"flag"
	"math"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/recommend"
)

var seeds = flag.Int("seeds", 1, "how many cases of each kind to try")

func batch(t *testing.T, name string, seed int) recommend.Input {
	t.Helper()
	b, err := workloads.NewBatch(name, uint64(seed))
	require.NoError(t, err)
	return recommend.Input{Catalog: b.Catalog, Pools: recommend.Roles(b.Catalog, b.Pools, b.Request.Pods), Request: b.Request}
}

func TestOneGroupIsAsCheapAsAnyType(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= *seeds; seed++ {
		for _, name := range []string{"web-30", "web-100"} {
			in := batch(t, name, seed)
			if *seeds == 1 { // trying each of a thousand types takes long
				in.Catalog = in.Catalog.Select(lo.Must(labels.Parse("karpenter.k8s.aws/instance-family in (c5a, m5a, r5a, c6a, m6a, m7i)")))
			}
			found, err := recommend.Run(t.Context(), in, 1)
			require.NoError(t, err)
			least := math.Inf(1)
			for _, only := range in.Catalog.InstanceTypes {
				packer, err := binpack.New(&instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{only}}, binpack.WithPools(in.Pools...), binpack.WithUnsteered())
				require.NoError(t, err)
				if only.Offerings[0].Price <= found.Plan.Cost {
					plan := lo.Must(packer.Pack(t.Context(), in.Request))
					least = min(least, lo.Ternary(len(plan.Unschedulable) == 0, plan.Cost, least))
				}
			}
			t.Logf("%s, seed %d: %.4f of the best type, in %d groups", name, seed, found.Plan.Cost/least, len(found.Groups))
			assert.InEpsilon(t, least, found.Plan.Cost, 0.02, "%s, seed %d", name, seed)
		}
	}
}

func TestTheSameInputGivesTheSameGroups(t *testing.T) {
	t.Parallel()
	in := batch(t, "pools-60", 1)
	first := lo.Must(recommend.Run(t.Context(), in, 5))
	for range 3 {
		again := lo.Must(recommend.Run(t.Context(), in, 5))
		assert.Equal(t, first.Costs, again.Costs)
		assert.Equal(t, first.Groups, again.Groups)
	}
}

func TestGroupsAreValidEvenAndNeverDearerForBeingMore(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= *seeds; seed++ {
		for _, name := range []string{"web-100", "pools-60", "spot-60"} {
			in := batch(t, name, seed)
			found, err := recommend.Run(t.Context(), in, 4)
			require.NoError(t, err)
			require.NoError(t, binpack.Verify(in.Catalog, in.Request, found.Plan, binpack.WithPools(found.Pools...)), name)
			assert.Empty(t, found.Plan.Unschedulable, name)
			assert.IsNonIncreasing(t, append(lo.Map(found.Costs, func(c recommend.Cost, _ int) float64 { return c.Cost }), found.FreeCost), name)
			for _, c := range found.Costs {
				assert.LessOrEqual(t, len(c.InstanceTypes), c.Groups, name)
			}
			assert.Equal(t, found.Plan.NodeCount(), lo.SumBy(found.Groups, func(g recommend.Group) int { return g.DesiredSize }), name)
			for _, g := range found.Groups {
				sizes := lo.Map(g.Zones, func(zone string, _ int) int {
					return lo.SumBy(found.Plan.Packings, func(p binpack.Packing) int {
						return lo.Ternary(p.Zone == zone && p.InstanceType == g.InstanceType && p.Pool == g.Pool && p.CapacityType == g.CapacityType, p.NodeCount(), 0)
					})
				})
				assert.LessOrEqual(t, slices.Max(sizes)-slices.Min(sizes), 1, "%s: %s", name, g.Name)
			}
			t.Logf("%s, seed %d: %v, free %.4f, %d groups", name, seed, found.Costs, found.FreeCost, len(found.Groups))
		}
	}
}
