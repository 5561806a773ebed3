package karpenter

import (
	"cmp"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// usualValues are what providers take where a claim leaves the choice open.
var usualValues = []string{string(corev1.Linux), "default", "user", "regular"}

func usualFirst(values []string) []string {
	rank := func(value string) int { return lo.Ternary(slices.Contains(usualValues, value), 0, 1) }
	return slices.SortedFunc(slices.Values(values), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
}

// choices are the settings that a provider offers alike on every type, such as AWS's tenancy and Azure's mode,
// with their values. The packer treats them as labels of each pool's own, so each node gets what its pods ask for.
type choices map[string][]string

func findChoices(types []*cloudprovider.InstanceType) choices {
	found := choices{}
	types = lo.Compact(types)
	if len(types) == 0 {
		return found
	}
	for key, r := range types[0].Requirements {
		if r.Operator() != corev1.NodeSelectorOpIn || r.Len() < 2 || nodelabel.IsFact(key) {
			continue
		}
		values := usualFirst(r.Values())
		if lo.EveryBy(types, func(t *cloudprovider.InstanceType) bool {
			return !ofOffering(t, key) && t.Requirements.Has(key) && slices.Equal(usualFirst(t.Requirements[key].Values()), values)
		}) {
			found[key] = values
		}
	}
	return found
}

func ofOffering(t *cloudprovider.InstanceType, key string) bool {
	return slices.ContainsFunc(t.Offerings, func(o *cloudprovider.Offering) bool { return o != nil && o.Requirements.Has(key) })
}

// admitted returns those of a key's values that the pool allows, the usual one first.
func (p *pool) admitted(key string, values []string) []string {
	wanted, narrows := p.template.Requirements[key]
	return usualFirst(lo.Filter(values, func(value string, _ int) bool { return !narrows || wanted.Has(value) }))
}

// keysReadEverywhere returns the label keys on which any node's part in a plan can depend.
func keysReadEverywhere(request binpack.Request) sets.Set[string] {
	keys := sets.New(corev1.LabelOSStable, corev1.LabelArchStable)
	for _, daemonSet := range request.DaemonSets {
		keys.Insert(keysSelectedBy(&daemonSet.Spec.Template.Spec)...)
	}
	for _, volume := range request.Volumes {
		keys.Insert(keysOfTerms(lo.FromPtr(lo.FromPtr(volume.Spec.NodeAffinity).Required).NodeSelectorTerms)...)
	}
	for _, pod := range request.Pods {
		for _, spread := range pod.Spec.TopologySpreadConstraints {
			keys.Insert(spread.TopologyKey)
		}
		affinity := lo.FromPtr(pod.Spec.Affinity)
		for _, term := range slices.Concat(lo.FromPtr(affinity.PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution,
			lo.FromPtr(affinity.PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution) {
			keys.Insert(term.TopologyKey)
		}
	}
	return keys
}

func keysSelectedBy(spec *corev1.PodSpec) []string {
	affinity := lo.FromPtr(lo.FromPtr(spec.Affinity).NodeAffinity)
	terms := slices.Clone(lo.FromPtr(affinity.RequiredDuringSchedulingIgnoredDuringExecution).NodeSelectorTerms)
	for _, preferred := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		terms = append(terms, preferred.Preference)
	}
	return slices.AppendSeq(keysOfTerms(terms), maps.Keys(spec.NodeSelector))
}

func keysOfTerms(terms []corev1.NodeSelectorTerm) []string {
	var keys []string
	for _, term := range terms {
		for _, r := range term.MatchExpressions {
			keys = append(keys, r.Key)
		}
	}
	return keys
}
