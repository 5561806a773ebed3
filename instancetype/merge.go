package instancetype

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Merge joins two valid descriptions of one type, such as two nodes of it, into what holds for both,
// since a catalog names each type once. It keeps the labels that they share, the greater capacity,
// and the lesser allocatable and volume limits, and the devices if both have the same. It has the offerings of both. Where both have one, it keeps
// the shared labels, the higher price and interruption rate and the lesser count, and is unavailable if either is.
func Merge(a, b InstanceType) InstanceType {
	merged, other := a.clone(), b.clone()
	keepShared(merged.Labels, other.Labels)
	merged.Devices = sharedDevices(merged.Devices, other.Devices)
	merged.Capacity, merged.Overhead = corev1.ResourceList{}, corev1.ResourceList{}
	for _, list := range []corev1.ResourceList{a.Capacity, b.Capacity} {
		for name := range list {
			capacityA, leftA := a.amounts(name)
			capacityB, leftB := b.amounts(name)
			capacity := slices.MaxFunc([]resource.Quantity{capacityA, capacityB}, compareQuantities)
			merged.Capacity[name] = capacity.DeepCopy()
			if capacity.Sub(slices.MinFunc([]resource.Quantity{leftA, leftB}, compareQuantities)); !capacity.IsZero() {
				merged.Overhead[name] = capacity
			}
		}
	}
	if merged.VolumeLimits == nil {
		merged.VolumeLimits = other.VolumeLimits
	}
	for driver, limit := range other.VolumeLimits {
		if held, ok := merged.VolumeLimits[driver]; !ok || limit < held {
			merged.VolumeLimits[driver] = limit
		}
	}
	for _, o := range other.Offerings {
		merged.mergeOffering(o)
	}
	return merged
}

func (t *InstanceType) amounts(name corev1.ResourceName) (capacity, allocatable resource.Quantity) {
	capacity, ok := t.Capacity[name]
	if !ok && name == corev1.ResourcePods {
		capacity = *resource.NewQuantity(DefaultPods, resource.DecimalSI)
	}
	allocatable = capacity.DeepCopy()
	allocatable.Sub(t.Overhead[name])
	return capacity.DeepCopy(), allocatable
}

func compareQuantities(a, b resource.Quantity) int { return a.Cmp(b) }

func (t *InstanceType) mergeOffering(o Offering) {
	i := slices.IndexFunc(t.Offerings, func(held Offering) bool { return held.Zone == o.Zone && held.CapacityType == o.CapacityType })
	if i < 0 {
		t.Offerings = append(t.Offerings, o)
		return
	}
	held := &t.Offerings[i]
	keepShared(held.Labels, o.Labels)
	held.Price, held.Unavailable = max(held.Price, o.Price), held.Unavailable || o.Unavailable
	held.InterruptionRate = max(held.InterruptionRate, o.InterruptionRate)
	if held.Count == nil || o.Count != nil && *o.Count < *held.Count {
		held.Count = o.Count
	}
}

func keepShared(labels, other map[string]string) {
	maps.DeleteFunc(labels, func(key, value string) bool {
		theirs, ok := other[key]
		return !ok || theirs != value
	})
}
