package sizing

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/input/manifest"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/report"
)

// today prices running nodes from the catalog, by their labels. Those that stay are in neither sum.
func (in *Input) today() *report.Today {
	staying := lo.KeyBy(in.Staying, func(stay manifest.Stay) string { return stay.Node })
	nodes := lo.Reject(in.Nodes, func(node *corev1.Node, _ int) bool { return lo.HasKey(staying, node.Name) })
	prices := cluster.NewPrices(in.Catalog, in.Pools...)
	t := &report.Today{Nodes: len(nodes)}
	for _, stay := range in.Staying {
		t.Staying = append(t.Staying, report.Stay(stay))
	}
	for _, node := range nodes {
		if price, found := prices.Of(node); found {
			t.Cost += price
		} else {
			t.Unpriced = append(t.Unpriced, node.Name)
		}
	}
	t.Cost = units.Money(t.Cost)
	return t
}
