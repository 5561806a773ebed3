// Package ec2 holds what the built-in catalog and the AWS importer both know of EC2: a table of its types,
// and the labels and resources that a node of each has.
package ec2

import (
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

// A Type is what is known of an instance type. A field at its zero value is absent or unknown, and gives no label.
type Type struct {
	Name, Arch, CPUMaker, Hypervisor string
	CPUs, MemoryMiB, ClockMHz        int64
	// InstanceStoreGB counts local disks of any kind, and LocalNVMeGB only those on NVMe.
	InstanceStoreGB, LocalNVMeGB int64
	// Volumes is how many EBS volumes pods can count on.
	Volumes, EBSMbps int64

	// Interfaces counts those of the default network card, the only one that the VPC CNI uses.
	Interfaces, AddressesPerInterface int64
	// PodENIs is the number of branch interfaces, which pods with a security group of their own need.
	PodENIs, EFAs, NetworkMbps int64
	// EncryptsInTransit is "true" or "false".
	EncryptsInTransit string

	// GPUMemoryMiB is that of one GPU.
	GPUs, GPUMemoryMiB int64
	GPUMaker, GPUName  string

	NeuronDevices, NeuronCores int64
	NeuronName                 string

	// Price is the table's: Linux on demand in [Region], in US dollars an hour.
	Price float64
}

// Labels returns the labels of the type's nodes.
func (t *Type) Labels() map[string]string {
	family, size, _ := strings.Cut(t.Name, ".")
	category, generation := splitFamily(family)
	neuronMaker := ""
	if t.NeuronDevices > 0 {
		neuronMaker = "aws"
	}
	labels := make(map[string]string, 24)
	for _, label := range [...][2]string{
		{corev1.LabelArchStable, t.Arch},
		{corev1.LabelOSStable, "linux"},
		{LabelPrefix + "category", category},
		{LabelPrefix + "generation", generation},
		{LabelPrefix + "family", family},
		{LabelPrefix + "size", size},
		{LabelPrefix + "tenancy", "default"}, // Dedicated hosts have other prices.
		{LabelPrefix + "capability-flex", strconv.FormatBool(strings.HasSuffix(family, "-flex"))},
		{LabelPrefix + "hypervisor", t.Hypervisor},
		{LabelPrefix + "cpu", number(t.CPUs)},
		{LabelPrefix + "cpu-manufacturer", t.CPUMaker},
		{LabelPrefix + "cpu-sustained-clock-speed-mhz", number(t.ClockMHz)},
		{LabelPrefix + "memory", number(t.MemoryMiB)},
		{LabelPrefix + "local-nvme", number(t.LocalNVMeGB)},
		{LabelPrefix + "ebs-bandwidth", number(t.EBSMbps)},
		{LabelPrefix + "network-bandwidth", number(t.NetworkMbps)},
		{LabelPrefix + "encryption-in-transit-supported", t.EncryptsInTransit},
		{LabelPrefix + "gpu-count", number(t.GPUs)},
		{LabelPrefix + "gpu-manufacturer", t.GPUMaker},
		{LabelPrefix + "gpu-memory", number(t.GPUMemoryMiB)},
		{LabelPrefix + "gpu-name", t.GPUName},
		{LabelPrefix + "accelerator-count", number(t.NeuronDevices)},
		{LabelPrefix + "accelerator-manufacturer", neuronMaker},
		{LabelPrefix + "accelerator-name", t.NeuronName},
	} {
		if label[1] != "" {
			labels[label[0]] = label[1]
		}
	}
	if t.GPUMaker == "nvidia" {
		labels["nvidia.com/gpu.present"] = "true"
	}
	return labels
}

func number(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

var gpuResources = map[string]corev1.ResourceName{"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", "habana": "habana.ai/gaudi"}

// ExtendedResources returns what a node of the type reports once the device plugins and the VPC resource controller run.
func (t *Type) ExtendedResources() map[corev1.ResourceName]int64 {
	counts := map[corev1.ResourceName]int64{}
	add := func(name corev1.ResourceName, count int64) {
		if name != "" && count != 0 {
			counts[name] = count
		}
	}
	add(gpuResources[t.GPUMaker], t.GPUs)
	add("aws.amazon.com/neuron", t.NeuronDevices)
	add("aws.amazon.com/neuroncore", t.NeuronCores)
	add("vpc.amazonaws.com/pod-eni", t.PodENIs)
	add("vpc.amazonaws.com/efa", t.EFAs)
	return counts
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

// Source is how the source of the built-in catalog starts.
const Source = "built-in prices (AWS"
