package cluster

import (
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// Clock returns the latest moment that the objects show, or zero. Kubelets report every five minutes, so for a live
// cluster it is close to the present, and a saved dump reads the same on any later day.
func Clock(nodes []*corev1.Node, pods []*corev1.Pod) time.Time {
	var now time.Time
	for _, node := range nodes {
		if node != nil {
			ready := readiness(node)
			now = lo.Latest(now, node.CreationTimestamp.Time, ready.LastHeartbeatTime.Time, ready.LastTransitionTime.Time)
		}
	}
	for _, pod := range pods {
		if pod != nil {
			now = lo.Latest(now, pod.CreationTimestamp.Time, deletedAt(pod))
		}
	}
	return now
}

// LastChange returns when the node came up or, as far as its pods show, last gained or lost one.
func LastChange(node *corev1.Node, pods []*corev1.Pod) time.Time {
	last := lo.Latest(node.CreationTimestamp.Time, readiness(node).LastTransitionTime.Time)
	for _, pod := range pods {
		if OfNode(pod) {
			continue
		}
		last = lo.Latest(last, pod.CreationTimestamp.Time, deletedAt(pod))
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled || (condition.Type == corev1.PodReady && Finished(pod)) {
				last = lo.Latest(last, condition.LastTransitionTime.Time)
			}
		}
	}
	return last
}

// deletedAt returns when the pod's grace period began: its deletion timestamp is when that ends.
func deletedAt(pod *corev1.Pod) time.Time {
	switch {
	case pod.DeletionTimestamp == nil:
		return time.Time{}
	case pod.DeletionGracePeriodSeconds == nil:
		return pod.CreationTimestamp.Time
	}
	return pod.DeletionTimestamp.Add(-time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
}
