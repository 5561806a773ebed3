package instancetype

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
)

// A DefaultPool says how a catalog's nodes are chosen and set up where the user has no pools.
// Its fields are those of [constraints.Pool].
type DefaultPool struct {
	Name         string                    `json:"name"                   yaml:"name"`
	Requirements []constraints.Requirement `json:"requirements,omitempty" yaml:"requirements"`
	Defaults     map[string]string         `json:"defaults,omitempty"     yaml:"defaults"`
	Taints       []corev1.Taint            `json:"taints,omitempty"       yaml:"taints"`
}

// Pools returns the default pools, or else one, "default", that allows the whole catalog. Pods that move off their nodes
// keep their architecture and capacity type. A pool gives up any default that no offering meets, and a lone one any requirement too,
// so that a selection of only arm64 or only burstable types can still be bought from.
func (c *Catalog) Pools() []constraints.Pool {
	stated := cloneDefaultPools(c.DefaultPools)
	if len(stated) == 0 {
		stated = []DefaultPool{{Name: "default"}}
	}
	var pools []constraints.Pool
	for _, p := range stated {
		if len(stated) == 1 {
			p.Requirements = slices.DeleteFunc(p.Requirements, c.nothingMeets)
		}
		maps.DeleteFunc(p.Defaults, func(key, value string) bool {
			return c.nothingMeets(constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
		})
		pools = append(pools, constraints.Pool{
			Name: p.Name, Requirements: p.Requirements, Defaults: p.Defaults, Taints: p.Taints,
			Keeps: []string{corev1.LabelArchStable, constraints.LabelCapacityType},
		})
	}
	return pools
}

func (c *Catalog) nothingMeets(r constraints.Requirement) bool {
	for i := range c.InstanceTypes {
		t := &c.InstanceTypes[i]
		for j := range t.Offerings {
			if value, present := t.nodeLabels(&t.Offerings[j])[r.Key]; r.Matches(value, present) {
				return false
			}
		}
	}
	return true
}

func cloneDefaultPools(pools []DefaultPool) []DefaultPool {
	pools = slices.Clone(pools)
	for i := range pools {
		p := &pools[i]
		p.Requirements, p.Defaults, p.Taints = slices.Clone(p.Requirements), maps.Clone(p.Defaults), slices.Clone(p.Taints)
		for r := range p.Requirements {
			p.Requirements[r].Values = slices.Clone(p.Requirements[r].Values)
		}
	}
	return pools
}

// validate checks what [Catalog.Pools] relies on. The packer checks the rest, as for any pool.
func (p *DefaultPool) validate() error {
	if p.Name == "" {
		return errors.New("name: is empty")
	}
	for i, r := range p.Requirements {
		if err := r.Validate(); err != nil {
			return fmt.Errorf("requirements[%d].%w", i, err)
		}
	}
	return nil
}
