package cluster

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// Preempted returns a test for the bound pods that are ending to make way for a pod that is nominated to their node.
func Preempted(pods []*corev1.Pod) func(*corev1.Pod) bool {
	nominated := map[string]int32{}
	for _, pod := range pods {
		if pod == nil || pod.Status.NominatedNodeName == "" || !Pending(pod) {
			continue
		}
		if highest, seen := nominated[pod.Status.NominatedNodeName]; !seen || priorityOf(pod) > highest {
			nominated[pod.Status.NominatedNodeName] = priorityOf(pod)
		}
	}
	return func(pod *corev1.Pod) bool {
		if pod.DeletionTimestamp == nil {
			return false
		}
		highest, seen := nominated[pod.Spec.NodeName]
		return seen && priorityOf(pod) < highest
	}
}

// IsPlaceholder reports whether a pod has a negative priority, as those have that only keep room for others.
func IsPlaceholder(pod *corev1.Pod) bool { return priorityOf(pod) < 0 && !OfNode(pod) }

// WithoutPlaceholders returns the snapshot as pods that need room will find it. Placeholders stay if any other pod would not preempt them.
func (s Snapshot) WithoutPlaceholders() Snapshot {
	wouldWait := func(pod *corev1.Pod) bool {
		return !IsPlaceholder(pod) && NeedsPlace(pod) && lo.FromPtr(pod.Spec.PreemptionPolicy) == corev1.PreemptNever
	}
	if slices.ContainsFunc(s.Pods, IsPlaceholder) && !slices.ContainsFunc(s.Pods, wouldWait) &&
		!slices.ContainsFunc(s.Headroom, wouldWait) && !slices.ContainsFunc(s.Headroom, IsPlaceholder) {
		s.Pods = slices.DeleteFunc(slices.Clone(s.Pods), IsPlaceholder)
	}
	return s
}

func priorityOf(pod *corev1.Pod) int32 { return lo.FromPtr(pod.Spec.Priority) }
