package compile

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// topologyRule is a pending pod's spread constraints, pod affinity and pod anti-affinity.
var topologyRule = rule{
	key: appendTopologyKey,
	read: func(r *request, w *workload) *fault {
		var err error
		w.relations, err = r.selectors.readTopology(w.pod, r.KeepPreferences)
		return invalid(err)
	},
	observer: func(r *request) observer {
		var pickedBy []*podSelector
		return func(o *occupants, pod *corev1.Pod) {
			pickedBy = r.selectors.appendPicking(pickedBy[:0], pod)
			for _, s := range pickedBy {
				s.pods += oneIf(!o.perNode)
				o.marks = append(o.marks, s)
			}
		}
	},
	filterKey: func(key []byte, w *workload) []byte {
		keys := w.requiredKeys()
		return appendStrings(appendInts(key, len(keys)), keys...)
	},
	filters: func(t *targets, filters []filter, w *workload) []filter {
		for _, key := range w.requiredKeys() {
			filters = append(filters, filter{targets: t.having(key), explain: func() refusal {
				return refusal{rule: "topology key " + key, cause: model.CauseTopology, terms: termsOf(exists(key))}
			}})
		}
		return filters
	},
	constrain: func(d *draft) {
		for _, s := range d.pickedBy {
			d.marks = append(d.marks, s)
		}
		for i := range d.relations {
			r := &d.relations[i]
			switch counters := d.countersOf(r); {
			case !r.soft:
				d.own(counters...)
			case r.rule == solver.Cap:
				d.wish(d.targets.all, counters[0], r.weight, "preferred "+r.String())
			default:
				d.wish(d.targets.having(r.keys[0]), counters[0], r.weight, "preferred "+r.String())
			}
		}
	},
}

// A relation is a spread constraint, an anti-affinity term, or the affinity terms that one partner must meet.
type relation struct {
	rule     solver.Rule
	selector *podSelector
	// keys has one key, except for affinity.
	keys   []string
	spread *corev1.TopologySpreadConstraint
	soft   bool
	weight int32
}

// spreadWeight ranks a ScheduleAnyway constraint, which has no weight, above all weighted terms.
const spreadWeight = 101

