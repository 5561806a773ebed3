package cluster

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// Pools say which pool a node is in.
type Pools struct {
	byName map[string]*constraints.Pool
	// withMembers stand by falling weight, and then by name.
	withMembers []*constraints.Pool
	// standIn is the pool "default", if all others are node groups.
	standIn *constraints.Pool
}

// NewPools indexes pools.
func NewPools(pools []constraints.Pool) Pools {
	p := Pools{byName: make(map[string]*constraints.Pool, len(pools))}
	for i := range pools {
		if p.byName[pools[i].Name] = &pools[i]; len(pools[i].Members) > 0 {
			p.withMembers = append(p.withMembers, &pools[i])
		}
	}
	if own := p.byName["default"]; own != nil && !own.NodeGroup && lo.CountBy(pools, func(pool constraints.Pool) bool { return !pool.NodeGroup }) == 1 {
		p.standIn = own
	}
	slices.SortFunc(p.withMembers, func(a, b *constraints.Pool) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(a.Name, b.Name))
	})
	return p
}

// Of returns the pool that the node's label names, or else the heaviest whose members pick it, or nil.
func (p Pools) Of(node *corev1.Node) *constraints.Pool {
	if name, labelled := node.Labels[constraints.LabelPool]; labelled {
		return p.byName[name]
	}
	for _, pool := range p.withMembers {
		if Matches(node.Name, node.Labels, pool.Members) {
			return pool
		}
	}
	return nil
}

// Matches reports whether a node passes all the requirements, which may use old names of labels.
func Matches(name string, labels map[string]string, requirements []constraints.Requirement) bool {
	return !slices.ContainsFunc(requirements, func(r constraints.Requirement) bool {
		value, present := labels[nodelabel.Original(r.Key)]
		if !present {
			value, present = labels[r.Key]
		}
		if !present && r.Key == corev1.LabelHostname {
			value, present = name, true
		}
		return !r.Matches(value, present)
	})
}

// Mentions reports whether a pool has its own say on a label.
func Mentions(pool *constraints.Pool, key string) bool {
	_, sets := pool.Labels[key]
	return sets || slices.Contains(offeringKeys, key) ||
		slices.ContainsFunc(pool.Requirements, func(r constraints.Requirement) bool { return nodelabel.Original(r.Key) == key })
}

// offeringKeys are those that every pool gives a value.
var offeringKeys = []string{
	corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone, corev1.LabelOSStable, constraints.LabelCapacityType, constraints.LabelPool,
}
