// Package nodeprice finds what a running node costs, by its labels.
package nodeprice

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
)

// A List holds a catalog's offerings by instance type.
type List map[string][]instancetype.Offering

// NewList indexes a catalog.
func NewList(catalog *instancetype.Catalog) List {
	l := make(List, len(catalog.InstanceTypes))
	for _, t := range catalog.InstanceTypes {
		l[t.Name] = t.Offerings
	}
	return l
}

// Of returns a node's hourly price. It knows each cloud's label for spot, and takes a node that has none to be on demand.
// A node in a zone that the catalog lacks has a price only if all the catalog's zones agree on it.
func (l List) Of(node *corev1.Node) (price float64, found bool) {
	own, err := instancetype.FromNode(node, 0)
	if err != nil {
		return 0, false
	}
	bought, agree := own.Offerings[0], true
	for _, o := range l[own.Name] {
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
