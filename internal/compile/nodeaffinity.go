package compile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/bitset"
)

func requiredTerms(spec *corev1.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// selectedBy returns the targets that pass a pod's node selector and required node affinity.
func (t *targets) selectedBy(spec *corev1.PodSpec) bitset.Set {
	set := t.all.Clone()
	for key, value := range spec.NodeSelector {
		set.Keep(t.matching(equals(key, value)))
	}
	if required := requiredTerms(spec); required != nil {
		set.Keep(t.matchingAny(required.NodeSelectorTerms))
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

// byDefaults returns the targets that remain after each pool's defaults, or nil if those rule out nothing.
func (t *targets) byDefaults(spec *corev1.PodSpec) bitset.Set {
	var set bitset.Set
	for _, p := range t.table.catalog.pools {
		for key, value := range p.Defaults {
			if mentions(spec, stableKey(key)) {
				continue
			}
			id := "\x00defaults" + p.Name + "\x00" + key
			if t.matches[id] == nil {
				t.matches[id] = t.offersOf(func(s *setup) bool { return s.pool == p }).Drop(t.matching(equals(stableKey(key), value)))
			}
			if set == nil {
				set = t.all.Clone()
			}
			set.Drop(t.matches[id])
		}
	}
	return set
}

func mentions(spec *corev1.PodSpec, key string) bool {
	return slices.ContainsFunc(requirementsIn(spec), func(r constraints.Requirement) bool { return stableKey(r.Key) == key })
}

// requirementsIn lists the requirements of the node selector and of all sound required terms.
func requirementsIn(spec *corev1.PodSpec) []constraints.Requirement {
	var all []constraints.Requirement
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		all = append(all, equals(key, spec.NodeSelector[key]))
	}
	if required := requiredTerms(spec); required != nil {
		for i := range required.NodeSelectorTerms {
			requirements, _ := requirementsOf(&required.NodeSelectorTerms[i])
			all = append(all, requirements...)
		}
	}
	return all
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
