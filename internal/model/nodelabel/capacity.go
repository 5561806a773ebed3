package nodelabel

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

type label struct{ key, value string }

// spotLabels are those with which managed services and installers mark a spot node.
var spotLabels = []label{
	{"eks.amazonaws.com/capacityType", "SPOT"},
	{"cloud.google.com/gke-spot", "true"},
	{"cloud.google.com/gke-preemptible", "true"},
	{"cloud.google.com/gke-provisioning", "spot"},
	{"kubernetes.azure.com/scalesetpriority", "spot"},
	{"kubernetes.azure.com/priority", "spot"},
	{"machine.openshift.io/interruptible-instance", ""},
	{"cluster.x-k8s.io/interruptible", ""},
	{"node-role.kubernetes.io/spot-worker", "true"},
	{"node.kubernetes.io/lifecycle", "spot"},
	{"node-lifecycle", "spot"},
	{"lifecycle", "spot"},
	{"lifecycle", "Ec2Spot"},
	{"spotinst.io/node-lifecycle", "spot"},
	{"scheduling.cast.ai/spot", "true"},
	{"oci.oraclecloud.com/oke-is-preemptible", "true"},
}

// CapacityType returns how a node was bought, in Karpenter's words, or "" if its labels do not say.
func CapacityType(labels map[string]string) string {
	has := func(l label) bool {
		value, present := labels[l.key]
		return present && value == l.value
	}
	switch own := labels["karpenter.sh/capacity-type"]; {
	case own != "":
		return own
	case slices.ContainsFunc(spotLabels, has):
		return "spot"
	case labels["eks.amazonaws.com/capacityType"] == "ON_DEMAND",
		labels["cloud.google.com/gke-nodepool"] != "", labels["kubernetes.azure.com/cluster"] != "":
		return "on-demand"
	default:
		return ""
	}
}

// TellsCapacityType reports whether the key is one by which others than Karpenter mark a spot node.
func TellsCapacityType(key string) bool {
	return slices.ContainsFunc(spotLabels, func(l label) bool { return l.key == key })
}

// OS returns a node's system, which is Linux unless its labels say otherwise.
func OS(labels map[string]string) string {
	return cmp.Or(labels[corev1.LabelOSStable], labels["beta.kubernetes.io/os"], string(corev1.Linux))
}

// Arch returns a node's architecture, or "" if its labels do not say.
func Arch(labels map[string]string) string {
	return cmp.Or(labels[corev1.LabelArchStable], labels["beta.kubernetes.io/arch"])
}

// Type returns a node's instance type, or "" if its labels do not say.
func Type(labels map[string]string) string {
	return cmp.Or(labels[corev1.LabelInstanceTypeStable], labels[corev1.LabelInstanceType])
}

// Zone returns a node's zone, or "" if its labels do not say.
func Zone(labels map[string]string) string {
	return cmp.Or(labels[corev1.LabelTopologyZone], labels[corev1.LabelFailureDomainBetaZone])
}

// IsControlPlane reports whether labels are those of a node that runs the API server or etcd.
func IsControlPlane(labels map[string]string) bool {
	return slices.ContainsFunc([]string{"control-plane", "controlplane", "master", "etcd"}, func(role string) bool {
		value, has := labels["node-role.kubernetes.io/"+role]
		return has && value != "false" || labels["kubernetes.io/role"] == role
	})
}
