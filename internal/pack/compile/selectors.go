package compile

import (
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/nodepack/nodepack/internal/model/cluster"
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
	// filed holds each selector under something that the pods that it picks must have.
	filed map[filing][]*podSelector
	// keys lists the label keys of the filings, with "" for none. anywhere is set if a filing has no namespace.
	keys     []string
	anywhere bool
}

// A filing is a namespace and a label, of which either may be empty.
type filing struct{ namespace, key, value string }

func newSelectorIndex(namespaces map[string]*corev1.Namespace) *selectorIndex {
	return &selectorIndex{namespaces: namespaces, byKey: map[string]*podSelector{}, filed: map[filing][]*podSelector{}}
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

// file puts a selector under its namespaces and the values of one of its requirements: the one that has the least company.
func (x *selectorIndex) file(s *podSelector) {
	part := &s.parts[0]
	requirements, selects := part.labels.Requirements()
	if !selects {
		return
	}
	namespaces := slices.Compact(slices.Sorted(slices.Values(part.namespaces)))
	if part.namespaceLabels != nil || namespaces[0] == "" {
		namespaces, x.anywhere = []string{""}, true
	}
	key, values, least := "", []string{""}, math.MaxInt
	for i := range requirements {
		r := &requirements[i]
		if r.Operator() != selection.Equals && r.Operator() != selection.In {
			continue
		}
		if company := len(x.filed[filing{namespaces[0], r.Key(), r.ValuesUnsorted()[0]}]); company < least {
			key, values, least = r.Key(), r.ValuesUnsorted(), company
		}
	}
	if len(x.keys) <= fewKeys && !slices.Contains(x.keys, key) {
		x.keys = append(x.keys, key)
	}
	slices.Sort(values)
	values = slices.Compact(values)
	for _, namespace := range namespaces {
		for _, value := range values {
			at := filing{namespace, key, value}
			x.filed[at] = append(x.filed[at], s)
		}
	}
}

// fewKeys is how many keys are quicker to look up in a pod's labels than those are to range over. More are not listed.
const fewKeys = 8

// appendPicking appends the selectors that pick a pod, in an order that depends only on which they are.
func (x *selectorIndex) appendPicking(picking []*podSelector, pod *corev1.Pod) []*podSelector {
	namespaces := []string{cluster.Namespace(pod), ""}[:1+oneIf(x.anywhere)]
	try := func(key, value string) {
		for _, namespace := range namespaces {
			for _, s := range x.filed[filing{namespace, key, value}] {
				if x.picks(s, pod) {
					picking = append(picking, s)
				}
			}
		}
	}
	if len(x.keys) <= fewKeys {
		for _, key := range x.keys {
			if key == "" {
				try("", "")
			} else if value, has := pod.Labels[key]; has {
				try(key, value)
			}
		}
	} else {
		try("", "")
		for key, value := range pod.Labels {
			if key != "" {
				try(key, value)
			}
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
