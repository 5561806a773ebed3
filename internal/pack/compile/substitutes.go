package compile

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
)

// This file says what the search for guarantees must know to narrow a packing's options.

// IsBroadEnough reports whether a packing's options span the values that its pool and the caller ask for.
func (c *Catalog) IsBroadEnough(packing *model.Packing) bool {
	return !slices.ContainsFunc(c.pool(packing.Pool).minValues, func(r constraints.Requirement) bool {
		values, spec := sets.New[string](), packing.Spec
		for _, option := range packing.Options {
			spec.InstanceType = option.InstanceType
			if node, err := c.Template("", spec); err == nil && node.Labels[r.Key] != "" {
				values.Insert(node.Labels[r.Key])
			}
		}
		return len(values) < r.MinValues
	})
}

// MayJoin reports whether two valid packings of a pool that have the same options are also valid as one.
// A limit may allow an option for either and not for both, and minValues keeps it from being dropped.
func (c *Catalog) MayJoin(pool string) bool {
	p := c.pool(pool)
	return len(p.minValues) == 0 || len(p.Limits)+len(c.limits)+len(c.reserved) == 0
}

// LabelsRead returns the keys on which the pools' defaults, the limits and the reservations depend.
func (c *Catalog) LabelsRead() []string {
	var keys []string
	for _, p := range c.pools {
		keys = slices.AppendSeq(keys, maps.Keys(p.Defaults))
	}
	for _, l := range c.limits {
		for _, r := range l.Selector {
			keys = append(keys, r.Key)
		}
	}
	if len(c.reserved) > 0 {
		keys = append(keys, corev1.LabelInstanceTypeStable)
	}
	return keys
}
