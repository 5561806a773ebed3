// Package recommend chooses a few node groups, each of one instance type, for kube-scheduler to fill.
//
// It gives each kind of pod that needs one a group of its own, with the type that is cheapest for those pods alone.
// Then it adds one group at a time, from the types that a plan with a free choice buys. Estimates only order the trials:
// every figure is that of an unsteered plan. Where accelerators could be shared, it searches with and without a taint on them.
package recommend

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// An Input is pending pods, and what can be bought for them.
type Input struct {
	Catalog *instancetype.Catalog
	// Pools say how groups may be set up. They should come from [Roles].
	Pools   []constraints.Pool
	Request binpack.Request
	// Options are those of [binpack.New], without the pools.
	Options []binpack.Option
	// Least and Most are the pods at the workloads' least and greatest sizes. Nil means those of the request.
	Least, Most []*corev1.Pod
}

// A Result is the groups, and the plan that has them at their desired sizes.
type Result struct {
	Plan   *binpack.Plan
	Groups []Group
	// Pools are those of the plan: the given ones, and any that reserve accelerators.
	Pools []constraints.Pool
	// Costs has the hourly cost with at most so many groups, from the fewest that the pods need.
	Costs []Cost
	// FreeCost is that with any types in any number.
	FreeCost float64
}

// A Cost is that of the best choice of at most so many groups. A group that is split by zone counts once.
type Cost struct {
	Groups        int      `json:"groups"`
	Cost          float64  `json:"cost"`
	InstanceTypes []string `json:"instanceTypes"`
}

// MostGroups bounds the search. More groups than this are a free mix in all but name.
const MostGroups = 20

// Run returns the cheapest groups that it finds: at most so many, unless the pods need more.
func Run(ctx context.Context, in Input, groups int) (*Result, error) {
	first, err := newSearch(ctx, in)
	if err != nil {
		return nil, err
	}
	searches := []*search{first}
	if pools, changed := first.reserveAccelerators(); changed {
		in.Pools = pools
		// If time is up, or the taint costs a pod its place, the first search stands alone.
		if reserved, err := newSearch(ctx, in); err == nil && byCompleteness(reserved.best.plan, first.best.plan) <= 0 {
			searches = []*search{reserved, first}
		}
	}
	var leader *search
	result := &Result{}
	count := func(s *search) int { return len(groupsOf(s.best.plan)) }
	for k := slices.Min(lo.Map(searches, func(s *search, _ int) int { return count(s) })); ; k++ {
		within := lo.Filter(searches, func(s *search, _ int) bool { return count(s) <= k })
		leader = lo.MinBy(within, func(a, b *search) bool { return isBetter(a.best.plan, b.best.plan) })
		if result.Costs = append(result.Costs, Cost{k, leader.best.plan.Cost, typesOf(leader.best.plan)}); k >= groups || k == 0 {
			break
		}
		for _, s := range within {
			s.best = s.grow(ctx, s.best, k+1)
		}
	}
	plan := leader.best.plan
	result.Plan, result.Pools, result.Groups = plan, leader.Pools, leader.describe(ctx, leader.best)
	result.FreeCost = min(first.free.Cost, searches[0].free.Cost, plan.Cost)
	plan.LowerBound, plan.Interrupted = min(first.free.LowerBound, plan.Cost), ctx.Err() != nil
	return result, nil
}

// groupsOf returns the plan's packings by group, the dearest first.
func groupsOf(plan *binpack.Plan) [][]binpack.Packing {
	groups := lo.PartitionBy(plan.Packings, groupKey)
	slices.SortStableFunc(groups, func(a, b []binpack.Packing) int { return cmp.Compare(costOf(b), costOf(a)) })
	return groups
}

func typesOf(plan *binpack.Plan) []string {
	return lo.Uniq(lo.Map(groupsOf(plan), func(packings []binpack.Packing, _ int) string { return packings[0].InstanceType }))
}

func groupKey(p binpack.Packing) [4]string {
	return [4]string{p.Pool, p.InstanceType, p.CapacityType, labels.Set(lo.OmitByKeys(p.Labels, lo.Keys(nodelabel.Copies))).String()}
}

func costOf(packings []binpack.Packing) float64 {
	return lo.SumBy(packings, func(p binpack.Packing) float64 { return p.Price * float64(p.NodeCount()) })
}
