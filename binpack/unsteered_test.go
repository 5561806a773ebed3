package binpack_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/search/forecast"
	"github.com/nodepack/nodepack/internal/testing/corpus"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// strandedShares forecasts a plan in scenarios that the packer has not seen, and sorts the results.
func strandedShares(t *testing.T, packer *binpack.Packer, req binpack.Request, plan *binpack.Plan) []float64 {
	const first, count = 100, 100
	running, err := scenario.AfterPlan(packer, req, plan)
	require.NoError(t, err)
	view, err := compile.ViewAsIs(cluster.Snapshot{Pods: req.Pods, DaemonSets: req.DaemonSets, Nodes: running.Nodes})
	require.NoError(t, err)
	forecaster := forecast.New(view)
	shares := lo.Times(count, func(i int) float64 { return forecaster.Run(t.Context(), nil, first+i).Stranded })
	slices.Sort(shares)
	return shares
}

func TestUnsteeredAddsRoomOnlyWherePodsWouldStrand(t *testing.T) {
	c := newRunningCluster(t)
	pack := func(options ...binpack.Option) (*binpack.Plan, float64) {
		options = append(options, binpack.WithPools(c.pools...))
		packer, err := binpack.New(c.catalog, options...)
		require.NoError(t, err)
		plan, err := packer.Pack(t.Context(), c.Request)
		require.NoError(t, err)
		require.NoError(t, binpack.Verify(c.catalog, c.Request, plan, options...))
		require.Empty(t, plan.Unschedulable)
		return plan, lo.Mean(strandedShares(t, packer, c.Request, plan))
	}
	for i := range 40 {
		c.Pods = append(c.Pods, webReplica(fmt.Sprint("small-", i), "", 1))
	}
	tight, _ := pack()
	loose, _ := pack(binpack.WithUnsteered())
	assert.Equal(t, tight, loose, "equal pods fill any plan")

	for i := range 10 {
		c.Pods = append(c.Pods, webReplica(fmt.Sprint("large-", i), "", 4))
	}
	tight, strandedTight := pack()
	loose, strandedLoose := pack(binpack.WithUnsteered())
	assert.Greater(t, strandedTight, 0.02)
	assert.Less(t, strandedLoose, 0.01)
	assert.Greater(t, loose.Cost, tight.Cost)
	assert.Equal(t, tight.LowerBound, loose.LowerBound)
	var requested resource.Quantity
	for _, packing := range loose.Packings {
		requested.Add(packing.Resources.Pods["cpu"])
		for _, option := range packing.Options {
			assert.GreaterOrEqual(t, option.Price, packing.Price, "a smaller type would give the room away again")
		}
	}
	assert.Equal(t, int64(80), requested.Value())

	c.pools[0].Limits = corev1.ResourceList{"cpu": resource.MustParse("80")}
	limited, _ := pack(binpack.WithUnsteered())
	assert.Equal(t, 80.0, limited.Cost)
	assert.Positive(t, limited.Stranded)
	assert.Zero(t, loose.Stranded)
}

func TestUnsteeredConsolidationLeavesTheSchedulerItsRoom(t *testing.T) {
	c := newRunningCluster(t)
	c.node("a", "8", 4)
	c.node("b", "8", 4)
	c.node("c", "8", 4, 1, 1, 1, 1)
	c.Protected = []string{"a", "b"}
	require.Equal(t, 16.0, c.consolidate().CostAfter)
	result, _, err := consolidateAndReplay(t.Context(), c.catalog, c.Request, c.Disruption, binpack.WithUnsteered())
	require.NoError(t, err)
	assert.Empty(t, result.Steps)
}

func TestPropertyUnsteeredPlansVerifyAndRepeat(t *testing.T) {
	t.Parallel()
	loosened := 0
	forSeeds(t, 80, func(seed uint64) *scenario.Scenario { return scenario.Generate(seed, 60) }, func(seed uint64, s *scenario.Scenario) error {
		pack := func(req binpack.Request, options ...binpack.Option) (*binpack.Plan, error) {
			packer, err := binpack.New(s.Catalog, s.Options(append(options, binpack.WithEffort(binpack.EffortFast))...)...)
			if err != nil {
				return nil, err
			}
			return packer.Pack(t.Context(), req)
		}
		tight, tightErr := pack(s.Request)
		loose, looseErr := pack(s.Request, binpack.WithUnsteered())
		if err := errors.Join(tightErr, looseErr); err != nil {
			return err
		}
		if tight.Stranded = loose.Stranded; assert.ObjectsAreEqual(tight, loose) {
			return nil
		}
		loosened++
		if err := binpack.Verify(s.Catalog, s.Request, loose, s.Options()...); err != nil {
			return fmt.Errorf("not valid: %w", err)
		}
		if len(loose.Unschedulable) > len(tight.Unschedulable) || len(loose.Relaxed) > len(tight.Relaxed) {
			return fmt.Errorf("%w: pods are served worse", errMissed)
		}
		again, err := pack(thinnedOut(s.Request, 0, rand.New(rand.NewPCG(seed, 0))), binpack.WithUnsteered())
		if err == nil && !assert.ObjectsAreEqual(loose, again) {
			err = errors.New("the order of the input matters")
		}
		return err
	})
	assert.Positive(t, loosened)
}

func TestCorpusUnsteeredPlansStrandLittle(t *testing.T) {
	for _, name := range []string{"web-30", "web-300", "web-3000", "spot-3000", "batch-5000", "distinct-2000", "diverse-1000"} {
		t.Run(name, func(t *testing.T) {
			in := corpus.Case(t, name, lo.Ternary(name == "spot-3000", "aws-spot", "aws"))
			ordersOverLimit := func(options ...binpack.Option) int {
				options = append(options, binpack.WithPools(in.Pools...))
				packer, err := binpack.New(in.Catalog, options...)
				require.NoError(t, err)
				plan, err := packer.Pack(t.Context(), in.Request)
				require.NoError(t, err)
				require.NoError(t, binpack.Verify(in.Catalog, in.Request, plan, options...))
				shares := strandedShares(t, packer, in.Request, plan)
				over := lo.CountBy(shares, func(share float64) bool { return share > 0.015 })
				t.Logf("%v at %.4f an hour: %.2f%% pending on average, over 1.5%% in %d of %d orders",
					plan, plan.Cost, 100*lo.Mean(shares), over, len(shares))
				return over
			}
			assert.Greater(t, ordersOverLimit(), 25)
			assert.LessOrEqual(t, ordersOverLimit(binpack.WithUnsteered()), 10)
		})
	}
}

func TestUnsteeredCountsOnNoRoomOfACordonedNode(t *testing.T) {
	pods := unevenPods(6, 12)
	planBeside := func(nodes ...*corev1.Node) *binpack.Plan {
		return validPlan(t, threeSizes(), binpack.Request{Pods: pods, Nodes: nodes}, binpack.WithUnsteered())
	}
	cordoned := nodeOf("cordoned", "64")
	cordoned.Spec.Unschedulable = true
	alone := planBeside()
	require.Greater(t, alone.Cost, validPlan(t, threeSizes(), binpack.Request{Pods: pods}).Cost, "the scheduler must need more room")
	assert.Equal(t, alone.Cost, planBeside(cordoned).Cost)
}
