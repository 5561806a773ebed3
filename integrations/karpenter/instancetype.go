package karpenter

import (
	"errors"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/nodepack/nodepack/instancetype"
)

func validateType(t *cloudprovider.InstanceType) error {
	switch {
	case t == nil:
		return errors.New("is nil")
	case t.Overhead == nil:
		return fmt.Errorf("%q: Overhead: is nil", t.Name)
	}
	for i, o := range t.Offerings {
		if o == nil || o.Requirements.Get(corev1.LabelTopologyZone).Len() != 1 || o.Requirements.Get(v1.CapacityTypeLabelKey).Len() != 1 {
			return fmt.Errorf("%q: Offerings[%d]: needs one zone and one capacity type", t.Name, i)
		}
	}
	return nil
}

// convert returns a type as this pool gets it, without its offerings.
func (p *pool) convert(t *cloudprovider.InstanceType) instancetype.InstanceType {
	converted := instancetype.InstanceType{Name: t.Name, Labels: p.typeLabels(t), Capacity: t.Capacity, Overhead: corev1.ResourceList{}}
	for name, capacity := range t.Capacity {
		// Offerings can override the allocatable. A catalog has one for each type, so the least counts.
		least := capacity
		for _, group := range t.AllocatableOfferingsList() {
			if left := group.Allocatable[name]; len(group.Offerings) > 0 && left.Cmp(least) < 0 {
				least = lo.Ternary(left.Sign() < 0, resource.Quantity{}, left)
			}
		}
		kept := capacity.DeepCopy()
		kept.Sub(least)
		converted.Overhead[name] = kept
	}
	return converted
}

// typeLabels gives each key of the type's own one value. Where the provider leaves several open,
// it takes the usual one, and the NodeClaim asks for that if a pod reads the key.
func (p *pool) typeLabels(t *cloudprovider.InstanceType) map[string]string {
	labels := map[string]string{}
	for key, r := range t.Requirements {
		if ofOffering(t, key) || p.choices[key] != nil || key == corev1.LabelInstanceTypeStable || r.Operator() != corev1.NodeSelectorOpIn {
			continue
		}
		if values := p.admitted(key, r.Values()); len(values) > 0 {
			labels[key] = values[0]
		}
	}
	return labels
}

func convertOffering(o *cloudprovider.Offering) instancetype.Offering {
	labels := map[string]string{}
	for key, r := range o.Requirements {
		if r.Len() == 1 && key != corev1.LabelTopologyZone && key != v1.CapacityTypeLabelKey {
			labels[key] = r.Any()
		}
	}
	return instancetype.Offering{Zone: o.Zone(), CapacityType: o.CapacityType(), Price: o.Price, Labels: labels}
}

// admits is Karpenter's own test of an offering against a pool's or a claim's requirements.
func admits(requirements scheduling.Requirements, o *cloudprovider.Offering) bool {
	return requirements.IsCompatible(o.Requirements, scheduling.AllowUndefinedWellKnownLabels)
}
