package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// Pools say which pool a node is in.
type Pools struct {
	byName map[string]*constraints.Pool
	// withMembers stand by falling weight, and then by name.
	withMembers []*constraints.Pool
}

// NewPools indexes pools.
func NewPools(pools []constraints.Pool) Pools {
	p := Pools{byName: make(map[string]*constraints.Pool, len(pools))}
	for i := range pools {
		if p.byName[pools[i].Name] = &pools[i]; len(pools[i].Members) > 0 {
			p.withMembers = append(p.withMembers, &pools[i])
		}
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

// TypeName returns the instance type that a node's labels name, or "".
func TypeName(node *corev1.Node) string {
	return cmp.Or(node.Labels[corev1.LabelInstanceTypeStable], node.Labels[corev1.LabelInstanceType])
}
