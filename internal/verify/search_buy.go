package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// A candidate is a new node that the search may buy.
type candidate struct {
	spec  model.Spec
	price float64
	// effect is equal for candidates that topology rules and limits cannot tell apart.
	effect string
	// copies has the node for each position in search.loads, as each needs its own hostname.
	copies map[int]*node
}

func (s *search) listCandidates() {
	var tests []corev1.NodeSelectorRequirement
	for _, p := range s.pods {
		tests = append(tests, p.nodeTests()...)
	}
	for _, d := range s.daemons {
		tests = append(tests, d.pod.nodeTests()...)
	}
	for i := range s.in.Pools {
		pool := &s.in.Pools[i]
		for _, own := range s.ownLabelChoices(pool, tests) {
			for _, spec := range s.specsOnOffer(pool, own) {
				s.addCandidate(spec)
			}
		}
	}
	slices.SortStableFunc(s.candidates, func(a, b *candidate) int { return cmp.Compare(a.price, b.price) })
}

func (s *search) addCandidate(spec model.Spec) {
	labels := s.template(unnamed, spec).Labels
	addOldNames(labels)
	spec.Labels = maps.Clone(spec.Labels)
	for old := range nodelabel.Copies {
		if value, ok := labels[old]; ok {
			spec.Labels[old] = value
		}
	}
	c := &candidate{spec: spec, price: s.offering(spec.Offering).Price, copies: map[int]*node{}}
	n := s.copyOf(c, -1)
	c.effect = s.topologyView(n)
	for _, q := range s.quotas {
		c.effect += fmt.Sprint(q.charge([]*node{n}))
	}
	if passes(func(report reporter) { s.checkLimits([]*node{n}, report) }) {
		s.candidates = append(s.candidates, c)
	}
}

func (s *search) copyOf(c *candidate, position int) *node {
	if c.copies[position] == nil {
		c.copies[position] = s.newNode(fmt.Sprintf("%s (%d)", unnamed, position), c.spec)
	}
	return c.copies[position]
}

// choicesFor returns, cheapest first, the cheapest candidate of each effect that holds the load.
func (s *search) choicesFor(load podSet) []*candidate {
	choices, known := s.choices[load]
	if known {
		return choices
	}
	for _, c := range s.candidates {
		if !slices.ContainsFunc(choices, func(other *candidate) bool { return other.effect == c.effect }) && s.holds(s.copyOf(c, -1), load) {
			choices = append(choices, c)
		}
	}
	s.choices[load] = choices
	return choices
}

// A purchase is one split of the pods, with the new nodes that have been chosen so far.
type purchase struct {
	// shapes is equal for loads of equal pods.
	shapes []string
	nodes  []*node
	chosen []int
	tally  *tally
}

func (s *search) buyAll() {
	p := &purchase{shapes: make([]string, len(s.loads)), chosen: make([]int, len(s.loads))}
	for n, load := range s.loads {
		for i := range s.pods {
			if load&(1<<i) != 0 {
				p.shapes[n] += string(rune('a' + s.kind[i]))
			}
		}
	}
	split := fmt.Sprintf("%q", slices.Concat(p.shapes[:len(s.existing)], slices.Sorted(slices.Values(p.shapes[len(s.existing):]))))
	if s.tried[split] {
		return
	}
	s.tried[split] = true

	p.tally = s.newTally(nil)
	for n, load := range s.loads {
		if n < len(s.existing) {
			p.nodes = append(p.nodes, s.loaded(s.existing[n], load))
			p.tally.addNode(p.nodes[n], 1)
		} else {
			p.nodes = append(p.nodes, s.loaded(s.copyOf(s.choicesFor(load)[0], n), load))
		}
	}
	if passes(func(report reporter) { checkSharedClaims(p.nodes, report); checkSharedDevices(p.nodes, report) }) && !s.strandsAPod(p.nodes) {
		s.buy(p, len(s.existing), 0)
	}
}

// buy tries each choice for node n. Nodes with equal loads take their choices in rising order.
func (s *search) buy(p *purchase, n int, cost float64) {
	if n == len(s.loads) {
		if order, ok := s.findOrder(p); ok {
			s.found, s.budget = s.planOf(p, order, cost), cost-priceStep
		}
		return
	}
	from := 0
	for earlier := len(s.existing); earlier < n; earlier++ {
		if p.shapes[earlier] == p.shapes[n] {
			from = p.chosen[earlier]
		}
	}
	choices := s.choicesFor(s.loads[n])
	for i := from; i < len(choices) && !s.done() && cost+choices[i].price+s.floor(n+1) < s.budget; i++ {
		p.chosen[n], p.nodes[n] = i, s.loaded(s.copyOf(choices[i], n), s.loads[n])
		if !passes(func(report reporter) { s.checkLimits(p.nodes[len(s.existing):n+1], report) }) {
			continue
		}
		p.tally.addNode(p.nodes[n], 1)
		if !slices.ContainsFunc(p.nodes[n].placed, func(placed *pod) bool { return p.tally.hopeless(placed, p.nodes[n], !s.relaxed[placed]) }) {
			s.buy(p, n+1, cost+choices[i].price)
		}
		p.tally.addNode(p.nodes[n], -1)
	}
}

func (s *search) planOf(p *purchase, order []string, cost float64) *model.Plan {
	plan := &model.Plan{Cost: cost, Order: order}
	for i, n := range p.nodes {
		var names []string
		for _, placed := range n.placed {
			names = append(names, placed.name)
		}
		if n.isNew {
			c := s.choicesFor(s.loads[i])[p.chosen[i]]
			plan.Packings = append(plan.Packings, model.Packing{
				Spec: c.spec, Price: c.price, Options: []model.Option{{InstanceType: c.spec.InstanceType, Price: c.price}}, Nodes: [][]string{names},
			})
		} else if len(names) > 0 {
			plan.Existing = append(plan.Existing, model.Assignment{Node: n.Name, Pods: names})
		}
	}
	for _, pending := range s.pending {
		switch {
		case !slices.Contains(order, pending.name):
			plan.Left = append(plan.Left, model.Exclusion{Pod: pending.name, Reason: "left out by exhaustive search"})
		case s.relaxed[pending]:
			plan.Relaxed = append(plan.Relaxed, model.Relaxation{Pod: pending.name, Spread: true})
		}
	}
	return plan
}
