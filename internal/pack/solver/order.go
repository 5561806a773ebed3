package solver

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
)

// A queue holds pods of one class that no rule tells apart by their node.
type queue struct {
	class *class
	at    spot
	stops []Count // node and pods
}

// An orderer finds an order in which a plan's pods pass their rules, one at a time.
//
// An acceptable final state does not prove that one exists. Binding where the spreads stand lowest keeps every
// skew small, which finds an order whenever each pod has one spread; a small plan that defeats it is searched in full.
type orderer struct {
	judge  *judge
	census *census
	queues []queue
	// turns lists a queue for each pod bound so far.
	turns []int
	// waiting counts the unbound pods of each queue.
	waiting []int
}

// findOrder sets the plan's order. If it finds none, it returns the pods that stay unbound, by node.
func (j *judge) findOrder(p *plan) map[int][]load {
	o := &orderer{judge: j, census: newCensus(j.model, p.nodes, p.lenient, nil)}
	audit := newAudit(j.model, p)
	p.order = o.enqueue(p, audit)
	o.bindGreedily()
	if total := lo.Sum(o.waiting) + len(o.turns); len(o.turns) < total && total <= searchablePods {
		o.rewind()
		if !o.search(total, map[uint64]bool{}) {
			o.bindGreedily()
		}
	}
	turns := slices.Clone(o.turns)
	if audit.lenient {
		o.rewind()
	}
	for _, q := range turns {
		queue := &o.queues[q]
		stop := &queue.stops[0]
		step := audit.step(queue.class, stop.Of, 1)
		if audit.lenient {
			o.bind(q)
			step.Lenient = step.Lenient || audit.breaksStrict(o.census, queue.class, queue.at)
		}
		p.order = append(p.order, step)
		if stop.N--; stop.N == 0 {
			queue.stops = queue.stops[1:]
		}
	}
	stuck := map[int][]load{}
	for _, queue := range o.queues {
		for _, stop := range queue.stops {
			stuck[stop.Of] = append(stuck[stop.Of], load{queue.class.item, stop.N})
		}
	}
	return stuck
}

// enqueue queues the pods whose turn matters, and returns steps for all others.
func (o *orderer) enqueue(p *plan, audit *audit) []Step {
	type key struct {
		class *class
		at    spot
	}
	index := map[key]int{}
	steps := make([]Step, 0, lo.SumBy(p.nodes, func(n node) int { return len(n.loads) }))
	for i, n := range p.nodes {
		for _, l := range n.loads {
			c := l.item.class
			if !o.census.involves(c) {
				steps = append(steps, audit.step(c, i, l.n))
				continue
			}
			k := key{c, o.judge.spotOf(n.shape, i)}
			if !slices.ContainsFunc(l.item.touches, func(t touch) bool { return o.census.tallies[t.counter] != nil }) {
				k.at.node = -1
			}
			q, known := index[k]
			if !known {
				q, index[k] = len(o.queues), len(o.queues)
				o.queues, o.waiting = append(o.queues, queue{class: c, at: k.at}), append(o.waiting, 0)
			}
			o.queues[q].stops = append(o.queues[q].stops, Count{i, l.n})
			o.waiting[q] += l.n
		}
	}
	return slices.Grow(steps, lo.Sum(o.waiting))
}

func (o *orderer) bind(q int) {
	o.census.add(o.queues[q].class, o.queues[q].at, 1)
	o.waiting[q]--
	o.turns = append(o.turns, q)
}

func (o *orderer) unbind() {
	q := o.turns[len(o.turns)-1]
	o.census.add(o.queues[q].class, o.queues[q].at, -1)
	o.waiting[q]++
	o.turns = o.turns[:len(o.turns)-1]
}

func (o *orderer) rewind() {
	for len(o.turns) > 0 {
		o.unbind()
	}
}

func (o *orderer) bindGreedily() {
	live := lo.Range(len(o.queues))
	// Owners go first, so that a group's first pod is not robbed of its exception by a partner elsewhere.
	slices.SortStableFunc(live, func(a, b int) int { return cmp.Compare(len(o.queues[b].class.owns), len(o.queues[a].class.owns)) })
	sweep := func(wanted func(*queue) bool) bool {
		before := len(o.turns)
		for _, q := range live {
			if queue := &o.queues[q]; wanted(queue) && o.census.passes(queue.class, queue.at) {
				o.bind(q)
			}
		}
		live = slices.DeleteFunc(live, func(q int) bool { return o.waiting[q] == 0 })
		return len(o.turns) > before
	}
	level := func(q *queue) bool { return o.census.skew(q.class, q.at) == 0 }
	owner := func(q *queue) bool { return o.census.tracksAny(q.class.owns) }
	for progress := true; progress; {
		progress = sweep(level) || sweep(owner) || sweep(func(*queue) bool { return true })
	}
}

func (o *orderer) search(total int, failed map[uint64]bool) bool {
	if len(o.turns) == total {
		return true
	}
	var state uint64
	for _, n := range o.waiting {
		state = state<<4 | uint64(n)
	}
	if o.judge.orderSteps += 10 * len(o.queues); failed[state] {
		return false
	}
	for q, queue := range o.queues {
		if o.waiting[q] > 0 && o.census.passes(queue.class, queue.at) {
			if o.bind(q); o.search(total, failed) {
				return true
			}
			o.unbind()
		}
	}
	failed[state] = true
	return false
}
