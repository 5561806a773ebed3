package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelpers "k8s.io/component-helpers/resource"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/input/decode"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
)

// volcanoQueue caps what its pods may request while they are bound.
type volcanoQueue struct {
	customResource
	Spec struct {
		Capability corev1.ResourceList `json:"capability"`
	} `json:"spec"`
}

// elasticQuota does the same for a namespace, with the capacity plugin of the scheduler.
type elasticQuota struct {
	customResource
	Spec struct {
		Max corev1.ResourceList `json:"max"`
	} `json:"spec"`
}

// A quota caps the pods of a namespace or a queue.
type quota struct {
	id         Workload
	hard, used corev1.ResourceList
	// reported is the use that its status gives. The input may lack some pods.
	reported corev1.ResourceList
	// admits is set if it refuses to let a pod exist, and not to bind one.
	admits bool
	covers func(*corev1.Pod) bool
}

// applyQuotas notes the pending pods that are beyond one. Those of higher priority come first, and then those first by name.
func (b *builder) applyQuotas() {
	byScope := b.quotas()
	if len(byScope) == 0 {
		return
	}
	type charge struct {
		*quota
		pod *corev1.Pod
	}
	var waiting [][]charge
	for _, pod := range b.out.Request.Pods {
		var open []charge
		for _, q := range slices.Concat(byScope[Workload{Namespace: pod.Namespace}], byScope[Workload{Name: b.queueOf(pod)}]) {
			switch {
			case !q.covers(pod):
			case pod.Spec.NodeName != "" || b.unbound.Has(pod) || q.admits && isLive(pod):
				q.add(usageOf(pod))
			default:
				open = append(open, charge{q, pod})
			}
		}
		if len(open) > 0 {
			waiting = append(waiting, open)
		}
	}
	slices.SortStableFunc(waiting, func(a, b []charge) int {
		return cmp.Compare(lo.FromPtr(b[0].pod.Spec.Priority), lo.FromPtr(a[0].pod.Spec.Priority))
	})
	for _, q := range lo.Flatten(lo.Values(byScope)) {
		q.raiseToReported()
	}
	over := map[string]string{}
	for _, charges := range waiting {
		pod, usage := charges[0].pod, usageOf(charges[0].pod)
		if full, found := lo.Find(charges, func(c charge) bool { return c.exceededBy(usage) != "" }); found {
			name := full.exceededBy(usage)
			over[cluster.Key(pod)] = fmt.Sprintf("%s allows %s of %s, which other pods use up", full.id, new(full.hard[name]), name)
			b.warnings.tally(warnOverQuota, full.id.String(), 1)
			continue
		}
		for _, c := range charges {
			c.add(usage)
		}
	}
	b.out.Request.OverQuota = over
}

// quotas returns them by their namespace, or by the name of their queue.
func (b *builder) quotas() map[Workload][]*quota {
	byScope := map[Workload][]*quota{}
	for _, e := range b.entries {
		q, scope := &quota{id: e.id, used: corev1.ResourceList{}, covers: func(*corev1.Pod) bool { return true }}, Workload{Namespace: e.id.Namespace}
		switch o := e.value.(type) {
		case *corev1.ResourceQuota:
			q.hard, q.reported, q.admits = o.Spec.Hard, o.Status.Used, true
			q.covers = func(pod *corev1.Pod) bool { return isInScopes(pod, &o.Spec) }
		case *elasticQuota:
			q.hard = o.Spec.Max
		case *volcanoQueue:
			q.hard, scope = o.Spec.Capability, Workload{Name: o.Name}
		}
		if len(q.hard) > 0 {
			byScope[scope] = append(byScope[scope], q)
		}
	}
	return byScope
}

func (q *quota) add(usage corev1.ResourceList) {
	for name := range q.hard {
		sum := q.used[name]
		sum.Add(units.Bounded(usage[name]))
		q.used[name] = sum
	}
}

func (q *quota) raiseToReported() {
	for name, reported := range q.reported {
		if reported = units.Bounded(reported); reported.Cmp(q.used[name]) > 0 {
			q.used[name] = reported
		}
	}
}

// exceededBy returns the first resource that has no room for a pod's usage, or "".
func (q *quota) exceededBy(usage corev1.ResourceList) corev1.ResourceName {
	for _, name := range slices.Sorted(maps.Keys(q.hard)) {
		if sum := units.Bounded(usage[name]); sum.Sign() > 0 {
			if sum.Add(q.used[name]); sum.Cmp(units.Bounded(q.hard[name])) > 0 {
				return name
			}
		}
	}
	return ""
}

