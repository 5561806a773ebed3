package compile

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// The solver sees classes and not controllers, so it tends to put a workload's replicas side by side. Scattering then
// moves and swaps single pods, at no cost, until no node and no zone holds more than half of any workload or no such
// move is found. Running replicas count. Each move keeps every rule (moves.go), so the plan stays valid in its order.

// What a crowded workload weighs. Losing all replicas is much worse than losing most, and a node fails more often than a zone.
const (
	allOnOneNode, allInOneZone   = 256, 32
	excessOnANode, excessInAZone = 2, 1
)

const (
	// nearbyHosts is how far a replica looks for another node. Nodes that stand near each other tend to hold like pods.
	nearbyHosts = 400
	// fewPods is the most on a new node that may change its zone for one of them.
	fewPods = 30
	// largeCrew is the size above which one more replica anywhere is taken to do no harm.
	largeCrew = 64
	// leastSteps is what each pass may take however few the pods.
	leastSteps = 6000
)

// A pass says which workloads to help, how many hosts one replica may try to trade with, and whether a trade may have a third move.
type pass struct {
	exposedOnly bool
	hosts       int
	third       bool
	// stepsPerPod is the work that the pass may do for each placed pod.
	stepsPerPod int
}

// Workloads that one failure would take down whole go first, and cheap searches before dear ones.
var passes = []pass{{true, 40, false, 30}, {true, 3, true, 15}, {true, 40, true, 30}, {false, 3, false, 8}}

// A crew lists the host of each of a controller's replicas.
type crew []int32

// A crowd is the node or zone that holds more than half of a crew, if count is above 0.
type crowd struct {
	place int32
	count int
}

type scatterer struct {
	*mover
	crews []crew
	// zoneOf is indexed by host, and zones numbers the zones.
	zoneOf []int32
	zones  map[string]int32
}

func (s *seating) scatter() {
	if len(s.plan.Order) == 0 {
		return
	}
	sc := &scatterer{mover: newMover(s), zones: map[string]int32{}}
	if sc.findCrews(); len(sc.crews) == 0 {
		return
	}
	sc.zoneOf = make([]int32, len(s.hosts))
	for i := range s.hosts {
		sc.zoneOf[i] = sc.zoneAt(s.hosts[i].target)
	}
	for _, p := range passes {
		sc.steps = leastSteps + p.stepsPerPod*len(s.plan.Order)
		for id := range sc.crews {
			for sc.steps > 0 && sc.relieve(int32(id), p) {
			}
		}
	}
}

// findCrews numbers the controllers that have a placed pod, in an order that depends on the plan alone.
func (sc *scatterer) findCrews() {
	index := map[cluster.Workload]int32{}
	var last cluster.Workload
	var id int32
	for i := range sc.hosts {
		for j := range sc.hosts[i].seats {
			next := &sc.hosts[i].seats[j]
			w := cluster.WorkloadOf(next.Pod)
			if w.Kind == "" || w.Kind == "DaemonSet" {
				continue
			}
			if w != last {
				var known bool
				if id, known = index[w]; !known {
					id, index[w], sc.crews = int32(len(sc.crews)), int32(len(sc.crews)), append(sc.crews, make(crew, 0, 4))
				}
			}
			last, next.crew, sc.crews[id] = w, id, append(sc.crews[id], int32(i))
		}
	}
	for i := 0; i < sc.existing() && len(index) > 0; i++ {
		for _, pod := range sc.market.request.nodes[i].bound {
			if id, known := index[cluster.WorkloadOf(pod)]; known && pod.DeletionTimestamp == nil {
				sc.crews[id] = append(sc.crews[id], int32(i))
			}
		}
	}
}

func (sc *scatterer) zoneAt(target int) int32 {
	var name string
	if n := sc.market.targets.node(target); n != nil {
		name = n.labels[corev1.LabelTopologyZone]
	} else {
		name = sc.market.table.offeringOf(target).Zone
	}
	if _, known := sc.zones[name]; !known {
		sc.zones[name] = int32(len(sc.zones))
	}
	return sc.zones[name]
}

// crowds returns the node and the zone that hold more than half of a crew, rounded up.
func (sc *scatterer) crowds(c crew) (node, zone crowd) {
	sc.steps -= len(c)
	// Only the winner of Boyer and Moore's vote can have a majority.
	vote := func(leader *crowd, place int32) {
		if leader.count == 0 {
			leader.place = place
		}
		leader.count += 2*oneIf(leader.place == place) - 1
	}
	for _, h := range c {
		vote(&node, h)
		vote(&zone, sc.zoneOf[h])
	}
	node.count, zone.count = 0, 0
	for _, h := range c {
		node.count += oneIf(h == node.place)
		zone.count += oneIf(sc.zoneOf[h] == zone.place)
	}
	half := (len(c) + 1) / 2
	node.count *= oneIf(node.count > half)
	zone.count *= oneIf(zone.count > half)
	return node, zone
}

// weight is 0 for a crew that no node or zone holds most of.
func (sc *scatterer) weight(c crew) int {
	node, zone := sc.crowds(c)
	half := (len(c) + 1) / 2
	return allOnOneNode*oneIf(node.count == len(c)) + allInOneZone*oneIf(zone.count == len(c)) +
		excessOnANode*max(0, node.count-half) + excessInAZone*max(0, zone.count-half)
}

// harm returns what a crew would gain in weight by a move of one replica.
func (sc *scatterer) harm(id int32, m move) int {
	if id < 0 || len(sc.crews[id]) == 1 {
		return 0
	}
	c := sc.crews[id]
	i, before := slices.Index(c, int32(m.from)), sc.weight(c)
	c[i] = int32(m.to)
	after := sc.weight(c)
	c[i] = int32(m.from)
	return after - before
}

