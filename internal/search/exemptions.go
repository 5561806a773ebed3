package search

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// This file lists where a guarantee does not hold.

// An exemption frees a pod, or without one all pods, from just one guarantee.
type exemption struct {
	pod       string
	guarantee model.Guarantee
}

var headroom = model.Guarantee{Kind: model.Headroom}

func survival(key string) model.Guarantee {
	return model.Guarantee{Kind: model.Survive, Domain: domainName(key)}
}

func (c *candidate) exempt(pod string, guarantee model.Guarantee, why string) {
	key := exemption{pod, guarantee}
	c.exempted[key] = cmp.Or(c.exempted[key], why)
}

// exemptWhole lists a guarantee as not holding if each of the pods or workloads that it is about is exempt.
func (c *candidate) exemptWhole(guarantee model.Guarantee, subjects int) {
	var pods []string
	for key := range c.exempted {
		if key.guarantee == guarantee {
			pods = append(pods, key.pod)
		}
	}
	if subjects > 0 && len(pods) >= subjects {
		first := slices.Min(pods)
		c.exempt("", guarantee, fmt.Sprintf("it holds for no pod; for %s, %s", first, c.exempted[exemption{first, guarantee}]))
	}
}

// fails reports whether a guarantee as a whole does not hold.
func (c *candidate) fails(guarantee model.Guarantee) bool {
	return c.exempted[exemption{guarantee: guarantee}] != ""
}

func (g *guard) exemptAll(c *candidate, why string) {
	if g.Survive != "" {
		c.exempt("", survival(g.Survive), why)
	}
	for _, share := range g.Shares {
		c.exempt("", share.Guarantee(), why)
	}
	if g.Growth > 0 || len(g.snapshot.Headroom) > 0 {
		c.exempt("", headroom, why)
	}
}

// exemptCrowded lists a pod of each controller that has more than half of its pods, rounded up, in one domain.
func (c *candidate) exemptCrowded(key string) {
	c.plan.Relaxed = lo.Reject(c.plan.Relaxed, func(r model.Relaxation, _ int) bool { return r.Rule == compile.ReplicasApart })
	if key == "" {
		return
	}
	nodes := lo.KeyBy(c.everyNode(), func(node *corev1.Node) string { return node.Name })
	replicated := lo.PickBy(c.workloads(c.snapshot.Pods), func(_ cluster.Workload, pods []*corev1.Pod) bool { return len(pods) > 1 })
	for _, key := range lo.Uniq([]string{key, corev1.LabelHostname}) {
		guarantee := model.Guarantee{Kind: model.SpreadReplicas, Domain: domainName(key)}
		for _, pods := range replicated {
			for _, together := range lo.GroupBy(pods, func(pod *corev1.Pod) string { return labelOf(nodes[pod.Spec.NodeName], key) }) {
				// Only a pod that the plan places is the plan's doing.
				placed := lo.FilterMap(together, func(pod *corev1.Pod, _ int) (string, bool) {
					return cluster.Key(pod), c.pending[cluster.Key(pod)] != nil
				})
				if len(together) > (len(pods)+1)/2 && len(placed) > 0 {
					why := fmt.Sprintf("one %s holds %d of its controller's %d pods", domainName(key), len(together), len(pods))
					c.exempt(slices.Min(placed), guarantee, why)
				}
			}
		}
		c.exemptWhole(guarantee, len(replicated))
	}
}

func domainName(key string) string { return lo.Ternary(key == corev1.LabelHostname, "node", "zone") }
