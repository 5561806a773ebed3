package compile

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// This file limits the CPUs of groups of new nodes, for the shares.

// A Cap limits the CPUs of the new nodes that have certain labels.
type Cap struct {
	// Labels must all match. An empty value matches any.
	Labels   map[string]string
	MilliCPU int64
	// PerNode caps each node alone. That binds the chosen type only, so that larger ones still count as options.
	PerNode bool
}

// addCaps adds a limit for each cap on a sum, and notes the offers that the others rule out.
func (ls *limits) addCaps(t *targets, caps []Cap) {
	for _, c := range caps {
		offers := t.all.Clone()
		for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
			if value := c.Labels[key]; value == "" {
				offers.Keep(t.having(nodelabel.Original(key)))
			} else {
				offers.Keep(t.matching(equals(nodelabel.Original(key), value)))
			}
		}
		if c.PerNode {
			large := bitset.Of(t.size, func(i int) bool { return i < t.offerCount() && t.table.milliCPU(i) > c.MilliCPU })
			ls.oversized = append(ls.oversized, offers.Keep(large))
			continue
		}
		ls.list = append(ls.list, limit{owner: "the largest share", resource: corev1.ResourceCPU, amount: c.MilliCPU, offers: offers})
		ls.headroom = append(ls.headroom, c.MilliCPU)
	}
}

func (ls *limits) isOversized(offer int) bool {
	return slices.ContainsFunc(ls.oversized, func(offers bitset.Set) bool { return offers.Has(offer) })
}

func (t *table) milliCPU(offer int) int64 {
	return t.catalog.capacity[corev1.ResourceCPU][t.offers[offer].machine]
}

// An OfferGroup is the available offers with equal values of some labels.
type OfferGroup struct {
	Values []string
	// Smallest is the millicores of its smallest node.
	Smallest int64
	// price is the lowest for a millicore.
	price float64
}

// OfferGroups returns the groups that the labels make of the available offers, those with the cheapest CPUs first.
// It also reports whether they are all that can be bought: not so if an offer lacks a label, or its pool leaves the value open.
func (c *Catalog) OfferGroups(keys []string, unavailable []model.Offering) (groups []OfferGroup, complete bool) {
	columns := lo.Map(keys, func(key string, _ int) *column { return c.offers.column(c.keyInCatalog(key)) })
	complete = !slices.ContainsFunc(c.pools, func(p *pool) bool {
		return slices.ContainsFunc(p.own, func(l ownLabel) bool { return l.open() && slices.Contains(keys, l.key) })
	})
	index := map[string]int{}
	for offer := range newTargets(c, c.offers, nil, unavailable).available.All() {
		values := lo.Map(columns, func(col *column, _ int) string { return col.value(offer) })
		if slices.Contains(values, noLabel) {
			complete = false
			continue
		}
		i := numberOf(index, appendStrings(nil, values...))
		if i == len(groups) {
			groups = append(groups, OfferGroup{Values: values, Smallest: math.MaxInt64, price: math.Inf(1)})
		}
		size := c.offers.milliCPU(offer)
		groups[i].Smallest = min(groups[i].Smallest, size)
		groups[i].price = min(groups[i].price, c.offers.offers[offer].price/float64(max(size, 1)))
	}
	slices.SortFunc(groups, func(a, b OfferGroup) int {
		return cmp.Or(cmp.Compare(a.price, b.price), slices.Compare(a.Values, b.Values))
	})
	return groups, complete
}

// Offers reports whether a new node could have a label.
func (c *Catalog) Offers(key string) bool {
	return len(c.offers.column(c.keyInCatalog(key)).values) > 0
}
