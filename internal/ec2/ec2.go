// Package ec2 holds what the built-in catalog and the AWS importer both know of EC2:
// the labels that Karpenter puts on a node, and how many EBS volumes a node attaches.
package ec2

import (
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	// EBSDriver is the name of the EBS CSI driver.
	EBSDriver = "ebs.csi.aws.com"
	// LabelEBSZone is the key that ties the driver's volumes to a zone.
	LabelEBSZone = "topology.ebs.csi.aws.com/zone"
	// LabelPrefix starts the keys of Karpenter's labels for an instance type.
	LabelPrefix = "karpenter.k8s.aws/instance-"
)

// A Type is what labels tell of an instance type. A field at its zero value gives no label.
type Type struct {
	Name, Region, Arch, CPUMaker string
	Hypervisor                   string
	CPUs, MemoryMiB, LocalNVMeGB int64
	GPUs, GPUMemoryMiB           int64
	GPUMaker, GPUName            string
}

// Labels returns the labels of the type's nodes.
func (t Type) Labels() map[string]string {
	family, size, _ := strings.Cut(t.Name, ".")
	category, generation := splitFamily(family)
	labels := map[string]string{
		corev1.LabelArchStable:           t.Arch,
		corev1.LabelOSStable:             "linux",
		corev1.LabelTopologyRegion:       t.Region,
		LabelPrefix + "category":         category,
		LabelPrefix + "generation":       generation,
		LabelPrefix + "family":           family,
		LabelPrefix + "size":             size,
		LabelPrefix + "cpu":              strconv.FormatInt(t.CPUs, 10),
		LabelPrefix + "cpu-manufacturer": t.CPUMaker,
		LabelPrefix + "memory":           strconv.FormatInt(t.MemoryMiB, 10),
		LabelPrefix + "local-nvme":       strconv.FormatInt(t.LocalNVMeGB, 10),
		LabelPrefix + "gpu-count":        strconv.FormatInt(t.GPUs, 10),
		LabelPrefix + "gpu-manufacturer": t.GPUMaker,
		LabelPrefix + "gpu-memory":       strconv.FormatInt(t.GPUMemoryMiB, 10),
		LabelPrefix + "hypervisor":       t.Hypervisor,
		LabelPrefix + "gpu-name":         t.GPUName,
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" || value == "0" })
	return labels
}

// splitFamily takes "im4gn" to "im" and "4". In "u-6tb1" the generation follows the memory size.
func splitFamily(family string) (category, generation string) {
	rest := strings.TrimLeft(family, "abcdefghijklmnopqrstuvwxyz")
	category = family[:len(family)-len(rest)]
	if strings.HasPrefix(rest, "-") {
		_, rest, _ = strings.Cut(rest, "tb")
	}
	return category, rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
}

// SharedAttachments is the EBS limit of a Nitro type that has no dedicated limit, local disks or accelerators.
const SharedAttachments = 27

// VolumeLimit returns how many volumes pods can count on, given a type's most EBS attachments.
// The boot disk takes one. Where the limit is shared, so does each further network interface,
// and the VPC CNI attaches them all as a node fills.
func VolumeLimit(attachments int64, shared bool, interfaces int64) int64 {
	if shared {
		attachments -= interfaces - 1
	}
	return max(attachments-1, 1)
}
