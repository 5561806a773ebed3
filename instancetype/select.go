package instancetype

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/constraints"
)

// Select returns a new catalog of the offerings whose nodes the selector matches, without the types that have none.
// It sees the type's and the offering's labels, and node.kubernetes.io/instance-type,
// topology.kubernetes.io/zone and karpenter.sh/capacity-type. A nil selector matches all.
func (c *Catalog) Select(selector labels.Selector) *Catalog {
	selected := &Catalog{Source: c.Source, Currency: c.Currency, DefaultPools: cloneDefaultPools(c.DefaultPools)}
	for i := range c.InstanceTypes {
		t := c.InstanceTypes[i].clone()
		t.Offerings = slices.DeleteFunc(t.Offerings, func(o Offering) bool { return !t.matches(&o, selector) })
		if len(t.Offerings) > 0 {
			selected.InstanceTypes = append(selected.InstanceTypes, t)
		}
	}
	return selected
}

func (t *InstanceType) matches(o *Offering, selector labels.Selector) bool {
	return selector == nil || selector.Matches(t.nodeLabels(o))
}

func (t *InstanceType) nodeLabels(o *Offering) labels.Set {
	node := labels.Set{corev1.LabelOSStable: "linux"}
	maps.Copy(node, t.Labels)
	maps.Copy(node, o.Labels)
	node[corev1.LabelInstanceTypeStable] = t.Name
	if o.Zone != "" {
		node[corev1.LabelTopologyZone] = o.Zone
	}
	if o.CapacityType != "" {
		node[constraints.LabelCapacityType] = o.CapacityType
	}
	return node
}

func (t *InstanceType) clone() InstanceType {
	clone := InstanceType{
		Name: t.Name, Labels: maps.Clone(t.Labels), Capacity: t.Capacity.DeepCopy(), Overhead: t.Overhead.DeepCopy(),
		VolumeLimits: maps.Clone(t.VolumeLimits), Devices: cloneDevices(t.Devices), Offerings: slices.Clone(t.Offerings),
	}
	for i := range clone.Offerings {
		o := &clone.Offerings[i]
		o.Labels = maps.Clone(o.Labels)
		if o.Count != nil {
			o.Count = new(*o.Count)
		}
	}
	return clone
}
