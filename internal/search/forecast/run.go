package forecast

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/nodepack/nodepack/internal/pack/compile"
)

// A run is the scheduler at work on some nodes. It is reset for each scenario, and keeps its memory.
type run struct {
	*model
	random    *rand.Rand
	nodes     []node
	divisions []division
	tallies   []tally
	bound     []binding
	// next is the node at which the next search starts.
	next int
	work int
	// failedAt is, by workload, one more than the number of pods that were bound when it last found no node.
	failedAt []int
	// noRoom marks the sizes that no node has room for, and never will.
	noRoom []bool

	// verdicts are those of the focused workload. Replicas mostly arrive in a row, and each changes only one node's.
	focused  *workload
	verdicts []verdict
	lendable [][]int32
	rooms    []int64
	ceilings []int32
	feasible []int32
	scores   []int64
	raw      []int64
}

type node struct {
	host *compile.Host
	// given is the host's place among those that the run was given.
	given int
	room  []int64
	load  compile.Load
	// perCPU and perByte turn amounts into percent of what is allocatable.
	perCPU, perByte float64
}

// A verdict is a node's score for resources, or one of the values below.
type verdict int32

const (
	unjudged verdict = -1 - iota
	full
	barred
)

// A binding is a pod and the place of its host among those given.
type binding struct {
	arrival
	host int
}

// What else a run does, in looks at a node.
const podWork, nodeWork = 20, 20

func newRun(m *model) *run {
	return &run{
		model: m, divisions: make([]division, len(m.Layouts)), tallies: make([]tally, len(m.layoutOf)),
		failedAt: make([]int, len(m.workloads)), noRoom: make([]bool, len(m.workloads)),
	}
}

// reset starts anew on the hosts, in random order, with some pods bound already.
func (r *run) reset(hosts []*compile.Host, bound []binding, random *rand.Rand) {
	r.random, r.focused, r.next, r.bound = random, nil, 0, r.bound[:0]
	r.work += nodeWork * len(hosts)
	clear(r.failedAt)
	clear(r.noRoom)
	dims, places := len(hosts[0].Room), random.Perm(len(hosts))
	r.nodes, r.rooms = resized(r.nodes, len(hosts)), resized(r.rooms, dims*len(hosts))
	r.verdicts = resized(r.verdicts, len(hosts))
	for given, h := range hosts {
		place := places[given]
		r.nodes[place] = node{
			host: h, given: given, room: r.rooms[place*dims:][:dims], load: h.Load,
			perCPU: maxScore / float64(max(h.Allocatable.MilliCPU, 1)), perByte: maxScore / float64(max(h.Allocatable.Bytes, 1)),
		}
		copy(r.nodes[place].room, h.Room)
	}
	for i := range r.divisions {
		r.divisions[i].reset(&r.Layouts[i], r.nodes)
	}
	for k, layout := range r.layoutOf {
		r.tallies[k] = tally{division: &r.divisions[layout], listed: r.tallies[k].listed[:0]}
	}
	for given, h := range hosts {
		for _, residents := range h.Residents {
			for range residents.N {
				r.tallies[residents.Of].add(int32(places[given]))
			}
		}
	}
	for _, b := range bound {
		r.bind(b.arrival, int32(places[b.host]))
	}
}

func resized[T any](list []T, n int) []T { return slices.Grow(list[:0], n)[:n] }

// drain schedules all that it can, and returns the rest.
func (r *run) drain(ctx context.Context, queue []arrival) []arrival {
	const pollEvery = 64
	for {
		var waiting []arrival
		for i, a := range queue {
			if i%pollEvery == 0 && ctx.Err() != nil {
				return queue
			}
			if !r.schedule(a) {
				waiting = append(waiting, a)
			}
		}
		// A pod that waits for its spread or its partner is tried again once others have bound.
		if len(waiting) == len(queue) {
			return waiting
		}
		queue = waiting
	}
}

func (r *run) schedule(a arrival) bool {
	if r.failedAt[a.index] > len(r.bound) || r.noRoom[a.size] {
		return false
	}
	r.focus(a.workload)
	r.filter(a.workload)
	if len(r.feasible) == 0 {
		r.failedAt[a.index] = len(r.bound) + 1
		return false
	}
	r.bind(a, r.choose(a.workload))
	return true
}

func (r *run) bind(a arrival, place int32) {
	n := &r.nodes[place]
	r.verdicts[place] = unjudged
	n.load.Add(a.Load)
	for d, amount := range a.Size {
		n.room[d] -= amount
	}
	for _, k := range a.feeds {
		r.tallies[k].add(place)
	}
	r.bound = append(r.bound, binding{a, n.given})
	r.work += podWork
}

// filter finds the feasible nodes. In a large cluster the scheduler stops looking once it has enough to choose from.
func (r *run) filter(w *workload) {
	r.ceilings = r.ceilings[:0]
	for _, l := range w.limits {
		if l.isSpread {
			l.most += r.tallies[l.counter].lowest(r.Counters[l.counter].MinDomains)
		}
		r.ceilings = append(r.ceilings, l.most)
	}
	nodes := len(r.nodes)
	enough := min(nodes, max(100, nodes*max(5, 50-nodes/125)/100))
	r.feasible = resized(r.feasible, enough)
	found := 0
	for unseen := nodes; unseen > 0 && found < enough; {
		// Each stretch is too short to find more than enough, and ends with the list.
		stretch := min(unseen, enough-found, nodes-r.next)
		found += len(r.passRules(w, r.withRoom(w, r.feasible[found:][:stretch])))
		r.next = (r.next + stretch) % nodes
		unseen -= stretch
		r.work += stretch
	}
	r.feasible = r.feasible[:found]
	r.noRoom[w.size] = found == 0 && !slices.ContainsFunc(r.verdicts, func(v verdict) bool { return v != full })
}

// withRoom looks at as many nodes as the list is long, from the next on, and lists those that suit the pod and have room.
func (r *run) withRoom(w *workload, list []int32) []int32 {
	first, kept := r.next, 0
	for i, v := range r.verdicts[first:][:len(list)] {
		if v == unjudged {
			v = r.judge(w, &r.nodes[first+i])
			r.verdicts[first+i] = v
			r.work++
		}
		list[kept] = int32(first + i)
		if v >= 0 {
			kept++
		}
	}
	return list[:kept]
}

func (r *run) judge(w *workload, n *node) verdict {
	for d, amount := range w.Size {
		if amount > n.room[d] {
			return full
		}
	}
	if !w.Allowed.Has(n.host.Target) {
		return barred
	}
	return verdict(r.resourceScore(w, n))
}

// passRules keeps the nodes where the pod passes its counters.
func (r *run) passRules(w *workload, list []int32) []int32 {
	for i, l := range w.limits {
		list = r.tallies[l.counter].between(0, r.ceilings[i], list)
	}
	for _, k := range w.needs {
		// The first pod of a group that needs only itself may go anywhere.
		if t := &r.tallies[k]; t.total > 0 || !slices.Contains(w.feeds, k) {
			list = t.between(1, math.MaxInt32, list)
		}
	}
	return list
}
