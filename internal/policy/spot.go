package policy

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// OftenInterrupted lists the offerings to do without where that costs little.
func OftenInterrupted(catalog *instancetype.Catalog) (offerings []model.Offering) {
	for i := range catalog.InstanceTypes {
		t := &catalog.InstanceTypes[i]
		for j := range t.Offerings {
			if o := &t.Offerings[j]; o.InterruptionRate >= highInterruptionRate {
				offerings = append(offerings, model.Offering{InstanceType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType})
			}
		}
	}
	return offerings
}

// A Market is the spot nodes that a cloud takes back together: the sizes of one family, which share their hardware, in one zone.
type Market struct {
	// Key is the label that names the Family. A type that has none is a family by itself.
	Key, Family, Zone string
}

// familyKeys has Azure's series, since its families are as broad as "D".
var familyKeys = []string{nodelabel.AWS.FamilyKey(), nodelabel.GCP.FamilyKey(), "karpenter.azure.com/sku-series"}

// Labels returns those that the market's nodes have.
func (m Market) Labels() map[string]string {
	labels := map[string]string{m.Key: m.Family, corev1.LabelTopologyZone: m.Zone, constraints.LabelCapacityType: instancetype.Spot}
	return lo.OmitByValues(labels, []string{""})
}

// Markets sums a cluster's millicores by market.
type Markets struct {
	spot  map[Market]int64
	total int64
}

// Add counts nodes of a type, which is passed over if it is nil.
func (m *Markets) Add(t *instancetype.InstanceType, zone, capacityType string, nodes int) {
	if t == nil {
		return
	}
	size := t.Capacity.Cpu().MilliValue() * int64(nodes)
	if m.total += size; capacityType != instancetype.Spot {
		return
	}
	market := Market{corev1.LabelInstanceTypeStable, t.Name, zone}
	if key, found := lo.Find(familyKeys, func(key string) bool { return t.Labels[key] != "" }); found {
		market.Key, market.Family = key, t.Labels[key]
	}
	if m.spot == nil {
		m.spot = map[Market]int64{}
	}
	m.spot[market] += size
}

// Most returns the millicores that one market should have at most.
func (m *Markets) Most() int64 { return max(m.total/marketParts, min(m.total/2, smallMarket)) }

// In returns a market's millicores.
func (m *Markets) In(market Market) int64 { return m.spot[market] }

// Crowded lists the markets that have more than that, in order.
func (m *Markets) Crowded() []Market {
	crowded := lo.Filter(lo.Keys(m.spot), func(market Market, _ int) bool { return m.spot[market] > m.Most() })
	slices.SortFunc(crowded, func(a, b Market) int { return cmp.Or(cmp.Compare(a.Family, b.Family), cmp.Compare(a.Zone, b.Zone)) })
	return crowded
}

// Excess returns the share of the cluster by which they do.
func (m *Markets) Excess() float64 {
	return float64(lo.SumBy(m.Crowded(), func(market Market) int64 { return m.spot[market] - m.Most() })) / float64(max(1, m.total))
}
