package cluster

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model/units"
)

// readSizes fills in Sizes and Replaced.
func (p *PoolLessons) readSizes(witnesses []witness, storage *StorageCapacity) {
	p.Sizes = map[string]map[corev1.ResourceName]Seen[int64]{}
	kept := sets.New[corev1.ResourceName]()
	typed := lo.Filter(witnesses, func(w witness, _ int) bool { return w.Type != nil })
	for name, peers := range lo.GroupBy(typed, func(w witness) string { return w.Type.Name }) {
		least := map[corev1.ResourceName]Seen[int64]{}
		for _, resource := range resourcesOf(peers, storage) {
			for _, w := range peers {
				amount, tells := w.reports(resource, storage)
				if earlier, seen := least[resource]; tells && (!seen || amount < earlier.Value) {
					least[resource] = Seen[int64]{amount, w.Name}
				}
				if tells && amount > 0 {
					kept.Insert(resource)
				}
			}
		}
		p.Sizes[name] = least
	}
	p.Replaced = map[corev1.ResourceName]string{}
	for _, w := range slices.Backward(typed) {
		for resource := range w.Type.Capacity {
			if seen, known := p.Sizes[w.Type.Name][resource]; known && seen.Value == 0 && !kept.Has(resource) {
				p.Replaced[resource] = seen.On
			}
		}
	}
}

// resourcesOf lists what nodes of one type have, or ought to have.
func resourcesOf(peers []witness, storage *StorageCapacity) []corev1.ResourceName {
	names := sets.KeySet(peers[0].Type.Capacity).Insert(storage.Resources()...)
	for _, w := range peers {
		for name := range w.Status.Allocatable {
			names.Insert(name)
		}
	}
	return names.UnsortedList()
}

// reports returns what the node has of a resource, and whether that says anything of the next node.
func (w witness) reports(name corev1.ResourceName, storage *StorageCapacity) (amount int64, tells bool) {
	switch {
	case IsKubeletResource(name):
		amount = amountOf(w.Status.Allocatable, name)
		return amount, amount > 0
	case !w.sound || strings.HasPrefix(string(name), corev1.ResourceAttachableVolumesPrefix):
		return 0, false
	case units.IsClassStorage(name):
		return storage.total[w.Name][name], true
	}
	// A device that has failed is missing from what is allocatable, and will not be on the next node.
	amount = max(amountOf(w.Status.Capacity, name), amountOf(w.Status.Allocatable, name))
	return amount, amount > 0 || !w.mayYetReport(name)
}

// mayYetReport tells a device whose driver is down, or not asked for, from one that the node offers in another form.
func (w witness) mayYetReport(name corev1.ResourceName) bool {
	vendor, _, isDevice := strings.Cut(string(name), "/")
	ofVendor := func(other corev1.ResourceName) bool { return strings.HasPrefix(string(other), vendor+"/") }
	if !isDevice {
		return amountOf(w.Type.Capacity, name) > 0
	}
	if !slices.ContainsFunc(lo.Keys(w.Type.Capacity), ofVendor) {
		return false
	}
	return vendor == networkVendor || !slices.ContainsFunc(lo.Keys(w.Status.Allocatable), func(other corev1.ResourceName) bool {
		isNew := amountOf(w.Type.Capacity, other) == 0 || amountOf(w.Type.Capacity, name) == 0
		return ofVendor(other) && isNew && amountOf(w.Status.Allocatable, other) > 0
	})
}

// IsKubeletResource reports whether every kubelet reports a resource from its start.
func IsKubeletResource(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourcePods || name == corev1.ResourceEphemeralStorage
}

// amountOf takes a malformed quantity as none. Reading the node reports it.
func amountOf(list corev1.ResourceList, name corev1.ResourceName) int64 {
	if quantity := list[name]; !quantity.IsZero() && units.Check(name, quantity) == nil {
		return units.Amount(name, quantity)
	}
	return 0
}
