package cluster

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// LabelKeys returns those that a catalog's types and offerings have.
func LabelKeys(types []instancetype.InstanceType) sets.Set[string] {
	keys := sets.New[string]()
	for i := range types {
		for key := range types[i].Labels {
			keys.Insert(key)
		}
		for _, offering := range types[i].Offerings {
			for key := range offering.Labels {
				keys.Insert(key)
			}
		}
	}
	return keys
}

// Clouds returns those whose types the catalog has, as far as their labels tell. The catalog may be nil.
func Clouds(catalog *instancetype.Catalog) (clouds []nodelabel.Cloud) {
	for _, cloud := range []nodelabel.Cloud{nodelabel.AWS, nodelabel.Azure, nodelabel.GCP} {
		if catalog != nil && slices.ContainsFunc(catalog.InstanceTypes, func(t instancetype.InstanceType) bool { return t.Labels[cloud.FamilyKey()] != "" }) {
			clouds = append(clouds, cloud)
		}
	}
	return clouds
}

// Edited returns a copy of the catalog in which each type has been edited.
// The edit may set the fields of a type and of its offerings, but their maps are still the original's.
func Edited(catalog *instancetype.Catalog, edit func(*instancetype.InstanceType)) *instancetype.Catalog {
	copied := *catalog
	copied.InstanceTypes = slices.Clone(catalog.InstanceTypes)
	for i := range copied.InstanceTypes {
		t := &copied.InstanceTypes[i]
		t.Offerings = slices.Clone(t.Offerings)
		edit(t)
	}
	return &copied
}
