package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// NodeReady reports whether the node's kubelet says that it is ready.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// Closed returns the node without room. It still counts against limits, as it does until its replacement is ready.
// A cordon would not do, since some pods tolerate it.
func Closed(node *corev1.Node) *corev1.Node {
	copied := *node
	copied.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: {}}
	if len(node.Status.Capacity) == 0 {
		copied.Status.Capacity = node.Status.Allocatable
	}
	return &copied
}
