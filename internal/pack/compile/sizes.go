package compile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/units"
)

// A resized resource is one that some types have more or less of in a pool. It holds the amounts of all types.
type resized struct{ capacity, allocatable []int64 }

// indexSizes applies each pool's Sizes. Those of types that the catalog lacks are passed over.
func (c *Catalog) indexSizes() {
	for _, p := range c.pools {
		for typeName, size := range p.Sizes {
			machine, known := c.byName[typeName]
			if !known {
				continue
			}
			for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(size.Capacity)), maps.Keys(size.Overhead)) {
				amounts := c.resize(p, name)
				if capacity, set := size.Capacity[name]; set {
					amounts.capacity[machine] = units.Amount(name, capacity)
				}
				overhead, set := size.Overhead[name]
				if !set {
					overhead = c.types[machine].Overhead[name]
				}
				amounts.allocatable[machine] = max(0, amounts.capacity[machine]-units.Amount(name, overhead))
			}
		}
	}
}

func (c *Catalog) resize(p *pool, name corev1.ResourceName) resized {
	if c.capacity[name] == nil {
		c.capacity[name], c.allocatable[name] = make([]int64, len(c.types)), make([]int64, len(c.types))
	}
	if p.resized == nil {
		p.resized = map[corev1.ResourceName]resized{}
	}
	if p.resized[name].capacity == nil {
		p.resized[name] = resized{slices.Clone(c.capacity[name]), slices.Clone(c.allocatable[name])}
	}
	return p.resized[name]
}

// amountsIn returns each type's amounts of a resource in a pool, before the kubelet's pod limits. They are nil if no type has it.
func (c *Catalog) amountsIn(p *pool, name corev1.ResourceName) resized {
	if amounts, differs := p.resized[name]; differs {
		return amounts
	}
	return resized{c.capacity[name], c.allocatable[name]}
}

// variesByPool reports whether a type's room for a resource depends on its pool.
func (c *Catalog) variesByPool(name corev1.ResourceName) bool {
	return slices.ContainsFunc(c.pools, func(p *pool) bool {
		return p.resized[name].capacity != nil || name == corev1.ResourcePods && (p.MaxPods > 0 || p.PodsPerCore > 0)
	})
}

// largestCapacity returns the most of a resource that any type has in any pool.
func (c *Catalog) largestCapacity(name corev1.ResourceName) int64 {
	largest := slices.Max(c.capacity[name])
	for _, p := range c.pools {
		if amounts := p.resized[name].capacity; amounts != nil {
			largest = max(largest, slices.Max(amounts))
		}
	}
	return largest
}

func validateSizes(sizes map[string]constraints.Size) error {
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if _, set := sizes[name].Capacity[corev1.ResourceCPU]; set {
			return fmt.Errorf("sizes[%q].capacity.cpu: is the type's own; a pool can only change its overhead", name)
		}
		if err := cmp.Or(units.CheckList("capacity", sizes[name].Capacity), units.CheckList("overhead", sizes[name].Overhead)); err != nil {
			return fmt.Errorf("sizes[%q].%w", name, err)
		}
	}
	return nil
}
