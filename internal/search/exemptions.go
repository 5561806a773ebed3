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

func (o *outcome) exempt(pod string, guarantee model.Guarantee, why string) {
	key := exemption{pod, guarantee}
	o.exempted[key] = cmp.Or(o.exempted[key], why)
}

func (g *guard) exemptAll(o *outcome, why string) {
	if g.Survive != "" {
		o.exempt("", survival(g.Survive), why)
	}
	for _, share := range g.Shares {
		o.exempt("", share.Guarantee(), why)
	}
	if g.Growth > 0 || len(g.snapshot.Headroom) > 0 {
		o.exempt("", headroom, why)
	}
}

// exemptCrowded lists a pod of each controller that has more than half of its pods, rounded up, in one domain.
func (o *outcome) exemptCrowded(key string) {
	o.plan.Relaxed = lo.Reject(o.plan.Relaxed, func(r model.Relaxation, _ int) bool { return r.Rule == compile.ReplicasApart })
	if key == "" {
		return
	}
	nodes := lo.KeyBy(o.everyNode(), func(node *corev1.Node) string { return node.Name })
	for _, pods := range o.workloads() {
		for _, key := range lo.Uniq([]string{key, corev1.LabelHostname}) {
			for _, together := range lo.GroupBy(pods, func(pod *corev1.Pod) string { return labelOf(nodes[pod.Spec.NodeName], key) }) {
				// Only a pod that the plan places is the plan's doing.
				placed := lo.FilterMap(together, func(pod *corev1.Pod, _ int) (string, bool) {
					return cluster.Key(pod), o.pending[cluster.Key(pod)] != nil
				})
				if len(together) > (len(pods)+1)/2 && len(placed) > 0 {
					o.exempt(slices.Min(placed), model.Guarantee{Kind: model.SpreadReplicas, Domain: domainName(key)},
						fmt.Sprintf("one %s holds %d of its controller's %d pods", domainName(key), len(together), len(pods)))
				}
			}
		}
	}
}

func domainName(key string) string { return lo.Ternary(key == corev1.LabelHostname, "node", "zone") }