// readTopology returns a pending pod's spread and affinity rules.
func (x *selectorIndex) readTopology(pod *corev1.Pod, withSoft bool) ([]relation, error) {
	rules, err := x.readSpreads(pod, withSoft)
	if err != nil || pod.Spec.Affinity == nil {
		return rules, err
	}
	add := func(field string, rule relation, terms ...corev1.PodAffinityTerm) {
		var resolved []podTerm
		var fault error
		for i := range terms {
			resolved, rule.keys = append(resolved, termOf(&terms[i], pod)), append(rule.keys, terms[i].TopologyKey)
			if terms[i].TopologyKey == "" {
				fault = errors.New("topologyKey: is empty")
			}
		}
		if fault == nil {
			rule.selector, fault = x.add(false, resolved...)
		}
		if fault != nil && err == nil {
			err = fmt.Errorf("spec.affinity.%s: %w", field, fault)
		}
		slices.Sort(rule.keys)
		rule.keys = slices.Compact(rule.keys)
		rules = append(rules, rule)
	}
	addSoft := func(field string, rule solver.Rule, terms []corev1.WeightedPodAffinityTerm) {
		for i := 0; i < len(terms) && withSoft; i++ {
			add(field+".preferredDuringSchedulingIgnoredDuringExecution", relation{rule: rule, soft: true, weight: terms[i].Weight}, terms[i].PodAffinityTerm)
		}
	}
	if affinity := pod.Spec.Affinity.PodAffinity; affinity != nil {
		if terms := affinity.RequiredDuringSchedulingIgnoredDuringExecution; len(terms) > 0 {
			add("podAffinity.requiredDuringSchedulingIgnoredDuringExecution", relation{rule: solver.Affinity}, terms...)
		}
		addSoft("podAffinity", solver.Affinity, affinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if anti := pod.Spec.Affinity.PodAntiAffinity; anti != nil {
		for _, term := range anti.RequiredDuringSchedulingIgnoredDuringExecution {
			add("podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution", relation{rule: solver.Cap}, term)
		}
		addSoft("podAntiAffinity", solver.Cap, anti.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return rules, err
}

func (x *selectorIndex) readSpreads(pod *corev1.Pod, withSoft bool) ([]relation, error) {
	var rules []relation
	for i := range pod.Spec.TopologySpreadConstraints {
		spread := &pod.Spec.TopologySpreadConstraints[i]
		rule := relation{rule: solver.Spread, keys: []string{spread.TopologyKey}, spread: spread,
			soft: spread.WhenUnsatisfiable == corev1.ScheduleAnyway, weight: spreadWeight}
		if rule.soft && !withSoft {
			continue
		}
		term := termOf(&corev1.PodAffinityTerm{LabelSelector: spread.LabelSelector, MatchLabelKeys: spread.MatchLabelKeys}, pod)
		if term.selector != nil && len(term.selector.MatchLabels)+len(term.selector.MatchExpressions) == 0 {
			term.selector = nil // unlike in affinity, an empty selector counts no pods
		}
		err := checkSpread(spread)
		if err == nil {
			rule.selector, err = x.add(true, term)
		}
		if err != nil {
			return nil, fmt.Errorf("spec.topologySpreadConstraints[%d].%w", i, err)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func checkSpread(spread *corev1.TopologySpreadConstraint) error {
	unknown := func(policy *corev1.NodeInclusionPolicy) bool {
		return policy != nil && *policy != corev1.NodeInclusionPolicyHonor && *policy != corev1.NodeInclusionPolicyIgnore
	}
	switch {
	case spread.TopologyKey == "":
		return errors.New("topologyKey: is empty")
	case spread.MaxSkew < 1:
		return fmt.Errorf("maxSkew: %d is below 1", spread.MaxSkew)
	case spread.MinDomains != nil && *spread.MinDomains < 1:
		return fmt.Errorf("minDomains: %d is below 1", *spread.MinDomains)
	case spread.WhenUnsatisfiable != corev1.DoNotSchedule && spread.WhenUnsatisfiable != corev1.ScheduleAnyway:
		return fmt.Errorf("whenUnsatisfiable: %q is neither DoNotSchedule nor ScheduleAnyway", spread.WhenUnsatisfiable)
	case unknown(spread.NodeAffinityPolicy) || unknown(spread.NodeTaintsPolicy):
		return errors.New("nodeAffinityPolicy or nodeTaintsPolicy: is neither Honor nor Ignore")
	}
	return nil
}

// appendTopologyKey appends the pod's relations, and the namespace and labels of its own that they read.
func appendTopologyKey(_ *request, key []byte, pod *corev1.Pod) []byte {
	spreads, affinity := pod.Spec.TopologySpreadConstraints, pod.Spec.Affinity
	if key = appendInts(key, len(spreads), oneIf(affinity != nil)); len(spreads) == 0 && affinity == nil {
		return key
	}
	key = appendStrings(key, nameOf(&pod.ObjectMeta).namespace)
	read := func(keys []string) {
		for _, k := range keys {
			value, has := pod.Labels[k]
			key = appendStrings(appendBool(key, has), value)
		}
	}
	readTerms := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for i := range required {
			read(required[i].MatchLabelKeys)
			read(required[i].MismatchLabelKeys)
		}
		for i := range preferred {
			read(preferred[i].PodAffinityTerm.MatchLabelKeys)
			read(preferred[i].PodAffinityTerm.MismatchLabelKeys)
		}
	}
	for i := range spreads {
		key = appendMessage(key, &spreads[i])
		read(spreads[i].MatchLabelKeys)
	}
	if affinity != nil {
		key = appendMessage(key, affinity)
		if a := affinity.PodAffinity; a != nil {
			readTerms(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
		}
		if a := affinity.PodAntiAffinity; a != nil {
			readTerms(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
		}
	}
	return key
}

func (r *relation) String() string {
	switch r.rule {
	case solver.Spread:
		return fmt.Sprintf("spread of %s over %s with maxSkew %d", r.selector, r.keys[0], r.spread.MaxSkew)
	case solver.Affinity:
		return fmt.Sprintf("affinity to %s over %s", r.selector, joinWords(r.keys))
	default:
		return fmt.Sprintf("anti-affinity to %s over %s", r.selector, r.keys[0])
	}
}

// countersOf returns the counters that the draft's pods own for a relation.
func (d *draft) countersOf(r *relation) []int {
	key := counterKey{rule: r.rule, about: r.selector, soft: r.soft}
	var counters []int
	for _, topologyKey := range r.keys {
		switch r.rule {
		case solver.Spread:
			key.layout, key.max = d.spreadLayout(r), int(r.spread.MaxSkew)
			if r.spread.MinDomains != nil {
				key.minDomains = int(*r.spread.MinDomains)
			}
		case solver.Affinity:
			key.layout, key.siblings = d.layouts.plain(topologyKey), string(appendStrings(nil, r.keys...))
		default:
			key.layout, key.max = d.layouts.plain(topologyKey), oneIf(slices.Contains(d.pickedBy, r.selector))
		}
		if r.soft && d.request.Balanced && topologyKey == corev1.LabelHostname && r.rule != solver.Affinity {
			key.max = max(key.max, (r.selector.pods+2)/3)
		}
		counters = append(counters, d.counters.add(key, model.CauseTopology, r, r.selector))
	}
	for _, k := range counters {
		d.counters.list[k].siblingIDs = counters
	}
	return counters
}

// spreadLayout applies a constraint's node policies, and leaves out nodes that lack the key of any of its siblings.
func (d *draft) spreadLayout(r *relation) int {
	t, spec, keys := d.targets, &d.pod.Spec, []string{r.keys[0]}
	for i := range d.relations {
		if other := &d.relations[i]; other.rule == solver.Spread && !other.soft {
			keys = append(keys, other.keys[0])
		}
	}
	honorsAffinity := r.spread.NodeAffinityPolicy == nil || *r.spread.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor
	honorsTaints := r.spread.NodeTaintsPolicy != nil && *r.spread.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
	// The first byte tells this from the key of a plain layout.
	asked := appendInts(append(d.scratch[:0], 0), oneIf(honorsAffinity), oneIf(honorsTaints), len(keys))
	d.scratch = appendTolerations(appendSelection(appendStrings(asked, keys...), spec), spec.Tolerations)
	if index, known := d.layouts.asked[string(d.scratch)]; known {
		return index
	}
	eligible, selected := t.all.Clone(), t.selectedBy(spec)
	for _, key := range keys {
		eligible.Keep(t.having(key))
	}
	if honorsAffinity {
		eligible.Keep(selected)
	}
	if honorsTaints {
		eligible.Keep(t.untainted(spec.Tolerations))
	}
	var onOffer bitset.Set
	if keys[0] != corev1.LabelHostname {
		onOffer = selected.Keep(t.toleratedBy(spec.Tolerations)).Keep(eligible).Keep(t.available)
	}
	index := d.layouts.add(keys[0], eligible, onOffer)
	d.layouts.asked[string(d.scratch)] = index
	return index
}

// requiredKeys lists the labels that a node must have for the workload's spread and affinity.
func (w *workload) requiredKeys() []string {
	var keys []string
	for _, r := range w.relations {
		if !r.soft && r.rule != solver.Cap {
			keys = append(keys, r.keys...)
		}
	}
	return keys
}
