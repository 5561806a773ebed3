package nodelabel

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A Scope is the nodes of a pool that can be expected to share a label's value.
type Scope uint8

// The scopes.
const (
	OfPool Scope = iota
	OfType
	OfZone
	OfCapacityType
	// OfNode labels say nothing of any other node.
	OfNode
)

// scopes goes by the words in a key. The first row that has one decides.
var scopes = []struct {
	Scope
	words []string
}{
	{OfZone, []string{"zone", "az", "region"}},
	{OfNode, []string{"hostname", "nodename", "id", "uuid", "rack", "topology", "timestamp", "exclude", "registered", "initialized"}},
	{OfCapacityType, []string{"spot", "lifecycle", "capacity", "preemptible"}},
	{OfType, []string{
		"instance", "machine", "sku", "cpu", "memory", "disk", "disktype", "ssd", "nvme", "feature",
		"gpu", "nvidia", "amd", "accelerator", "neuron", "tpu", "efa",
	}},
}

// ScopeOf tells from a label's key what its value depends on.
func ScopeOf(key string) Scope {
	switch {
	case TellsCapacityType(key):
		return OfCapacityType
	case slices.Contains(groupKeys, key):
		return OfPool
	}
	words := strings.FieldsFunc(strings.ToLower(key), func(r rune) bool { return strings.ContainsRune("./-_", r) })
	for _, row := range scopes {
		if slices.ContainsFunc(words, func(word string) bool { return slices.Contains(row.words, word) }) {
			return row.Scope
		}
	}
	return OfPool
}

// Of returns what a node with these labels shares with the others of its scope.
func (s Scope) Of(labels map[string]string) string {
	switch s {
	case OfType:
		return Type(labels)
	case OfZone:
		return Zone(labels)
	case OfCapacityType:
		return cmp.Or(CapacityType(labels), "on-demand")
	default:
		return ""
	}
}

// groupKeys hold the name of a node's group: on EKS, with eksctl, on GKE and AKS, and with kOps and Cluster API.
var groupKeys = []string{
	"eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", "cloud.google.com/gke-nodepool",
	"kubernetes.azure.com/agentpool", "agentpool", "kops.k8s.io/instancegroup", "cluster.x-k8s.io/deployment-name",
}

// Group returns the name of the node group that the labels give, or "".
func Group(labels map[string]string) string {
	for _, key := range groupKeys {
		if labels[key] != "" {
			return labels[key]
		}
	}
	return ""
}

// IsAutomatic reports whether a cloud or a node's agent sets the label on every node that it applies to, and no person on just one.
func IsAutomatic(key string) bool {
	byHand := inDomain(key, []string{"node-role.kubernetes.io", "node-restriction.kubernetes.io"}) || slices.Contains(groupKeys, key)
	return !byHand && (IsReserved(key) || inDomain(key, []string{"nvidia.com", "amd.com"}))
}

// IsVirtual reports whether a node stands for a service that runs pods, such as Fargate, and not for a machine.
func IsVirtual(node *corev1.Node) bool {
	return node.Labels["eks.amazonaws.com/compute-type"] == "fargate" || node.Labels["type"] == "virtual-kubelet" ||
		node.Labels["kubernetes.azure.com/virtual-node"] == "true" ||
		slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == "virtual-kubelet.io/provider" })
}
