package compile

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// taintWeight makes PreferNoSchedule the last preference to go, so that such nodes are a last resort.
const taintWeight = spreadWeight + 1

// taintsRule keeps a pod off the targets whose taints it does not tolerate.
var taintsRule = rule{
	key: func(_ *request, key []byte, pod *corev1.Pod) []byte {
		return appendTolerations(key, pod.Spec.Tolerations)
	},
	read:      func(_ *request, w *workload) *fault { return invalid(checkTolerations(w.pod.Spec.Tolerations)) },
	filterKey: func(key []byte, w *workload) []byte { return appendTolerations(key, w.pod.Spec.Tolerations) },
	filters: func(t *targets, filters []filter, w *workload) []filter {
		return append(filters, filter{targets: t.toleratedBy(w.pod.Spec.Tolerations), parts: func() []filter {
			return lo.Map(untolerated(w.pod.Spec.Tolerations, t.taints.hard, t.taints.cordon), func(g *taintGroup, _ int) filter {
				return filter{targets: g.targets, bars: true, explain: g.explain}
			})
		}})
	},
	constrain: func(d *draft) {
		if !d.request.KeepPreferences {
			return
		}
		for _, group := range untolerated(d.pod.Spec.Tolerations, d.targets.taints.soft) {
			if group.targets.Meets(d.allowed) {
				d.wish(d.targets.all.Clone().Drop(group.targets), solver.NoCounter, taintWeight, "avoiding taint "+group.taint.ToString())
			}
		}
	},
}

// A taintGroup is the targets that have one taint.
type taintGroup struct {
	taint   corev1.Taint
	targets bitset.Set
}

// taints groups the targets by each taint that some have.
type taints struct {
	// soft holds the PreferNoSchedule ones. cordon stands for spec.unschedulable, which bars pods as its taint would,
	// but which spread does not read.
	hard, soft, cordon []*taintGroup
	// clear holds the targets without a hard taint, and twice those with several.
	clear, twice bitset.Set
}

func (t *targets) groupTaints() {
	index, ts := map[corev1.Taint]bitset.Set{}, &t.taints
	group := func(taint corev1.Taint) bitset.Set {
		taint.TimeAdded = nil
		if index[taint] == nil {
			index[taint] = bitset.New(t.size)
			list := lo.Ternary(taint.Effect == corev1.TaintEffectPreferNoSchedule, &ts.soft, &ts.hard)
			*list = append(*list, &taintGroup{taint, index[taint]})
		}
		return index[taint]
	}
	for _, p := range t.table.catalog.pools {
		for _, taint := range p.Taints {
			group(taint).Merge(t.offersIn(p))
		}
	}
	for i, n := range t.nodes {
		for _, taint := range n.taints {
			group(taint).Add(t.offerCount() + i)
		}
		if n.cordoned && ts.cordon == nil {
			ts.cordon = []*taintGroup{{corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}, bitset.New(t.size)}}
		}
		if n.cordoned {
			ts.cordon[0].targets.Add(t.offerCount() + i)
		}
	}
	ts.clear, ts.twice = t.all.Clone(), bitset.New(t.size)
	for _, g := range ts.hard {
		ts.twice.Merge(g.targets.Clone().Drop(ts.clear))
		ts.clear.Drop(g.targets)
	}
}

// untainted returns the targets without a hard taint that the tolerations miss.
// It starts from what is tolerated, since with a taint for each team a pod tolerates few of many.
func (t *targets) untainted(tolerations []corev1.Toleration) bitset.Set {
	set := t.taints.clear.Clone()
	for _, g := range t.taints.hard {
		if g.toleratedBy(tolerations) {
			set.Merge(g.targets)
		}
	}
	if set.Meets(t.taints.twice) {
		for _, g := range untolerated(tolerations, t.taints.hard) {
			set.Drop(g.targets)
		}
	}
	return set
}

// toleratedBy returns the targets whose taints and cordon let a pod in. The caller must not change the set.
func (t *targets) toleratedBy(tolerations []corev1.Toleration) bitset.Set {
	key := string(appendTolerations(nil, tolerations))
	if t.tolerated[key] == nil {
		t.tolerated[key] = t.untainted(tolerations)
		for _, g := range untolerated(tolerations, t.taints.cordon) {
			t.tolerated[key].Drop(g.targets)
		}
	}
	return t.tolerated[key]
}

func (g *taintGroup) toleratedBy(tolerations []corev1.Toleration) bool {
	return slices.ContainsFunc(tolerations, func(toleration corev1.Toleration) bool { return cluster.Tolerates(&toleration, &g.taint) })
}

// untolerated returns the groups whose taint the tolerations miss.
func untolerated(tolerations []corev1.Toleration, groups ...[]*taintGroup) []*taintGroup {
	return slices.DeleteFunc(slices.Concat(groups...), func(g *taintGroup) bool { return g.toleratedBy(tolerations) })
}

func (g *taintGroup) explain() refusal {
	taint := g.taint.ToString()
	return refusal{
		rule: "taint " + taint, cause: model.CauseTaints,
		reason: "it does not tolerate the taint " + taint, suggestion: "Add a toleration for " + taint + ".",
	}
}

func checkTolerations(tolerations []corev1.Toleration) error {
	known := []corev1.TolerationOperator{"", corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpGt, corev1.TolerationOpLt}
	for i, toleration := range tolerations {
		if !slices.Contains(known, toleration.Operator) {
			return fmt.Errorf("spec.tolerations[%d].operator: %q is unknown", i, toleration.Operator)
		}
	}
	return nil
}

func validateTaints(field string, taints []corev1.Taint) error {
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule}
	for i, taint := range taints {
		if taint.Key == "" {
			return fmt.Errorf("%s[%d].key: is empty", field, i)
		}
		if err := checkLabel(taint.Key, taint.Value); err != nil {
			return fmt.Errorf("%s[%d]: %w", field, i, err)
		}
		if !slices.Contains(effects, taint.Effect) {
			return fmt.Errorf("%s[%d].effect: %q is none of %v", field, i, taint.Effect, effects)
		}
	}
	return nil
}
