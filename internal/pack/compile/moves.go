package compile

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A mover changes the nodes of single pods in a valid plan, and allows only what keeps it valid, as cheap, and in the same order.
// No move changes a count that spans nodes, so only sizes and per-node caps need a look.
type mover struct {
	*seating
	market *market
	// ties is indexed by class.
	ties      []ties
	topWeight int32
	// steps is the work that may still be done.
	steps int
	// These are scratch memory for trades.
	trade                       [3]move
	freeThere, freeHere, gained []int64
}

// ties is how a class takes part in counters. It is worked out on first use.
type ties struct {
	known bool
	// fixed pods hold others in place, or share something that a node has once.
	fixed bool
	// layouts are those in which a pod must keep its domain.
	layouts []int
	// owns and feeds list per-node counters, those of wishes included.
	owns, feeds []int
}

// longestMove is the most pods in one move.
const longestMove = 8

func newMover(s *seating) *mover {
	mv := &mover{seating: s, market: s.c.market, ties: make([]ties, len(s.c.market.classes)), topWeight: math.MinInt32}
	for _, p := range mv.market.table.catalog.pools {
		mv.topWeight = max(mv.topWeight, p.Weight)
	}
	return mv
}

func (mv *mover) tiesOf(class int) *ties {
	t, cl := &mv.ties[class], &mv.market.classes[class]
	if t.known {
		return t
	}
	t.known, t.fixed = true, len(cl.Shares) > 0
	note := func(k int, list *[]int) {
		counter := &mv.market.counters.list[k]
		if !slices.Contains(t.layouts, counter.layout) {
			t.layouts = append(t.layouts, counter.layout)
		}
		if mv.market.perNode(k) {
			*list = append(*list, k)
			t.fixed = t.fixed || counter.rule == solver.Affinity || counter.rule == solver.Spread && mv.lenient
		}
	}
	for _, k := range cl.Owns {
		note(k, &t.owns)
	}
	for _, w := range cl.wishes {
		if w.counter != solver.NoCounter {
			note(w.counter, &t.owns)
		}
	}
	for _, k := range cl.Feeds {
		note(k, &t.feeds)
	}
	return t
}

// suits reports whether a pod passes the same filters, wishes and counts after a move.
func (mv *mover) suits(step move) bool {
	m, cl := mv.market, &mv.market.classes[step.class]
	old, next := mv.hosts[step.from].target, mv.hosts[step.to].target
	if !m.masks[cl.mask].Has(next) {
		return false
	}
	for _, w := range cl.wishes {
		if !m.masks[w.mask].Has(next) {
			return false
		}
	}
	for _, l := range mv.tiesOf(step.class).layouts {
		if layout := &m.layouts.list[l]; layout.domain(old) != layout.domain(next) {
			return false
		}
	}
	return true
}

// A move takes n pods of a class from one host to another. A trade is up to three moves between two hosts.
type move struct{ class, n, from, to int }

// trades yields the trades that both hosts have room for and that start with the first move, or with fewer of its pods.
// Nodes are full in several dimensions at once, so it may take several pods of one class, or with third of two, to make up for another.
func (mv *mover) trades(first move, third bool) iter.Seq[[]move] {
	return func(yield func([]move) bool) {
		mv.freeThere, mv.freeHere = mv.appendFree(mv.freeThere[:0], first.to), mv.appendFree(mv.freeHere[:0], first.from)
		// complete ends a trade with as few pods back as make room.
		complete := func(start ...move) bool {
			mv.gained = append(mv.gained[:0], make([]int64, len(mv.freeThere))...)
			for _, m := range start {
				for d, amount := range mv.market.classes[m.class].Size {
					mv.gained[d] += amount * int64(m.n*(2*oneIf(m.to == first.to)-1))
				}
			}
			trade := append(mv.trade[:0], start...)
			if n, balances := mv.balance(mv.market.classes[first.class].Size); balances && n == 0 {
				return yield(trade)
			}
			mv.steps -= len(mv.hosts[first.to].Pods)
			for _, count := range mv.hosts[first.to].Pods {
				n, balances := mv.balance(mv.market.classes[count.Of].Size)
				if balances && n <= min(count.N, longestMove) && !yield(append(trade, move{count.Of, n, first.to, first.from})) {
					return false
				}
			}
			return true
		}
		for m := first; m.n > 0; m.n-- {
			if !complete(m) {
				return
			}
		}
		if first.n = 1; !third {
			return
		}
		for _, second := range [...]move{{n: 1, from: first.to, to: first.from}, {n: 1, from: first.from, to: first.to}} {
			for _, count := range mv.hosts[second.from].Pods {
				if second.class = count.Of; count.N > 0 && !complete(first, second) {
					return
				}
			}
		}
	}
}

// balance returns how few pods of a size must come back for the far host to hold what it gained, and whether the near one holds those.
func (mv *mover) balance(size []int64) (n int, balances bool) {
	least := int64(0)
	for d, gained := range mv.gained {
		if over := gained - mv.freeThere[d]; over > times(size[d], int(least)) {
			if over > times(size[d], longestMove) {
				return 0, false
			}
			least = (over + size[d] - 1) / size[d]
		}
	}
	for d, gained := range mv.gained {
		if times(size[d], int(least))-gained > mv.freeHere[d] {
			return 0, false
		}
	}
	return int(least), true
}

