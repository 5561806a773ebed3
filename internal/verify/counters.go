package verify

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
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
	// repulsion is set if the pods are its targets.
	repulsion *repulsion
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
	counters registry[*counter]
	scopes   registry[*scope]
	// keys lists the counters' keys, and watching indexes the counters by their clues.
	keys     []string
	watching map[clue][]int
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
		matches, clues, description := c.readTerm(p, term)
		targets := c.counter(fmt.Sprintf("%q over %q", description, term.TopologyKey), clues, counter{key: term.TopologyKey, counts: matches})
		if targets.repulsion == nil {
			targets.repulsion = &repulsion{targets: targets, holders: &counter{key: term.TopologyKey}}
		}
		r := targets.repulsion
		if !slices.Contains(p.repels, r) {
			p.repels = append(p.repels, r)
		}
	}
}

// readAffinity counts as partners only the pods that match all the terms.
func (c *Cluster) readAffinity(p *pod, terms []corev1.PodAffinityTerm) {
	tests, descriptions := make([]func(*pod) bool, len(terms)), make([]string, len(terms))
	var clues []clue // those of any one term will do
	for i, term := range terms {
		tests[i], clues, descriptions[i] = c.readTerm(p, term)
	}
	isPartner := func(other *pod) bool {
		return !slices.ContainsFunc(tests, func(matches func(*pod) bool) bool { return !matches(other) })
	}
	for _, term := range terms {
		description := fmt.Sprintf("%q over %q", descriptions, term.TopologyKey)
		p.partners = append(p.partners, c.counter(description, clues, counter{key: term.TopologyKey, counts: isPartner}))
	}
}

func (c *Cluster) readTerm(p *pod, term corev1.PodAffinityTerm) (matches func(*pod) bool, clues []clue, description string) {
	pods := p.selector(term.LabelSelector, term.MatchLabelKeys, term.MismatchLabelKeys)
	spaces, named := p.selector(term.NamespaceSelector, nil, nil), term.Namespaces
	if len(named) == 0 && term.NamespaceSelector == nil {
		named = []string{p.namespace}
	}
	clues = c.rules.cluesOf(pods, lo.Ternary(term.NamespaceSelector == nil, named, []string{anyNamespace}))
	return func(other *pod) bool {
		return pods.Matches(labels.Set(other.object.Labels)) &&
			(slices.Contains(named, other.namespace) || spaces.Matches(c.namespaceLabels(other.namespace)))
	}, clues, fmt.Sprintf("%s in %q or %s", describe(pods), named, describe(spaces))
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
		s := spread{maxSkew: int(constraint.MaxSkew), minDomains: 1}
		s.counter = c.counter(description, c.rules.cluesOf(selector, []string{p.namespace}),
			counter{key: constraint.TopologyKey, counts: counts, scope: scope})
		if constraint.MinDomains != nil {
			s.minDomains = int(*constraint.MinDomains)
		}
		p.spreads = append(p.spreads, s)
	}
}

// counter returns the counter with a description, which is the given one if it is the first.
func (c *Cluster) counter(description string, clues []clue, first counter) *counter {
	r := &c.rules
	return r.counters.get(description, func() *counter {
		for _, clue := range clues {
			r.watching[clue] = append(r.watching[clue], len(r.counters.all))
		}
		if !slices.Contains(r.keys, first.key) {
			r.keys = append(r.keys, first.key)
		}
		return &first
	})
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
