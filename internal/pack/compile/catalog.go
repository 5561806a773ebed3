// Package compile turns Kubernetes objects into the solver's classes, shapes and counters, one rule to a file,
// and turns the solver's result back into names. It does not search.
//
// A target is anything that a pod could land on: first the offers, each an offering in a pool, and then the
// running and launching nodes. Rules about labels and taints become sets of targets.
//
// Each stage builds on the one before: a [Catalog] knows the offers, a request the objects, a rulebook what the rules
// (rules.go) make of the pods, a market what each offer could hold, and [Compiled] the solver's problem.
package compile

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
)

// A Catalog is what depends only on the instance types, pools and limits. It is safe for concurrent use.
type Catalog struct {
	types  []instancetype.InstanceType
	byName map[string]int
	// capacity and allocatable hold each resource's amount for each type.
	capacity, allocatable map[corev1.ResourceName][]int64
	// offerings has each offering once, in no pool. offers has those that each pool allows.
	offerings, offers *table
	pools             []*pool
	membership        cluster.Pools
	limits            []constraints.Limit
	// poolColumns holds labels of the types, by key.
	poolColumns         map[string]*column
	offeringsHaveLabels bool
	// reserved lists the offerings that have a count.
	reserved []offer
	// keys lists the labels of the types and offerings.
	keys func() sets.Set[string]
	// lessons is nil except in the copy that LearnFrom makes.
	lessons *cluster.Lessons
}

// NewCatalog validates and indexes its arguments. Each packing must have at least minOptions instance types.
func NewCatalog(catalog *instancetype.Catalog, pools []constraints.Pool, limits []constraints.Limit, minOptions int) (*Catalog, error) {
	if catalog == nil {
		return nil, catalog.Validate()
	}
	if err := cmp.Or(validatePools(catalog, pools), validateLimits(catalog, limits)); err != nil {
		return nil, err
	}
	c := &Catalog{types: catalog.InstanceTypes, byName: make(map[string]int, len(catalog.InstanceTypes))}
	c.membership = cluster.NewPools(pools)
	c.keys = sync.OnceValue(func() sets.Set[string] { return cluster.LabelKeys(c.types) })
	c.limits = slices.SortedFunc(slices.Values(limits), func(a, b constraints.Limit) int { return strings.Compare(a.Name, b.Name) })
	// Only quantities are unsafe to read before they are validated, so labels and prices are indexed meanwhile.
	var invalid error
	var quantities sync.WaitGroup
	quantities.Go(func() {
		if invalid = catalog.Validate(); invalid == nil {
			c.indexResources()
		}
	})
	err := c.indexOffers(pools, minOptions)
	quantities.Wait()
	if err = cmp.Or(invalid, err); err == nil {
		c.indexSizes()
	}
	return c, err
}

func (c *Catalog) indexOffers(pools []constraints.Pool, minOptions int) (err error) {
	c.offerings = &table{catalog: c, offers: c.sortedOfferings()}
	for _, o := range c.offerings.offers {
		if c.offering(o).Count != nil {
			c.reserved = append(c.reserved, o)
		}
		c.offeringsHaveLabels = c.offeringsHaveLabels || len(c.offering(o).Labels) > 0
	}
	c.readPoolColumns(pools)
	for _, p := range slices.SortedFunc(slices.Values(pools), func(a, b constraints.Pool) int { return strings.Compare(a.Name, b.Name) }) {
		c.pools = append(c.pools, c.newPool(p, minOptions))
	}
	c.offers, err = c.newTable(nil)
	return err
}

func (c *Catalog) indexResources() {
	n := len(c.types)
	c.capacity = map[corev1.ResourceName][]int64{corev1.ResourcePods: slices.Repeat([]int64{instancetype.DefaultPods}, n)}
	c.allocatable = map[corev1.ResourceName][]int64{}
	for i := range c.types {
		c.byName[c.types[i].Name] = i
		for name, quantity := range c.types[i].Capacity {
			amounts := c.capacity[name]
			if amounts == nil {
				amounts = make([]int64, n)
				c.capacity[name] = amounts
			}
			amounts[i] = units.Amount(name, quantity)
		}
	}
	for name, amounts := range c.capacity {
		c.allocatable[name] = slices.Clone(amounts)
	}
	for i := range c.types {
		for name, quantity := range c.types[i].Overhead {
			if amounts := c.allocatable[name]; amounts != nil {
				amounts[i] = max(0, amounts[i]-units.Amount(name, quantity))
			}
		}
	}
}

