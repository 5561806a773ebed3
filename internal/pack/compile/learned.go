package compile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// This file applies what running nodes show to new ones. Otherwise a pod that just fits the catalog's figure
// would have one useless node after another bought for it.

// LearnFrom returns the catalog as the snapshot's nodes and pods correct it.
// A catalog learns only once, so that its lessons outlast the nodes that a search takes away.
func (c *Catalog) LearnFrom(snapshot *cluster.Snapshot) *Catalog {
	if c.lessons != nil {
		return c
	}
	return c.Knowing(snapshot.Learn(cluster.Supply{Pools: c.membership, Type: c.Type, HasLabel: func(key string) bool { return c.keys().Has(key) }}))
}

// Lessons returns what the catalog has learned.
func (c *Catalog) Lessons() *cluster.Lessons { return c.lessons }

// Knowing returns the catalog with another's lessons.
func (c *Catalog) Knowing(lessons *cluster.Lessons) *Catalog {
	learned := *c
	learned.lessons = lessons
	return &learned
}

// lessonsOf returns nil for a pool that is nil, or has no node.
func (c *Catalog) lessonsOf(p *pool) *cluster.PoolLessons {
	if c.lessons == nil || p == nil {
		return nil
	}
	return c.lessons.Pools[p.Name]
}

// corrected returns what running nodes show of a type's resource, if that is to be believed over what is stated.
func (c *Catalog) corrected(p *pool, machine int32, name corev1.ResourceName) (seen cluster.Seen[int64], believed bool) {
	lessons := c.lessonsOf(p)
	if lessons == nil {
		return seen, false
	}
	typeName := c.types[machine].Name
	if seen, believed = lessons.Sizes[typeName][name]; !believed {
		seen.On, believed = lessons.Replaced[name]
	}
	if !believed {
		return seen, false
	}
	// The pool may have been changed since its running nodes were made.
	_, setsCapacity := p.Sizes[typeName].Capacity[name]
	_, setsOverhead := p.Sizes[typeName].Overhead[name]
	switch stated := c.statedAllocatable(p, machine, name); {
	case name == corev1.ResourceCPU || name == corev1.ResourceMemory:
		mayRise := !setsCapacity && !setsOverhead && seen.Value <= c.statedCapacity(p, machine, name)
		return seen, seen.Value < stated || seen.Value > stated && mayRise
	case setsCapacity, name == corev1.ResourcePods && (p.MaxPods > 0 || p.PodsPerCore > 0):
		return seen, false
	default:
		return seen, seen.Value != stated
	}
}

// capacityOf returns what a new node is charged to limits.
func (c *Catalog) capacityOf(p *pool, machine int32, name corev1.ResourceName) int64 {
	stated := c.statedCapacity(p, machine, name)
	switch seen, believed := c.corrected(p, machine, name); {
	case !believed:
		return stated
	case cluster.IsKubeletResource(name):
		return max(stated, seen.Value)
	default:
		return seen.Value
	}
}

// allocatableOf returns what a new node has for pods.
func (c *Catalog) allocatableOf(p *pool, machine int32, name corev1.ResourceName) int64 {
	if seen, believed := c.corrected(p, machine, name); believed {
		return seen.Value
	}
	return c.statedAllocatable(p, machine, name)
}

// correctedTypes returns those that have run in some pool, and so may differ from the catalog. It is nil if none has.
func (c *Catalog) correctedTypes() (types bitset.Set) {
	for _, lessons := range c.lessons.Pools {
		if len(lessons.Replaced) > 0 {
			return bitset.Full(len(c.types))
		}
		for name := range lessons.Sizes {
			if types == nil {
				types = bitset.New(len(c.types))
			}
			types.Add(c.byName[name])
		}
	}
	return types
}

// learnedColumn returns the offers' values of a label, with those that running nodes show. It is nil if they show none.
func (t *targets) learnedColumn(key string) *column {
	if col, known := t.learned[key]; known {
		return col
	}
	t.learned[key] = nil
	lessons := lo.Map(t.table.setups, func(s setup, _ int) cluster.LabelLesson { return lo.FromPtr(t.catalog.lessonsOf(s.pool)).Labels[key] })
	if !slices.ContainsFunc(lessons, func(l cluster.LabelLesson) bool { return l.Values != nil }) {
		return nil
	}
	stated, col, facts := t.table.column(key), newColumn(t.offerCount()), map[string]string{}
	for i, o := range t.table.offers {
		value, offering := stated.value(i), t.table.offeringOf(i)
		facts[corev1.LabelInstanceTypeStable] = t.table.typeOf(i).Name
		facts[corev1.LabelTopologyZone], facts[constraints.LabelCapacityType] = offering.Zone, offering.CapacityType
		if seen, known := lessons[o.setup].Values[lessons[o.setup].Scope.Of(facts)]; known {
			value = seen.Value
		}
		col.ids[i] = col.intern(value)
	}
	t.learned[key] = col
	return col
}

// Learned says in sentences what the running nodes and pods have changed: for the nodes of a spec or, without one, for any.
func (c *Compiled) Learned(spec *model.Spec) (sentences []string) {
	r := c.market.request
	for _, p := range r.catalog.pools {
		if spec == nil || spec.Pool == p.Name {
			sentences = append(sentences, c.learnedOf(p, spec)...)
		}
	}
	for _, d := range r.daemons {
		if d.grownBy != "" {
			sentences = append(sentences, fmt.Sprintf("DaemonSet %s takes more than its template says, as pod %s does", d.name, d.grownBy))
		}
	}
	return sentences
}

// learnedOf leaves out the labels and the resources that no rule has read.
func (c *Compiled) learnedOf(p *pool, spec *model.Spec) (sentences []string) {
	r := c.market.request
	lessons := r.catalog.lessonsOf(p)
	if lessons == nil {
		return nil
	}
	say := func(node, format string, args ...any) {
		sentences = append(sentences, fmt.Sprintf("in pool %s, a new %s, as node %s does", p.Name, fmt.Sprintf(format, args...), node))
	}
	for _, typeName := range slices.Sorted(maps.Keys(lessons.Sizes)) {
		machine := int32(r.catalog.byName[typeName])
		for _, dim := range r.dims {
			if seen, believed := r.catalog.corrected(p, machine, dim.resource); believed && (spec == nil || spec.InstanceType == typeName) {
				stated := r.catalog.statedAllocatable(p, machine, dim.resource)
				say(seen.On, "%s has %s in place of %s", typeName, describeAmount(dim.resource, seen.Value), describeAmount(dim.resource, stated))
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(lessons.Labels)) {
		values := lessons.Labels[key].Values
		for _, scope := range slices.Sorted(maps.Keys(values)) {
			applies := spec == nil || slices.Contains([]string{"", spec.InstanceType, spec.Zone, spec.CapacityType}, scope)
			if applies && c.market.targets.learned[key] != nil {
				say(values[scope].On, "%s has the label %s=%s", strings.TrimSpace(scope+" node"), key, values[scope].Value)
			}
		}
	}
	for _, static := range lessons.StaticPods {
		say(static.On, "node runs the static pod %s", cluster.Key(static.Value))
	}
	return sentences
}
