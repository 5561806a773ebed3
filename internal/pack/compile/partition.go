package compile

import "github.com/nodepack/nodepack/internal/model/bitset"

// A partition numbers the groups of things that no test so far tells apart. A test costs only as much as the things that pass it.
type partition struct {
	group []int32
	// count is above every group's number. Some numbers may be unused until renumber is called.
	count int
	// first holds the first member of each group, after renumber.
	first []int
}

func newPartition(size int) *partition { return &partition{group: make([]int32, size), count: 1} }

// refine takes the members of a set out of their groups, and splits them by a value from 0 up to values-1.
func (p *partition) refine(members bitset.Set, values int, valueOf func(i int) int32) {
	const denseUpTo = 1 << 16
	var dense []int32
	sparse := map[int]*int32{}
	if size := p.count * values; size <= denseUpTo {
		dense = make([]int32, size)
	}
	for i := range members.All() {
		if i >= len(p.group) {
			break
		}
		var next *int32
		if key := int(p.group[i])*values + int(valueOf(i)); dense != nil {
			next = &dense[key]
		} else if next = sparse[key]; next == nil {
			next = new(int32)
			sparse[key] = next
		}
		if *next == 0 {
			*next = int32(p.count)
			p.count++
		}
		p.group[i] = *next
	}
}

func (p *partition) refineBy(set bitset.Set) {
	if set.FirstMissing() < len(p.group) {
		p.refine(set, 1, func(int) int32 { return 0 })
	}
}

// renumber numbers the groups in order of first appearance.
func (p *partition) renumber() {
	numbers := make([]int32, p.count)
	for i, group := range p.group {
		if numbers[group] == 0 {
			p.first = append(p.first, i)
			numbers[group] = int32(len(p.first))
		}
		p.group[i] = numbers[group] - 1
	}
	p.count = max(1, len(p.first))
}
