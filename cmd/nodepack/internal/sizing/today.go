package sizing

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/report"
)

// today prices running nodes from the catalog, by their labels. Those of the control plane stay, and are in neither sum.
func today(nodes []*corev1.Node, catalog *instancetype.Catalog) *report.Today {
	nodes = lo.Reject(nodes, func(node *corev1.Node, _ int) bool { return nodelabel.IsControlPlane(node.Labels) })
	prices := cluster.NewPrices(catalog)
	t := &report.Today{Nodes: len(nodes)}
	for _, node := range nodes {
		if price, found := prices.Of(node); found {
			t.Cost += price
		} else {
			t.Unpriced = append(t.Unpriced, node.Name)
		}
	}
	// Rounding removes what adding floats has left behind.
	t.Cost = math.Round(t.Cost*1e9) / 1e9
	return t
}
