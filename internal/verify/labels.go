package verify

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

var builtInKeys = []string{
	corev1.LabelTopologyZone, corev1.LabelInstanceTypeStable, corev1.LabelHostname, corev1.LabelOSStable,
	constraints.LabelCapacityType, constraints.LabelPool,
}

func stableKey(key string) string { return nodelabel.Original(key) }

// firstUnmet returns the first of a pool's or a limit's requirements that the labels fail.
func firstUnmet(requirements []constraints.Requirement, labels map[string]string) *constraints.Requirement {
	for i, r := range requirements {
		value, present := labels[stableKey(r.Key)]
		if !present {
			value, present = labels[r.Key]
		}
		if !meets(r, value, present) {
			return &requirements[i]
		}
	}
	return nil
}

func meets(r constraints.Requirement, value string, present bool) bool {
	if !present {
		return r.Operator == corev1.NodeSelectorOpNotIn || r.Operator == corev1.NodeSelectorOpDoesNotExist
	}
	switch r.Operator {
	case corev1.NodeSelectorOpExists:
		return true
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		return slices.Contains(r.Values, value) == (r.Operator == corev1.NodeSelectorOpIn)
	default:
		number, err := strconv.ParseInt(value, 10, 64)
		limit, limitErr := strconv.ParseInt(strings.Join(r.Values, " "), 10, 64)
		return err == nil && limitErr == nil && (r.Operator == corev1.NodeSelectorOpGt && number > limit ||
			r.Operator == corev1.NodeSelectorOpLt && number < limit ||
			r.Operator == constraints.OpGte && number >= limit ||
			r.Operator == constraints.OpLte && number <= limit)
	}
}

// ownKeys returns the labels that a pool defines through its requirements, and whose values a plan chooses.
func (c *Cluster) ownKeys(pool *constraints.Pool) []string {
	var keys []string
	for _, r := range pool.Requirements {
		key := stableKey(r.Key)
		_, fixed := pool.Labels[key]
		if fixed || c.catalogKeys[key] || nodelabel.IsFact(key) || slices.Contains(keys, key) {
			continue
		}
		if r.Operator == corev1.NodeSelectorOpIn || !nodelabel.IsReserved(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// listedValues returns the values that a pool's In requirements name for a key.
func listedValues(pool *constraints.Pool, key string) []string {
	var values []string
	for _, r := range pool.Requirements {
		if stableKey(r.Key) == stableKey(key) && r.Operator == corev1.NodeSelectorOpIn {
			values = append(values, r.Values...)
		}
	}
	return values
}

// ownLabelChoices returns the ways to set a pool's own labels that the given tests can tell apart.
func (c *Cluster) ownLabelChoices(pool *constraints.Pool, tests []corev1.NodeSelectorRequirement) []map[string]string {
	choices := []map[string]string{{}}
	for _, key := range c.ownKeys(pool) {
		requirements := slices.DeleteFunc(slices.Clone(pool.Requirements), func(r constraints.Requirement) bool { return stableKey(r.Key) != key })
		var next []map[string]string
		if firstUnmet(requirements, nil) == nil {
			next = slices.Clone(choices)
		}
		for _, value := range tellingValues(key, requirements, tests) {
			if firstUnmet(requirements, map[string]string{key: value}) != nil {
				continue
			}
			for _, choice := range choices {
				extended := maps.Clone(choice)
				extended[key] = value
				next = append(next, extended)
			}
		}
		choices = next
	}
	return choices
}

// tellingValues returns each value that is named for the key, the neighbours of numbers, and one that nobody names.
func tellingValues(key string, requirements []constraints.Requirement, tests []corev1.NodeSelectorRequirement) []string {
	var named []string
	for _, r := range requirements {
		named = append(named, r.Values...)
	}
	for _, test := range tests {
		if stableKey(test.Key) == key {
			named = append(named, test.Values...)
		}
	}
	values := append([]string{"any-other-value"}, named...)
	for _, value := range named {
		if number, err := strconv.ParseInt(value, 10, 64); err == nil {
			values = append(values, strconv.FormatInt(max(0, number-1), 10), strconv.FormatInt(number+1, 10))
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// addOldNames copies each stable label to its old names.
func addOldNames(labels map[string]string) {
	for old, stable := range nodelabel.Copies {
		_, taken := labels[old]
		if value, ok := labels[stable]; ok && !taken {
			labels[old] = value
		}
	}
}

// addProgressLabels gives one of Karpenter's nodes the labels that it has once it is up.
func addProgressLabels(labels map[string]string, pool *constraints.Pool) {
	if _, managed := labels[constraints.LabelPool]; managed && (pool == nil || len(pool.Members) == 0) {
		for _, key := range []string{"karpenter.sh/registered", "karpenter.sh/initialized"} {
			if _, has := labels[key]; !has {
				labels[key] = "true"
			}
		}
	}
}