// appendFree appends the room that a host has left.
func (mv *mover) appendFree(free []int64, i int) []int64 {
	h := &mv.hosts[i]
	if h.room == nil && i < mv.existing() {
		h.room = mv.c.problem.Shapes[h.Shape].Room
	} else if h.room == nil {
		h.room = mv.market.newRoom()
		mv.market.roomOf(h.target, h.room)
	}
	free = append(free, h.room[:mv.market.request.asked]...)
	for d, amount := range h.Used {
		free[d] -= amount
	}
	return free
}

// allows judges a trade before it is made.
func (mv *mover) allows(trade []move) bool {
	first, classes := trade[0], mv.market.classes
	// started is how many more pods get a node that is up sooner. They must be as many, and matter as much.
	started := 0
	for _, m := range trade {
		sooner := cmp.Compare(mv.readiness(m.to), mv.readiness(m.from))
		if started += m.n * sooner; sooner != 0 && classes[m.class].Priority != classes[first.class].Priority {
			return false
		}
		if mv.tiesOf(m.class).fixed || !mv.suits(m) {
			return false
		}
	}
	return started >= 0 && !mv.isIdle(first.to)
}

// stands judges a trade once it is made.
func (mv *mover) stands(trade []move) bool {
	for _, m := range trade {
		exceeds := func(k int) bool { return mv.exceeds(&mv.hosts[m.to], k) }
		if t := mv.tiesOf(m.class); slices.ContainsFunc(t.owns, exceeds) || slices.ContainsFunc(t.feeds, exceeds) {
			return false
		}
	}
	return mv.isWorthBuying(trade[0].from) && mv.isWorthBuying(trade[0].to)
}

// isWorthBuying reports whether a host, if it is new, has a pod that needs its pool, and enough options.
func (mv *mover) isWorthBuying(i int) bool {
	if i < mv.existing() {
		return true
	}
	h := &mv.hosts[i]
	p := mv.market.table.setupOf(h.target).pool
	needsPool := func(count solver.Count) bool {
		return count.N > 0 && (p.Weight == mv.topWeight || !mv.fitsHeavier(count.Of, p.Weight))
	}
	worth := slices.ContainsFunc(h.Pods, needsPool)
	if worth && len(p.minValues) > 0 {
		mv.withCargo(h, func(load *cargo, headroom []int64) { worth = load.flexible(headroom) })
	}
	return worth
}

// readiness is 2 for a running node, 1 for one on its way, and 0 for one that is yet to be bought.
func (mv *mover) readiness(i int) int {
	if i >= mv.existing() {
		return 0
	}
	return 1 + oneIf(!mv.market.request.nodes[i].starting)
}

// isIdle reports whether an existing node has nothing that needs it. One pod more would keep it from being removed.
func (mv *mover) isIdle(i int) bool {
	return i < mv.existing() && len(mv.hosts[i].seats) == 0 && !slices.ContainsFunc(mv.market.request.nodes[i].bound, cluster.NeedsPlace)
}

// exceeds reports whether a per-node counter is above its cap on a host where a pod owns it.
func (mv *mover) exceeds(h *host, k int) bool {
	count, owned := 0, false
	for _, resident := range mv.c.problem.Shapes[h.Shape].Residents {
		count += resident.N * oneIf(resident.Of == k)
	}
	for _, pods := range h.Pods {
		t := mv.tiesOf(pods.Of)
		count += pods.N * oneIf(slices.Contains(t.feeds, k))
		owned = owned || pods.N > 0 && slices.Contains(t.owns, k)
	}
	return owned && count > mv.market.counters.list[k].max
}

// fitsHeavier reports whether a pool above a weight has an offer for a pod of the class.
func (mv *mover) fitsHeavier(class int, weight int32) bool {
	p := &mv.c.problem
	for shape := range p.Classes[class].Allowed.All() {
		if shape >= p.Offers {
			break
		}
		if p.Shapes[shape].Weight > weight && atMost(p.Classes[class].Size, p.Shapes[shape].Room) {
			return true
		}
	}
	return false
}

// carry takes the one pod on a seat to the end of another host's.
func (mv *mover) carry(m move, index int) {
	source, target := &mv.hosts[m.from], &mv.hosts[m.to]
	last := len(source.seats) - 1
	target.seats = append(target.seats, source.seats[index])
	source.seats[index], source.seats = source.seats[last], source.seats[:last]
	source.count(m.class, mv.market.classes[m.class].Size, -1)
	target.count(m.class, mv.market.classes[m.class].Size, 1)
}

// count adds n pods of a class. It leaves the class where it stands in Pods, which a search may be ranging over.
func (h *host) count(class int, size []int64, n int) {
	if !h.own {
		used := make([]int64, len(size))
		copy(used, h.Used)
		h.Pods, h.Used, h.own = slices.Clone(h.Pods), used, true
	}
	for d, amount := range size {
		h.Used[d] += amount * int64(n)
	}
	i := slices.IndexFunc(h.Pods, func(count solver.Count) bool { return count.Of == class && count.N+n >= 0 })
	if i < 0 {
		h.Pods = append(h.Pods, solver.Count{Of: class, N: n})
	} else {
		h.Pods[i].N += n
	}
}
