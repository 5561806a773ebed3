package forecast

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// A Forecast is how one scenario ends.
type Forecast struct {
	// Stranded is the share of the pending pods that finds no node, by CPU, by count or by devices, whichever is largest.
	Stranded float64
	// Pods is their number.
	Pods int
	// Work is the number of times that a node was looked at.
	Work int
}

// Run schedules the pending pods on the running nodes, and what is left on those and the new ones.
// Each scenario, from 0 up, is another order of arrival and another way to break ties.
// Equal new nodes should be the same pointer. If the context ends, the forecast means nothing.
func (m *Model) Run(ctx context.Context, newNodes []*corev1.Node, scenario int) Forecast {
	h, work := m.heads[scenario], 0
	if h == nil {
		h, work = m.newHead(ctx, scenario)
	}
	nodes := slices.Concat(h.nodes, m.starting)
	for _, object := range newNodes {
		if m.templates[object] == nil {
			m.templates[object] = m.newNode(object, nil)
		}
		nodes = append(nodes, m.templates[object])
	}
	queue := h.queue
	if len(nodes) > len(h.nodes) {
		s := m.newRun(nodes, rand.New(new(h.random)))
		s.done = ctx.Done()
		queue = s.drain(slices.Clone(queue), func(arrival, int) {})
		work += s.work
	}
	forecast := Forecast{Pods: len(queue), Work: work}
	for r, name := range m.resources {
		if name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
			continue
		}
		var stranded, total float64
		for _, a := range queue {
			stranded += float64(a.class.requests[r])
		}
		for _, c := range m.pending {
			total += float64(float64(c.requests[r]) * float64(c.count))
		}
		forecast.Stranded = max(forecast.Stranded, stranded/max(total, 1))
	}
	return forecast
}

// A head is the start of a scenario, which no purchase changes: the scheduler does not wait for new nodes,
// so by the time that they are up it has given the running ones all that they take.
type head struct {
	// nodes are the running ones with their new tenants, and queue the pods that still wait.
	nodes  []*node
	queue  []arrival
	random rand.PCG
}

func (m *Model) newHead(ctx context.Context, scenario int) (h *head, work int) {
	h = &head{random: *rand.NewPCG(uint64(scenario), 0)}
	random := rand.New(&h.random)
	h.queue = m.queue(scenario, random)
	s := m.newRun(slices.Clone(m.running), random)
	for _, n := range s.nodes {
		h.nodes = append(h.nodes, &node{n.object, n.allocatable, slices.Clip(n.tenants), n.welcomes})
	}
	s.done = ctx.Done()
	h.queue = s.drain(h.queue, func(a arrival, node int) { h.nodes[node].tenants = append(h.nodes[node].tenants, a.class) })
	if ctx.Err() == nil {
		m.heads[scenario] = h
	}
	return h, s.work
}

// drain schedules all that it can, and returns the rest. It tells of each binding.
func (s *run) drain(queue []arrival, bound func(pod arrival, node int)) []arrival {
	// A pod that waits for its spread or its partner is tried again once others have bound.
	for waiting := math.MaxInt; len(queue) < waiting && len(s.nodes) > 0; {
		waiting = len(queue)
		queue = slices.DeleteFunc(queue, func(a arrival) bool {
			select {
			case <-s.done:
				return false
			default:
			}
			node := s.schedule(a.class)
			if node >= 0 {
				bound(a, node)
			}
			return node >= 0
		})
	}
	return queue
}

// A run is the scheduler at work on some nodes.
type run struct {
	*Model
	done   <-chan struct{}
	random *rand.Rand
	nodes  []*node
	// free holds each node's room, resource by resource.
	free []int64
	// domains gives, for each key and node, the number of the label's value, or -1.
	domains [][]int32
	// counts gives, for each counter and domain, a number of pods, and totals their sum.
	counts [][]int32
	totals []int32
	// A counter of few pods has no counts, except while a pod that reads it is scheduled. It lists their domains instead.
	few [][]int32
	// sizes gives each key's number of domains. spare holds zeroed counts to lend, and lent the counters that have one.
	sizes []int
	spare [][]int32
	lent  []counter
	// next is the node at which the next search starts.
	next, work int
	// failedAt is, for each class, the value of bindings when one of its pods last found no node.
	failedAt []int
	bindings int
	// noRoom marks the sizes that no node has room for, and never will.
	noRoom []bool

	feasible []int
	limits   []int32
	scores   []int64
	raw      []int64
}

// newRun shuffles the nodes.
func (m *Model) newRun(nodes []*node, random *rand.Rand) *run {
	s := &run{Model: m, random: random, nodes: nodes, failedAt: make([]int, len(m.pending)), bindings: 1}
	s.noRoom = make([]bool, len(m.classes))
	random.Shuffle(len(s.nodes), func(i, j int) { s.nodes[i], s.nodes[j] = s.nodes[j], s.nodes[i] })
	s.sizes = make([]int, len(m.keys))
	for k, key := range m.keys {
		domains, numbers := make([]int32, len(s.nodes)), map[string]int32{}
		for i, n := range s.nodes {
			value, present := n.object.Labels[key]
			if _, known := numbers[value]; present && !known && k != hostnameKey {
				numbers[value] = int32(len(numbers))
			}
			switch {
			case k == hostnameKey:
				domains[i] = int32(i)
			case present:
				domains[i] = numbers[value]
			default:
				domains[i] = -1
			}
			s.sizes[k] = max(s.sizes[k], int(domains[i])+1)
		}
		s.domains = append(s.domains, domains)
	}
	s.totals = make([]int32, len(m.counterKeys))
	s.counts, s.few = make([][]int32, len(m.counterKeys)), make([][]int32, len(m.counterKeys))
	for i, n := range s.nodes {
		s.free = append(s.free, n.allocatable...)
		for _, c := range n.tenants {
			s.bind(c, i)
		}
	}
	return s
}

