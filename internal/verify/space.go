package verify

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// This file has the space that CSI drivers report for volumes that are yet to be made.

// readSpace sorts the reports by class. A class is local if any of them names a node.
func (c *Cluster) readSpace() {
	evidence := c.evidence()
	c.places = lo.GroupBy(lo.Compact(evidence.StorageCapacities), func(place *storagev1.CSIStorageCapacity) string { return place.StorageClassName })
	nodes := lo.Compact(slices.Concat(evidence.Nodes, evidence.Samples))
	c.localClasses = lo.Filter(lo.Keys(c.places), func(class string, _ int) bool {
		return lo.SomeBy(nodes, func(object *corev1.Node) bool { return len(c.placesOn(object, class)) > 0 })
	})
}

func isNamedIn(values []string, object *corev1.Node) bool {
	return slices.Contains(values, object.Name) || slices.Contains(values, cmp.Or(object.Labels[corev1.LabelHostname], object.Name))
}

func (c *Cluster) placesOn(object *corev1.Node, class string) []*storagev1.CSIStorageCapacity {
	return lo.Filter(c.places[class], func(place *storagev1.CSIStorageCapacity, _ int) bool {
		return place.NodeTopology != nil && isNamedIn(lo.Values(place.NodeTopology.MatchLabels), object)
	})
}

func largestVolume(place *storagev1.CSIStorageCapacity, _ int) int64 {
	sizes := lo.Compact([]*resource.Quantity{place.Capacity, place.MaximumVolumeSize})
	return lo.Min(lo.Map(sizes, func(size *resource.Quantity, _ int) int64 { return bytesOf(*size) }))
}

func bytesOf(size resource.Quantity) int64 {
	return amountsOf(corev1.ResourceList{corev1.ResourceStorage: size})[corev1.ResourceStorage]
}

// spaceOf names a class's space as a ResourceQuota does.
func spaceOf(class string) corev1.ResourceName {
	return corev1.ResourceName(class + ".storageclass.storage.k8s.io/requests.storage")
}

// freeSpace has the local classes that a node reports.
func (c *Cluster) freeSpace(object *corev1.Node) amounts {
	free := amounts{}
	for _, class := range c.localClasses {
		if places := c.placesOn(object, class); len(places) > 0 {
			free[spaceOf(class)] = lo.Max(lo.Map(places, largestVolume))
		}
	}
	return free
}

// wholeSpace is what the node had before it made any volume.
func (c *Cluster) wholeSpace(object *corev1.Node) amounts {
	whole := c.freeSpace(object)
	for _, volume := range lo.Ternary(len(c.localClasses) > 0, c.evidence().Volumes, nil) {
		terms := lo.FromPtr(lo.FromPtr(volume.Spec.NodeAffinity).Required).NodeSelectorTerms
		isHere := func(test corev1.NodeSelectorRequirement) bool { return isNamedIn(test.Values, object) }
		if class := volume.Spec.StorageClassName; slices.Contains(c.localClasses, class) && len(terms) == 1 && lo.SomeBy(terms[0].MatchExpressions, isHere) {
			whole.add(amounts{spaceOf(class): bytesOf(*volume.Spec.Capacity.Storage())})
		}
	}
	return whole
}

// checkSpace sums the claims of a local class, and holds each other one against the places that the node reaches.
func (c *Cluster) checkSpace(n *node, report reporter) {
	taken, counted := amounts{}, map[string]bool{}
	for _, p := range slices.Concat(n.residents, n.placed) {
		for _, d := range p.disks {
			if d.class == nil || d.size == 0 || c.places[d.class.Name] == nil || counted[d.claim] {
				continue
			}
			counted[d.claim] = true
			name := spaceOf(d.class.Name)
			taken.add(amounts{name: d.size})
			fits := taken[name] <= n.allocatable[name]
			if !slices.Contains(c.localClasses, d.class.Name) {
				fits = lo.SomeBy(c.places[d.class.Name], func(place *storagev1.CSIStorageCapacity) bool {
					selector, err := metav1.LabelSelectorAsSelector(place.NodeTopology)
					return err == nil && selector.Matches(labels.Set(n.Labels)) && largestVolume(place, 0) >= d.size
				})
			}
			if !fits && slices.Contains(n.placed, p) {
				report(RuleVolumes, "pod %q is on node %q, which has no space for claim %q", p.name, n.Name, d.claim)
			}
		}
	}
}
