package instancetype

import (
	"math"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/internal/ec2"
)

// Builtin returns a new catalog of common AWS types, so that a first run needs no file: the c, m, r and t
// families on amd64 and arm64 and some GPU types, as EKS nodes, on demand in three zones of us-east-1.
// Its Source gives the date of the prices.
func Builtin() *Catalog {
	catalog := &Catalog{Source: "built-in prices (AWS " + builtinRegion + ", on-demand, " + builtinDate + ")"}
	for _, f := range regularFamilies {
		for _, s := range f.sizes() {
			catalog.InstanceTypes = append(catalog.InstanceTypes, s.instanceType(f.family))
		}
	}
	for _, f := range irregularFamilies {
		for _, s := range f.sizes {
			catalog.InstanceTypes = append(catalog.InstanceTypes, s.instanceType(f.family))
		}
	}
	return catalog
}

type family struct {
	name, cpuMaker, gpuName string
	// dedicatedEBS says that volumes do not compete with network interfaces for attachments.
	dedicatedEBS bool
}

// A regularFamily's memory and price grow in step with its CPUs.
type regularFamily struct {
	family
	gibPerCPU int64
	cpus      []int64
	// largePrice is that of two CPUs. AWS rounds the price of one by itself, so mediumPrice stands apart.
	largePrice, mediumPrice float64
}

type size struct {
	name                  string
	cpus                  int64
	memoryGiB             float64
	interfaces, addresses int64
	price                 float64
	gpus, localNVMeGB     int64
	ebsAttachments        int64
}

func (f regularFamily) sizes() []size {
	sizes := make([]size, len(f.cpus))
	for i, cpus := range f.cpus {
		s := size{cpus: cpus, memoryGiB: float64(cpus * f.gibPerCPU), ebsAttachments: ec2.SharedAttachments}
		s.price = math.Round(f.largePrice*1e5) * float64(cpus/2) / 1e5
		switch cpus {
		case 1:
			s.name, s.price = "medium", f.mediumPrice
		case 2:
			s.name = "large"
		case 4:
			s.name = "xlarge"
		default:
			s.name = strconv.FormatInt(cpus/4, 10) + "xlarge"
		}
		for _, limits := range nitroLimits {
			if cpus >= limits.fromCPUs {
				s.interfaces, s.addresses = limits.interfaces, limits.addresses
				if f.dedicatedEBS {
					s.ebsAttachments = limits.dedicatedEBS
				}
			}
		}
		sizes[i] = s
	}
	return sizes
}

func (s size) instanceType(f family) InstanceType {
	facts := ec2.Type{
		Name: f.name + "." + s.name, Region: builtinRegion, Arch: "amd64", CPUMaker: f.cpuMaker,
		CPUs: s.cpus, MemoryMiB: int64(s.memoryGiB * 1024), LocalNVMeGB: s.localNVMeGB, GPUs: s.gpus, GPUName: f.gpuName,
	}
	graviton := f.cpuMaker == "aws"
	if graviton {
		facts.Arch = "arm64"
	}
	volumes := ec2.VolumeLimit(s.ebsAttachments, !f.dedicatedEBS, s.interfaces)
	t := InstanceType{Name: facts.Name, VolumeLimits: map[string]int32{ec2.EBSDriver: int32(volumes)}}
	t.Capacity, t.Overhead = Machine{
		CPUs: s.cpus, MemoryMiB: facts.MemoryMiB, Graviton: graviton, Interfaces: s.interfaces, AddressesPerInterface: s.addresses,
	}.EKS()
	if s.gpus > 0 {
		facts.GPUMaker = "nvidia"
		t.Capacity["nvidia.com/gpu"] = *resource.NewQuantity(s.gpus, resource.DecimalSI)
	}
	t.Labels = facts.Labels()
	for _, zone := range [...]string{builtinRegion + "a", builtinRegion + "b", builtinRegion + "c"} {
		t.Offerings = append(t.Offerings, Offering{
			Zone: zone, CapacityType: OnDemand, Price: s.price, Labels: map[string]string{ec2.LabelEBSZone: zone},
		})
	}
	return t
}
