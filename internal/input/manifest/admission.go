package manifest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// admission adds to a pod what the API server's admission plugins would, from the objects in the input.
type admission struct {
	*reader
	// defaultRequests are by namespace.
	defaultRequests map[string]corev1.ResourceList
	// priorities are by class. The empty name holds the global default, if there is one.
	priorities map[string]int32
	namespaces map[string]namespacePolicy
	onGKE      bool
}

func newAdmission(r *reader) (admission, error) {
	namespaces, err := r.namespacePolicies()
	a := admission{
		reader:          r,
		namespaces:      namespaces,
		onGKE:           r.isOnGKE(),
		defaultRequests: map[string]corev1.ResourceList{},
		priorities:      map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000},
	}
	for _, limitRange := range all[*corev1.LimitRange](r) {
		for _, item := range limitRange.Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				// The API server fills a missing defaultRequest from default, then max, then min.
				namespace := limitRange.Namespace
				a.defaultRequests[namespace] = lo.Assign(item.Min, item.Max, item.Default, item.DefaultRequest, a.defaultRequests[namespace])
			}
		}
	}
	for _, class := range all[*schedulingv1.PriorityClass](r) {
		a.priorities[class.Name] = class.Value
		if lowest, found := a.priorities[""]; class.GlobalDefault && (!found || class.Value < lowest) {
			a.priorities[""] = class.Value
		}
	}
	return a, err
}

// admit changes spec in place. An error starts with a field of the spec.
func (a admission) admit(namespace string, spec *corev1.PodSpec) error {
	if defaults := a.defaultRequests[namespace]; len(defaults) > 0 {
		for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range containers {
				// A container's own limit becomes its request before any LimitRange is looked at.
				resources := &containers[i].Resources
				resources.Requests = lo.Assign(defaults, resources.Limits, resources.Requests)
			}
		}
	}
	tolerateExtendedResources(spec)
	if a.onGKE {
		tolerateAskedFor(spec)
	}
	a.applyNamespacePolicy(namespace, spec)
	if spec.Priority == nil {
		if priority, found := a.priorities[spec.PriorityClassName]; found {
			spec.Priority = &priority
		} else if spec.PriorityClassName != "" {
			a.warnings.add(warnNoPriority, spec.PriorityClassName)
		}
	}
	if spec.RuntimeClassName == nil || *spec.RuntimeClassName == "" {
		return nil
	}
	class := find[*nodev1.RuntimeClass](a.reader, Workload{Kind: "RuntimeClass", Name: *spec.RuntimeClassName})
	if class == nil {
		a.warnings.add(warnNoRuntimeClass, *spec.RuntimeClassName)
		return nil
	}
	return applyRuntimeClass(class, spec)
}

func applyRuntimeClass(class *nodev1.RuntimeClass, spec *corev1.PodSpec) error {
	if class.Overhead != nil {
		spec.Overhead = class.Overhead.PodFixed
	}
	if class.Scheduling == nil {
		return nil
	}
	selector := class.Scheduling.NodeSelector
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		if own, found := spec.NodeSelector[key]; found && own != selector[key] {
			return fmt.Errorf("nodeSelector.%s: is %q, but RuntimeClass %s needs %q", key, own, class.Name, selector[key])
		}
	}
	spec.NodeSelector = labels.Merge(spec.NodeSelector, selector)
	spec.Tolerations = slices.Concat(spec.Tolerations, class.Scheduling.Tolerations)
	return nil
}
