package verify

import (
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// anyNamespace stands for a selector that does not list its namespaces. No namespace can have this name.
const anyNamespace = "*"

// A clue is something that a pod must have for a counter to count it: a namespace, and a label unless the key is empty.
type clue struct{ namespace, key, value string }

// cluesOf returns clues of which each pod that a selector picks in the namespaces has one. It takes the least common label.
func (r *topologyRules) cluesOf(selector labels.Selector, namespaces []string) []clue {
	var best []clue
	for _, namespace := range namespaces {
		best = append(best, clue{namespace: namespace})
	}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if op := requirement.Operator(); op != selection.In && op != selection.Equals {
			continue
		}
		var clues []clue
		for _, namespace := range namespaces {
			for value := range requirement.Values() {
				clues = append(clues, clue{namespace, requirement.Key(), value})
			}
		}
		crowd := func(clues []clue) int { return lo.SumBy(clues, func(c clue) int { return len(r.watching[c]) }) }
		if best[0].key == "" || crowd(clues) < crowd(best) {
			best = clues
		}
	}
	return best
}

// observersOf may be called only once all pods have been read.
func (r *topologyRules) observersOf(p *pod) *observers {
	if p.seenBy != nil {
		return p.seenBy
	}
	var candidates []int
	for _, namespace := range []string{p.namespace, anyNamespace} {
		candidates = append(candidates, r.watching[clue{namespace: namespace}]...)
		for key, value := range p.object.Labels {
			candidates = append(candidates, r.watching[clue{namespace, key, value}]...)
		}
	}
	slices.Sort(candidates)
	p.seenBy = &observers{}
	for _, i := range slices.Compact(candidates) {
		if counter := r.counters.all[i]; counter.counts(p) {
			p.seenBy.counters = append(p.seenBy.counters, counter)
			if counter.repulsion != nil {
				p.seenBy.repulsions = append(p.seenBy.repulsions, counter.repulsion)
			}
		}
	}
	return p.seenBy
}
