package sizing

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// Restrict leaves only the offerings that the selector matches to be bought. The others still price running nodes.
func (in *Input) Restrict(selector labels.Selector) error {
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if !in.catalogHasLabel(requirement.Key()) {
			return fmt.Errorf("no offering in the catalog has the label %q", requirement.Key())
		}
	}
	selection, selected := in.Catalog.Select(selector), map[binpack.OfferingKey]bool{}
	for _, t := range selection.InstanceTypes {
		for _, o := range t.Offerings {
			selected[binpack.OfferingKey{InstanceType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType}] = true
		}
	}
	if len(selected) == 0 {
		return errors.New("no offering in the catalog matches")
	}
	if in.PoolsAreDefault {
		in.loosenPools(selection, requirements)
	}
	in.Catalog = cluster.Edited(in.Catalog, func(t *instancetype.InstanceType) {
		for i, o := range t.Offerings {
			if !selected[binpack.OfferingKey{InstanceType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType}] {
				t.Offerings[i].Unavailable = true
			}
		}
	})
	return nil
}

// loosenPools has the default pools give way to what the user names: they drop the rules that bar the whole selection,
// and leave to the selector the labels that it reads or settles.
func (in *Input) loosenPools(selection *instancetype.Catalog, named labels.Requirements) {
	isSettled := func(key string) bool {
		return slices.ContainsFunc(named, func(r labels.Requirement) bool { return r.Key() == key }) ||
			countValues(selection, key) == 1 && countValues(in.Catalog, key) > 1
	}
	before, after := in.Catalog.Pools(), selection.Pools()
	for i := range in.Pools {
		pool := &in.Pools[i]
		if pool.Keeps = slices.DeleteFunc(slices.Clone(pool.Keeps), isSettled); pool.NodeGroup {
			continue
		}
		pool.Requirements = slices.DeleteFunc(slices.Clone(pool.Requirements), func(r constraints.Requirement) bool {
			isIt := func(other constraints.Requirement) bool { return reflect.DeepEqual(r, other) }
			return slices.ContainsFunc(before[i].Requirements, isIt) && !slices.ContainsFunc(after[i].Requirements, isIt)
		})
		pool.Defaults = lo.OmitBy(after[i].Defaults, func(key, _ string) bool { return isSettled(key) })
	}
}

func countValues(catalog *instancetype.Catalog, key string) int {
	values := sets.New[string]()
	for _, t := range catalog.InstanceTypes {
		for _, o := range t.Offerings {
			values.Insert(lo.Ternary(key == constraints.LabelCapacityType, o.CapacityType, t.Labels[key]))
		}
	}
	return len(values)
}

func (in *Input) catalogHasLabel(key string) bool {
	exists, err := labels.NewRequirement(key, selection.Exists, nil)
	return err == nil && len(in.Catalog.Select(labels.NewSelector().Add(*exists)).InstanceTypes) > 0
}
