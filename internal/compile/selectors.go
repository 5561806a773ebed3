package compile

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// A podSelector picks pods for topology rules. Rules that pick the same pods share one.
type podSelector struct {
	id  int
	key string
	// A pod must pass every part.
	parts []selectorPart
	// skipsDeleting is set for spread.
	skipsDeleting bool
	// pods counts the pending and bound pods that it picks.
	pods int
}

type selectorPart struct {
	labels     labels.Selector
	namespaces []string
	// namespaceLabels is nil if only the listed namespaces count.
	namespaceLabels labels.Selector
}

// A selectorIndex finds the selectors that pick a pod without trying them all.
type selectorIndex struct {
	namespaces map[string]*corev1.Namespace
	byKey      map[string]*podSelector
	// keys lists the label keys that selectors are filed under. unfiled has those that name no value.
	keys    []string
	filed   map[string]map[string][]*podSelector
	unfiled []*podSelector
}

func newSelectorIndex(namespaces map[string]*corev1.Namespace) *selectorIndex {
	return &selectorIndex{namespaces: namespaces, byKey: map[string]*podSelector{}, filed: map[string]map[string][]*podSelector{}}
}

// A podTerm is a selector as a pod states it.
type podTerm struct {
	selector          *metav1.LabelSelector
	namespaces        []string
	namespaceSelector *metav1.LabelSelector
}

// termOf resolves an affinity term. It adds the label keys, as the API server does for a new pod.
func termOf(term *corev1.PodAffinityTerm, owner *corev1.Pod) podTerm {
	t := podTerm{selector: term.LabelSelector, namespaces: term.Namespaces, namespaceSelector: term.NamespaceSelector}
	if len(t.namespaces) == 0 && t.namespaceSelector == nil {
		t.namespaces = []string{nameOf(&owner.ObjectMeta).namespace}
	}
	t.merge(term.MatchLabelKeys, metav1.LabelSelectorOpIn, owner)
	t.merge(term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn, owner)
	return t
}

func (t *podTerm) merge(keys []string, operator metav1.LabelSelectorOperator, owner *corev1.Pod) {
	for _, key := range keys {
		value, has := owner.Labels[key]
		merged := func(e metav1.LabelSelectorRequirement) bool { return e.Key == key && e.Operator == operator }
		if has && t.selector != nil && !slices.ContainsFunc(t.selector.MatchExpressions, merged) {
			t.selector = &metav1.LabelSelector{MatchLabels: t.selector.MatchLabels, MatchExpressions: append(slices.Clip(t.selector.MatchExpressions),
				metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})}
		}
	}
}

// add returns the selector of the pods that pass all terms.
func (x *selectorIndex) add(skipsDeleting bool, terms ...podTerm) (*podSelector, error) {
	key := appendBool(make([]byte, 0, 128), skipsDeleting)
	for _, t := range terms {
		key = appendStrings(appendInts(key, len(t.namespaces)), t.namespaces...)
		for _, selector := range [...]*metav1.LabelSelector{t.selector, t.namespaceSelector} {
			if key = appendBool(key, selector != nil); selector != nil {
				key = appendMessage(key, selector)
			}
		}
	}
	if s := x.byKey[string(key)]; s != nil {
		return s, nil
	}
	s := &podSelector{id: len(x.byKey), key: string(key), skipsDeleting: skipsDeleting}
	for _, t := range terms {
		part := selectorPart{namespaces: t.namespaces}
		var err error
		if part.labels, err = metav1.LabelSelectorAsSelector(t.selector); err != nil {
			return nil, fmt.Errorf("labelSelector: %w", err)
		}
		if t.namespaceSelector != nil {
			if part.namespaceLabels, err = metav1.LabelSelectorAsSelector(t.namespaceSelector); err != nil {
				return nil, fmt.Errorf("namespaceSelector: %w", err)
			}
		}
		s.parts = append(s.parts, part)
	}
	x.byKey[s.key] = s
	x.file(s)
	return s, nil
}

// file puts a selector under the values of one of its requirements: the one that has the least company.
func (x *selectorIndex) file(s *podSelector) {
	requirements, selects := s.parts[0].labels.Requirements()
	if !selects {
		return
	}
	var best *labels.Requirement
	company := func(r *labels.Requirement) int { return len(x.filed[r.Key()][r.ValuesUnsorted()[0]]) }
	for i := range requirements {
		r := &requirements[i]
		if (r.Operator() == selection.Equals || r.Operator() == selection.In) && (best == nil || company(r) < company(best)) {
			best = r
		}
	}
	if best == nil {
		x.unfiled = append(x.unfiled, s)
		return
	}
	if x.filed[best.Key()] == nil {
		x.keys, x.filed[best.Key()] = append(x.keys, best.Key()), map[string][]*podSelector{}
	}
	for value := range best.Values() {
		x.filed[best.Key()][value] = append(x.filed[best.Key()][value], s)
	}
}

// appendPicking appends the selectors that pick a pod, in an order that depends only on which they are.
func (x *selectorIndex) appendPicking(picking []*podSelector, pod *corev1.Pod) []*podSelector {
	try := func(candidates []*podSelector) {
		for _, s := range candidates {
			if x.picks(s, pod) {
				picking = append(picking, s)
			}
		}
	}
	try(x.unfiled)
	const fewKeys = 8
	if len(x.keys) <= fewKeys {
		for _, key := range x.keys {
			if value, has := pod.Labels[key]; has {
				try(x.filed[key][value])
			}
		}
	} else {
		for key, value := range pod.Labels {
			try(x.filed[key][value])
		}
	}
	if len(picking) > 1 {
		slices.SortFunc(picking, func(a, b *podSelector) int { return a.id - b.id })
	}
	return picking
}

func (x *selectorIndex) picks(s *podSelector, pod *corev1.Pod) bool {
	if s.skipsDeleting && pod.DeletionTimestamp != nil {
		return false
	}
	namespace := nameOf(&pod.ObjectMeta).namespace
	for _, part := range s.parts {
		listed := slices.Contains(part.namespaces, namespace) || part.namespaceLabels != nil && part.namespaceLabels.Matches(x.labelsOf(namespace))
		if !listed || !part.labels.Matches(labels.Set(pod.Labels)) {
			return false
		}
	}
	return true
}

// labelsOf includes the name label, which the API server gives to every namespace.
func (x *selectorIndex) labelsOf(namespace string) labels.Set {
	name := labels.Set{corev1.LabelMetadataName: namespace}
	given := x.namespaces[namespace]
	switch {
	case given == nil:
		return name
	case given.Labels[corev1.LabelMetadataName] == namespace:
		return given.Labels
	default:
		return labels.Merge(given.Labels, name)
	}
}

func (s *podSelector) String() string {
	var parts []string
	for _, part := range s.parts {
		parts = append(parts, part.labels.String())
	}
	return "pods with {" + strings.Join(parts, ",") + "}"
}
