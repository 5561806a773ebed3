package cluster

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
)

// Prices hold a catalog's offerings by instance type.
type Prices map[string][]instancetype.Offering

// NewPrices indexes a catalog.
func NewPrices(catalog *instancetype.Catalog) Prices {
	p := make(Prices, len(catalog.InstanceTypes))
	for _, t := range catalog.InstanceTypes {
		p[t.Name] = t.Offerings
	}
	return p
}

// Of returns a node's hourly price. It knows each cloud's label for spot, and takes a node that has none to be on demand.
// A node in a zone that the catalog lacks has a price only if all the catalog's zones agree on it.
func (p Prices) Of(node *corev1.Node) (price float64, found bool) {
	own, err := instancetype.FromNode(node, 0)
	if err != nil {
		return 0, false
	}
	bought, agree := own.Offerings[0], true
	for _, o := range p[own.Name] {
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
