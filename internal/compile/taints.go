package compile

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/bitset"
	"github.com/nodepack/nodepack/internal/solver"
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
		for _, group := range t.untolerated(w.pod.Spec.Tolerations, false) {
			filters = append(filters, filter{targets: group.targets, bars: true, explain: group.explain})
		}
		return filters
	},
	constrain: func(d *draft) {
		if !d.request.KeepPreferences {
			return
		}
		for _, group := range d.targets.untolerated(d.pod.Spec.Tolerations, true) {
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
	// cordon stands for spec.unschedulable, which bars pods as its taint would but which spread does not read.
	cordon bool
}

func (g *taintGroup) explain() refusal {
	taint := g.taint.ToString()
	return refusal{
		rule: "taint " + taint, cause: CauseTaints,
		reason: "it does not tolerate the taint " + taint, suggestion: "Add a toleration for " + taint + ".",
	}
}

func (t *targets) groupTaints() {
	index := map[corev1.Taint]bitset.Set{}
	group := func(taint corev1.Taint) bitset.Set {
		taint.TimeAdded = nil
		if index[taint] == nil {
			index[taint] = bitset.New(t.size)
			t.taintGroups = append(t.taintGroups, &taintGroup{taint: taint, targets: index[taint]})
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
	}
	if slices.ContainsFunc(t.nodes, func(n *node) bool { return n.cordoned }) {
		t.taintGroups = append(t.taintGroups, &taintGroup{
			taint:   corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule},
			targets: bitset.Of(t.size, func(target int) bool { return target >= t.offerCount() && t.nodes[target-t.offerCount()].cordoned }),
			cordon:  true,
		})
	}
}

// toleratedBy returns the targets without a blocking taint that the tolerations miss. The caller must not change the set.
func (t *targets) toleratedBy(tolerations []corev1.Toleration) bitset.Set {
	key := string(appendTolerations(nil, tolerations))
	if t.tolerated[key] == nil {
		set := t.all.Clone()
		for _, group := range t.untolerated(tolerations, false) {
			set.Drop(group.targets)
		}
		t.tolerated[key] = set
	}
	return t.tolerated[key]
}

// untolerated returns the groups whose taint the tolerations miss: the PreferNoSchedule ones, or all others.
func (t *targets) untolerated(tolerations []corev1.Toleration, soft bool) []*taintGroup {
	var groups []*taintGroup
	for _, group := range t.taintGroups {
		covers := func(toleration corev1.Toleration) bool { return tolerates(&toleration, &group.taint) }
		if (group.taint.Effect == corev1.TaintEffectPreferNoSchedule) == soft && !slices.ContainsFunc(tolerations, covers) {
			groups = append(groups, group)
		}
	}
	return groups
}

// tolerates leaves out Gt and Lt, which match nothing while their feature gate is off, as it is by default.
func tolerates(toleration *corev1.Toleration, taint *corev1.Taint) bool {
	if toleration.Effect != "" && toleration.Effect != taint.Effect || toleration.Key != "" && toleration.Key != taint.Key {
		return false
	}
	equal := toleration.Operator == "" || toleration.Operator == corev1.TolerationOpEqual
	return toleration.Operator == corev1.TolerationOpExists || equal && toleration.Value == taint.Value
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
