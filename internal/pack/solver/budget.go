package solver

import (
	"slices"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// A budget is what is left of each limit.
type budget []int64

func (b budget) affords(shape *Shape) bool {
	for _, charge := range shape.Charges {
		if charge.Amount > b[charge.Limit] {
			return false
		}
	}
	return true
}

// spend buys n nodes, or gives them back if n is negative.
func (b budget) spend(shape *Shape, n int) {
	for _, charge := range shape.Charges {
		b[charge.Limit] -= charge.Amount * int64(n)
	}
}

// budgetAfter returns the headroom that the nodes leave.
func (p *Problem) budgetAfter(nodes []node) budget {
	b := budget(slices.Clone(p.Headroom))
	for i := range nodes {
		b.spend(&p.Shapes[nodes[i].shape], 1)
	}
	return b
}

// affordable returns the offers of which one more can be bought.
func (m *model) affordable(b budget) bitset.Set {
	set := m.offers.Clone()
	for s := range m.limited.All() {
		if !b.affords(&m.Shapes[s]) {
			set.Remove(s)
		}
	}
	return set
}
