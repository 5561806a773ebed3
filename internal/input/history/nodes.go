package history

import (
	"cmp"
	"math"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/manifest"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

const (
	// interval is as long as one of the simulator's report.
	interval = 5 * 60
	// boot is how long an instance is taken to be paid for before it has a Node, as in the simulator.
	boot = 60
)

// Spend is what nodes cost in an interval, and the part of that which is on demand.
type Spend struct {
	Cost     float64 `json:"cost"`
	OnDemand float64 `json:"onDemand"`
}

// priceNodes sums what the nodes cost at the catalog's prices. Those that the dump says must stay are in neither sum.
func (b *builder) priceNodes() {
	created := b.all(nodeCreated)
	if len(created) == 0 {
		return
	}
	known := lo.SliceToMap(b.dump.Nodes, func(node *corev1.Node) (string, map[string]string) { return node.Name, node.Labels })
	for _, s := range b.all(nodeLabels) {
		told := lo.SliceToMap(priceLabels, func(key string) (string, string) { return key, s.labels[metricLabel(key)] })
		known[s.labels["node"]] = lo.Assign(lo.OmitByValues(told, []string{""}), known[s.labels["node"]])
	}
	staying := lo.KeyBy(b.dump.Staying, func(stay manifest.Stay) string { return stay.Node })
	prices, total := cluster.NewPrices(b.dump.Catalog, b.dump.Pools...), 0.0
	b.Spend = make([]Spend, (b.until()-b.from()+interval-1)/interval)
	for _, s := range created {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.labels["node"], Labels: known[s.labels["node"]]}}
		price, priced := prices.Of(node)
		if lo.HasKey(staying, node.Name) {
			continue
		}
		if !priced {
			b.note("The real cost lacks %d node(s) with no price or no known type (see the allowlist in --queries)", node.Name)
			continue
		}
		// A cloud may give a name to one node after another.
		for _, life := range lo.PartitionBy(s.samples, func(next sample) float64 { return next.value }) {
			for at, end := max(int64(life[0].value)-boot, b.from()), b.endOf(&series{samples: life}); at < end; {
				i := (at - b.from()) / interval
				next := min(end, b.from()+(i+1)*interval)
				cost := price * float64(next-at) / 3600
				b.Spend[i].Cost, total, at = b.Spend[i].Cost+cost, total+cost, next
				if cmp.Or(nodelabel.CapacityType(node.Labels), instancetype.OnDemand) == instancetype.OnDemand {
					b.Spend[i].OnDemand += cost
				}
			}
		}
	}
	if total > 0 {
		b.Cost = new(math.Round(total*1e6) / 1e6)
	} else {
		b.Spend = nil
	}
}
