package compile

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/units"
)

// requestsRule charges a pod for its resources.
var requestsRule = rule{
	key: func(_ *request, key []byte, pod *corev1.Pod) []byte { return appendRequests(key, pod) },
	read: func(_ *request, w *workload) *fault {
		var err error
		w.requests, err = requestsOf(w.pod)
		return invalid(err)
	},
}

// requests is what a pod is charged, its slot included.
type requests map[corev1.ResourceName]int64

func requestsOf(pod *corev1.Pod) (requests, error) {
	if err := checkResources(pod); err != nil {
		return nil, err
	}
	if amounts, plain := plainRequests(pod); plain {
		return amounts, nil
	}
	total := constraints.PodRequests(pod)
	if err := units.CheckList("the sum of requests", total); err != nil {
		return nil, err
	}
	amounts := requests{}
	for name, quantity := range total {
		if amount := units.Amount(name, quantity); amount > 0 {
			amounts[name] = amount
		}
	}
	amounts[corev1.ResourcePods] = 1
	return amounts, nil
}

// plainRequests is a short cut, without the copies that PodRequests makes, for a pod of one container
// whose status tells of no resize. Its requests are its own, with limits standing in.
func plainRequests(pod *corev1.Pod) (amounts requests, plain bool) {
	spec, status := &pod.Spec, &pod.Status
	mayBeResized := spec.NodeName != "" && (len(status.ContainerStatuses)+len(status.AllocatedResources) > 0 || status.Resources != nil)
	if len(spec.Containers) != 1 || len(spec.InitContainers)+len(spec.Overhead) > 0 || spec.Resources != nil || mayBeResized {
		return nil, false
	}
	amounts = requests{}
	for _, list := range [...]corev1.ResourceList{spec.Containers[0].Resources.Limits, spec.Containers[0].Resources.Requests} {
		for name, quantity := range list {
			if amounts[name] = units.Amount(name, quantity); amounts[name] == 0 {
				delete(amounts, name)
			}
		}
	}
	amounts[corev1.ResourcePods] = 1
	return amounts, true
}

func checkResources(pod *corev1.Pod) error {
	check := func(r *corev1.ResourceRequirements) error {
		if r == nil {
			return nil
		}
		return cmp.Or(units.CheckList("resources.requests", r.Requests), units.CheckList("resources.limits", r.Limits))
	}
	for kind, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			if err := check(&containers[i].Resources); err != nil {
				return fmt.Errorf("spec.%s[%d].%w", [...]string{"containers", "initContainers"}[kind], i, err)
			}
		}
	}
	if err := cmp.Or(check(pod.Spec.Resources), units.CheckList("overhead", pod.Spec.Overhead)); err != nil {
		return fmt.Errorf("spec.%w", err)
	}
	if pod.Spec.NodeName == "" {
		return nil
	}
	err := cmp.Or(check(pod.Status.Resources), units.CheckList("allocatedResources", pod.Status.AllocatedResources))
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		for i := range statuses {
			err = cmp.Or(err, check(statuses[i].Resources), units.CheckList("allocatedResources", statuses[i].AllocatedResources))
		}
	}
	if err != nil {
		return fmt.Errorf("status: %w", err)
	}
	return nil
}

func isSidecar(c *corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// appendRequests appends a key for all that requestsOf reads.
func appendRequests(key []byte, pod *corev1.Pod) []byte {
	spec, bound := &pod.Spec, pod.Spec.NodeName != ""
	for _, containers := range [...][]corev1.Container{spec.Containers, spec.InitContainers} {
		key = appendInts(key, len(containers))
		for i := range containers {
			c := &containers[i]
			key = appendBool(appendResources(appendResources(key, c.Resources.Requests), c.Resources.Limits), isSidecar(c))
			if bound && len(pod.Status.ContainerStatuses) > 0 {
				key = appendStrings(key, c.Name)
			}
		}
	}
	if key = appendBool(appendResources(key, spec.Overhead), spec.Resources != nil); spec.Resources != nil {
		key = appendResources(appendResources(key, spec.Resources.Requests), spec.Resources.Limits)
	}
	if bound {
		key = appendResize(key, &pod.Status)
	}
	return key
}

func appendResize(key []byte, status *corev1.PodStatus) []byte {
	appendActual := func(actual *corev1.ResourceRequirements, allocated corev1.ResourceList) {
		if key = appendBool(appendResources(key, allocated), actual != nil); actual != nil {
			key = appendResources(key, actual.Requests)
		}
	}
	appendActual(status.Resources, status.AllocatedResources)
	for _, statuses := range [...][]corev1.ContainerStatus{status.ContainerStatuses, status.InitContainerStatuses} {
		for i := range statuses {
			key = appendStrings(key, statuses[i].Name)
			appendActual(statuses[i].Resources, statuses[i].AllocatedResources)
		}
	}
	for i := range status.Conditions {
		if status.Conditions[i].Type == corev1.PodResizePending {
			key = appendStrings(key, status.Conditions[i].Reason)
		}
	}
	return key
}
