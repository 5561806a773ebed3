package instancetype

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/ec2"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/model/units"
)

// FromNode returns the type of a running node or of a node group's template, with one offering at the given
// hourly price. The overhead is what the node reports, capacity less allocatable, which beats any formula.
//
// The name is the node's instance type label, or else its own name. Labels that tell the zone or the way of buying
// go to the offering, those that hold for this one node are dropped, and the rest go to the type.
// Taints belong to a pool, and are left to the caller.
func FromNode(node *corev1.Node, price float64) (InstanceType, error) {
	if node == nil {
		return InstanceType{}, errors.New("node: is nil")
	}
	offering := Offering{
		Zone:         nodelabel.Zone(node.Labels),
		CapacityType: nodelabel.CapacityType(node.Labels),
		Price:        price,
	}
	t := InstanceType{Name: cmp.Or(nodelabel.Type(node.Labels), node.Name)}
	for key, value := range node.Labels {
		switch {
		case isDerivedLabel(key):
		case isOfferingLabel(key):
			offering.Labels = withLabel(offering.Labels, key, value)
		default:
			t.Labels = withLabel(t.Labels, key, value)
			// Rules read EKS Auto Mode's labels under Karpenter's names.
			if original := nodelabel.Original(key); strings.HasPrefix(original, ec2.LabelPrefix) && node.Labels[original] == "" {
				t.Labels[original] = value
			}
		}
	}
	t.Offerings = []Offering{offering}
	err := t.setResources(node.Status)
	if err == nil {
		err = t.validate()
	}
	if err != nil {
		return InstanceType{}, fmt.Errorf("node %.100q: %w", node.Name, err)
	}
	return t, nil
}

func withLabel(labels map[string]string, key, value string) map[string]string {
	if labels == nil {
		labels = map[string]string{}
	}
	labels[key] = value
	return labels
}

func (t *InstanceType) setResources(status corev1.NodeStatus) error {
	if err := firstFault(status.Capacity, units.Check); err != nil {
		return fmt.Errorf("status.capacity%w", err)
	}
	if err := firstFault(status.Allocatable, units.Check); err != nil {
		return fmt.Errorf("status.allocatable%w", err)
	}
	allocatable := status.Allocatable
	if len(allocatable) == 0 {
		allocatable = status.Capacity // The API server does the same.
	}
	t.Capacity, t.Overhead = corev1.ResourceList{}, corev1.ResourceList{}
	for _, list := range []corev1.ResourceList{allocatable, status.Capacity} {
		for name, quantity := range list {
			// Nodes list every size of huge page at zero. Attach limits are no longer read from resources.
			unused := quantity.IsZero() && name != corev1.ResourcePods
			if !unused && !strings.HasPrefix(string(name), corev1.ResourceAttachableVolumesPrefix) && quantity.Cmp(t.Capacity[name]) >= 0 {
				t.Capacity[name] = quantity.DeepCopy()
			}
		}
	}
	for name, capacity := range t.Capacity {
		kept := capacity.DeepCopy()
		if kept.Sub(allocatable[name]); !kept.IsZero() {
			t.Overhead[name] = kept
		}
	}
	return nil
}

// isDerivedLabel reports whether a new node gets the label from its name, type, offering, pool or state.
func isDerivedLabel(key string) bool {
	switch key {
	case corev1.LabelHostname, corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone,
		constraints.LabelCapacityType, constraints.LabelPool,
		"karpenter.sh/registered", "karpenter.sh/initialized", "alpha.eksctl.io/instance-id":
		return true
	default:
		return false
	}
}

func isOfferingLabel(key string) bool {
	return nodelabel.TellsCapacityType(key) || nodelabel.Original(key) == corev1.LabelTopologyRegion ||
		strings.HasSuffix(key, "/zone") || strings.HasSuffix(key, "/zone-id")
}
