package provision

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/policy"
)

// A purchase is one way to buy for the pending pods.
type purchase struct {
	req     binpack.Request
	options []binpack.Option
}

func (p purchase) plan(ctx context.Context, packer *binpack.Packer) (*binpack.Plan, error) {
	packer, err := packer.With(p.options...)
	if err != nil {
		return nil, err
	}
	return packer.Pack(ctx, p.req)
}

// A refinement is a stricter purchase, which the loop prefers if its plan costs at most the share premium more, and the price allowance.
// It also says how far the given plan is from what it asks, which is 0 if there is nothing to mend.
type refinement struct {
	premium, allowance float64
	tries              int
	refine             func(purchase, *binpack.Plan) (purchase, float64)
}

// refinements are tried in this order.
func (pl *planner) refinements(req binpack.Request) []refinement {
	bill := lo.SumBy(req.Nodes, func(node *corev1.Node) float64 {
		price, _ := pl.prices.Of(node)
		return price
	})
	return []refinement{
		{premium: policy.SmallPremium, tries: 1, refine: pl.withoutStragglers},
		{premium: policy.SmallPremium, tries: 1, refine: pl.withReplicasApart(binpack.DomainNode)},
		{premium: policy.SafetyPremium, tries: 1, refine: pl.withReplicasApart(binpack.DomainZone)},
		{premium: policy.SafetyPremium, tries: 1, refine: pl.withSteadyMarkets},
		{premium: policy.SafetyPremium, allowance: policy.MarketPremium * bill, tries: policy.MarketTries, refine: pl.withMarketsShared},
	}
}

// forTheDay returns the purchase with the refinements that are worth their price. The cheapest plan for a batch is not the cheapest
// over the hours that follow. Without Evict no node ever goes, and the request stays as it is.
func (pl *planner) forTheDay(ctx context.Context, req binpack.Request) purchase {
	best := purchase{req: req}
	if pl.loop.Evict == nil {
		return best
	}
	plan, err := pl.silent.Pack(ctx, req)
	if err != nil || len(plan.Packings) == 0 {
		return best // the real call reports it
	}
	for _, r := range pl.refinements(req) {
		best, plan = pl.apply(ctx, r, best, plan)
	}
	return best
}

// apply returns the least flawed purchase that the refinement leads to within its premium.
// Mending one flaw may make another, so it goes on from each result.
func (pl *planner) apply(ctx context.Context, r refinement, best purchase, bestPlan *binpack.Plan) (purchase, *binpack.Plan) {
	first := bestPlan
	stricter, least := r.refine(best, first)
	for try := 0; try < r.tries && least > 0; try++ {
		plan, err := stricter.plan(ctx, pl.silent)
		if err != nil || plan.Cost > (1+r.premium)*first.Cost+r.allowance || !servesAsWell(plan, first) {
			break
		}
		next, flaw := r.refine(stricter, plan)
		if flaw < least {
			best, bestPlan, least = stricter, plan, flaw
		}
		stricter = next
	}
	return best, bestPlan
}

func servesAsWell(plan, other *binpack.Plan) bool {
	pools := func(p *binpack.Plan) []string {
		return lo.Map(p.Packings, func(p binpack.Packing, _ int) string { return p.Pool })
	}
	return len(plan.Relaxed) <= len(other.Relaxed) && lo.Every(pools(other), pools(plan)) &&
		slices.EqualFunc(plan.Unschedulable, other.Unschedulable, func(a, b binpack.Unschedulable) bool { return a.Pod == b.Pod })
}

// withoutStragglers keeps each job off new nodes that are much larger than it needs.
// Jobs end one by one, and the last of them pays for the whole node.
func (pl *planner) withoutStragglers(p purchase, plan *binpack.Plan) (purchase, float64) {
	pending := lo.KeyBy(lo.Filter(p.req.Pods, func(pod *corev1.Pod, _ int) bool { return cluster.Pending(pod) }),
		func(pod *corev1.Pod) string { return cluster.Key(pod) })
	sizes := policy.NewSizes(pl.catalog)
	changed, stragglers := map[string]*corev1.Pod{}, 0.0
	for _, packing := range plan.Packings {
		for _, node := range packing.Nodes {
			for _, name := range node.Pods {
				if pod := pending[name]; pod != nil && policy.IsJob(pod) && len(sizes.TooLargeFor(pod)) > 0 {
					changed[name] = refusing(pod, sizes.TooLargeFor(pod))
					stragglers += float64(lo.Count(sizes.TooLargeFor(pod), packing.InstanceType))
				}
			}
		}
	}
	p.req.Pods = lo.Map(p.req.Pods, func(pod *corev1.Pod, _ int) *corev1.Pod { return lo.ValueOr(changed, cluster.Key(pod), pod) })
	return p, stragglers
}

