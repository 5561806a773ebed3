package recommend

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/nodeclass"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// Roles returns the pools as ways to set a group up, whatever their types and sizes are today. Running groups come first, since they
// show what new nodes will be. Pods that select a label or a system that no pool has get a pool with it.
func Roles(catalog *instancetype.Catalog, pools []constraints.Pool, pods []*corev1.Pod) []constraints.Pool {
	groups, others := lo.FilterReject(pools, func(p constraints.Pool, _ int) bool { return p.NodeGroup })
	usual, catalogKeys := catalog.Pools()[0], cluster.LabelKeys(catalog.InstanceTypes)
	roles := lo.Map(slices.Concat(groups, others), func(pool constraints.Pool, _ int) constraints.Pool {
		pool.Weight, pool.Limits, pool.MinNodes = 0, nil, 0
		pool.Requirements = lo.Map(pool.Requirements, func(r constraints.Requirement, _ int) constraints.Requirement {
			r.MinValues = 0
			return r
		})
		if pool.NodeGroup {
			freeGroup(&pool, catalog, usual)
		}
		return pool
	})
	seen := sets.New[string]()
	for _, pod := range pods {
		role, needed := roleFor(pod, roles, catalogKeys, usual)
		if key := fmt.Sprint(role.Labels, role.OS); needed && cluster.Pending(pod) && !seen.Has(key) && len(seen) < MostGroups {
			seen.Insert(key)
			role.Name = unused(role.Name, roles, func(other constraints.Pool) string { return other.Name })
			roles = append(roles, role)
		}
	}
	return roles
}

// freeGroup lets a running group take any type that the default pool could. It keeps its zones, and its architecture and capacity type if those are on offer.
func freeGroup(pool *constraints.Pool, catalog *instancetype.Catalog, usual constraints.Pool) {
	for _, r := range pool.Requirements {
		if t := cluster.NewPrices(catalog).Type(lo.FirstOrEmpty(r.Values)); r.Key == corev1.LabelInstanceTypeStable && t != nil {
			pool.Requirements = append(pool.Requirements, nodeclass.In(corev1.LabelArchStable, cmp.Or(t.Labels[corev1.LabelArchStable], "amd64")))
		}
	}
	pool.Requirements = slices.DeleteFunc(pool.Requirements, func(r constraints.Requirement) bool {
		isOnOffer := func(t instancetype.InstanceType) bool {
			return slices.ContainsFunc(t.Offerings, func(o instancetype.Offering) bool {
				return !o.Unavailable && slices.Contains(r.Values, lo.Ternary(r.Key == corev1.LabelArchStable, t.Labels[r.Key], o.CapacityType))
			})
		}
		isKept := r.Key == corev1.LabelArchStable || r.Key == constraints.LabelCapacityType
		return r.Key == corev1.LabelInstanceTypeStable || isKept && !slices.ContainsFunc(catalog.InstanceTypes, isOnOffer)
	})
	// A default pool with taints of its own is for some of the types only.
	if len(catalog.Pools()) == 1 {
		pool.Requirements = append(pool.Requirements, usual.Requirements...)
	}
}

// roleFor returns a pool with the labels that the pod selects and that nothing has, and with each taint that it tolerates for one of them.
func roleFor(pod *corev1.Pod, roles []constraints.Pool, catalogKeys sets.Set[string], usual constraints.Pool) (role constraints.Pool, needed bool) {
	selected := maps.Clone(pod.Spec.NodeSelector)
	if terms := cluster.NodeTerms(&pod.Spec); len(terms) == 1 {
		for _, e := range terms[0].MatchExpressions {
			if e.Operator == corev1.NodeSelectorOpIn && len(e.Values) > 0 {
				selected = lo.Assign(map[string]string{e.Key: e.Values[0]}, selected)
			}
		}
	}
	role, role.Labels = usual, nil
	own := lo.OmitBy(selected, func(key, _ string) bool {
		return nodelabel.IsAutomatic(key) || nodelabel.IsFact(key) || catalogKeys.Has(key)
	})
	isWindows := selected[corev1.LabelOSStable] == string(corev1.Windows) || lo.FromPtr(pod.Spec.OS).Name == corev1.Windows
	serves := func(other constraints.Pool) bool {
		hasLabels := lo.EveryBy(lo.Entries(own), func(label lo.Entry[string, string]) bool {
			value, set := other.Labels[label.Key]
			return value == label.Value || !set && (other.NodeGroup || cluster.Mentions(&other, label.Key))
		})
		return hasLabels && (!isWindows || other.OS == string(corev1.Windows) || other.NodeGroup)
	}
	if len(own) == 0 && !isWindows || slices.ContainsFunc(roles, serves) {
		return role, false
	}
	role.Labels, role.Name = own, nameOf(slices.Sorted(maps.Values(own))...)
	if isWindows {
		role.OS, role.Name = string(corev1.Windows), nameOf("windows", role.Name)
	}
	role.Name = cmp.Or(role.Name, "own")
	for _, t := range pod.Spec.Tolerations {
		if t.Key != "" && !strings.HasPrefix(t.Key, "node.kubernetes.io/") && (lo.HasKey(own, t.Key) || lo.Contains(lo.Values(own), t.Value) || isWindows) {
			value := lo.Ternary(t.Operator == corev1.TolerationOpExists, own[t.Key], t.Value)
			role.Taints = append(slices.Clip(role.Taints), corev1.Taint{Key: t.Key, Value: value, Effect: cmp.Or(t.Effect, corev1.TaintEffectNoSchedule)})
		}
	}
	return role, true
}

// unused numbers a name if one of the others has it.
func unused[T any](name string, others []T, nameOf func(T) string) string {
	for stem, i := name, 2; slices.ContainsFunc(others, func(other T) bool { return nameOf(other) == name }); i++ {
		name = fmt.Sprint(stem, "-", i)
	}
	return name
}

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

// nameOf joins words into a name that eksctl and Kubernetes both take, and leaves room for a suffix.
func nameOf(words ...string) string {
	name := notInAName.ReplaceAllString(strings.ToLower(strings.Join(words, "-")), "-")
	return strings.Trim(name[:min(len(name), 58)], "-")
}
