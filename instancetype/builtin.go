package instancetype

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/ec2"
)

// Builtin returns a new catalog of AWS's types, so that a first run needs no file: EKS nodes, on demand
// in three zones of us-east-1. Its Source gives the date of the prices, and its default pool is [constraints.DefaultAWSPool].
func Builtin() *Catalog {
	pool, table := constraints.DefaultAWSPool(), ec2.Types()
	catalog := &Catalog{
		Source:        ec2.Source + " " + ec2.Region + ", on-demand, " + ec2.PriceDate + ")",
		Currency:      "USD",
		DefaultPools:  []DefaultPool{{Name: pool.Name, Requirements: pool.Requirements, Defaults: pool.Defaults}},
		InstanceTypes: make([]InstanceType, len(table)),
	}
	for i := range table {
		catalog.InstanceTypes[i] = builtinType(&table[i])
	}
	return catalog
}

func builtinType(facts *ec2.Type) InstanceType {
	t := InstanceType{Name: facts.Name, Labels: facts.Labels(), VolumeLimits: map[string]int32{ec2.EBSDriver: int32(facts.Volumes)}}
	t.Labels[corev1.LabelTopologyRegion] = ec2.Region
	t.Capacity, t.Overhead = Machine{
		CPUs: facts.CPUs, MemoryMiB: facts.MemoryMiB, Graviton: facts.Arch == "arm64",
		Interfaces: facts.Interfaces, AddressesPerInterface: facts.AddressesPerInterface,
	}.EKS()
	for name, count := range facts.ExtendedResources() {
		t.Capacity[name] = *resource.NewQuantity(count, resource.DecimalSI)
	}
	t.Devices = NVIDIADevices(&t)
	for _, zone := range [...]string{ec2.Region + "a", ec2.Region + "b", ec2.Region + "c"} {
		t.Offerings = append(t.Offerings, Offering{
			Zone: zone, CapacityType: OnDemand, Price: facts.Price, Labels: map[string]string{ec2.LabelEBSZone: zone},
		})
	}
	return t
}
