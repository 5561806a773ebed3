package manifest

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// complete gives an object the API server's defaults and its newest version. It refuses
// faults that would stop the packer later, when the file and the line are no longer known.
func (e *entry) complete(t typeMeta) error {
	switch o := e.value.(type) {
	case *corev1.Pod:
		if o.Spec.NodeName != "" {
			return e.checkRequests("spec", &o.Spec)
		}
	case *appsv1.DaemonSet:
		return e.checkRequests("spec.template.spec", &o.Spec.Template.Spec)
	case *corev1.Node:
		if err := e.checkAmounts("status.capacity", o.Status.Capacity); err != nil {
			return err
		}
		if o.Status.Allocatable == nil {
			o.Status.Allocatable = o.Status.Capacity
		}
		return e.checkAmounts("status.allocatable", o.Status.Allocatable)
	case *resourcev1.DeviceClass, *resourcev1.ResourceClaim, *resourcev1.ResourceClaimTemplate, *resourcev1.ResourceSlice:
		e.markUnread()
	case *corev1.Namespace:
		o.Labels = labels.Merge(o.Labels, labels.Set{corev1.LabelMetadataName: o.Name})
	case *policyv1.PodDisruptionBudget:
		// An empty selector meant no pods in v1beta1, and means all in v1.
		if s := o.Spec.Selector; t.APIVersion == "policy/v1beta1" && s != nil && len(s.MatchLabels)+len(s.MatchExpressions) == 0 {
			o.Spec.Selector = nil
		}
		if _, err := metav1.LabelSelectorAsSelector(o.Spec.Selector); err != nil {
			return e.errorf("spec.selector: %w", err)
		}
	case *autoscalingv1.HorizontalPodAutoscaler:
		e.value = &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: o.ObjectMeta, Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference(o.Spec.ScaleTargetRef),
			MinReplicas:    o.Spec.MinReplicas,
			MaxReplicas:    o.Spec.MaxReplicas,
		}}
	}
	return nil
}

func (e *entry) checkRequests(path string, spec *corev1.PodSpec) error {
	for _, list := range []struct {
		field      string
		containers []corev1.Container
	}{{"containers", spec.Containers}, {"initContainers", spec.InitContainers}} {
		for i := range list.containers {
			resources := &list.containers[i].Resources
			if name, found := firstNegative(resources.Requests); found {
				return e.errorf("%s.%s[%d].resources.requests.%s: is negative", path, list.field, i, name)
			}
			if name, found := firstNegative(resources.Limits); found {
				return e.errorf("%s.%s[%d].resources.limits.%s: is negative", path, list.field, i, name)
			}
		}
	}
	return nil
}

func (e *entry) checkAmounts(path string, list corev1.ResourceList) error {
	if name, found := firstNegative(list); found {
		return e.errorf("%s.%s: is negative", path, name)
	}
	return nil
}

func firstNegative(list corev1.ResourceList) (first corev1.ResourceName, found bool) {
	for name, amount := range list {
		if amount.Sign() < 0 && (!found || name < first) {
			first, found = name, true
		}
	}
	return first, found
}
