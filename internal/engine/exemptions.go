package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/cluster"
	"github.com/nodepack/nodepack/internal/compile"
)

// This file lists where a guarantee does not hold. An exemption begins with the guarantee's flag and value,
// so that it excuses no other.

const nameHeadroom = "headroom"

func nameOfSurvival(key string) string { return "survive " + domainName(key) }

func (s Share) name() string {
	return fmt.Sprintf("max-share %s=%v", strings.Join(slices.Sorted(slices.Values(s.Keys)), ","), s.Fraction)
}

func (o *outcome) exempt(pod, guarantee, why string) {
	key := [2]string{pod, guarantee}
	o.exempted[key] = cmp.Or(o.exempted[key], why)
}

func (g *guard) exemptAll(o *outcome, why string) {
	if g.Survive != "" {
		o.exempt("", nameOfSurvival(g.Survive), why)
	}
	for _, share := range g.Shares {
		o.exempt("", share.name(), why)
	}
	if g.Growth > 0 || len(g.snapshot.Headroom) > 0 {
		o.exempt("", nameHeadroom, why)
	}
}

// exemptCrowded lists a pod of each controller that has more than half of its pods, rounded up, in one domain.
func (o *outcome) exemptCrowded(key string) {
	o.plan.Relaxed = lo.Reject(o.plan.Relaxed, func(r compile.Relaxation, _ int) bool { return r.Rule == compile.ReplicasApart })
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
					o.exempt(slices.Min(placed), compile.ReplicasApart+" "+domainName(key),
						fmt.Sprintf("one %s holds %d of its controller's %d pods", domainName(key), len(together), len(pods)))
				}
			}
		}
	}
}

func domainName(key string) string { return lo.Ternary(key == corev1.LabelHostname, "node", "zone") }
