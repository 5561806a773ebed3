package ec2

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Description is an entry of EC2's DescribeInstanceTypes.
type Description struct {
	InstanceType          string
	Hypervisor            string
	SupportedUsageClasses []string
	VCpuInfo              struct{ DefaultVCpus int64 }
	MemoryInfo            struct{ SizeInMiB int64 }
	ProcessorInfo         struct {
		SupportedArchitectures   []string
		Manufacturer             string
		SustainedClockSpeedInGhz float64
	}
	GpuInfo             struct{ Gpus []device }
	NeuronInfo          struct{ NeuronDevices []device }
	InstanceStorageInfo struct {
		TotalSizeInGB int64
		NvmeSupport   string
		Disks         []device
	}
	EbsInfo struct {
		MaximumEbsAttachments                    int64
		AttachmentLimitType, EbsOptimizedSupport string
		EbsOptimizedInfo                         struct{ MaximumBandwidthInMbps int64 }
	}
	NetworkInfo struct {
		MaximumNetworkInterfaces, Ipv4AddressesPerInterface int64
		DefaultNetworkCardIndex                             int64
		NetworkCards                                        []struct{ NetworkCardIndex, MaximumNetworkInterfaces int64 }
		EfaInfo                                             struct{ MaximumEfaInterfaces int64 }
		EncryptionInTransitSupported                        *bool
	}
}

type device struct {
	Name, Manufacturer string
	Count              int64
	MemoryInfo         struct{ SizeInMiB int64 }
	CoreInfo           struct{ Count int64 }
}

// Type returns what the description tells. Its Arch is empty if the type does not run 64-bit Linux.
func (d *Description) Type() Type {
	t := Type{
		Name: d.InstanceType, Hypervisor: d.Hypervisor, CPUs: d.VCpuInfo.DefaultVCpus, MemoryMiB: d.MemoryInfo.SizeInMiB,
		CPUMaker: labelValue(d.ProcessorInfo.Manufacturer), ClockMHz: int64(math.Round(d.ProcessorInfo.SustainedClockSpeedInGhz * 1000)),
		InstanceStoreGB: d.InstanceStorageInfo.TotalSizeInGB, EFAs: d.NetworkInfo.EfaInfo.MaximumEfaInterfaces,
		Interfaces: d.podInterfaces(), AddressesPerInterface: d.NetworkInfo.Ipv4AddressesPerInterface,
	}
	switch architectures := d.ProcessorInfo.SupportedArchitectures; {
	case slices.Contains(architectures, "x86_64"):
		t.Arch = "amd64"
	case slices.Contains(architectures, "arm64"):
		t.Arch = "arm64"
	}
	for _, gpu := range d.GpuInfo.Gpus {
		t.GPUs, t.GPUMemoryMiB = t.GPUs+gpu.Count, gpu.MemoryInfo.SizeInMiB
		t.GPUMaker, t.GPUName = labelValue(gpu.Manufacturer), labelValue(gpu.Name)
	}
	for _, neuron := range d.NeuronInfo.NeuronDevices {
		t.NeuronDevices += neuron.Count
		t.NeuronCores += neuron.Count * neuron.CoreInfo.Count
		t.NeuronName = labelValue(neuron.Name)
	}
	if d.InstanceStorageInfo.NvmeSupport != "unsupported" {
		t.LocalNVMeGB = t.InstanceStoreGB
	}
	if d.EbsInfo.EbsOptimizedSupport == "default" {
		t.EBSMbps = d.EbsInfo.EbsOptimizedInfo.MaximumBandwidthInMbps
	}
	if encrypts := d.NetworkInfo.EncryptionInTransitSupported; encrypts != nil {
		t.EncryptsInTransit = strconv.FormatBool(*encrypts)
	}
	t.Volumes = d.volumes(t.GPUs)
	return t
}

func labelValue(name string) string { return strings.ToLower(strings.ReplaceAll(name, " ", "-")) }

func (d *Description) podInterfaces() int64 {
	for _, card := range d.NetworkInfo.NetworkCards {
		if card.NetworkCardIndex == d.NetworkInfo.DefaultNetworkCardIndex {
			return card.MaximumNetworkInterfaces
		}
	}
	return d.NetworkInfo.MaximumNetworkInterfaces
}

// volumes leaves one attachment to the boot disk. Where the limit is shared, each further network interface
// takes one too, and the VPC CNI attaches them all as a node fills.
func (d *Description) volumes(gpus int64) int64 {
	const xenAttachments, nitroAttachments = 40, 27
	if d.Hypervisor == "xen" {
		return xenAttachments - 1
	}
	// The general rule serves for exports from before AWS listed each type's limit.
	general := nitroAttachments - gpus
	for _, disks := range d.InstanceStorageInfo.Disks {
		general -= disks.Count
	}
	attachments := cmp.Or(d.EbsInfo.MaximumEbsAttachments, general)
	if d.EbsInfo.AttachmentLimitType != "dedicated" {
		attachments -= d.podInterfaces() - 1
	}
	return max(attachments-1, 1)
}