// refusing returns the pod as if it refused these instance types.
func refusing(pod *corev1.Pod, types []string) *corev1.Pod {
	copied := new(*pod)
	copied.Spec.Affinity = lo.CoalesceOrEmpty(pod.Spec.Affinity.DeepCopy(), &corev1.Affinity{})
	nodes := lo.CoalesceOrEmpty(copied.Spec.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	required := lo.CoalesceOrEmpty(nodes.RequiredDuringSchedulingIgnoredDuringExecution,
		&corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)})
	for i := range required.NodeSelectorTerms {
		// An empty term of the pod's own selects nothing, and must go on doing so.
		if term := &required.NodeSelectorTerms[i]; term.Size() > 0 || nodes.RequiredDuringSchedulingIgnoredDuringExecution == nil {
			term.MatchExpressions = append(term.MatchExpressions,
				corev1.NodeSelectorRequirement{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpNotIn, Values: types})
		}
	}
	copied.Spec.Affinity.NodeAffinity, nodes.RequiredDuringSchedulingIgnoredDuringExecution = nodes, required
	return copied
}

// withReplicasApart spreads replicas, if a plan of several nodes has all of one service on a single one,
// or a plan on spot has it in a single zone. Parting them later would cost an eviction.
func (pl *planner) withReplicasApart(domain binpack.Domain) func(purchase, *binpack.Plan) (purchase, float64) {
	return func(p purchase, plan *binpack.Plan) (purchase, float64) {
		if !lo.Ternary(domain == binpack.DomainNode, len(plan.Existing)+plan.NodeCount() > 1, slices.ContainsFunc(plan.Packings, isSpot)) {
			return p, 0
		}
		risk, err := pl.silent.Risk(p.req, plan)
		if err != nil {
			return p, 0
		}
		p.options = append(slices.Clip(p.options), binpack.WithSpreadReplicas(domain))
		return p, float64(lo.CountBy(risk.Exposed, func(e binpack.Exposure) bool {
			return e.Kind != "Job" && (e.Remedy.Domain == binpack.DomainNode || e.Remedy.Domain == domain)
		}))
	}
}

func isSpot(p binpack.Packing) bool { return p.CapacityType == instancetype.Spot }

// withMarketsShared limits the spot markets in which a plan buys too much of the cluster.
func (pl *planner) withMarketsShared(p purchase, plan *binpack.Plan) (purchase, float64) {
	if !slices.ContainsFunc(plan.Packings, isSpot) {
		return p, 0
	}
	types, markets := map[string]*instancetype.InstanceType{}, &policy.Markets{}
	for i, t := range pl.catalog.InstanceTypes {
		types[t.Name] = &pl.catalog.InstanceTypes[i]
	}
	offerings := map[string]binpack.OfferingKey{}
	for _, node := range p.req.Nodes {
		offerings[node.Name] = binpack.OfferingKey(cluster.OfferingOf(node.Labels))
	}
	for _, launch := range lo.Filter(p.req.Launching, func(l binpack.Launch, _ int) bool { return l.InstanceType != "" }) {
		offerings[launch.Name] = launch.OfferingKey
	}
	for _, o := range lo.OmitByKeys(offerings, p.req.Closed) {
		markets.Add(types[o.InstanceType], o.Zone, o.CapacityType, 1)
	}
	for _, packing := range plan.Packings {
		markets.Add(types[packing.InstanceType], packing.Zone, packing.CapacityType, len(packing.Nodes))
	}
	for _, market := range markets.Crowded() {
		limit := constraints.Limit{
			Name:      fmt.Sprintf("share %d of the spot market %s %s", len(p.options), market.Family, market.Zone),
			Resources: corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(markets.Most(), resource.DecimalSI)},
		}
		for key, value := range market.Labels() {
			limit.Selector = append(limit.Selector, constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
		}
		p.options = append(slices.Clip(p.options), binpack.WithLimits(limit))
	}
	return p, markets.Excess()
}

// withSteadyMarkets leaves out the offerings that the catalog says are often interrupted.
func (pl *planner) withSteadyMarkets(p purchase, plan *binpack.Plan) (purchase, float64) {
	if !slices.ContainsFunc(plan.Packings, isSpot) {
		return p, 0
	}
	often := lo.Map(policy.OftenInterrupted(pl.catalog), func(o model.Offering, _ int) binpack.OfferingKey { return binpack.OfferingKey(o) })
	p.req.Unavailable = slices.Concat(p.req.Unavailable, often)
	return p, float64(lo.SumBy(plan.Packings, func(packing binpack.Packing) int {
		return lo.CountBy(packing.Options, func(o binpack.InstanceTypeOption) bool {
			return slices.Contains(often, binpack.OfferingKey{InstanceType: o.InstanceType, Zone: packing.Zone, CapacityType: packing.CapacityType})
		})
	}))
}
