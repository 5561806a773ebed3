package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A Budget is a PodDisruptionBudget with its pods counted, or what stands in for one.
type Budget struct {
	// Name is "namespace/name".
	Name string
	// Allowed is how many of its pods may be evicted at once.
	Allowed int

	object          *policyv1.PodDisruptionBudget
	selector        labels.Selector
	expected, ready int
	// healthy says that enough of its pods are ready.
	healthy bool
}

// Budgets finds the budgets of pods.
type Budgets struct {
	byPod map[*corev1.Pod][]*Budget
}

// A scope files a budget under one label that its pods must have, or under none.
type scope struct{ namespace, key, value string }

// NewBudgets matches budgets to pods, which must be all of the cluster's, pending ones too.
func NewBudgets(objects []*policyv1.PodDisruptionBudget, pods []*corev1.Pod) (*Budgets, error) {
	budgets := &Budgets{byPod: map[*corev1.Pod][]*Budget{}}
	if len(objects) == 0 {
		return budgets, nil
	}
	all, err := parse(objects)
	if err != nil {
		return nil, err
	}
	index := map[scope][]*Budget{}
	for _, b := range all {
		at := scope{namespace: Namespace(b.object)}
		if selector := b.object.Spec.Selector; selector != nil && len(selector.MatchLabels) > 0 {
			at.key = slices.Min(slices.Collect(maps.Keys(selector.MatchLabels)))
			at.value = selector.MatchLabels[at.key]
		}
		index[at] = append(index[at], b)
	}
	for _, pod := range pods {
		if Finished(pod) || pod.DeletionTimestamp != nil {
			continue
		}
		budgets.match(pod, index[scope{namespace: Namespace(pod)}])
		for key, value := range pod.Labels {
			budgets.match(pod, index[scope{Namespace(pod), key, value}])
		}
	}
	for _, b := range all {
		if err := b.count(); err != nil {
			return nil, fmt.Errorf("PodDisruptionBudget %q: %w", b.Name, err)
		}
	}
	return budgets, nil
}

func parse(objects []*policyv1.PodDisruptionBudget) ([]*Budget, error) {
	all := make([]*Budget, len(objects))
	seen := map[string]bool{}
	for i, object := range objects {
		if object == nil {
			return nil, fmt.Errorf("PodDisruptionBudget %d: is nil", i)
		}
		name := Key(object)
		if seen[name] {
			return nil, fmt.Errorf("PodDisruptionBudget %q: metadata.name: is used twice", name)
		}
		seen[name] = true
		selector, err := metav1.LabelSelectorAsSelector(object.Spec.Selector)
		if err != nil {
			return nil, fmt.Errorf("PodDisruptionBudget %q: spec.selector: %w", name, err)
		}
		all[i] = &Budget{Name: name, object: object, selector: selector}
	}
	return all, nil
}

func (s *Budgets) match(pod *corev1.Pod, candidates []*Budget) {
	for _, b := range candidates {
		if b.selector.Matches(labels.Set(pod.Labels)) {
			s.byPod[pod] = append(s.byPod[pod], b)
			b.expected++
			if PodReady(pod) {
				b.ready++
			}
		}
	}
}

// count takes the allowance from the status. A budget from a manifest has none, and gets what its controller would write.
func (b *Budget) count() error {
	spec, status := &b.object.Spec, &b.object.Status
	if status.ObservedGeneration > 0 || status.ExpectedPods > 0 || status.DisruptionsAllowed > 0 {
		// The Eviction API refuses while the status lags behind the spec.
		if status.ObservedGeneration >= b.object.Generation {
			b.Allowed = max(0, int(status.DisruptionsAllowed))
		}
		b.healthy = status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
		return nil
	}
	desired := b.expected
	switch {
	case spec.MinAvailable != nil && spec.MaxUnavailable != nil:
		return errors.New("spec: has both minAvailable and maxUnavailable")
	case spec.MinAvailable != nil:
		n, err := b.scaled("minAvailable", spec.MinAvailable)
		if err != nil {
			return err
		}
		desired = n
	case spec.MaxUnavailable != nil:
		n, err := b.scaled("maxUnavailable", spec.MaxUnavailable)
		if err != nil {
			return err
		}
		desired = max(0, b.expected-n)
	}
	b.Allowed, b.healthy = max(0, b.ready-desired), desired > 0 && b.ready >= desired
	return nil
}

func (b *Budget) scaled(field string, amount *intstr.IntOrString) (int, error) {
	n, err := intstr.GetScaledValueFromIntOrPercent(amount, b.expected, true)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("spec.%s: %q is not a count or a percentage of 0 or more", field, amount)
	}
	return n, nil
}

// Covers reports whether a PodDisruptionBudget selects the pod.
func (s *Budgets) Covers(pod *corev1.Pod) bool { return len(s.byPod[pod]) > 0 }

// Charged returns the budget that evicting the pod draws on, or nil.
// If the Eviction API would refuse, objection says why, as the rest of a sentence that starts with the pod's name.
func (s *Budgets) Charged(pod *corev1.Pod) (budget *Budget, objection string) {
	matched := s.byPod[pod]
	if len(matched) == 0 || pod.Status.Phase == corev1.PodPending {
		return nil, ""
	}
	b := slices.MinFunc(matched, func(a, b *Budget) int { return cmp.Or(a.Allowed-b.Allowed, cmp.Compare(a.Name, b.Name)) })
	if len(matched) > 1 {
		return b, fmt.Sprintf("is under %s and %d more PodDisruptionBudget(s), so the Eviction API refuses it", b.Name, len(matched)-1)
	}
	policy := b.object.Spec.UnhealthyPodEvictionPolicy
	if !PodReady(pod) && (b.healthy || (policy != nil && *policy == policyv1.AlwaysAllow)) {
		return nil, ""
	}
	if b.Allowed == 0 {
		return b, fmt.Sprintf("is under PodDisruptionBudget %s, which allows no eviction", b.Name)
	}
	return b, ""
}

// A Tally counts evictions by budget.
type Tally map[*Budget]int

// Take counts one eviction against a budget, which may be nil, and reports whether the budget still holds.
func (t Tally) Take(b *Budget) bool {
	if b == nil {
		return true
	}
	t[b]++
	return t[b] <= b.Allowed
}

// HasRoom reports whether one more eviction keeps all the budgets, which may be nil.
// Each allows one at least, since only a node that must go has pods whose budget allows none.
func (t Tally) HasRoom(budgets ...*Budget) bool {
	return !slices.ContainsFunc(budgets, func(b *Budget) bool { return b != nil && t[b] >= max(1, b.Allowed) })
}

// TakeAll counts the evictions of other if every budget still holds then, and reports whether it did.
func (t Tally) TakeAll(other Tally) bool {
	for b, n := range other {
		if t[b]+n > b.Allowed {
			return false
		}
	}
	for b, n := range other {
		t[b] += n
	}
	return true
}
