package solver

import (
	"math"
	"slices"
)

// A node is a shape with loads on it. Equal nodes share their slices, so a node is replaced and never changed.
type node struct {
	shape int
	loads []load
	used  []int64
}

// A bin is the one node being worked on. It keeps sizes and per-node caps.
type bin struct {
	m     *model
	shape int
	free  []int64
	loads []load
	// fixed is the number of leading loads that stay as they are.
	fixed         int
	count, owners []int32
	// lenient marks the spread counters that a census judges in the bin's place.
	lenient []bool
}

func newBin(m *model) *bin {
	counters := len(m.Counters)
	return &bin{m: m, shape: -1, free: make([]int64, m.dims), count: make([]int32, counters), owners: make([]int32, counters)}
}

// open empties the bin and gives it a shape.
func (b *bin) open(shape int) {
	for _, l := range b.loads {
		for _, t := range l.item.touches {
			b.count[t.counter], b.owners[t.counter] = 0, 0
		}
	}
	if b.shape >= 0 {
		for _, resident := range b.m.Shapes[b.shape].Residents {
			b.count[resident.Of] = 0
		}
	}
	b.shape, b.loads, b.fixed = shape, b.loads[:0], 0
	copy(b.free, b.m.Shapes[shape].Room)
	for _, resident := range b.m.Shapes[shape].Residents {
		b.count[resident.Of] = int32(resident.N)
	}
}

// resume opens a node with its loads, unchecked.
func (b *bin) resume(n *node) {
	b.open(n.shape)
	b.loads = append(b.loads, n.loads...)
	for _, l := range n.loads {
		b.account(l.item, l.n)
	}
}

// takes opens a shape and reports whether all the loads fit.
func (b *bin) takes(shape int, loads []load) bool {
	b.open(shape)
	for _, l := range loads {
		if !l.item.allowed.Has(shape) || b.room(l.item) < l.n {
			return false
		}
		b.loads = append(b.loads, l)
		b.account(l.item, l.n)
	}
	return true
}

// room returns how many more copies of the item fit.
func (b *bin) room(it *item) int { return b.underCaps(it, b.sizeRoom(it), false) }

// roomBesideSpread is room without the spread rules, which may yet be read leniently.
func (b *bin) roomBesideSpread(it *item) int { return b.underCaps(it, b.sizeRoom(it), true) }

func (b *bin) sizeRoom(it *item) int {
	most := int64(math.MaxInt32)
	for r, amount := range it.size {
		free := b.free[r]
		for _, share := range it.shares {
			if share.Dim == r && b.count[share.Counter] == 0 {
				free -= share.Amount
			}
		}
		if amount > free {
			return 0
		}
		if amount > 0 {
			most = min(most, free/amount)
		}
	}
	return int(most)
}

func (b *bin) underCaps(it *item, most int, besideSpread bool) int {
	for _, t := range it.touches {
		if !t.owns && b.owners[t.counter] == 0 || isLenient(b.lenient, t.counter) ||
			besideSpread && b.m.Counters[t.counter].Rule == Spread {
			continue
		}
		spare := t.max - int(b.count[t.counter])
		if spare < t.adds {
			return 0
		}
		if t.adds > 0 {
			most = min(most, spare/t.adds)
		}
	}
	return most
}

func (b *bin) add(it *item, n int) {
	b.account(it, n)
	for i := b.fixed; i < len(b.loads); i++ {
		if b.loads[i].item == it {
			b.loads[i].n += n
			return
		}
	}
	b.loads = append(b.loads, load{it, n})
}

// remove takes n copies from the i-th load. If none are left, the last load takes its place.
func (b *bin) remove(i, n int) {
	b.account(b.loads[i].item, -n)
	if b.loads[i].n -= n; b.loads[i].n == 0 {
		last := len(b.loads) - 1
		b.loads[i] = b.loads[last]
		b.loads = b.loads[:last]
	}
}

// account adds n copies, or removes them, without listing them.
func (b *bin) account(it *item, n int) {
	for r, amount := range it.size {
		b.free[r] -= amount * int64(n)
	}
	for _, share := range it.shares {
		if b.count[share.Counter] == 0 {
			b.free[share.Dim] -= share.Amount
		}
	}
	for _, t := range it.touches {
		b.count[t.counter] += int32(t.adds * n)
		if t.owns {
			b.owners[t.counter] += int32(n)
		}
	}
	for _, share := range it.shares {
		if b.count[share.Counter] == 0 {
			b.free[share.Dim] += share.Amount
		}
	}
}

func (b *bin) used(into []int64) []int64 {
	into = into[:0]
	for r, room := range b.m.Shapes[b.shape].Room {
		into = append(into, room-b.free[r])
	}
	return into
}

func (b *bin) node() node {
	return node{shape: b.shape, loads: slices.Clone(b.loads), used: b.used(make([]int64, 0, len(b.free)))}
}

// nodeOf returns a node of the shape with the loads, unchecked.
func (b *bin) nodeOf(shape int, loads []load) node {
	b.resume(&node{shape: shape, loads: loads})
	return b.node()
}
