package sizing

import (
	"cmp"
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/report"
)

// today prices running nodes from the catalog, by their labels.
func today(nodes []*corev1.Node, catalog *instancetype.Catalog) *report.Today {
	offerings := make(map[string][]instancetype.Offering, len(catalog.InstanceTypes))
	for _, t := range catalog.InstanceTypes {
		offerings[t.Name] = t.Offerings
	}
	t := &report.Today{Nodes: len(nodes)}
	for _, node := range nodes {
		if price, found := priceOf(node, offerings); found {
			t.Cost += price
		} else {
			t.Unpriced = append(t.Unpriced, node.Name)
		}
	}
	// Rounding removes what adding floats has left behind.
	t.Cost = math.Round(t.Cost*1e9) / 1e9
	return t
}

// priceOf takes a node with no capacity type to be on demand. In a zone that the catalog lacks, it has a price only if all zones agree.
func priceOf(node *corev1.Node, offerings map[string][]instancetype.Offering) (price float64, found bool) {
	own, err := instancetype.FromNode(node, 0)
	if err != nil {
		return 0, false
	}
	bought, agree := own.Offerings[0], true
	for _, o := range offerings[own.Name] {
		if o.CapacityType != "" && o.CapacityType != cmp.Or(bought.CapacityType, instancetype.OnDemand) {
			continue
		}
		if o.Zone == bought.Zone {
			return o.Price, true
		}
		agree = agree && (!found || o.Price == price)
		price, found = o.Price, true
	}
	return price, found && agree
}
