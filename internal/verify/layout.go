package verify

import (
	"fmt"
	"strings"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model"
)

// A ledger sees to it that each pending pod appears in a plan exactly once.
type ledger struct {
	pending map[string]*pod
	// placed has an entry for each pod seen so far.
	placed map[*pod]bool
	// homes lacks the pods that are placed on a node that cannot be.
	homes  map[*pod]*node
	report reporter
}

func (c *Cluster) layOut(plan model.Plan, report reporter) *layout {
	book := ledger{pending: map[string]*pod{}, placed: map[*pod]bool{}, homes: map[*pod]*node{}, report: report}
	for _, p := range c.pending {
		book.pending[p.name] = p
	}
	l := &layout{packings: make([][]*node, len(plan.Packings)), relaxed: map[*pod]bool{}}

	for _, n := range c.existing {
		l.existing = append(l.existing, n.emptied())
	}
	existing := nodesByName(l.existing)
	for _, assignment := range plan.Existing {
		if existing[assignment.Node] == nil {
			report(RuleAccounting, "there is no node %q", assignment.Node)
		}
		book.place(assignment.Pods, existing[assignment.Node])
	}
	for i, packing := range plan.Packings {
		allowed := c.allowed(packing.Spec) == nil
		for j, pods := range packing.Nodes {
			var n *node
			if allowed {
				n = c.newNode(fmt.Sprintf("packings[%d].nodes[%d]", i, j), packing.Spec)
				l.packings[i] = append(l.packings[i], n)
			}
			book.place(pods, n)
		}
	}
	for _, left := range plan.Left {
		book.enter(left.Pod, false)
		if strings.TrimSpace(left.Reason) == "" {
			report(RuleAccounting, "pod %q is left out with no reason", left.Pod)
		}
	}
	for _, p := range c.pending {
		if _, seen := book.placed[p]; !seen {
			report(RuleAccounting, "pod %q is not in the plan", p.name)
		}
	}
	for _, name := range relaxedSpreads(plan) {
		if !book.placed[book.pending[name]] {
			report(RuleAccounting, "pod %q is listed as relaxed, but is not placed", name)
		}
		l.relaxed[book.pending[name]] = true
	}
	l.order = book.order(plan.Order, c.pending)
	return l
}

// enter returns the pod, or nil if it should not be in the plan, or not again.
func (b ledger) enter(name string, placed bool) *pod {
	p := b.pending[name]
	if p == nil {
		b.report(RuleAccounting, "pod %q is not a pending pod of the request", name)
		return nil
	}
	if _, seen := b.placed[p]; seen {
		b.report(RuleAccounting, "pod %q appears more than once", name)
		return nil
	}
	b.placed[p] = placed
	return p
}

func (b ledger) place(names []string, n *node) {
	for _, name := range names {
		if p := b.enter(name, true); p != nil && n != nil {
			b.homes[p] = n
			n.placed = append(n.placed, p)
		}
	}
}

// order returns the pods that have a node. Any that the plan's order misses come last, so that they are still judged.
func (b ledger) order(names []string, all []*pod) []*pod {
	var order []*pod
	listed := map[*pod]bool{}
	add := func(p *pod) {
		if listed[p] = true; b.homes[p] != nil {
			p.turn, order = len(order), append(order, p)
		}
	}
	for _, name := range names {
		switch p := b.pending[name]; {
		case !b.placed[p]:
			b.report(RuleOrder, "pod %q is listed, but is not placed", name)
		case listed[p]:
			b.report(RuleOrder, "pod %q is listed more than once", name)
		default:
			add(p)
		}
	}
	for _, p := range all {
		if b.placed[p] && !listed[p] {
			b.report(RuleOrder, "pod %q is placed, but is not listed", p.name)
			add(p)
		}
	}
	return order
}

// relaxedSpreads names the pods that get Kubernetes' own reading of spread.
func relaxedSpreads(plan model.Plan) []string {
	return lo.FilterMap(plan.Relaxed, func(r model.Relaxation, _ int) (string, bool) { return r.Pod, r.Spread })
}
