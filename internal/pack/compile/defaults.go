package compile

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// poolDefaultsRule holds a pod to a pool's default for each label that it does not mention.
// It reads only what nodeAffinityRule and platformRule do, so it needs no keys.
var poolDefaultsRule = rule{
	read: func(r *request, w *workload) *fault {
		w.heldToDefaults = r.reader == planner
		return nil
	},
	filters: func(t *targets, filters []filter, w *workload) []filter {
		if !w.heldToDefaults {
			return filters
		}
		passing := t.byDefaults(w)
		if passing == nil {
			return filters
		}
		return append(filters, filter{targets: passing, explain: func() refusal {
			return refusal{
				rule: "the pools' default labels", cause: model.CauseNodeSelector,
				reason:     "the offerings that it selects lack their pool's default labels, which it does not override",
				suggestion: "Select the label that the pool has a default for, such as kubernetes.io/arch.",
			}
		}})
	},
}

// byDefaults returns the targets that remain after each pool's defaults, or nil if none applies.
func (t *targets) byDefaults(w *workload) bitset.Set {
	var set bitset.Set
	for _, p := range t.table.catalog.pools {
		for key, value := range p.Defaults {
			if mentions(&w.pod.Spec, nodelabel.Original(key)) || w.keeps(nodelabel.Original(key)) {
				continue
			}
			id := "\x00defaults" + p.Name + "\x00" + key
			if t.matches[id] == nil {
				t.matches[id] = t.offersIn(p).Drop(t.matching(equals(nodelabel.Original(key), value)))
			}
			if set == nil {
				set = t.all.Clone()
			}
			set.Drop(t.matches[id])
		}
	}
	return set
}

// usual returns, as a new set, the available targets for a pod that overrides no default.
func (t *targets) usual() bitset.Set {
	set := t.available.Clone()
	if byDefaults := t.byDefaults(&workload{pod: &corev1.Pod{}}); byDefaults != nil {
		set.Keep(byDefaults)
	}
	return set
}

// mentions reports whether the node selector or a sound required term reads a label.
func mentions(spec *corev1.PodSpec, key string) bool {
	for selected := range spec.NodeSelector {
		if nodelabel.Original(selected) == key {
			return true
		}
	}
	required := requiredTerms(spec)
	return required != nil && slices.ContainsFunc(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		requirements, _ := requirementsOf(&term)
		return slices.ContainsFunc(requirements, func(r constraints.Requirement) bool { return nodelabel.Original(r.Key) == key })
	})
}
