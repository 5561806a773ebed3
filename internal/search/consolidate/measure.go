package consolidate

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/policy"
)

func priceOf(hosts []*host) float64 {
	return lo.SumBy(hosts, func(h *host) float64 { return h.price })
}

func namesOf(hosts []*host) []string {
	return lo.Map(hosts, func(h *host, _ int) string { return h.node.Name })
}

// A request is an amount of one resource. Requests here only rank nodes: what fits is for packing to say.
type request struct {
	resource corev1.ResourceName
	amount   float64
}

// A sizer reads each workload's requests once.
type sizer map[sizeKey][]request

type sizeKey struct {
	workload cluster.Workload
	load     policy.Load
}

func (s sizer) requestsOf(pod *corev1.Pod, key sizeKey) []request {
	if s[key] == nil {
		list := constraints.PodRequests(pod)
		s[key] = []request{{corev1.ResourcePods, 1}}
		for _, name := range slices.Sorted(maps.Keys(list)) {
			if quantity := list[name]; name != corev1.ResourcePods && quantity.Sign() > 0 {
				s[key] = append(s[key], request{name, quantity.AsApproximateFloat64()})
			}
		}
	}
	return s[key]
}

// A usage is what some pods take of one resource of their nodes.
type usage struct {
	request
	// share is that of the nodes' room. weight is the part of their price that the resource stands for: most, for the one that runs out.
	share, weight float64
}

func usagesOf(pods []*tenant, room corev1.ResourceList) []usage {
	var usages []usage
	for _, pod := range pods {
		for _, r := range pod.requests {
			if i := indexOf(usages, r); i >= 0 {
				usages[i].amount += r.amount
			} else {
				usages = append(usages, usage{request: r})
			}
		}
	}
	total := 0.0
	for i := range usages {
		u := &usages[i]
		quantity := room[u.resource]
		u.share = u.amount / max(u.amount, quantity.AsApproximateFloat64())
		u.weight = u.share * u.share
		total += float64(u.weight)
	}
	for i := range usages {
		usages[i].weight /= total
	}
	return usages
}

func indexOf(usages []usage, r request) int {
	return slices.IndexFunc(usages, func(u usage) bool { return u.resource == r.resource })
}

// divide gives each pod its value: its part of the price of the nodes that they share.
func divide(price float64, pods []*tenant, room corev1.ResourceList) {
	usages := usagesOf(pods, room)
	for _, pod := range pods {
		pod.value = price * lo.SumBy(pod.requests, func(r request) float64 {
			u := usages[indexOf(usages, r)]
			return u.weight * r.amount / u.amount
		})
	}
}

// value is what the node's tenants cost in a fresh plan.
func (h *host) value() float64 {
	return lo.SumBy(h.tenants, func(t *tenant) float64 { return t.value })
}

// valueWhenFull guesses the value once other pods have filled the node.
func (h *host) valueWhenFull() float64 {
	return h.value() / lo.SumBy(usagesOf(h.tenants, h.node.Status.Allocatable), func(u usage) float64 { return float64(u.weight * u.share) })
}

// A kind is what nodes have in common that are likely to fare alike.
type kind struct {
	pool    *poolSize
	price   float64
	tenants int
}

func (h *host) kind() kind { return kind{h.pool, h.price, len(h.tenants)} }
