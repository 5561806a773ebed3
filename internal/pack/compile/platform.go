package compile

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// platformRule holds a pod to its spec.os, which the kubelet checks and the scheduler does not, and a moved pod to what it ran on.
// Unlike a node selector, it does not narrow the domains of a spread.
var platformRule = rule{
	key: func(r *request, key []byte, pod *corev1.Pod) []byte { return appendPlatform(key, r.platformOf(pod)) },
	read: func(r *request, w *workload) *fault {
		w.platform = r.platformOf(w.pod)
		return nil
	},
	filterKey: func(key []byte, w *workload) []byte { return appendPlatform(key, w.platform) },
	filters: func(t *targets, filters []filter, w *workload) []filter {
		for _, trait := range traits {
			if wanted := trait.of(w.platform); wanted != "" {
				filters = append(filters, filter{targets: t.sharing(trait, wanted), explain: func() refusal {
					needed := trait.key + "=" + wanted
					return refusal{rule: "need for " + needed, cause: model.CauseNodeSelector, reason: "no node that it could use has " + needed}
				}})
			}
		}
		return filters
	},
}

// A trait is one field of a platform.
type trait struct {
	key string
	of  func(model.Platform) string
	// assumed is the value of an offer without the label. If it is empty, such an offer suits all.
	assumed string
}

var traits = []trait{
	{corev1.LabelOSStable, func(p model.Platform) string { return p.OS }, string(corev1.Linux)},
	{corev1.LabelArchStable, func(p model.Platform) string { return p.Arch }, ""},
	{constraints.LabelCapacityType, func(p model.Platform) string { return p.CapacityType }, instancetype.OnDemand},
}

func (r *request) platformOf(pod *corev1.Pod) model.Platform {
	if r.reader != planner {
		return model.Platform{}
	}
	p := r.Keeps[pod]
	if pod.Spec.OS != nil {
		p.OS = string(pod.Spec.OS.Name)
	}
	return p
}

func appendPlatform(key []byte, p model.Platform) []byte {
	if p == (model.Platform{}) {
		return appendBool(key, false)
	}
	return appendStrings(appendBool(key, true), p.OS, p.Arch, p.CapacityType)
}

// keeps reports whether a workload's platform settles a label.
func (w *workload) keeps(key string) bool {
	for _, trait := range traits {
		if trait.key == key {
			return trait.of(w.platform) != ""
		}
	}
	return false
}

// sharing returns the targets that have a trait's value, or are not known to have another.
func (t *targets) sharing(trait trait, wanted string) bitset.Set {
	id := "\x00trait" + trait.key + "\x00" + wanted
	if t.matches[id] == nil {
		set, r := bitset.New(t.size), equals(trait.key, wanted)
		t.offerColumn(r).mark(r, set, 0, cmp.Or(trait.assumed, wanted))
		for i, n := range t.nodes {
			own := model.Platform{OS: nodelabel.OS(n.labels), Arch: n.arch, CapacityType: nodelabel.CapacityType(n.labels)}
			if cmp.Or(trait.of(own), trait.assumed, wanted) == wanted {
				set.Add(t.offerCount() + i)
			}
		}
		t.matches[id] = set
	}
	return t.matches[id]
}
