package instancetype

import (
	"cmp"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// A Machine is a size as its cloud advertises it, and the node settings that decide what the system keeps.
// Its methods estimate an [InstanceType]'s capacity and overhead on each managed service.
// Where a node of the size is running, [FromNode] is exact.
type Machine struct {
	CPUs      int64
	MemoryMiB int64
	// DiskGiB is the size of the boot disk. Zero means 20 on EKS, 100 on GKE and 128 on AKS.
	DiskGiB int64
	// MaxPods is the kubelet's limit. Zero means what the network allows on EKS, and otherwise [DefaultPods].
	MaxPods int64
	// KubernetesMinor is the 37 of 1.37. From 37, GKE can cap its reserve; before 29, AKS reserved more.
	// Zero means the uncapped reserve on GKE and the current one on AKS.
	KubernetesMinor int

	// Interfaces and AddressesPerInterface are the IPv4 network limits of an EC2 type.
	Interfaces, AddressesPerInterface int64
	// Graviton marks an arm64 EC2 type, whose firmware takes some memory.
	Graviton bool

	// SharedCore marks GCP's e2-micro, e2-small and e2-medium.
	SharedCore bool
	// ImageStreaming says that GKE's image streaming is on.
	ImageStreaming bool
}

const (
	mebibyte    = 1 << 20
	gibibyte    = 1 << 30
	evictionMiB = 100
)

// EKS returns the capacity and overhead of an Amazon Linux node with the VPC CNI.
func (m Machine) EKS() (capacity, overhead corev1.ResourceList) {
	pods := cmp.Or(m.MaxPods, DefaultPods)
	if m.Interfaces > 0 {
		pods = m.Interfaces*(m.AddressesPerInterface-1) + 2
	}
	var firmware int64
	if m.Graviton {
		firmware = 64
	}
	// The reserve follows the network's pod limit even where MaxPods sets another.
	memory := firmware + hypervisorMiB(m.MemoryMiB-firmware) + 11*pods + 255 + evictionMiB
	disk := cmp.Or(m.DiskGiB, 20) * gibibyte
	return m.resources(cmp.Or(m.MaxPods, pods), disk, bracketedMillicores(m.CPUs), memory, gibibyte)
}

// GKE returns the capacity and overhead of a Standard node on Container-Optimized OS.
func (m Machine) GKE() (capacity, overhead corev1.ResourceList) {
	pods := cmp.Or(m.MaxPods, DefaultPods)
	cpu := bracketedMillicores(m.CPUs)
	if pods > DefaultPods {
		cpu += 400
	}
	reserve := bracketedMiB(m.MemoryMiB, 1000) // GKE's documentation says GiB, but its nodes show brackets of 1000 MiB.
	var streaming int64
	if m.ImageStreaming {
		streaming = reserve * 4 / 100
	}
	if m.KubernetesMinor >= 37 {
		cpu, reserve = min(cpu, 1000), min(reserve, 15*pods+500)
	}
	if m.SharedCore {
		cpu = 1060
	}
	disk := cmp.Or(m.DiskGiB, 100) * gibibyte
	diskReserve := min(disk/2, 6*gibibyte+disk*35/100, 100*gibibyte)
	return m.resources(pods, disk, cpu, cosKernelMiB(m.MemoryMiB)+reserve+streaming+evictionMiB, diskReserve)
}

// AKS returns the capacity and overhead of a Linux node.
func (m Machine) AKS() (capacity, overhead corev1.ResourceList) {
	pods := cmp.Or(m.MaxPods, DefaultPods)
	cpu := marginal(m.CPUs*1000, bracket{1000, 600}, bracket{2000, 400}, bracket{4000, 200}, bracket{math.MaxInt64, 100})
	reserve := min(20*pods+50, m.MemoryMiB/4) + evictionMiB
	if m.KubernetesMinor > 0 && m.KubernetesMinor < 29 {
		reserve = bracketedMiB(m.MemoryMiB, 1024) + 750
	}
	return m.resources(pods, cmp.Or(m.DiskGiB, 128)*gibibyte, cpu, hypervisorMiB(m.MemoryMiB)+reserve, 0)
}

// resources adds the kubelet's eviction threshold for the disk, and keeps each overhead within its capacity.
func (m Machine) resources(pods, disk, keptMillicores, keptMiB, keptDisk int64) (capacity, overhead corev1.ResourceList) {
	capacity = corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(m.CPUs, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(m.MemoryMiB*mebibyte, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(disk, resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(pods, resource.DecimalSI),
	}
	overhead = corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewMilliQuantity(min(keptMillicores, m.CPUs*1000), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(min(keptMiB, m.MemoryMiB)*mebibyte, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(min(keptDisk+disk/10, disk), resource.BinarySI),
	}
	return capacity, overhead
}

// hypervisorMiB is the memory that the kernel never reports, at the 7.5% that Karpenter assumes.
func hypervisorMiB(memory int64) int64 { return (memory*75 + 999) / 1000 }

// cosKernelMiB is the memory that Container-Optimized OS never reports, as Cluster Autoscaler estimates it.
func cosKernelMiB(memory int64) int64 {
	kernel := memory/64 + 16 + min(memory*175/100_000, 248)
	if memory > 3<<10 {
		kernel += 64
	}
	if memory <= 8<<10 {
		kernel += 8
	}
	return kernel
}

func bracketedMillicores(cpus int64) int64 {
	return marginal(cpus*1000, bracket{1000, 600}, bracket{2000, 100}, bracket{4000, 50}, bracket{math.MaxInt64, 25})
}

func bracketedMiB(memory, gigabyte int64) int64 {
	if memory <= 1000 {
		return 255
	}
	return marginal(memory, bracket{4 * gigabyte, 2500}, bracket{8 * gigabyte, 2000},
		bracket{16 * gigabyte, 1000}, bracket{128 * gigabyte, 600}, bracket{math.MaxInt64, 200})
}

// A bracket takes a rate, in hundredths of a percent, of what lies between the bracket before it and upTo.
type bracket struct{ upTo, rate int64 }

func marginal(amount int64, brackets ...bracket) int64 {
	var sum, from int64
	for _, b := range brackets {
		to := min(amount, b.upTo)
		sum += (to - from) * b.rate
		from = to
	}
	return sum / 10_000
}
