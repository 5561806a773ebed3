package sizing

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/nodepack/nodepack/binpack"
)

// Restrict leaves only the offerings that the selector matches to be bought. The others still price running nodes.
func (in *Input) Restrict(selector labels.Selector) error {
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if !in.catalogHasLabel(requirement.Key()) {
			return fmt.Errorf("no offering in the catalog has the label %q", requirement.Key())
		}
	}
	selected := map[binpack.OfferingKey]bool{}
	for _, t := range in.Catalog.Select(selector).InstanceTypes {
		for _, o := range t.Offerings {
			selected[binpack.OfferingKey{InstanceType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType}] = true
		}
	}
	if len(selected) == 0 {
		return errors.New("no offering in the catalog matches")
	}
	restricted := *in.Catalog
	restricted.InstanceTypes = slices.Clone(restricted.InstanceTypes)
	for i := range restricted.InstanceTypes {
		t := &restricted.InstanceTypes[i]
		t.Offerings = slices.Clone(t.Offerings)
		for j, o := range t.Offerings {
			if !selected[binpack.OfferingKey{InstanceType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType}] {
				t.Offerings[j].Unavailable = true
			}
		}
	}
	in.Catalog = &restricted
	return nil
}

func (in *Input) catalogHasLabel(key string) bool {
	exists, err := labels.NewRequirement(key, selection.Exists, nil)
	return err == nil && len(in.Catalog.Select(labels.NewSelector().Add(*exists)).InstanceTypes) > 0
}
