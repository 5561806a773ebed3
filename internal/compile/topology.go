package compile

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/solver"
)

// A topologyRule is a spread constraint, an anti-affinity term, or the affinity terms that one partner must meet.
type topologyRule struct {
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
func (x *selectorIndex) readTopology(pod *corev1.Pod, withSoft bool) ([]topologyRule, error) {
	rules, err := x.readSpreads(pod, withSoft)
	if err != nil || pod.Spec.Affinity == nil {
		return rules, err
	}
	add := func(field string, rule topologyRule, terms ...corev1.PodAffinityTerm) {
		var resolved []podTerm
		var fault error
		for i := range terms {
			resolved, rule.keys = append(resolved, termOf(&terms[i], pod, true)), append(rule.keys, terms[i].TopologyKey)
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
			add(field+".preferredDuringSchedulingIgnoredDuringExecution", topologyRule{rule: rule, soft: true, weight: terms[i].Weight}, terms[i].PodAffinityTerm)
		}
	}
	if affinity := pod.Spec.Affinity.PodAffinity; affinity != nil {
		if terms := affinity.RequiredDuringSchedulingIgnoredDuringExecution; len(terms) > 0 {
			add("podAffinity.requiredDuringSchedulingIgnoredDuringExecution", topologyRule{rule: solver.Affinity}, terms...)
		}
		addSoft("podAffinity", solver.Affinity, affinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if anti := pod.Spec.Affinity.PodAntiAffinity; anti != nil {
		for _, term := range anti.RequiredDuringSchedulingIgnoredDuringExecution {
			add("podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution", topologyRule{rule: solver.Cap}, term)
		}
		addSoft("podAntiAffinity", solver.Cap, anti.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return rules, err
}

func (x *selectorIndex) readSpreads(pod *corev1.Pod, withSoft bool) ([]topologyRule, error) {
	var rules []topologyRule
	for i := range pod.Spec.TopologySpreadConstraints {
		spread := &pod.Spec.TopologySpreadConstraints[i]
		rule := topologyRule{rule: solver.Spread, keys: []string{spread.TopologyKey}, spread: spread,
			soft: spread.WhenUnsatisfiable == corev1.ScheduleAnyway, weight: spreadWeight}
		if rule.soft && !withSoft {
			continue
		}
		term := termOf(&corev1.PodAffinityTerm{LabelSelector: spread.LabelSelector, MatchLabelKeys: spread.MatchLabelKeys}, pod, true)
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

// appendLabelKeys appends the values of the pod's labels that its own rules read.
func appendLabelKeys(key []byte, pod *corev1.Pod) []byte {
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
	for i := range pod.Spec.TopologySpreadConstraints {
		read(pod.Spec.TopologySpreadConstraints[i].MatchLabelKeys)
	}
	if affinity := pod.Spec.Affinity; affinity != nil {
		if a := affinity.PodAffinity; a != nil {
			readTerms(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
		}
		if a := affinity.PodAntiAffinity; a != nil {
			readTerms(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
		}
	}
	return key
}

func (r *topologyRule) String() string {
	switch r.rule {
	case solver.Spread:
		return fmt.Sprintf("spread of %s over %s with maxSkew %d", r.selector, r.keys[0], r.spread.MaxSkew)
	case solver.Affinity:
		return fmt.Sprintf("affinity to %s over %s", r.selector, joinWords(r.keys))
	default:
		return fmt.Sprintf("anti-affinity to %s over %s", r.selector, r.keys[0])
	}
}

// topologyCounters returns the counters that a pod with the rule owns. self says whether its selector picks the pod.
func (c *Compiled) topologyCounters(w *workload, r *topologyRule, self bool) []int {
	key := counterKey{rule: r.rule, selector: r.selector, soft: r.soft}
	var counters []int
	for _, topologyKey := range r.keys {
		switch r.rule {
		case solver.Spread:
			key.layout, key.max = c.spreadLayout(w, r), int(r.spread.MaxSkew)
			if r.spread.MinDomains != nil {
				key.minDomains = int(*r.spread.MinDomains)
			}
		case solver.Affinity:
			key.layout, key.siblings = c.plainLayout(topologyKey), string(appendStrings(nil, r.keys...))
		default:
			key.layout, key.max = c.plainLayout(topologyKey), oneIf(self)
		}
		if r.soft && c.Balanced && topologyKey == corev1.LabelHostname && r.rule != solver.Affinity {
			key.max = max(key.max, (r.selector.pods+2)/3)
		}
		k, created := c.counter(key, "", CauseTopology)
		if created {
			c.counters[k].topology = r
			r.selector.counters = append(r.selector.counters, k)
		}
		counters = append(counters, k)
	}
	for _, k := range counters {
		c.problem.Counters[k].Siblings = counters
	}
	return counters
}

// A ban is the required anti-affinity of bound or DaemonSet pods, which keeps the pods that it picks out of their domains.
type ban struct {
	selector *podSelector
	key      string
}

// appendBans appends a pod's bans. A term that does not parse bans nobody, as in the scheduler.
func (x *selectorIndex) appendBans(bans []ban, pod *corev1.Pod) []ban {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return bans
	}
	terms := pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	for i := range terms {
		if selector, err := x.add(false, termOf(&terms[i], pod, true)); err == nil {
			bans = append(bans, ban{selector, terms[i].TopologyKey})
		}
	}
	return bans
}

// banCounter returns the counter of the pods that hold a ban, which those that it picks own.
func (c *Compiled) banCounter(b ban) int {
	k, created := c.counter(counterKey{ban: b, layout: c.plainLayout(b.key)}, "", CauseTopology)
	if created {
		c.banCounters[b] = k
		c.counters[k].text = fmt.Sprintf("the anti-affinity of running or DaemonSet pods to %s over %s", b.selector, b.key)
	}
	return k
}