func (s *run) room(node int) []int64 {
	return s.free[node*len(s.resources):][:len(s.resources)]
}

// count returns the counter's value in the node's domain, and false if the node is in none.
func (s *run) count(id counter, node int) (int32, bool) {
	if domain := s.domains[s.counterKeys[id]][node]; domain >= 0 {
		return s.counts[id][domain], true
	}
	return 0, false
}

func (s *run) bind(c *class, node int) {
	s.bindings++
	for r, room := 0, s.room(node); r < len(room); r++ {
		room[r] -= c.requests[r]
	}
	for _, id := range c.raises {
		if domain := s.domains[s.counterKeys[id]][node]; domain >= 0 {
			s.raise(id, domain)
		}
	}
}

func (s *run) raise(id counter, domain int32) {
	const fewPods = 32
	if s.totals[id]++; s.counts[id] != nil {
		s.counts[id][domain]++
		return
	}
	if s.few[id] = append(s.few[id], domain); len(s.few[id]) > fewPods {
		s.spellOut(id, make([]int32, s.sizes[s.counterKeys[id]]))
	}
}

func (s *run) spellOut(id counter, zeroed []int32) {
	s.counts[id] = zeroed[:s.sizes[s.counterKeys[id]]]
	for _, domain := range s.few[id] {
		zeroed[domain]++
	}
}

// lend gives counts to the counters that a class reads, until takeBack.
func (s *run) lend(c *class) {
	for _, id := range c.reads {
		if s.counts[id] != nil {
			continue
		}
		if len(s.spare) == len(s.lent) {
			s.spare = append(s.spare, make([]int32, len(s.nodes)))
		}
		s.spellOut(id, s.spare[len(s.lent)])
		s.lent = append(s.lent, id)
	}
}

func (s *run) takeBack() {
	for _, id := range s.lent {
		for _, domain := range s.few[id] {
			s.counts[id][domain] = 0
		}
		s.counts[id] = nil
	}
	s.lent = s.lent[:0]
}

// schedule binds a pod of the class, and returns its node or -1.
func (s *run) schedule(c *class) int {
	if s.failedAt[c.index] == s.bindings || s.noRoom[c.size] {
		return -1
	}
	s.lend(c)
	node := s.find(c)
	if s.takeBack(); node >= 0 {
		s.bind(c, node)
	} else {
		s.failedAt[c.index] = s.bindings
	}
	return node
}

func (s *run) find(c *class) int {
	s.limits = s.limits[:0]
	for _, rule := range c.spread {
		s.limits = append(s.limits, s.fewest(c, rule)+rule.maxSkew-rule.self)
	}
	// In a large cluster the scheduler stops looking once it has enough nodes to choose from.
	enough := max(100, len(s.nodes)*max(5, 50-len(s.nodes)/125)/100)
	s.feasible = s.feasible[:0]
	roomy := false
	for seen := 0; seen < len(s.nodes) && len(s.feasible) < enough; seen++ {
		if s.hasRoom(c, s.next) {
			if roomy = true; s.passes(c, s.next) {
				s.feasible = append(s.feasible, s.next)
			}
		}
		if s.next++; s.next == len(s.nodes) {
			s.next = 0
		}
		s.work++
	}
	if len(s.feasible) == 0 {
		s.noRoom[c.size] = !roomy
		return -1
	}
	return s.choose(c)
}

// fewest returns the lowest count among the rule's domains.
func (s *run) fewest(c *class, rule spread) int32 {
	if int(rule.minDomains) > len(s.counts[rule.counter]) {
		return 0
	}
	lowest, floor := math.MaxInt32-rule.maxSkew, int32(0)
	if s.counterKeys[rule.counter] != hostnameKey && len(s.counts[rule.counter]) > 0 {
		floor = slices.Min(s.counts[rule.counter])
	}
	for i := 0; i < len(s.nodes) && lowest > floor; i++ {
		if count, in := s.count(rule.counter, i); in && (rule.anyNode || s.nodes[i].welcomes[c.taste].selected) {
			lowest = min(lowest, count)
		}
	}
	return lowest
}

func (s *run) hasRoom(c *class, node int) bool {
	for r, room := range s.room(node) {
		if c.requests[r] > max(room, 0) {
			return false
		}
	}
	return true
}

func (s *run) passes(c *class, node int) bool {
	if !s.nodes[node].welcomes[c.taste].admitted {
		return false
	}
	for i := range c.spread {
		if count, in := s.count(c.spread[i].counter, node); !in || count > s.limits[i] {
			return false
		}
	}
	for _, id := range c.avoids {
		if count, _ := s.count(id, node); count > 0 {
			return false
		}
	}
	for _, id := range c.needs {
		// The first pod of a group that needs only itself may go anywhere.
		if count, in := s.count(id, node); !in || (count == 0 && (s.totals[id] > 0 || !slices.Contains(c.raises, id))) {
			return false
		}
	}
	return true
}
