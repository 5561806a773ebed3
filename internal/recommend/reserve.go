package recommend

import (
	"path"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/input/nodeclass"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// reserveAccelerators returns the pools with the types that have an accelerator behind a taint of its name, where other pods could use them.
// The scheduler would fill such nodes with those pods, and only far more nodes would leave the accelerators' own pods room.
func (s *search) reserveAccelerators() (pools []constraints.Pool, changed bool) {
	pools = slices.Clone(s.Pools)
	for i, pool := range s.Pools {
		rest := lo.Filter(s.candidates, func(c *candidate, _ int) bool { return c.pool == pool.Name })
		for dim, name := range s.resources {
			taint := corev1.Taint{Key: string(name), Effect: corev1.TaintEffectNoSchedule}
			with, without := lo.FilterReject(rest, func(c *candidate, _ int) bool { return c.room[dim] > 0 })
			if !cluster.IsAccelerator(name) || slices.ContainsFunc(pool.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) || !s.isContested(with, dim) {
				continue
			}
			own := pools[i]
			own.Taints, changed = append(slices.Clip(own.Taints), taint), true
			if len(without) == 0 || s.isNamed(pool.Name) {
				pools[i] = own
				break
			}
			types := nodeclass.In(corev1.LabelInstanceTypeStable, lo.Uniq(lo.Map(with, func(c *candidate, _ int) string { return c.instanceType }))...)
			own.Name = unused(nameOf(pool.Name, path.Base(string(name))), pools, func(p constraints.Pool) string { return p.Name })
			own.Requirements = append(slices.Clip(own.Requirements), types)
			types.Operator = corev1.NodeSelectorOpNotIn
			pools[i].Requirements = append(slices.Clip(pools[i].Requirements), types)
			pools, rest = append(pools, own), without
		}
	}
	return pools, changed
}

// isContested reports whether the candidates take both pods that ask for a resource and pods that do not.
func (s *search) isContested(candidates []*candidate, dim int) bool {
	taken := lo.Filter(s.classes, func(pods *class, _ int) bool {
		return slices.ContainsFunc(candidates, func(c *candidate) bool { return c.takes(pods) })
	})
	asking := lo.CountBy(taken, func(pods *class) bool { return pods.size[dim] > 0 })
	return asking > 0 && asking < len(taken)
}
