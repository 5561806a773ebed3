package cluster

import (
	"cmp"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// OfferingOf returns what a node's labels say of how it was bought.
func OfferingOf(labels map[string]string) model.Offering {
	return model.Offering{InstanceType: nodelabel.Type(labels), Zone: nodelabel.Zone(labels), CapacityType: nodelabel.CapacityType(labels)}
}

// Prices hold a catalog's offerings by instance type.
type Prices struct {
	types map[string]*instancetype.InstanceType
	pools Pools
}

// NewPrices indexes a catalog. A pool that names its own system takes the catalog's prices for it.
func NewPrices(catalog *instancetype.Catalog, pools ...constraints.Pool) Prices {
	p := Prices{types: make(map[string]*instancetype.InstanceType, len(catalog.InstanceTypes)), pools: NewPools(pools)}
	for i := range catalog.InstanceTypes {
		p.types[catalog.InstanceTypes[i].Name] = &catalog.InstanceTypes[i]
	}
	return p
}

// Type returns nil for a name that the catalog lacks.
func (p Prices) Type(name string) *instancetype.InstanceType { return p.types[name] }

// LacksSystem reports whether the catalog has the node's type only with another system, and so without its licence.
func (p Prices) LacksSystem(node *corev1.Node) bool {
	t, system := p.types[nodelabel.Type(node.Labels)], nodelabel.OS(node.Labels)
	return t != nil && system != nodelabel.OS(t.Labels) && system != lo.FromPtr(p.pools.Of(node)).OS
}

// Of returns a node's hourly price. It knows each cloud's label for spot, and takes a node that has none to be on demand.
// A node in a zone that the catalog lacks has a price only if all the catalog's zones agree on it.
func (p Prices) Of(node *corev1.Node) (price float64, found bool) {
	bought := OfferingOf(node.Labels)
	t := p.types[cmp.Or(bought.InstanceType, node.Name)]
	if t == nil || p.LacksSystem(node) || nodelabel.IsVirtual(node) {
		return 0, false
	}
	agree := true
	for _, o := range t.Offerings {
		if o.CapacityType != "" && o.CapacityType != cmp.Or(bought.CapacityType, instancetype.OnDemand) {
			continue
		}
		if o.Zone == bought.Zone {
			return o.Price, true
		}
		agree = agree && (!found || o.Price == price)
		price, found = o.Price, true
	}
	if !agree {
		return 0, false
	}
	return price, found
}
