package compile

import (
	"cmp"

	"github.com/nodepack/nodepack/internal/bitset"
)

// A partition numbers the groups of things that no test so far tells apart, in order of first appearance.
type partition struct {
	group []int32
	count int
}

func newPartition(size int) *partition { return &partition{group: make([]int32, size), count: 1} }

// refine splits the groups by a value from -1 up to values-1.
func (p *partition) refine(values int, valueOf func(i int) int32) {
	const denseUpTo = 1 << 18
	var sparse map[int]int32
	var dense []int32
	if size := p.count * (values + 1); size <= denseUpTo {
		dense = make([]int32, size)
	} else {
		sparse = map[int]int32{}
	}
	count := int32(0)
	for i, group := range p.group {
		key := int(group)*(values+1) + int(valueOf(i)) + 1
		switch {
		case dense == nil:
			if sparse[key] == 0 {
				count++
				sparse[key] = count
			}
			p.group[i] = sparse[key] - 1
		case dense[key] == 0:
			count++
			dense[key], p.group[i] = count, count-1
		default:
			p.group[i] = dense[key] - 1
		}
	}
	p.count = cmp.Or(int(count), 1)
}

func (p *partition) refineBy(set bitset.Set) {
	if n := set.Count(); n > 0 && set.FirstMissing() < len(p.group) {
		p.refine(1, func(i int) int32 { return int32(set[i>>6]>>(i&63)&1) - 1 })
	}
}
