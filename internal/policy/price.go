package policy

import (
	"iter"
	"slices"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// freePrice is what a core-hour that costs nothing is taken to cost.
const freePrice = 1e-6

func sizeOf(t *instancetype.InstanceType) float64 {
	room := LoadOf(t.Capacity)
	room.Pods = 0
	return room.Size()
}

// CorePrice returns what the middling offering asks for a core-hour, or the like in memory and devices. Free ones count only if all are.
func CorePrice(offerings iter.Seq2[*instancetype.InstanceType, float64]) float64 {
	var prices []float64
	var last *instancetype.InstanceType
	var size float64
	for t, price := range offerings {
		if t != last {
			last, size = t, sizeOf(t)
		}
		if size > 0 && price > freePrice*size {
			prices = append(prices, price/size)
		}
	}
	if len(prices) == 0 {
		return freePrice
	}
	slices.Sort(prices)
	return prices[len(prices)/2]
}

// PricedBySize returns the catalog in which free offerings cost a little, by their size. Otherwise no node would be worth removing.
func PricedBySize(catalog *instancetype.Catalog) *instancetype.Catalog {
	return cluster.Edited(catalog, func(t *instancetype.InstanceType) {
		for i, o := range t.Offerings {
			if o.Price == 0 {
				t.Offerings[i].Price = freePrice * sizeOf(t)
			}
		}
	})
}