// relieve lowers a crew's weight, and reports whether it could.
func (sc *scatterer) relieve(id int32, p pass) bool {
	c := sc.crews[id]
	node, zone := sc.crowds(c)
	if zone.count == 0 || p.exposedOnly && zone.count < len(c) {
		return false
	}
	last := int32(-1)
	// Another zone is best. Another node in the same one helps only a crew that one node holds most of.
	for _, leaveZone := range [...]bool{true, false} {
		left := p
		for _, from := range c {
			crowded := node.count > 0 && from == node.place || leaveZone && node.count == 0 && sc.zoneOf[from] == zone.place
			if !crowded || from == last || left.hosts <= 0 {
				continue
			}
			last = from
			if sc.moveReplicas(id, int(from), len(c)/2, leaveZone, &left) {
				return true
			}
		}
		last = -1
	}
	// A node with few pods is soon judged, and a new node beside a running cluster often has just one.
	return zone.count == len(c) && slices.ContainsFunc(c, func(h int32) bool { return len(sc.hosts[h].seats) <= fewPods && sc.moveNode(int(h)) })
}

// moveReplicas takes up to most of a crew's pods from a host to a nearby one, in another zone or in the same.
func (sc *scatterer) moveReplicas(id int32, from, most int, leaveZone bool, left *pass) bool {
	first := move{from: from}
	sc.steps -= len(sc.hosts[from].seats) / 4
	for _, s := range sc.hosts[from].seats {
		if s.crew == id && !s.pinned && (first.n == 0 || int(s.class) == first.class) {
			first.class, first.n = int(s.class), min(first.n+1, most, longestMove)
		}
	}
	for i := 1; i < min(len(sc.hosts), nearbyHosts) && first.n > 0 && left.hosts > 0 && sc.steps > 0; i++ {
		first.to = (from + len(sc.hosts) + (i+1)/2*(2*(i%2)-1)) % len(sc.hosts)
		if sc.steps--; (sc.zoneOf[first.to] != sc.zoneOf[from]) != leaveZone || !sc.suits(first) {
			continue
		}
		left.hosts--
		for trade := range sc.trades(first, left.third) {
			if sc.allows(trade) && sc.try(trade, id) {
				return true
			}
		}
	}
	return false
}

// try makes a trade whose first move takes pods of a crew, and undoes it unless it stands and lowers the weight of all crews.
func (sc *scatterer) try(trade []move, id int32) bool {
	type hop struct {
		move
		pod *pending
	}
	hops, harm, whole := make([]hop, 0, len(sc.trade)*longestMove), 0, true
	for i, m := range trade {
		for n := 0; n < m.n && whole; n++ {
			index, more := sc.leastHarmed(m, id, i == 0)
			if whole = index >= 0; whole {
				hops, harm = append(hops, hop{m, sc.hosts[m.from].seats[index].pending}), harm+more
				sc.carryReplica(m, index)
			}
		}
	}
	if whole && harm < 0 && sc.stands(trade) {
		return true
	}
	for _, h := range slices.Backward(hops) {
		index := slices.IndexFunc(sc.hosts[h.to].seats, func(s seat) bool { return s.pending == h.pod })
		sc.carryReplica(move{h.class, 1, h.to, h.from}, index)
	}
	return false
}

// leastHarmed returns the seat of the best pod for a move, from within the crew or from outside it, or -1.
func (sc *scatterer) leastHarmed(m move, id int32, within bool) (best, least int) {
	best, least = -1, math.MaxInt32
	seats, last := sc.hosts[m.from].seats, id
	sc.steps -= len(seats) / 4
	for i := range seats {
		s := &seats[i]
		if int(s.class) != m.class || s.pinned || (s.crew == id) != within {
			continue
		}
		if within {
			return i, sc.harm(id, m)
		}
		if s.crew < 0 || len(sc.crews[s.crew]) > largeCrew {
			return i, 0
		}
		if s.crew != last {
			if harm := sc.harm(s.crew, m); harm < least {
				best, least = i, harm
			}
		}
		if last = s.crew; least <= 0 {
			break
		}
	}
	return best, least
}

func (sc *scatterer) carryReplica(m move, index int) {
	if id := sc.hosts[m.from].seats[index].crew; id >= 0 {
		sc.crews[id][slices.Index(sc.crews[id], int32(m.from))] = int32(m.to)
	}
	sc.carry(m, index)
}

// moveNode buys a new node in another zone, at the same price, if its crews then weigh less in all.
func (sc *scatterer) moveNode(i int) (moved bool) {
	h := &sc.hosts[i]
	if i < sc.existing() {
		return false
	}
	total := func() int {
		weight, seen := 0, map[int32]bool{-1: true}
		for _, s := range h.seats {
			if !seen[s.crew] {
				weight, seen[s.crew] = weight+sc.weight(sc.crews[s.crew]), true
			}
		}
		return weight
	}
	sc.withCargo(h, func(load *cargo, headroom []int64) {
		least := -1
		for offer := range load.twins(headroom, func(int) bool { return true }) {
			if least < 0 {
				least = total()
			}
			sc.zoneOf[i] = sc.zoneAt(offer)
			if weight := total(); weight < least {
				least, h.target, h.room, moved = weight, offer, nil, true
			}
		}
	})
	sc.zoneOf[i] = sc.zoneAt(h.target)
	return moved
}
