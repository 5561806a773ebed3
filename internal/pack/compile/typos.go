package compile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
)

// hintAtLabels finds the first requirement that leaves no target, and says what is there instead.
func (d *diagnosis) hintAtLabels(terms []corev1.NodeSelectorTerm) string {
	for _, term := range terms {
		left := d.left.Clone()
		for _, e := range term.MatchExpressions {
			r := constraints.Requirement{Key: e.Key, Operator: e.Operator, Values: e.Values}
			var values []string
			offers, nodes := d.targets.offerColumn(r), d.targets.nodeColumn(r.Key)
			for target := range left.And(d.targets.having(r.Key)).All() {
				if target < d.targets.offerCount() {
					values = append(values, offers.value(target))
				} else {
					values = append(values, nodes.value(target-d.targets.offerCount()))
				}
			}
			if left.Keep(d.targets.matching(r)).Empty() {
				slices.Sort(values)
				return d.hintAt(r, slices.DeleteFunc(slices.Compact(values), func(value string) bool { return value == noLabel }))
			}
		}
	}
	return ""
}

func (d *diagnosis) hintAt(r constraints.Requirement, values []string) string {
	if len(values) == 0 {
		if key := nearest(r.Key, d.targets.knownKeys()); key != "" {
			d.suggest(fmt.Sprintf("Did you mean the label %s in place of %s?", key, r.Key))
			return "did you mean " + key + "?"
		}
		d.suggest(fmt.Sprintf("Give a pool the label %s, or drop that requirement.", r.Key))
		return "none has the label " + r.Key
	}
	for _, wanted := range r.Values {
		if value := nearest(wanted, values); value != "" && r.Operator == corev1.NodeSelectorOpIn {
			d.suggest(fmt.Sprintf("Did you mean %s=%s in place of %s?", r.Key, value, wanted))
			break
		}
	}
	const shown = 6
	list := strings.Join(values[:min(shown, len(values))], ", ")
	if len(values) > shown {
		list += fmt.Sprintf(" and %d more", len(values)-shown)
	}
	d.suggest(fmt.Sprintf("Accept a value of %s that is on offer (%s), or widen a pool.", r.Key, list))
	return r.Key + " is on offer as " + list
}

// knownKeys lists the label keys of the catalog, the pools and the nodes.
func (t *targets) knownKeys() []string {
	if t.keys != nil {
		return t.keys
	}
	all := map[string]string{constraints.LabelPool: "", corev1.LabelHostname: ""}
	for _, key := range builtInKeys {
		all[key] = ""
	}
	for i := range t.table.catalog.types {
		maps.Copy(all, t.table.catalog.types[i].Labels)
		for _, offering := range t.table.catalog.types[i].Offerings {
			maps.Copy(all, offering.Labels)
		}
	}
	for _, s := range t.table.setups {
		maps.Copy(all, s.Labels)
		maps.Copy(all, s.chosen)
	}
	for _, n := range t.nodes {
		maps.Copy(all, n.labels)
	}
	t.keys = slices.Sorted(maps.Keys(all))
	return t.keys
}

// nearest returns the other word that a typo most likely stands for, or "" if none is close.
// A key also counts as close to the same key under another prefix.
func nearest(word string, words []string) string {
	const longestLabel = 320
	if len(word) > longestLabel || slices.Contains(words, word) {
		return ""
	}
	best, bestDistance := "", min(3, len(word)/3)+1
	for _, other := range words {
		distance := editDistance(strings.ToLower(word), strings.ToLower(other))
		if afterSlash(word) == afterSlash(other) {
			distance = min(distance, bestDistance-1)
		}
		if distance < bestDistance {
			best, bestDistance = other, distance
		}
	}
	return best
}

func afterSlash(key string) string { return key[strings.LastIndexByte(key, '/')+1:] }

// editDistance is Levenshtein's.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			diagonal, row[j+1] = row[j+1], min(row[j]+1, row[j+1]+1, diagonal+oneIf(a[i] != b[j]))
		}
	}
	return row[len(b)]
}
