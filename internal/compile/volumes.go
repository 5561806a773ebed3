package compile

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/bitset"
	"github.com/nodepack/nodepack/internal/solver"
)

// reachedBy returns the targets that a volume can be attached to.
func (t *targets) reachedBy(v *volume) bitset.Set {
	set := t.all.Clone()
	if v.terms != nil {
		set.Keep(t.matchingAny(v.terms))
	}
	if v.zoneLabels == nil {
		return set
	}
	// An old key also matches the node's stable one, so new nodes need no old label for this.
	aliases := t.aliases
	defer func() { t.aliases = aliases }()
	test := func(key string, operator corev1.NodeSelectorOperator, values ...string) bitset.Set {
		return t.evaluate(constraints.Requirement{Key: key, Operator: operator, Values: values})
	}
	unzoned := t.all.Clone()
	for _, key := range zoneKeys {
		unzoned.Drop(test(key, corev1.NodeSelectorOpExists))
	}
	for key, list := range v.zoneLabels {
		values := strings.Split(list, "__")
		inZone := test(stableKey(key), corev1.NodeSelectorOpIn, values...).Drop(test(key, corev1.NodeSelectorOpExists))
		set.Keep(inZone.Merge(test(key, corev1.NodeSelectorOpIn, values...)).Merge(unzoned))
	}
	return set
}

func describeVolume(v *volume) string {
	places := []string{}
	if v.terms != nil {
		places = append(places, describeTerms(v.terms...))
	}
	for _, key := range slices.Sorted(maps.Keys(v.zoneLabels)) {
		places = append(places, key+"="+v.zoneLabels[key])
	}
	return "a volume that needs " + strings.Join(places, " and ")
}

// addSharedVolume gives a class the rules of a volume that other pods mount too.
func (c *Compiled) addSharedVolume(class *solver.Class, v *volume) {
	counter := func(key counterKey, rule string) int {
		key.volume = v
		k, created := c.counter(key, v.name+rule, CauseVolumes)
		if created {
			c.volumeCounters[v] = append(c.volumeCounters[v], k)
			c.problem.Counters[k].Siblings = []int{k}
		}
		return k
	}
	perNode := c.plainLayout(corev1.LabelHostname)
	switch {
	case v.exclusive:
		class.Owns = append(class.Owns, counter(counterKey{layout: c.plainLayout(everywhere), max: 1}, ", which only one pod may use"))
	case v.together:
		class.Owns = append(class.Owns, counter(counterKey{layout: perNode, rule: solver.Affinity}, ", whose users must share a node"))
	}
	if dim := c.attachDim(v.driver); dim >= 0 {
		class.Shares = append(class.Shares, solver.Share{Counter: counter(counterKey{layout: perNode}, ""), Dim: dim})
	}
}
