package constraints

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"

	"github.com/nodepack/nodepack/internal/model/units"
)

// PodRequests returns what kube-scheduler charges for a pod, beside its slot: limits stand in for
// missing requests, and init containers, sidecars, pod-level requests and overhead count.
// A bound pod that is being resized is charged the larger of its old and new size.
// The pod need not have passed through an API server, and is not changed. Each quantity counts as at most 2^63-1.
func PodRequests(pod *corev1.Pod) corev1.ResourceList {
	defaulted := &corev1.Pod{Spec: corev1.PodSpec{
		Containers:     defaultContainers(pod.Spec.Containers),
		InitContainers: defaultContainers(pod.Spec.InitContainers),
		Overhead:       roundedUp(pod.Spec.Overhead),
	}}
	if pod.Spec.Resources != nil {
		defaulted.Spec.Resources = defaultPodLevel(pod.Spec.Resources, helpers.PodRequests(defaulted, helpers.PodResourcesOptions{ExcludeOverhead: true}))
	}
	bound := pod.Spec.NodeName != ""
	if bound {
		defaulted.Status = resizeStatus(&pod.Status)
	}
	return helpers.PodRequests(defaulted, helpers.PodResourcesOptions{
		UseStatusResources: bound,
		InPlacePodLevelResourcesVerticalScalingEnabled: bound,
	})
}

func defaultContainers(containers []corev1.Container) []corev1.Container {
	out := make([]corev1.Container, len(containers))
	for i := range containers {
		c := &containers[i]
		out[i] = corev1.Container{Name: c.Name, RestartPolicy: c.RestartPolicy}
		out[i].Resources.Requests = roundedUp(c.Resources.Limits, c.Resources.Requests)
	}
	return out
}

// defaultPodLevel fills in pod-level requests as the API server does.
func defaultPodLevel(given *corev1.ResourceRequirements, containers corev1.ResourceList) *corev1.ResourceRequirements {
	fromLimits := corev1.ResourceList{}
	for name, limit := range given.Limits {
		if _, requested := containers[name]; !requested || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			fromLimits[name] = limit
		}
	}
	return &corev1.ResourceRequirements{Requests: roundedUp(fromLimits, given.Requests)}
}

// resizeStatus copies the part of a status that tells of a resize.
func resizeStatus(status *corev1.PodStatus) corev1.PodStatus {
	actual := func(given *corev1.ResourceRequirements) *corev1.ResourceRequirements {
		if given == nil {
			return nil
		}
		return &corev1.ResourceRequirements{Requests: roundedUp(given.Requests)}
	}
	containers := func(given []corev1.ContainerStatus) []corev1.ContainerStatus {
		out := make([]corev1.ContainerStatus, len(given))
		for i := range given {
			out[i] = corev1.ContainerStatus{Name: given[i].Name, AllocatedResources: roundedUp(given[i].AllocatedResources), Resources: actual(given[i].Resources)}
		}
		return out
	}
	return corev1.PodStatus{
		Conditions: status.Conditions, AllocatedResources: roundedUp(status.AllocatedResources), Resources: actual(status.Resources),
		ContainerStatuses: containers(status.ContainerStatuses), InitContainerStatuses: containers(status.InitContainerStatuses),
	}
}

// roundedUp merges deep copies of the lists, the last winning, rounded as the API server stores them.
// It is nil if they are all empty.
func roundedUp(lists ...corev1.ResourceList) corev1.ResourceList {
	var out corev1.ResourceList
	for _, list := range lists {
		for name, quantity := range list {
			if out == nil {
				out = corev1.ResourceList{}
			}
			copied := units.Bounded(quantity)
			copied.RoundUp(resource.Milli)
			out[name] = copied
		}
	}
	return out
}
