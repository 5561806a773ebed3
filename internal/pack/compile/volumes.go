package compile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// volumesRule keeps a pod where its volumes can be attached, and counts them against attach limits.
var volumesRule = rule{
	key: func(r *request, key []byte, pod *corev1.Pod) []byte {
		return appendVolumeKeys(key, r.storage.appendVolumes(make([]*volume, 0, 8), pod))
	},
	read: func(r *request, w *workload) (first *fault) {
		w.volumes = r.storage.volumesOf(w.pods[0])
		for _, v := range w.volumes {
			first = cmp.Or(first, v.fault)
		}
		return first
	},
	observer: func(r *request) observer {
		if !slices.ContainsFunc(r.groups, func(g *group) bool { return len(g.volumes) > 0 }) {
			return nil
		}
		return r.attach
	},
	filterKey: func(key []byte, w *workload) []byte { return appendVolumeKeys(key, w.volumes) },
	filters: func(t *targets, filters []filter, w *workload) []filter {
		for _, v := range w.volumes {
			if v.terms != nil || v.zoneLabels != nil {
				filters = append(filters, filter{targets: t.reachedBy(v), explain: v.explain})
			}
			if v.roomyTerms != nil {
				filters = append(filters, filter{targets: t.matchingAny(v.roomyTerms), explain: v.explainSpace})
			}
		}
		return filters
	},
	constrain: func(d *draft) {
		for _, v := range d.volumes {
			if v.isShared() {
				d.share(v)
				continue
			}
			for _, take := range d.request.takesOf(v) {
				d.class.Size[take.Dim] = plus(d.class.Size[take.Dim], take.Amount)
			}
		}
	},
}

func appendVolumeKeys(key []byte, volumes []*volume) []byte {
	key = appendInts(key, len(volumes))
	for _, v := range volumes {
		key = v.appendKey(key)
	}
	return key
}

// attach counts a resident's volumes, each once for its node.
func (r *request) attach(o *occupants, pod *corev1.Pod) {
	for _, v := range r.storage.appendVolumes(make([]*volume, 0, 8), pod) {
		attached := v.isShared() && slices.Contains(o.marks, mark(v))
		for _, take := range lo.Ternary(attached, nil, r.takesOf(v)) {
			o.used[take.Dim] = plus(o.used[take.Dim], take.Amount)
		}
		if v.isShared() {
			o.marks = append(o.marks, v)
		}
	}
}

func (v *volume) String() string { return v.name }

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
		inZone := test(nodelabel.Original(key), corev1.NodeSelectorOpIn, values...).Drop(test(key, corev1.NodeSelectorOpExists))
		set.Keep(inZone.Merge(test(key, corev1.NodeSelectorOpIn, values...)).Merge(unzoned))
	}
	return set
}

func (v *volume) explain() refusal {
	places := []string{}
	if v.terms != nil {
		places = append(places, describeTerms(v.terms...))
	}
	for _, key := range slices.Sorted(maps.Keys(v.zoneLabels)) {
		places = append(places, key+"="+v.zoneLabels[key])
	}
	return refusal{rule: "a volume that needs " + strings.Join(places, " and "), cause: model.CauseVolumes, terms: v.terms}
}

// share gives a class the rules of a volume that other pods mount too.
func (d *draft) share(v *volume) {
	d.marks = append(d.marks, v)
	counter := func(key counterKey, rule string) int {
		key.about = v
		return d.counters.add(key, model.CauseVolumes, text(v.name+rule), v)
	}
	perNode := d.layouts.plain(corev1.LabelHostname)
	switch {
	case v.exclusive:
		d.own(counter(counterKey{layout: d.layouts.plain(everywhere), max: 1}, ", which only one pod may use"))
	case v.together:
		d.own(counter(counterKey{layout: perNode, rule: solver.Affinity}, ", whose users must share a node"))
	}
	for _, take := range d.request.takesOf(v) {
		take.Counter = counter(counterKey{layout: perNode}, "")
		d.class.Shares = append(d.class.Shares, take)
	}
}
