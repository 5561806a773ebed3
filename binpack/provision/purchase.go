package provision

import (
	"context"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/policy"
)

// A scruple is a rule that the loop adds to pending pods before it buys for them, if the plan costs at most premium more.
type scruple struct {
	premium  float64
	stricter tightening
}

// A tightening returns the pods that it changes, by name. There are none if the plan already does as it asks.
type tightening func(req binpack.Request, pending map[string]*corev1.Pod, plan *binpack.Plan) map[string]*corev1.Pod

// scruples are tried in this order. A huge node under one job wastes much more than a large one, so more is paid to avoid it.
func (pl *planner) scruples() []scruple {
	return []scruple{{0.25, pl.withoutStragglers(4)}, {0.05, pl.withoutStragglers(2)}, {0.05, withReplicasApart}}
}

// forTheDay returns the request with the scruples that are worth their price. The cheapest plan for a batch is not the cheapest
// over the hours that follow. Without Evict no node ever goes, and the request stays as it is.
func (pl *planner) forTheDay(ctx context.Context, req binpack.Request) binpack.Request {
	if len(pl.places) < 2 || pl.loop.Evict == nil {
		return req
	}
	plan, err := pl.silent.Pack(ctx, req)
	if err != nil || len(plan.Packings) == 0 {
		return req // the real call reports it
	}
	for _, s := range pl.scruples() {
		pending := lo.KeyBy(lo.Filter(req.Pods, func(pod *corev1.Pod, _ int) bool { return cluster.Pending(pod) }),
			func(pod *corev1.Pod) string { return cluster.Key(pod) })
		changed := s.stricter(req, pending, plan)
		if len(changed) == 0 {
			continue
		}
		strict := req
		strict.Pods = lo.Map(req.Pods, func(pod *corev1.Pod, _ int) *corev1.Pod { return lo.ValueOr(changed, cluster.Key(pod), pod) })
		if other, err := pl.silent.Pack(ctx, strict); err == nil && other.Cost <= (1+s.premium)*plan.Cost && servesAsWell(other, plan) {
			req, plan = strict, other
		}
	}
	return req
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
func (pl *planner) withoutStragglers(times float64) tightening {
	return func(_ binpack.Request, pending map[string]*corev1.Pod, plan *binpack.Plan) map[string]*corev1.Pod {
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
		return lo.Ternary(needed, changed, nil)
	}
}

// refusing returns the pod as if it refused these instance types.
func refusing(pod *corev1.Pod, types []string) *corev1.Pod {
	copied := withOwnAffinity(pod)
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

// withReplicasApart parts two replicas of each new service, if a plan of several nodes has all of one service on a single node.
// They would stay there for good, since nothing moves pods without a saving.
func withReplicasApart(req binpack.Request, pending map[string]*corev1.Pod, plan *binpack.Plan) map[string]*corev1.Pod {
	seats := lo.Map(plan.Existing, func(a binpack.Assignment, _ int) []string { return a.Pods })
	for _, packing := range plan.Packings {
		seats = append(seats, lo.Map(packing.Nodes, func(n binpack.Node, _ int) []string { return n.Pods })...)
	}
	running := map[cluster.Workload]bool{}
	for _, pod := range req.Pods {
		if pod.Spec.NodeName != "" && cluster.NeedsPlace(pod) {
			running[cluster.WorkloadOf(pod)] = true
		}
	}
	type replica struct {
		name         string
		seat, number int
	}
	services := map[cluster.Workload][]replica{}
	for seat, names := range seats {
		for _, name := range names {
			if pod := pending[name]; pod != nil && !policy.IsJob(pod) && !running[cluster.WorkloadOf(pod)] {
				services[cluster.WorkloadOf(pod)] = append(services[cluster.WorkloadOf(pod)], replica{name, seat, len(services)})
			}
		}
	}
	changed, needed := map[string]*corev1.Pod{}, false
	for _, replicas := range services {
		if len(replicas) > 1 && len(seats) > 1 {
			first, last := replicas[0], replicas[len(replicas)-1]
			changed[first.name], changed[last.name] = shunning(pending[first.name], first.number), shunning(pending[last.name], first.number)
			needed = needed || first.seat == last.seat
		}
	}
	return lo.Ternary(needed, changed, nil)
}

// shunning returns the pod as one of a pair that cannot share a node.
func shunning(pod *corev1.Pod, pair int) *corev1.Pod {
	label := map[string]string{"nodepack/pair": strconv.Itoa(pair)}
	copied := withOwnAffinity(pod)
	copied.Labels = lo.Assign(pod.Labels, label)
	apart := lo.CoalesceOrEmpty(copied.Spec.Affinity.PodAntiAffinity, &corev1.PodAntiAffinity{})
	apart.RequiredDuringSchedulingIgnoredDuringExecution = append(apart.RequiredDuringSchedulingIgnoredDuringExecution,
		corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: label}})
	copied.Spec.Affinity.PodAntiAffinity = apart
	return copied
}

func withOwnAffinity(pod *corev1.Pod) *corev1.Pod {
	copied := *pod
	copied.Spec.Affinity = lo.CoalesceOrEmpty(pod.Spec.Affinity.DeepCopy(), &corev1.Affinity{})
	return &copied
}
