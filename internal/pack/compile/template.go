package compile

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/units"
)

// unlaunched is the annotation of a template, and names its type. Such a node will get its pool's devices, features and static pods.
const unlaunched = "nodepack/unlaunched"

// Template returns the node that a launch gives once it is ready.
func (c *Catalog) Template(name string, spec model.Spec) (*corev1.Node, error) {
	p, o, err := c.find(spec)
	if err != nil {
		return nil, err
	}
	machine, offering := &c.types[o.machine], c.offering(o)
	labels := map[string]string{corev1.LabelOSStable: string(corev1.Linux)}
	for _, more := range []map[string]string{spec.Labels, p.Labels, machine.Labels, offering.Labels} {
		maps.Copy(labels, more)
	}
	for key, value := range map[string]string{
		corev1.LabelInstanceTypeStable: machine.Name, corev1.LabelTopologyZone: offering.Zone,
		constraints.LabelCapacityType: offering.CapacityType, constraints.LabelPool: lo.Ternary(p.NodeGroup, "", p.Name),
		corev1.LabelHostname: name,
		corev1.LabelOSStable: p.OS,
	} {
		if value != "" {
			labels[key] = value
		}
	}
	for key, seen := range c.lessonsOf(p).LabelsFor(labels) {
		labels[key] = seen.Value
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.NodeSpec{Taints: slices.Clone(p.Taints)}}
	node.Status.Capacity, node.Status.Allocatable = c.resourcesOf(p, o.machine, 1)
	node.Annotations = map[string]string{unlaunched: machine.Name}
	return node, nil
}

// resourcesOf returns the capacity and allocatable of n nodes.
func (c *Catalog) resourcesOf(p *pool, machine int32, n int) (capacity, allocatable corev1.ResourceList) {
	capacity, allocatable = corev1.ResourceList{}, corev1.ResourceList{}
	add := func(name corev1.ResourceName) {
		capacity[name] = units.Quantity(name, times(c.capacityOf(p, machine, name), n))
		allocatable[name] = units.Quantity(name, times(c.allocatableOf(p, machine, name), n))
	}
	add(corev1.ResourcePods)
	for name := range c.types[machine].Capacity {
		add(name)
	}
	for name := range p.Sizes[c.types[machine].Name].Capacity {
		add(name)
	}
	for name, seen := range lo.FromPtr(c.lessonsOf(p)).Sizes[c.types[machine].Name] {
		if seen.Value > 0 {
			add(name)
		}
	}
	return capacity, allocatable
}
