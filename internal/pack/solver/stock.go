package solver

import (
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// A stock holds the items of a job that are waiting for a node. One goroutine uses it.
type stock struct {
	m      *model
	items  []load
	prices *prices
	bin    *bin
	rng    *rand.Rand
	// work counts steps of a few nanoseconds each.
	work int

	left []int
	// live lists the items that have copies left, and some that no longer have.
	live   []int
	listed []bool
	copies int
	// demand and value sum what is left.
	demand []float64
	value  float64
	// capped counts, for each per-node counter, the pods left that it caps.
	capped []int

	quotas     []int
	budget     budget
	affordable bitset.Set

	filler
	chooser
}

func newStock(m *model, j *job) *stock {
	return &stock{m: m, items: j.items, bin: newBin(m), rng: newRand(0, 0),
		left: make([]int, len(j.items)), listed: make([]bool, len(j.items)), demand: make([]float64, m.dims),
		capped: make([]int, len(m.Counters)), quotas: make([]int, len(j.quotas))}
}

func newRand(a, b int) *rand.Rand { return rand.New(rand.NewPCG(uint64(a), uint64(b))) }

func (s *stock) oneIn(n int) bool { return s.rng.IntN(n) == 0 }

func (s *stock) setBudget(b budget) { s.budget, s.affordable = b, s.m.affordable(b) }

// restock adds n copies of an item, or takes them if n is negative.
func (s *stock) restock(it *item, n int) {
	s.left[it.id] += n
	s.copies += n
	if !s.listed[it.id] {
		s.listed[it.id], s.live = true, append(s.live, it.id)
	}
	for r, amount := range it.size {
		s.demand[r] += float64(float64(amount) * float64(n))
	}
	if s.prices != nil {
		s.value += float64(s.prices.value[it.id] * float64(n))
	}
	for _, t := range it.touches {
		if t.owns {
			s.capped[t.counter] += t.adds * n
		}
	}
}

// clear empties the stock, and leaves quotas and budget as they are.
func (s *stock) clear() {
	for _, id := range s.live {
		s.restock(s.items[id].item, -s.left[id])
		s.listed[id] = false
	}
	s.live, s.value = s.live[:0], 0
	clear(s.demand)
}

// waiting returns the items that have copies left.
func (s *stock) waiting() []int {
	s.live = slices.DeleteFunc(s.live, func(id int) bool {
		s.listed[id] = s.left[id] > 0
		return !s.listed[id]
	})
	return s.live
}

func (s *stock) leftovers() []load {
	return lo.Map(s.waiting(), func(id, _ int) load { return load{s.items[id].item, s.left[id]} })
}

// available returns how many copies may go to a shape.
func (s *stock) available(it *item, shape int) int {
	if !it.allowed.Has(shape) {
		return 0
	}
	if it.quota != nil {
		return min(s.left[it.id], s.quotas[it.quota.at(s.m.Shapes[shape].Site)])
	}
	return s.left[it.id]
}

// take accounts for n copies of a node, or gives them back if n is negative.
func (s *stock) take(nd *node, n int) {
	for _, l := range nd.loads {
		s.restock(l.item, -l.n*n)
	}
	s.charge(nd, n)
}

// charge spends the quotas and budget of n copies of a node.
func (s *stock) charge(nd *node, n int) {
	shape := &s.m.Shapes[nd.shape]
	for _, l := range nd.loads {
		if l.item.quota != nil {
			s.quotas[l.item.quota.at(shape.Site)] -= l.n * n
		}
	}
	s.work += 4 * len(nd.loads)
	for _, charge := range shape.Charges {
		before := s.budget[charge.Limit]
		s.budget[charge.Limit] -= charge.Amount * int64(n)
		if min(before, s.budget[charge.Limit]) < s.m.largestCharge[charge.Limit] {
			s.reviewOffers(s.m.charged[charge.Limit])
		}
	}
}

// reviewOffers works out anew which of the offers are affordable. Whoever holds the old set keeps it as it was.
func (s *stock) reviewOffers(offers []int) {
	s.affordable = s.affordable.Clone()
	for _, offer := range offers {
		if s.affordable.Remove(offer); s.budget.affords(&s.m.Shapes[offer]) {
			s.affordable.Add(offer)
		}
	}
	s.work += len(offers)
}

// repeats returns how many copies of a node the stock and the budget allow.
func (s *stock) repeats(nd *node) int {
	most := s.copies
	for _, l := range nd.loads {
		most = min(most, s.available(l.item, nd.shape)/l.n)
	}
	for _, charge := range s.m.Shapes[nd.shape].Charges {
		most = int(min(int64(most), s.budget[charge.Limit]/charge.Amount))
	}
	return most
}

// tier returns the heaviest tier that could still give the item a node.
func (s *stock) tier(it *item) int {
	for tier, members := range s.m.tiers {
		for i, word := range members {
			if word&it.allowed[i]&s.affordable[i] != 0 {
				return tier
			}
		}
	}
	return len(s.m.tiers)
}

// anchored reports whether one of the loads has no heavier pool than the shape's.
func (s *stock) anchored(shape int, loads []load) bool {
	tier := s.m.tierOf[shape]
	return tier == 0 || slices.ContainsFunc(loads, func(l load) bool { return s.tier(l.item) >= tier })
}

// suits reports whether a new node of the shape may take loads that are still in stock. It uses the bin.
func (s *stock) suits(shape int, loads []load, used []int64) bool {
	if !fitsWithin(used, s.m.Shapes[shape].Room) || !s.affordable.Has(shape) {
		return false
	}
	s.work += len(loads)
	for _, l := range loads {
		if s.available(l.item, shape) < l.n {
			return false
		}
	}
	return s.anchored(shape, loads) && s.m.flexible(shape, loads, used, s.budget) && s.bin.takes(shape, loads)
}

// cheapest returns the first offer below the given one that suits the loads, or -1.
func (s *stock) cheapest(loads []load, used []int64, below int) int {
	s.work += below / 2
	for shape := range loads[0].item.allowed.All() {
		if shape >= below {
			break
		}
		if fitsWithin(used, s.m.Shapes[shape].Room) && s.suits(shape, loads, used) {
			return shape
		}
	}
	return -1
}

// finisher returns the cheapest node that takes all that is left, if there is one.
func (s *stock) finisher() (node, bool) {
	for r, amount := range s.demand {
		if amount > s.m.largest[r] {
			return node{}, false
		}
	}
	loads, used := s.best[:0], zeroed(s.used, s.m.dims)
	for _, id := range s.waiting() {
		l := load{s.items[id].item, s.left[id]}
		loads = append(loads, l)
		for _, t := range l.item.touches {
			if t.owns && s.capped[t.counter] > t.max {
				return node{}, false
			}
		}
		for r, amount := range l.item.size {
			used[r] += amount * int64(l.n)
		}
	}
	s.best, s.used = loads[:0], used
	if shape := s.cheapest(loads, used, s.m.Offers); shape >= 0 {
		return s.bin.node(), true
	}
	return node{}, false
}
