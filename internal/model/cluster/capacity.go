package cluster

import (
	"cmp"
	"maps"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model/units"
)

// StorageCapacity is the space that CSI drivers report for new volumes.
type StorageCapacity struct {
	// Shared has, by class, the space that several nodes reach.
	Shared map[string][]*storagev1.CSIStorageCapacity
	// local names the classes whose space lies on single nodes, each as a resource.
	local sets.Set[corev1.ResourceName]
	// free is by node, and total has the volumes that are there too.
	free, total map[string]map[corev1.ResourceName]int64
}

// SpaceOf returns the size of the largest volume that can be made in a place.
func SpaceOf(place *storagev1.CSIStorageCapacity) int64 {
	sizes := lo.Map(lo.Compact([]*resource.Quantity{place.Capacity, place.MaximumVolumeSize}), func(size *resource.Quantity, _ int) int64 {
		return SizeOf(corev1.ResourceList{corev1.ResourceStorage: *size})
	})
	return lo.Min(sizes)
}

// SizeOf returns the storage that a claim asks for, or that a volume has.
func SizeOf(list corev1.ResourceList) int64 {
	return min(units.Max, max(0, units.Amount(corev1.ResourceStorage, units.Bounded(list[corev1.ResourceStorage]))))
}

func (s *Snapshot) storageCapacity(nodes []*corev1.Node) *StorageCapacity {
	if len(s.StorageCapacities) == 0 {
		return nil
	}
	c := &StorageCapacity{
		Shared: map[string][]*storagev1.CSIStorageCapacity{}, local: sets.New[corev1.ResourceName](),
		free: map[string]map[corev1.ResourceName]int64{}, total: map[string]map[corev1.ResourceName]int64{},
	}
	named := map[string]string{}
	for _, node := range nodes {
		named[node.Name], named[cmp.Or(node.Labels[corev1.LabelHostname], node.Name)] = node.Name, node.Name
		c.free[node.Name], c.total[node.Name] = map[corev1.ResourceName]int64{}, map[corev1.ResourceName]int64{}
	}
	nodeAmong := func(values []string) string {
		return lo.Max(lo.Map(values, func(value string, _ int) string { return named[value] }))
	}
	for _, place := range lo.Compact(s.StorageCapacities) {
		class := units.ClassStorage(place.StorageClassName)
		if node := nodeAmong(lo.Values(lo.FromPtr(place.NodeTopology).MatchLabels)); node != "" {
			c.local.Insert(class)
			c.free[node][class] = max(c.free[node][class], SpaceOf(place))
			c.total[node][class] = c.free[node][class]
		} else {
			c.Shared[place.StorageClassName] = append(c.Shared[place.StorageClassName], place)
		}
	}
	// In a local class, any other place is that of a node that has gone.
	maps.DeleteFunc(c.Shared, func(class string, _ []*storagev1.CSIStorageCapacity) bool { return c.IsLocal(class) })
	for _, volume := range lo.Compact(s.Volumes) {
		terms := lo.FromPtr(lo.FromPtr(volume.Spec.NodeAffinity).Required).NodeSelectorTerms
		if len(terms) != 1 || !c.IsLocal(volume.Spec.StorageClassName) {
			continue
		}
		values := lo.FlatMap(terms[0].MatchExpressions, func(e corev1.NodeSelectorRequirement, _ int) []string { return e.Values })
		if total, class := c.total[nodeAmong(values)], units.ClassStorage(volume.Spec.StorageClassName); total != nil {
			total[class] = min(units.Max, total[class]+SizeOf(volume.Spec.Capacity))
		}
	}
	return c
}

// IsLocal reports whether a class makes its volumes on single nodes, whose space is known. The capacity may be nil.
func (c *StorageCapacity) IsLocal(class string) bool {
	return c != nil && c.local.Has(units.ClassStorage(class))
}

// Resources lists those that stand for the local classes. The capacity may be nil.
func (c *StorageCapacity) Resources() []corev1.ResourceName {
	if c == nil {
		return nil
	}
	return c.local.UnsortedList()
}

// FreeOn returns a node's space in each local class that it reports. The capacity may be nil.
func (c *StorageCapacity) FreeOn(node string) corev1.ResourceList {
	if c == nil {
		return nil
	}
	return lo.MapValues(c.free[node], func(amount int64, name corev1.ResourceName) resource.Quantity { return units.Quantity(name, amount) })
}
