package provision

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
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

// A refinement is a stricter purchase, which the loop prefers if its plan costs at most premium more.
// It reports false if the plan already does as it asks.
type refinement struct {
	premium float64
	refine  func(purchase, *binpack.Plan) (purchase, bool)
}

// refinements are tried in this order. A huge node under one job wastes much more than a large one, so more is paid to avoid it.
func (pl *planner) refinements() []refinement {
	return []refinement{{0.25, pl.withoutStragglers(4)}, {0.05, pl.withoutStragglers(2)}, {0.05, pl.withReplicasApart}}
}

// forTheDay returns the purchase with the refinements that are worth their price. The cheapest plan for a batch is not the cheapest
// over the hours that follow. Without Evict no node ever goes, and the request stays as it is.
func (pl *planner) forTheDay(ctx context.Context, req binpack.Request) purchase {
	best := purchase{req: req}
	if len(pl.places) < 2 || pl.loop.Evict == nil {
		return best
	}
	plan, err := pl.silent.Pack(ctx, req)
	if err != nil || len(plan.Packings) == 0 {
		return best // the real call reports it
	}
	for _, r := range pl.refinements() {
		stricter, needed := r.refine(best, plan)
		if !needed {
			continue
		}
		other, err := stricter.plan(ctx, pl.silent)
		if err == nil && other.Cost <= (1+r.premium)*plan.Cost && servesAsWell(other, plan) {
			best, plan = stricter, other
		}
	}
	return best
}

func servesAsWell(plan, other *binpack.Plan) bool {
	pools := func(p *binpack.Plan) []string {
		return lo.Map(p.Packings, func(p binpack.Packing, _ int) string { return p.Pool })
	}
	return len(plan.Relaxed) <= len(other.Relaxed) && lo.Every(pools(other), pools(plan)) &&
		slices.EqualFunc(plan.Unschedulable, other.Unschedulable, func(a, b binpack.Unschedulable) bool { return a.Pod == b.Pod })
}

// withoutStragglers keeps each job off new nodes that are over so many times as large as it needs.
// Jobs end one by one, and the last of them pays for the whole node.
func (pl *planner) withoutStragglers(times float64) func(purchase, *binpack.Plan) (purchase, bool) {
	return func(p purchase, plan *binpack.Plan) (purchase, bool) {
		pending := lo.KeyBy(lo.Filter(p.req.Pods, func(pod *corev1.Pod, _ int) bool { return cluster.Pending(pod) }),
			func(pod *corev1.Pod) string { return cluster.Key(pod) })
		sizes := policy.NewSizes(pl.loop.Catalog, times)
		changed, needed := map[string]*corev1.Pod{}, false
		for _, packing := range plan.Packings {
			for _, node := range packing.Nodes {
				for _, name := range node.Pods {
					if pod := pending[name]; pod != nil && policy.IsJob(pod) && len(sizes.TooLargeFor(pod)) > 0 {
						changed[name] = refusing(pod, sizes.TooLargeFor(pod))
						needed = needed || slices.Contains(sizes.TooLargeFor(pod), packing.InstanceType)
					}
				}
			}
		}
		p.req.Pods = lo.Map(p.req.Pods, func(pod *corev1.Pod, _ int) *corev1.Pod { return lo.ValueOr(changed, cluster.Key(pod), pod) })
		return p, needed
	}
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

// withReplicasApart spreads replicas over nodes, if a plan of several nodes has all of one service on a single node.
// They would stay there for good, since nothing moves pods without a saving.
func (pl *planner) withReplicasApart(p purchase, plan *binpack.Plan) (purchase, bool) {
	risk, err := pl.silent.Risk(p.req, plan)
	if err != nil || len(plan.Existing)+plan.NodeCount() < 2 {
		return p, false
	}
	p.options = append(p.options, binpack.WithSpreadReplicas(binpack.DomainNode))
	return p, slices.ContainsFunc(risk.Exposed, func(e binpack.Exposure) bool {
		return e.Kind != "Job" && e.Remedy == binpack.Guarantee{Kind: binpack.GuaranteeSpreadReplicas, Domain: binpack.DomainNode}
	})
}