// usageOf returns what a pod is charged, under each name that a quota may use.
func usageOf(pod *corev1.Pod) corev1.ResourceList {
	one := units.Quantity(corev1.ResourcePods, 1)
	usage := corev1.ResourceList{corev1.ResourcePods: one, "count/pods": one}
	for name, quantity := range constraints.PodRequests(pod) {
		usage[name], usage["requests."+name] = quantity, quantity
	}
	for name, quantity := range resourcehelpers.PodLimits(pod, resourcehelpers.PodResourcesOptions{}) {
		usage["limits."+name] = quantity
	}
	return usage
}

func isInScopes(pod *corev1.Pod, spec *corev1.ResourceQuotaSpec) bool {
	tests := lo.Map(spec.Scopes, func(scope corev1.ResourceQuotaScope, _ int) corev1.ScopedResourceSelectorRequirement {
		return corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists}
	})
	return lo.EveryBy(append(tests, lo.FromPtr(spec.ScopeSelector).MatchExpressions...), func(test corev1.ScopedResourceSelectorRequirement) bool {
		switch test.ScopeName {
		case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
			return (pod.Spec.ActiveDeadlineSeconds != nil) == (test.ScopeName == corev1.ResourceQuotaScopeTerminating)
		case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
			requests := constraints.PodRequests(pod)
			return (requests.Cpu().IsZero() && requests.Memory().IsZero()) == (test.ScopeName == corev1.ResourceQuotaScopeBestEffort)
		case corev1.ResourceQuotaScopePriorityClass:
			class := constraints.Requirement{Operator: corev1.NodeSelectorOperator(test.Operator), Values: test.Values}
			return class.Matches(pod.Spec.PriorityClassName, pod.Spec.PriorityClassName != "")
		case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
			return reachesOtherNamespaces(lo.FromPtr(pod.Spec.Affinity))
		default:
			return false // it is about claims
		}
	})
}

func reachesOtherNamespaces(affinity corev1.Affinity) bool {
	near, apart := lo.FromPtr(affinity.PodAffinity), lo.FromPtr(affinity.PodAntiAffinity)
	terms := slices.Concat(near.RequiredDuringSchedulingIgnoredDuringExecution, apart.RequiredDuringSchedulingIgnoredDuringExecution)
	for _, weighted := range slices.Concat(near.PreferredDuringSchedulingIgnoredDuringExecution, apart.PreferredDuringSchedulingIgnoredDuringExecution) {
		terms = append(terms, weighted.PodAffinityTerm)
	}
	return lo.SomeBy(terms, func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	})
}

// queueOf returns the Volcano queue that a pod, its group or its job names. It is "" for a pod of another scheduler.
func (b *builder) queueOf(pod *corev1.Pod) string {
	if queue := cmp.Or(mark(pod, "scheduling.volcano.sh/queue-name"), mark(pod, "volcano.sh/queue-name")); queue != "" {
		return queue
	}
	ids := b.owners(pod)
	if group, found := b.groupOf(pod); found && group.api == apiVolcano {
		ids = append([]Workload{{"PodGroup", group.namespace, group.name}}, ids...)
	}
	byVolcano := pod.Spec.SchedulerName == "volcano"
	for _, id := range ids {
		if o := find[*operatorObject](b.reader, id); o != nil && strings.HasSuffix(o.group(), "volcano.sh") {
			spec, _ := b.treeOf(id).(map[string]decode.Tree)["spec"].(map[string]decode.Tree)
			if queue, _ := spec["queue"].(string); queue != "" {
				return queue
			}
			byVolcano = true
		}
	}
	return lo.Ternary(byVolcano, "default", "")
}

// queueMarks name a queue whose quota is not read. Kueue's matters only until a job exists, since it then gates or suspends it.
var queueMarks = []string{"kai.scheduler/queue", "runai/queue", kueueQueue}

func (b *builder) warnOfQueues() {
	for _, pod := range lo.Ternary(b.hasOtherQueues, b.out.Request.Pods, nil) {
		marked := []metav1.Object{pod}
		for _, owner := range b.owners(pod) {
			if e := b.byName[owner]; e != nil {
				marked = append(marked, e.value)
			}
		}
		for _, key := range queueMarks {
			queue := lo.Max(lo.Map(marked, func(o metav1.Object, _ int) string { return mark(o, key) }))
			if queue != "" && cluster.Pending(pod) && !b.unbound.Has(pod) && (key != kueueQueue || !isLive(pod)) {
				b.warnings.add(warnNotModelled, "queue "+queue+" (its quota)")
			}
		}
	}
}
