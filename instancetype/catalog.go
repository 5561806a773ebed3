package instancetype

import corev1 "k8s.io/api/core/v1"

// DefaultPods is the number of pods that a type holds when its capacity does not say.
const DefaultPods = 110

// The usual values of [Offering.CapacityType].
const (
	OnDemand = "on-demand"
	Spot     = "spot"
	Reserved = "reserved"
)

// A Catalog lists what can be launched.
type Catalog struct {
	// Source says where the prices come from. Plans repeat it.
	Source string `json:"source,omitempty"`
	// Currency, if known, is that of the prices, such as USD.
	Currency      string         `json:"currency,omitempty"`
	InstanceTypes []InstanceType `json:"instanceTypes"`
	// DefaultPools serve where the user has no pools.
	DefaultPools []DefaultPool `json:"defaultPools,omitempty"`
}

// An InstanceType is one size of machine.
type InstanceType struct {
	Name string `json:"name"`
	// Labels go on each node of this type. kubernetes.io/os defaults to linux.
	Labels map[string]string `json:"labels,omitempty"`
	// Capacity is what limits are charged. It needs cpu and memory; pods defaults to [DefaultPods].
	Capacity corev1.ResourceList `json:"capacity"`
	// Overhead is what the system keeps: pods share Capacity less Overhead.
	Overhead corev1.ResourceList `json:"overhead,omitempty"`
	// VolumeLimits is the number of volumes that a node can attach, by CSI driver.
	// A driver that is not listed has no limit.
	VolumeLimits map[string]int32 `json:"volumeLimits,omitempty"`
	// Devices are what a node offers to device claims.
	Devices   []Device   `json:"devices,omitempty"`
	Offerings []Offering `json:"offerings"`
}

// An Offering is one way to buy an instance type. A type has at most one for each zone and capacity type.
type Offering struct {
	// Zone and CapacityType become node labels, unless empty.
	Zone         string `json:"zone,omitempty"`
	CapacityType string `json:"capacityType,omitempty"`
	// Price is per node and hour.
	Price       float64 `json:"price"`
	Unavailable bool    `json:"unavailable,omitempty"`
	// InterruptionRate, if known, is the share of such spot nodes that the cloud takes back in a month, as 0.05 for 5%.
	InterruptionRate float64 `json:"interruptionRate,omitempty"`
	// Labels go on nodes bought this way, such as a CSI driver's zone key.
	Labels map[string]string `json:"labels,omitempty"`
	// Count, if set, is the size of a reservation: the most nodes of this offering
	// that all pools may hold together, running and launching ones included.
	Count *int32 `json:"count,omitempty"`
}
