package compile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// nodeAffinityRule is a pod's node selector, and its required and preferred node affinity.
var nodeAffinityRule = rule{
	key: func(_ *request, key []byte, pod *corev1.Pod) []byte {
		key = appendMap(key, pod.Spec.NodeSelector)
		if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
			return appendMessage(key, affinity.NodeAffinity)
		}
		return appendBool(key, false)
	},
	read:      func(_ *request, w *workload) *fault { return invalid(checkNodeAffinity(&w.pod.Spec)) },
	filterKey: func(key []byte, w *workload) []byte { return appendSelection(key, &w.pod.Spec) },
	filters: func(t *targets, filters []filter, w *workload) []filter {
		return t.appendSelecting(filters, &w.pod.Spec)
	},
	constrain: func(d *draft) {
		affinity := d.pod.Spec.Affinity
		if !d.request.KeepPreferences || affinity == nil || affinity.NodeAffinity == nil {
			return
		}
		for _, term := range affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			if text := describeTerms(term.Preference); text != "" {
				d.wish(d.targets.matchingTerm(&term.Preference), solver.NoCounter, term.Weight, "preferred node affinity "+text)
			}
		}
	},
}

// appendSelection appends a key for all that selectedBy reads.
func appendSelection(key []byte, spec *corev1.PodSpec) []byte {
	required := requiredTerms(spec)
	if key = appendBool(appendMap(key, spec.NodeSelector), required != nil); required != nil {
		key = appendMessage(key, required)
	}
	return key
}

func (t *targets) appendSelecting(filters []filter, spec *corev1.PodSpec) []filter {
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		r := equals(key, spec.NodeSelector[key])
		filters = append(filters, filter{targets: t.matching(r), explain: func() refusal {
			return refusal{rule: "node selector " + key + "=" + r.Values[0], cause: model.CauseNodeSelector, terms: termsOf(r)}
		}})
	}
	if required := requiredTerms(spec); required != nil {
		terms := required.NodeSelectorTerms
		filters = append(filters, filter{targets: t.matchingAny(terms), explain: func() refusal {
			return refusal{rule: "node affinity " + describeTerms(terms...), cause: model.CauseNodeSelector, terms: terms}
		}})
	}
	return filters
}

func termsOf(r constraints.Requirement) []corev1.NodeSelectorTerm {
	return []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: r.Key, Operator: r.Operator, Values: r.Values}}}}
}

func requiredTerms(spec *corev1.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// selectedBy returns the targets that pass a pod's node selector and required node affinity.
func (t *targets) selectedBy(spec *corev1.PodSpec) bitset.Set {
	set := t.all.Clone()
	for _, f := range t.appendSelecting(nil, spec) {
		f.apply(set)
	}
	return set
}

func (t *targets) matchingAny(terms []corev1.NodeSelectorTerm) bitset.Set {
	set := bitset.New(t.size)
	for i := range terms {
		set.Merge(t.matchingTerm(&terms[i]))
	}
	return set
}

// matchingTerm gives nothing for a term that is empty or malformed.
func (t *targets) matchingTerm(term *corev1.NodeSelectorTerm) bitset.Set {
	requirements, err := requirementsOf(term)
	if err != nil || len(requirements) == 0 {
		return bitset.New(t.size)
	}
	set := t.all.Clone()
	for _, r := range requirements {
		set.Keep(t.matching(r))
	}
	return set
}

func requirementsOf(term *corev1.NodeSelectorTerm) ([]constraints.Requirement, error) {
	var requirements []constraints.Requirement
	for i, e := range term.MatchExpressions {
		r := constraints.Requirement{Key: e.Key, Operator: e.Operator, Values: e.Values}
		if err := validateForPod(r); err != nil {
			return nil, fmt.Errorf("matchExpressions[%d].%w", i, err)
		}
		requirements = append(requirements, r)
	}
	for i, e := range term.MatchFields {
		if e.Key != "metadata.name" || len(e.Values) != 1 || e.Operator != corev1.NodeSelectorOpIn && e.Operator != corev1.NodeSelectorOpNotIn {
			return nil, fmt.Errorf("matchFields[%d]: only metadata.name with In or NotIn and one value is allowed", i)
		}
		requirements = append(requirements, constraints.Requirement{Key: nameKey, Operator: e.Operator, Values: e.Values})
	}
	return requirements, nil
}

func validateForPod(r constraints.Requirement) error {
	if r.Operator == constraints.OpGte || r.Operator == constraints.OpLte {
		return fmt.Errorf("operator: %q is for pools only", r.Operator)
	}
	if err := r.Validate(); err != nil {
		return err
	}
	if len(content.IsLabelKey(r.Key)) > 0 {
		return fmt.Errorf("key: %q is not a label key", r.Key)
	}
	for _, value := range r.Values {
		if len(content.IsLabelValue(value)) > 0 {
			return fmt.Errorf("values: %q is not a label value", value)
		}
	}
	return nil
}

// checkNodeAffinity reports a malformed term only if no sound one remains, as the scheduler goes on with those.
func checkNodeAffinity(spec *corev1.PodSpec) error {
	const field = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
	required := requiredTerms(spec)
	if required == nil {
		return nil
	}
	fault := fmt.Errorf("%s: has no term with a requirement, so it matches no node", field)
	for i := range slices.Backward(required.NodeSelectorTerms) {
		if requirements, err := requirementsOf(&required.NodeSelectorTerms[i]); err != nil {
			fault = fmt.Errorf("%s[%d].%w", field, i, err)
		} else if len(requirements) > 0 {
			return nil
		}
	}
	return fault
}

func describeTerms(terms ...corev1.NodeSelectorTerm) string {
	var alternatives []string
	for i := range terms {
		requirements, _ := requirementsOf(&terms[i])
		var parts []string
		for _, r := range requirements {
			if r.Key == nameKey {
				r.Key = "metadata.name"
			}
			parts = append(parts, r.String())
		}
		if parts != nil {
			alternatives = append(alternatives, strings.Join(parts, " and "))
		}
	}
	return strings.Join(alternatives, ", or ")
}
