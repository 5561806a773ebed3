package verify

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// A counter counts some pods by the value that their nodes have for a key. Pods with equal rules share counters.
type counter struct {
	key    string
	counts func(*pod) bool
	// scope, if set, narrows the nodes.
	scope *scope
}

type spread struct {
	*counter
	maxSkew, minDomains int
}

// A repulsion is a required anti-affinity term. It works both ways, so those who hold it are counted too.
type repulsion struct {
	targets, holders *counter
}

// observers are the rules that take note of a pod.
type observers struct {
	counters   []*counter
	repulsions []*repulsion
}

// topologyRules holds each distinct rule once, by a description of it.
type topologyRules struct {
	counters   registry[*counter]
	repulsions registry[*repulsion]
	scopes     registry[*scope]
	observers  registry[*observers]
}

type registry[T any] struct {
	byDescription map[string]T
	all           []T
}

func (r *registry[T]) get(description string, create func() T) T {
	value, ok := r.byDescription[description]
	if !ok {
		if r.byDescription == nil {
			r.byDescription = map[string]T{}
		}
		value = create()
		r.byDescription[description] = value
		r.all = append(r.all, value)
	}
	return value
}

func (c *Cluster) readTopology(p *pod) {
	affinity := p.object.Spec.Affinity
	if affinity != nil && affinity.PodAntiAffinity != nil {
		c.readAntiAffinity(p, affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	if p.role != pending {
		return
	}
	if affinity != nil && affinity.PodAffinity != nil {
		c.readAffinity(p, affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	c.readSpread(p)
}

func (c *Cluster) readAntiAffinity(p *pod, terms []corev1.PodAffinityTerm) {
	for _, term := range terms {
		matches, description := c.readTerm(p, term)
		description = fmt.Sprintf("%q over %q", description, term.TopologyKey)
		r := c.rules.repulsions.get(description, func() *repulsion {
			return &repulsion{targets: c.counter(description, term.TopologyKey, matches, nil), holders: &counter{key: term.TopologyKey}}
		})
		if !slices.Contains(p.repels, r) {
			p.repels = append(p.repels, r)
		}
	}
}

// readAffinity counts as partners only the pods that match all the terms.
func (c *Cluster) readAffinity(p *pod, terms []corev1.PodAffinityTerm) {
	tests, descriptions := make([]func(*pod) bool, len(terms)), make([]string, len(terms))
	for i, term := range terms {
		tests[i], descriptions[i] = c.readTerm(p, term)
	}
	isPartner := func(other *pod) bool {
		return !slices.ContainsFunc(tests, func(matches func(*pod) bool) bool { return !matches(other) })
	}
	for _, term := range terms {
		p.partners = append(p.partners, c.counter(fmt.Sprintf("%q over %q", descriptions, term.TopologyKey), term.TopologyKey, isPartner, nil))
	}
}

func (c *Cluster) readTerm(p *pod, term corev1.PodAffinityTerm) (matches func(*pod) bool, description string) {
	pods := p.selector(term.LabelSelector, term.MatchLabelKeys, term.MismatchLabelKeys)
	spaces, named := p.selector(term.NamespaceSelector, nil, nil), term.Namespaces
	if len(named) == 0 && term.NamespaceSelector == nil {
		named = []string{p.namespace}
	}
	return func(other *pod) bool {
		return pods.Matches(labels.Set(other.object.Labels)) &&
			(slices.Contains(named, other.namespace) || spaces.Matches(c.namespaceLabels(other.namespace)))
	}, fmt.Sprintf("%s in %q or %s", describe(pods), named, describe(spaces))
}

func (c *Cluster) namespaceLabels(name string) labels.Set {
	set := labels.Set{}
	if namespace := c.namespaces[name]; namespace != nil {
		maps.Copy(set, namespace.Labels)
	}
	set[corev1.LabelMetadataName] = name
	return set
}

func (c *Cluster) readSpread(p *pod) {
	var hard []corev1.TopologySpreadConstraint
	var keys []string
	for _, constraint := range p.object.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable != corev1.ScheduleAnyway {
			hard, keys = append(hard, constraint), append(keys, constraint.TopologyKey)
		}
	}
	for _, constraint := range hard {
		if constraint.MaxSkew < 1 {
			p.refuse("its maxSkew is below 1")
		}
		selector := p.selector(constraint.LabelSelector, constraint.MatchLabelKeys, nil)
		counts := func(other *pod) bool {
			return other.namespace == p.namespace && other.object.DeletionTimestamp == nil &&
				!selector.Empty() && selector.Matches(labels.Set(other.object.Labels))
		}
		scope := c.scopeOf(p, constraint, keys)
		description := fmt.Sprintf("spread of %s in %q over %q on %p", describe(selector), p.namespace, constraint.TopologyKey, scope)
		s := spread{counter: c.counter(description, constraint.TopologyKey, counts, scope), maxSkew: int(constraint.MaxSkew), minDomains: 1}
		if constraint.MinDomains != nil {
			s.minDomains = int(*constraint.MinDomains)
		}
		p.spreads = append(p.spreads, s)
	}
}

func (c *Cluster) counter(description, key string, counts func(*pod) bool, scope *scope) *counter {
	return c.rules.counters.get(description, func() *counter { return &counter{key: key, counts: counts, scope: scope} })
}

// selector parses one of the pod's selectors and merges in the pod's own labels, unless the API server has done so.
func (p *pod) selector(given *metav1.LabelSelector, sameKeys, otherKeys []string) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(given)
	if err != nil {
		p.refuse("it has a malformed label selector")
	}
	if err != nil || given == nil {
		return labels.Nothing()
	}
	for operator, keys := range map[selection.Operator][]string{selection.In: sameKeys, selection.NotIn: otherKeys} {
		for _, key := range keys {
			value, has := p.object.Labels[key]
			merged := p.role == bound && slices.ContainsFunc(given.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool { return e.Key == key })
			if r, err := labels.NewRequirement(key, operator, []string{value}); err == nil && has && !merged {
				selector = selector.Add(*r)
			}
		}
	}
	return selector
}

// describe tells the selector of nothing from that of everything, which print alike.
func describe(selector labels.Selector) string {
	_, selectable := selector.Requirements()
	return fmt.Sprintf("%t %q", selectable, selector.String())
}

// observersOf may be called only once all pods have been read.
func (r *topologyRules) observersOf(p *pod) *observers {
	if p.seenBy != nil {
		return p.seenBy
	}
	description := strings.Join([]string{p.namespace, fmt.Sprint(p.object.DeletionTimestamp == nil), labels.Set(p.object.Labels).String()}, " ")
	p.seenBy = r.observers.get(description, func() *observers {
		o := &observers{}
		for _, counter := range r.counters.all {
			if counter.counts(p) {
				o.counters = append(o.counters, counter)
			}
		}
		for _, repulsion := range r.repulsions.all {
			if slices.Contains(o.counters, repulsion.targets) {
				o.repulsions = append(o.repulsions, repulsion)
			}
		}
		return o
	})
	return p.seenBy
}
