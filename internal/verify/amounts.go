package verify

import (
	"math"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"
)

// amounts are in the scheduler's units: millicores of CPU, and whole units of all else.
type amounts map[corev1.ResourceName]int64

// vast stands for any amount too large to count. Two of them still add up in an int64.
const vast = math.MaxInt64 / 2

func isVast(name corev1.ResourceName, q resource.Quantity) bool {
	size := math.Abs(q.AsApproximateFloat64())
	if name == corev1.ResourceCPU {
		size *= 1000
	}
	return size >= vast
}

func amountsOf(list corev1.ResourceList) amounts {
	out := make(amounts, len(list)+1)
	for name, q := range list {
		switch {
		case q.Sign() <= 0:
			out[name] = 0
		case isVast(name, q):
			out[name] = vast
		case name == corev1.ResourceCPU:
			out[name] = q.MilliValue()
		default:
			out[name] = q.Value()
		}
	}
	return out
}

func (a amounts) add(b amounts) {
	for name, amount := range b {
		a[name] = min(a[name]+amount, vast)
	}
}

func quantity(name corev1.ResourceName, amount int64) *resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return resource.NewMilliQuantity(amount, resource.DecimalSI)
	case amount%(1<<10) == 0:
		return resource.NewQuantity(amount, resource.BinarySI)
	default:
		return resource.NewQuantity(amount, resource.DecimalSI)
	}
}

// requestsOf returns what a pod takes on a node, its slot included, and whether its quantities are all legal.
func requestsOf(original *corev1.Pod, resizable bool) (requests amounts, legal bool) {
	spec := &original.Spec
	p := &corev1.Pod{Status: *original.Status.DeepCopy(), Spec: corev1.PodSpec{
		Containers: withOwnResources(spec.Containers), InitContainers: withOwnResources(spec.InitContainers),
		Resources: spec.Resources.DeepCopy(), Overhead: spec.Overhead.DeepCopy(),
	}}
	legal = true
	for _, list := range resourceLists(p) {
		for name, q := range list {
			legal = legal && q.Sign() >= 0
			if q.Sign() <= 0 || isVast(name, q) {
				q = *quantity(name, amountsOf(corev1.ResourceList{name: q})[name])
			}
			q.RoundUp(resource.Milli)
			list[name] = q
		}
	}
	for _, containers := range [][]corev1.Container{p.Spec.InitContainers, p.Spec.Containers} {
		for i := range containers {
			requestLimits(&containers[i].Resources, func(corev1.ResourceName) bool { return true })
		}
	}
	if p.Spec.Resources != nil {
		inContainers := helpers.AggregateContainerRequests(p, helpers.PodResourcesOptions{})
		requestLimits(p.Spec.Resources, func(name corev1.ResourceName) bool {
			_, asked := inContainers[name]
			return !asked || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
		})
	}
	requests = amountsOf(helpers.PodRequests(p, helpers.PodResourcesOptions{
		UseStatusResources: resizable, InPlacePodLevelResourcesVerticalScalingEnabled: resizable,
	}))
	requests[corev1.ResourcePods] = 1
	return requests, legal
}

func withOwnResources(containers []corev1.Container) []corev1.Container {
	return lo.Map(containers, func(c corev1.Container, _ int) corev1.Container {
		c.Resources = *c.Resources.DeepCopy()
		return c
	})
}

// requestLimits turns limits into requests where there is none, as the API server does.
func requestLimits(r *corev1.ResourceRequirements, applies func(corev1.ResourceName) bool) {
	for name, limit := range r.Limits {
		if _, given := r.Requests[name]; given || !applies(name) {
			continue
		}
		if r.Requests == nil {
			r.Requests = corev1.ResourceList{}
		}
		r.Requests[name] = limit.DeepCopy()
	}
}

func resourceLists(p *corev1.Pod) []corev1.ResourceList {
	lists := []corev1.ResourceList{p.Spec.Overhead, p.Status.AllocatedResources}
	add := func(r *corev1.ResourceRequirements) {
		if r != nil {
			lists = append(lists, r.Requests, r.Limits)
		}
	}
	add(p.Spec.Resources)
	add(p.Status.Resources)
	for _, containers := range [][]corev1.Container{p.Spec.InitContainers, p.Spec.Containers} {
		for i := range containers {
			add(&containers[i].Resources)
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{p.Status.InitContainerStatuses, p.Status.ContainerStatuses} {
		for i := range statuses {
			add(statuses[i].Resources)
			lists = append(lists, statuses[i].AllocatedResources)
		}
	}
	return lists
}
