package constraints

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"
)

// PodRequests returns what kube-scheduler charges for a pod, beside its slot: limits stand in for
// missing requests, and init containers, sidecars, pod-level requests and overhead count.
// A bound pod that is being resized is charged the larger of its old and new size.
// The pod need not have passed through an API server, and is not changed.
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
		defaulted.Status = pod.Status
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

// roundedUp merges deep copies of the lists, the last winning, rounded as the API server stores them.
func roundedUp(lists ...corev1.ResourceList) corev1.ResourceList {
	out := corev1.ResourceList{}
	for _, list := range lists {
		for name, quantity := range list {
			copied := quantity.DeepCopy()
			copied.RoundUp(resource.Milli)
			out[name] = copied
		}
	}
	return out
}
