package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/input/nodeclass"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/model/units"
)

// This file has the admission plugins that Kubernetes leaves off and managed clusters turn on.

const (
	annotationNodeSelector          = "scheduler.alpha.kubernetes.io/node-selector"
	annotationOpenShiftNodeSelector = "openshift.io/node-selector"
	annotationDefaultTolerations    = "scheduler.alpha.kubernetes.io/defaultTolerations"
)

// tolerateExtendedResources is ExtendedResourceToleration: a pod that asks for a device tolerates the taint of its name.
func tolerateExtendedResources(spec *corev1.PodSpec) {
	var names []corev1.ResourceName
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			for _, list := range []corev1.ResourceList{containers[i].Resources.Requests, containers[i].Resources.Limits} {
				for name := range list {
					if units.IsExtended(name) && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix) {
						names = append(names, name)
					}
				}
			}
		}
	}
	slices.Sort(names)
	var tolerations []corev1.Toleration
	for _, name := range slices.Compact(names) {
		tolerations = append(tolerations,
			corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	}
	tolerate(spec, tolerations)
}

func (r *reader) isOnGKE() bool {
	return slices.Contains(cluster.Clouds(r.Catalog), nodelabel.GCP) ||
		slices.ContainsFunc(all[*corev1.Node](r), func(node *corev1.Node) bool { return node.Labels[nodelabel.GCP.FamilyKey()] != "" })
}

// tolerateAskedFor is GKE's: a pod that asks for Arm or for a compute class tolerates the taint that GKE puts on such nodes.
func tolerateAskedFor(spec *corev1.PodSpec) {
	ask := func(key string, values ...string) {
		for _, value := range values {
			if key == corev1.LabelArchStable && value == "arm64" || key == "cloud.google.com/compute-class" {
				tolerate(spec, []corev1.Toleration{{Key: key, Operator: corev1.TolerationOpEqual, Value: value, Effect: corev1.TaintEffectNoSchedule}})
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		ask(key, spec.NodeSelector[key])
	}
	for _, term := range cluster.NodeTerms(spec) {
		for _, e := range term.MatchExpressions {
			if e.Operator == corev1.NodeSelectorOpIn {
				ask(e.Key, e.Values...)
			}
		}
	}
}

// askForAddresses is the webhook of EKS: each pod that selects Windows takes one of its node's addresses.
// It is taken to run if a pool or a node has such addresses to give.
func askForAddresses(c *Cluster) {
	const address = nodeclass.ResourceWindowsAddress
	if !lo.SomeBy(c.Nodes, func(node *corev1.Node) bool { return lo.HasKey(node.Status.Allocatable, address) }) &&
		!lo.SomeBy(c.Pools, func(pool constraints.Pool) bool {
			return lo.SomeBy(lo.Values(pool.Sizes), func(size constraints.Size) bool { return lo.HasKey(size.Capacity, address) })
		}) {
		return
	}
	for _, pod := range c.Request.Pods {
		spec := &pod.Spec
		if isLive(pod) || spec.HostNetwork || len(spec.Containers) == 0 || nodelabel.OS(spec.NodeSelector) != string(corev1.Windows) ||
			lo.HasKey(constraints.PodRequests(pod), address) {
			continue
		}
		spec.Containers = slices.Clone(spec.Containers) // replicas share them
		resources := &spec.Containers[0].Resources
		resources.Requests = lo.Assign(resources.Requests, corev1.ResourceList{address: *resource.NewQuantity(1, resource.DecimalSI)})
	}
}

// tolerate adds the tolerations that spec lacks. Its list may be shared with a template, so it is replaced.
func tolerate(spec *corev1.PodSpec, tolerations []corev1.Toleration) {
	if len(tolerations) > 0 {
		spec.Tolerations = slices.Concat(spec.Tolerations, lo.Reject(tolerations, func(t corev1.Toleration, _ int) bool {
			return slices.ContainsFunc(spec.Tolerations, func(own corev1.Toleration) bool { return own.MatchToleration(&t) })
		}))
	}
}

// A namespacePolicy is what PodNodeSelector and PodTolerationRestriction give each pod of a namespace.
type namespacePolicy struct {
	selector    labels.Set
	tolerations []corev1.Toleration
}

func (r *reader) namespacePolicies() (map[string]namespacePolicy, error) {
	policies := map[string]namespacePolicy{}
	for _, e := range r.entries {
		namespace, ok := e.value.(*corev1.Namespace)
		if !ok {
			continue
		}
		var policy namespacePolicy
		for _, key := range []string{annotationOpenShiftNodeSelector, annotationNodeSelector} {
			selector, err := labels.ConvertSelectorToLabelsMap(namespace.Annotations[key])
			if err != nil {
				return nil, e.errorf("metadata.annotations.%s: must be labels such as a=b,c=d: %w", key, err)
			}
			policy.selector = labels.Merge(policy.selector, selector)
		}
		if err := json.Unmarshal([]byte(cmp.Or(namespace.Annotations[annotationDefaultTolerations], "[]")), &policy.tolerations); err != nil {
			return nil, e.errorf("metadata.annotations.%s: must be a list of tolerations in JSON", annotationDefaultTolerations)
		}
		policies[namespace.Name] = policy
	}
	return policies, nil
}

func (a admission) applyNamespacePolicy(namespace string, spec *corev1.PodSpec) {
	policy := a.namespaces[namespace]
	tolerate(spec, policy.tolerations)
	if len(policy.selector) == 0 {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(policy.selector)) {
		own, found := spec.NodeSelector[key]
		if !found || own == policy.selector[key] {
			continue
		}
		// The API server would refuse the pod. Asking for both values keeps it in the plan, as a pod that is left out.
		a.warnings.add(warnSelectorClash, fmt.Sprintf("%s=%s in %s, which needs %s", key, own, namespace, policy.selector[key]))
		spec.Affinity = &corev1.Affinity{NodeAffinity: requireLabel(key, corev1.NodeSelectorOpIn, own)}
	}
	spec.NodeSelector = labels.Merge(spec.NodeSelector, policy.selector)
}
