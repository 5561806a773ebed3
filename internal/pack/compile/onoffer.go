package compile

import (
	"iter"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
)

// OnOffer yields the price and allocatable of each type that a pool can buy, at its cheapest offering that passes the test.
func (c *Catalog) OnOffer(pool string, test func(*instancetype.InstanceType, *instancetype.Offering) bool) iter.Seq2[float64, corev1.ResourceList] {
	return func(yield func(float64, corev1.ResourceList) bool) {
		seen := make([]bool, len(c.types))
		for _, o := range c.offers.offers {
			p := c.offers.setups[o.setup].pool
			if seen[o.machine] || p.Name != pool || c.offering(o).Unavailable || !test(&c.types[o.machine], c.offering(o)) {
				continue
			}
			seen[o.machine] = true
			if _, allocatable := c.resourcesOf(p, o.machine, 1); !yield(o.price, allocatable) {
				return
			}
		}
	}
}
