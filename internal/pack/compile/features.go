package compile

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
)

// featuresRule keeps a pod off the nodes whose kubelets do not declare a feature that it uses.
var featuresRule = rule{
	key: func(r *request, key []byte, pod *corev1.Pod) []byte {
		return appendStrings(key, r.featuresOf(&pod.Spec)...)
	},
	read: func(r *request, w *workload) *fault {
		w.features = r.featuresOf(&w.pod.Spec)
		return nil
	},
	filterKey: func(key []byte, w *workload) []byte { return appendStrings(key, w.features...) },
	filters: func(t *targets, filters []filter, w *workload) []filter {
		for _, feature := range w.features {
			declaring := bitset.Of(t.size, func(i int) bool {
				declared := t.featuresAt(i)
				return declared == nil || declared.Has(feature)
			})
			filters = append(filters, filter{targets: declaring, explain: func() refusal {
				return refusal{
					rule: "need for the feature " + feature, cause: model.CauseNodeSelector,
					reason: "no node that it could use declares the feature " + feature,
				}
			}})
		}
		return filters
	},
}

// featuresOf returns those that the scheduler infers from a pod.
func (r *request) featuresOf(spec *corev1.PodSpec) (features []string) {
	if !r.catalog.lessons.DeclaresFeatures {
		return nil
	}
	restartsAll := func(c corev1.Container) bool {
		return slices.ContainsFunc(c.RestartPolicyRules, func(rule corev1.ContainerRestartRule) bool {
			return rule.Action == corev1.ContainerRestartRuleActionRestartAllContainers
		})
	}
	if slices.ContainsFunc(spec.Containers, restartsAll) || slices.ContainsFunc(spec.InitContainers, restartsAll) {
		features = append(features, "RestartAllContainersOnContainerExits")
	}
	if spec.HostNetwork && !lo.FromPtrOr(spec.HostUsers, true) {
		features = append(features, "UserNamespacesHostNetworkSupport")
	}
	return features
}

// featuresAt returns what a target declares. It is nil for a new node of a pool that has none yet, which is taken to have all.
func (t *targets) featuresAt(target int) sets.Set[string] {
	n := t.node(target)
	switch {
	case n == nil:
		return lo.FromPtr(t.catalog.lessonsOf(t.table.setupOf(target).pool)).Features
	case n.planned && len(n.features) == 0:
		return lo.FromPtr(t.catalog.lessonsOf(n.pool)).Features
	default:
		return sets.New(n.features...)
	}
}
