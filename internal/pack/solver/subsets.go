package solver

import (
	"math"
	"slices"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// subsets indexes every way to take some pods from each class, and knows the cheapest way to pack each
// if only sizes and per-node caps counted: dynamic programming over subsets, as in Held and Karp (1962).
type subsets struct {
	m    *model
	pods []load
	// stride is each class's place value in a subset's index.
	stride []int
	all    int
	// holders are the shapes that can take a subset on one node.
	holders []bitset.Set
	// alone is the least outlay for a subset on one node, bought on one new node, and packed on any number.
	alone, bought, packed []outlay
	counts                []int
}

type outlay struct {
	cost  float64
	nodes int
}

func (a outlay) plus(b outlay) outlay { return outlay{a.cost + b.cost, a.nodes + b.nodes} }

func (a outlay) less(b outlay) bool {
	if a.cost < b.cost*(1-costTolerance) {
		return true
	}
	return a.nodes < b.nodes && a.cost <= b.cost*(1+costTolerance)
}

// newSubsets returns nil if the pods are too many.
func newSubsets(m *model, pods []load, lenient []bool) *subsets {
	t := &subsets{m: m, pods: pods, counts: make([]int, len(pods))}
	size, pairs, usable := 1, 1, bitset.New(len(m.Shapes))
	for _, l := range pods {
		t.stride = append(t.stride, size)
		size, pairs = size*(l.n+1), pairs*(l.n+1)*(l.n+2)/2
		if usable.Merge(l.item.allowed); pairs > maxSubsetPairs {
			return nil
		}
	}
	if size*max(usable.Count(), len(usable)) > maxSubsetShapes {
		return nil
	}
	t.all = size - 1
	t.findHolders(usable, lenient)
	existing := usable.Drop(m.offers)
	if existing.Count()*pairs > maxSubsetPairs {
		// Taking existing nodes as any number of free ones is weaker, but still a bound.
		t.packOn(t.alone)
		return t
	}
	t.packOn(t.bought)
	for s := range existing.All() {
		t.addExisting(s)
	}
	return t
}

func (t *subsets) packOn(single []outlay) {
	t.packed = make([]outlay, t.all+1)
	for set := 1; set <= t.all; set++ {
		best := outlay{cost: math.Inf(1)}
		t.eachBlock(set, func(block int) {
			if o := single[block].plus(t.packed[set-block]); o.less(best) {
				best = o
			}
		})
		t.packed[set] = best
	}
}

// addExisting lets each set put one block on an existing node.
func (t *subsets) addExisting(shape int) {
	for set := t.all; set > 0; set-- {
		for class := range t.pods {
			t.counts[class] = t.count(set, class)
		}
		t.growBlock(0, 0, func(block int) {
			if t.holders[block].Has(shape) && t.packed[set-block].less(t.packed[set]) {
				t.packed[set] = t.packed[set-block]
			}
		})
	}
}

func (t *subsets) count(set, class int) int { return set / t.stride[class] % (t.pods[class].n + 1) }

// first returns the first class that a set has.
func (t *subsets) first(set int) int {
	class := 0
	for t.count(set, class) == 0 {
		class++
	}
	return class
}

func (t *subsets) loads(set int, into []load) []load {
	into = into[:0]
	for class, l := range t.pods {
		if n := t.count(set, class); n > 0 {
			into = append(into, load{l.item, n})
		}
	}
	return into
}

func (t *subsets) findHolders(usable bitset.Set, lenient []bool) {
	m, b, words := t.m, newBin(t.m), len(usable)
	b.lenient = lenient
	t.holders, t.alone = make([]bitset.Set, t.all+1), make([]outlay, t.all+1)
	t.bought = slices.Repeat([]outlay{{cost: math.Inf(1)}}, t.all+1)
	store, used := make(bitset.Set, (t.all+1)*words), make([]int64, (t.all+1)*m.dims)
	t.holders[0] = usable
	var loads []load
	for set := 1; set <= t.all; set++ {
		class := t.first(set)
		it, parent := t.pods[class].item, set-t.stride[class]
		holders, size := store[set*words:(set+1)*words], used[set*m.dims:(set+1)*m.dims]
		copy(holders, t.holders[parent])
		t.holders[set], t.alone[set] = holders.Keep(it.allowed), outlay{cost: math.Inf(1)}
		if holders.Empty() {
			continue
		}
		for r := range size {
			size[r] = used[parent*m.dims+r] + it.size[r]
		}
		loads = t.loads(set, loads)
		shared := slices.ContainsFunc(loads, func(l load) bool { return len(l.item.shares) > 0 })
		// Caps give the same answer on every shape that has no residents under them.
		capsKnown, capsHold := len(it.touches) == 0, true
		for s := range holders.All() {
			holds := fitsWithin(size, m.Shapes[s].Room)
			if holds && (shared || len(it.touches) > 0 && m.guarded.Has(s)) {
				holds = b.takes(s, loads)
			} else if holds {
				if !capsKnown {
					capsKnown, capsHold = true, b.takes(s, loads)
				}
				holds = capsHold
			}
			if !holds {
				holders.Remove(s)
			} else if !m.isOffer(s) {
				t.alone[set] = outlay{}
			} else if o := (outlay{m.cost[s], 1}); o.less(t.alone[set]) {
				t.alone[set], t.bought[set] = o, o
			}
		}
	}
}

// eachBlock visits the subsets that fit one node and hold a pod of the set's first class.
func (t *subsets) eachBlock(set int, visit func(block int)) {
	first := t.first(set)
	for class := first; class < len(t.pods); class++ {
		t.counts[class] = t.count(set, class)
	}
	t.counts[first]--
	t.growBlock(t.stride[first], first, visit)
}

func (t *subsets) growBlock(block, from int, visit func(block int)) {
	if math.IsInf(t.alone[block].cost, 1) {
		return
	}
	visit(block)
	for class := from; class < len(t.pods); class++ {
		if t.counts[class] > 0 {
			t.counts[class]--
			t.growBlock(block+t.stride[class], class, visit)
			t.counts[class]++
		}
	}
}
