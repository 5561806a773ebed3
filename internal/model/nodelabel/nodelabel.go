// Package nodelabel knows who sets which node labels.
package nodelabel

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Copies maps each label that some component copies from another to the original. It must not be changed.
var Copies = func() map[string]string {
	copies := map[string]string{
		"beta.kubernetes.io/os":                   corev1.LabelOSStable,
		"beta.kubernetes.io/arch":                 corev1.LabelArchStable,
		corev1.LabelInstanceType:                  corev1.LabelInstanceTypeStable,
		corev1.LabelFailureDomainBetaZone:         corev1.LabelTopologyZone,
		corev1.LabelFailureDomainBetaRegion:       corev1.LabelTopologyRegion,
		"topology.ebs.csi.aws.com/zone":           corev1.LabelTopologyZone,
		"topology.ebs.csi.eks.amazonaws.com/zone": corev1.LabelTopologyZone,
	}
	// EKS Auto Mode has Karpenter's labels in a domain of its own.
	for _, fact := range []string{
		"category", "generation", "family", "size", "hypervisor", "tenancy", "capability-flex", "memory", "local-nvme",
		"cpu", "cpu-manufacturer", "cpu-sustained-clock-speed-mhz", "ebs-bandwidth", "network-bandwidth", "encryption-in-transit-supported",
		"gpu-count", "gpu-manufacturer", "gpu-memory", "gpu-name", "accelerator-count", "accelerator-manufacturer", "accelerator-name",
	} {
		copies["eks.amazonaws.com/instance-"+fact] = "karpenter.k8s.aws/instance-" + fact
	}
	return copies
}()

// Original returns the label that key is a copy of, or else key.
func Original(key string) string { return cmp.Or(Copies[key], key) }

var (
	ownedDomains = []string{
		"kubernetes.io", "k8s.io", "karpenter.sh",
		"k8s.aws", "eks.amazonaws.com", "azure.com", "cloud.google.com", "gke.io", "k8s.gcp",
	}
	// Their owners leave these to whoever sets a node up.
	openDomains = []string{
		"node-role.kubernetes.io", "node-restriction.kubernetes.io", "node.kubernetes.io", "app.kubernetes.io", "kops.k8s.io",
	}
	openKeys = []string{"kubernetes.io/role", "kubernetes.azure.com/mode", "kubernetes.azure.com/ebpf-dataplane", "karpenter.k8s.aws/instance-tenancy"}
)

// IsReserved reports whether a key belongs to Kubernetes, Karpenter or a cloud, so that no value may be made up for it.
func IsReserved(key string) bool {
	return inDomain(key, ownedDomains) || strings.HasPrefix(key, "karpenter.") && strings.Contains(key, "/")
}

// IsFact reports whether a key tells what a node is, so that a pool cannot give it a value by requiring one.
func IsFact(key string) bool {
	open := inDomain(key, openDomains) || slices.Contains(openKeys, key)
	return inDomain(key, ownedDomains) && !open || key == corev1.LabelWindowsBuild || key == corev1.LabelInstanceTypeStable
}

func inDomain(key string, domains []string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	return prefixed && slices.ContainsFunc(domains, func(owner string) bool {
		sub, within := strings.CutSuffix(domain, owner)
		return within && (sub == "" || strings.HasSuffix(sub, "."))
	})
}
