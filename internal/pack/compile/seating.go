package compile

import (
	"slices"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A seating is a result on its way to a plan: each pod has a name and a node.
type seating struct {
	c     *Compiled
	plan  *model.Plan
	usage *Usage
	// hosts holds all running and launching nodes, and then the new ones.
	hosts []host
	// left holds the pods of each class that stay out.
	left [][]pending
	// lenient is set if any pod needs Kubernetes' own reading of spread.
	lenient bool
}

// A host is a node with the pods that the plan gives it.
type host struct {
	solver.Node
	// own is set once Pods and Used are no longer shared with the result.
	own    bool
	target int
	seats  []seat
	// room is what the target has for pending pods, once that is needed.
	room []int64
	// brim, if set, is what the node's options must hold in place of Used.
	brim []int64
}

// A seat is a placed pod.
type seat struct {
	*pending
	class int32
	// crew indexes the replicas of its controller, or is negative.
	crew int32
	// pinned pods are on the node that they were promised, or gave up a rule for theirs.
	pinned bool
}

// seat gives each step of a result its pods. Those that are on the node of their hint keep it, and the others go by controller.
func (c *Compiled) seat(result *solver.Result) *seating {
	m, existing := c.market, len(c.market.request.nodes)
	s := &seating{c: c, plan: &model.Plan{}, usage: c.NewUsage(), hosts: make([]host, existing, existing+len(result.Nodes))}
	for i := range s.hosts {
		s.hosts[i].Shape, s.hosts[i].target = c.problem.Offers+i, m.targets.offerCount()+i
	}
	total := 0
	for _, step := range result.Order {
		total += step.Count
	}
	hostOf, seats := make([]int, len(result.Nodes)), make([]seat, total)
	for i, n := range result.Nodes {
		if hostOf[i] = n.Shape - c.problem.Offers; hostOf[i] < 0 {
			hostOf[i], s.hosts = len(s.hosts), append(s.hosts, host{target: c.targetOf[n.Shape]})
			spend(s.usage.headroom, c.problem.Shapes[n.Shape].Charges, 1)
		}
		h, pods := &s.hosts[hostOf[i]], 0
		for _, count := range n.Pods {
			pods += count.N
		}
		h.Node, h.seats, seats = n, seats[:0:pods], seats[pods:]
	}
	promised := s.keepPromises()
	s.plan.Order = make([]string, 0, total)
	for _, step := range result.Order {
		cl, h := &m.classes[step.Class], &s.hosts[hostOf[step.Node]]
		hint := solver.Placement{Node: h.Shape, Class: step.Class}
		for range step.Count * min(1, len(cl.groups)) {
			next := seat{class: int32(step.Class), crew: -1, pinned: step.Lenient || len(step.Unmet) > 0}
			if pods := promised[hint]; len(pods) > 0 {
				next.pending, next.pinned, promised[hint] = &pods[0], true, pods[1:]
			} else {
				next.pending, s.left[step.Class] = &s.left[step.Class][0], s.left[step.Class][1:]
			}
			h.seats, s.plan.Order = append(h.seats, next), append(s.plan.Order, next.name)
			for _, unmet := range step.Unmet {
				s.plan.Relaxed = append(s.plan.Relaxed, model.Relaxation{Pod: next.name, Rule: cl.wishes[unmet].text})
			}
			if step.Lenient {
				s.lenient = true
				s.plan.Relaxed = append(s.plan.Relaxed, model.Relaxation{Pod: next.name, Rule: m.describeSpreads(step.Class), Spread: true})
			}
		}
	}
	return s
}

// keepPromises returns the hinted pods for which the result has a place on their node, and lists all others as left.
func (s *seating) keepPromises() map[solver.Placement][]pending {
	c := s.c
	promised, spokenFor := map[solver.Placement][]pending{}, map[string]bool{}
	for i := 0; i < s.existing() && len(c.hinted) > 0; i++ {
		for _, count := range s.hosts[i].Pods {
			hint := solver.Placement{Node: s.hosts[i].Shape, Class: count.Of}
			hinted := c.hinted[hint][len(promised[hint]):]
			for _, p := range hinted[:min(count.N, len(hinted))] {
				promised[hint], spokenFor[p.name] = append(promised[hint], p), true
			}
		}
	}
	s.left = make([][]pending, len(c.market.classes))
	for id := range s.left {
		cl := &c.market.classes[id]
		if len(cl.groups) == 1 && len(spokenFor) == 0 {
			s.left[id] = c.market.request.byController(cl.groups[0].pods)
			continue
		}
		s.left[id] = make([]pending, 0, cl.Count)
		for _, g := range cl.groups {
			s.left[id] = append(s.left[id], g.pods...)
		}
		if len(spokenFor) > 0 {
			s.left[id] = slices.DeleteFunc(s.left[id], func(p pending) bool { return spokenFor[p.name] })
		}
		s.left[id] = c.market.request.byController(s.left[id])
	}
	return promised
}

// existing returns the number of hosts that are running or launching.
func (s *seating) existing() int { return len(s.c.market.request.nodes) }

// withCargo calls use with what a new node carries, and with the headroom that there would be without the node.
func (s *seating) withCargo(h *host, use func(load *cargo, headroom []int64)) {
	load, charges := s.c.market.cargoOf(h.target, h.Pods, h.Used), s.c.problem.Shapes[h.Shape].Charges
	if h.brim != nil {
		load.used = h.brim
	}
	spend(s.usage.headroom, charges, -1)
	use(&load, s.usage.headroom)
	spend(s.usage.headroom, charges, 1)
}

func (h *host) names() []string {
	names := make([]string, len(h.seats))
	for i := range names {
		names[i] = h.seats[i].name
	}
	slices.Sort(names)
	return names
}