// sortedOfferings returns all offerings by price, and then by their names.
func (c *Catalog) sortedOfferings() []offer {
	// A type mostly has one price in all zones, so there are far fewer such runs to sort than offerings.
	type run struct {
		price    float64
		from, to int32
	}
	offers := make([]offer, 0, lo.SumBy(c.types, func(t instancetype.InstanceType) int { return len(t.Offerings) }))
	runs := make([]run, 0, len(c.types))
	for i := range c.types {
		start, offerings := len(offers), c.types[i].Offerings
		for o := range offerings {
			offers = append(offers, offer{price: offerings[o].Price, machine: int32(i), offering: int32(o), setup: -1})
		}
		slices.SortFunc(offers[start:], func(a, b offer) int {
			first, second := &offerings[a.offering], &offerings[b.offering]
			switch {
			case a.price != b.price:
				return cmp.Compare(a.price, b.price)
			case first.Zone != second.Zone:
				return strings.Compare(first.Zone, second.Zone)
			default:
				return strings.Compare(first.CapacityType, second.CapacityType)
			}
		})
		for o := start; o < len(offers); o++ {
			if o == start || offers[o].price != offers[o-1].price {
				runs = append(runs, run{price: offers[o].price, from: int32(o)})
			}
			runs[len(runs)-1].to = int32(o + 1)
		}
	}
	slices.SortFunc(runs, func(a, b run) int {
		if a.price != b.price {
			return cmp.Compare(a.price, b.price)
		}
		return strings.Compare(c.types[offers[a.from].machine].Name, c.types[offers[b.from].machine].Name)
	})
	sorted := make([]offer, 0, len(offers))
	for _, r := range runs {
		sorted = append(sorted, offers[r.from:r.to]...)
	}
	return sorted
}

func (c *Catalog) offering(o offer) *instancetype.Offering {
	return &c.types[o.machine].Offerings[o.offering]
}

// find returns the pool, the type and the offering that a spec names.
func (c *Catalog) find(spec model.Spec) (*pool, offer, error) {
	p := c.pool(spec.Pool)
	if p == nil {
		return nil, offer{}, fmt.Errorf("pool: %q is unknown", spec.Pool)
	}
	machine, known := c.byName[spec.InstanceType]
	if !known {
		return nil, offer{}, fmt.Errorf("instanceType: %q is not in the catalog", spec.InstanceType)
	}
	offering := slices.IndexFunc(c.types[machine].Offerings, func(o instancetype.Offering) bool {
		return o.Zone == spec.Zone && o.CapacityType == spec.CapacityType
	})
	if offering < 0 {
		return nil, offer{}, fmt.Errorf("zone: %q is not offered in zone %q as %q", spec.InstanceType, spec.Zone, spec.CapacityType)
	}
	return p, offer{machine: int32(machine), offering: int32(offering)}, nil
}

func (c *Catalog) pool(name string) *pool {
	if i, found := slices.BinarySearchFunc(c.pools, name, func(p *pool, name string) int { return strings.Compare(p.Name, name) }); found {
		return c.pools[i]
	}
	return nil
}

// statedCapacity returns a type's capacity in a pool, whose kubelet settings decide the pod slots.
func (c *Catalog) statedCapacity(p *pool, machine int32, name corev1.ResourceName) int64 {
	amounts := c.amountsIn(p, name).capacity
	switch {
	case name == constraints.ResourceNodes:
		return 1
	case amounts == nil:
		return 0
	case name != corev1.ResourcePods:
		return amounts[machine]
	}
	pods := amounts[machine]
	if p.MaxPods > 0 {
		pods = int64(p.MaxPods)
	}
	if cores := min((c.capacity[corev1.ResourceCPU][machine]+999)/1000, 1<<30); p.PodsPerCore > 0 {
		pods = min(pods, int64(p.PodsPerCore)*cores)
	}
	return pods
}

func (c *Catalog) statedAllocatable(p *pool, machine int32, name corev1.ResourceName) int64 {
	amounts := c.amountsIn(p, name)
	if amounts.capacity == nil {
		return 0
	}
	return max(0, c.statedCapacity(p, machine, name)-amounts.capacity[machine]+amounts.allocatable[machine])
}

// Prices lists each offering that some pool allows, by its type and its price.
func (c *Catalog) Prices() iter.Seq2[*instancetype.InstanceType, float64] {
	return func(yield func(*instancetype.InstanceType, float64) bool) {
		seen := map[[2]int32]bool{}
		for _, o := range c.offers.offers {
			if key := [2]int32{o.machine, o.offering}; !seen[key] {
				if seen[key] = true; !yield(&c.types[o.machine], o.price) {
					return
				}
			}
		}
	}
}

// Specs lists what each pool can launch now, with its price. A label of the pool's own has its usual value.
func (c *Catalog) Specs() iter.Seq2[model.Spec, float64] {
	return func(yield func(model.Spec, float64) bool) {
		for _, o := range c.offers.offers {
			setup, offering := c.offers.setups[o.setup], c.offering(o)
			key := model.Offering{InstanceType: c.types[o.machine].Name, Zone: offering.Zone, CapacityType: offering.CapacityType}
			if !setup.Static && !offering.Unavailable && !yield(model.Spec{Pool: setup.Name, Offering: key, Labels: setup.chosen}, o.price) {
				return
			}
		}
	}
}
