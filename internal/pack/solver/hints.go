package solver

import (
	"slices"

	"github.com/samber/lo"
)

// Hints are placed before all else, through a bin, so that sizes and caps hold. A hint that does not fit is passed over,
// and one that breaks a rule that spans nodes is undone when the plan is settled.

// hinted places the pods that have a hint and fit there, and returns that plan, unsettled, and the other pods.
// A hint is a decision already taken, so it outranks the pod's preferences.
func (pl *planner) hinted(pods []load, lenient []bool) (*plan, []load) {
	p, b := &plan{lenient: lenient}, newBin(pl.model)
	b.lenient, pods = lenient, slices.Clone(pods)
	byRoot := make([]*load, len(pl.roster.classes))
	for i := range pods {
		byRoot[pods[i].item.class.root] = &pods[i]
	}
	for i, hint := range pl.Hints {
		if i == 0 || pl.Hints[i-1].Node != hint.Node {
			b.open(hint.Node)
		}
		l := byRoot[hint.Class]
		for c := l.item.class; c != nil && hint.Count > 0; c = c.looser() {
			if n := min(hint.Count, b.room(c.item)); n > 0 && c.item.allowed.Has(hint.Node) {
				b.add(c.item, n)
				l.n, hint.Count = l.n-n, hint.Count-n
			}
		}
		if len(b.loads) > 0 && (i == len(pl.Hints)-1 || pl.Hints[i+1].Node != hint.Node) {
			p.nodes = append(p.nodes, b.node())
		}
	}
	for more := len(p.nodes) > 0; more; {
		p.nodes = untiedNodes(p.nodes)
		more = pl.loosenOffenders(p)
	}
	return p, untied(pods)
}

// loosenOffenders drops a preference of each pod that breaks a rule where it stands, and reports whether any had one.
func (pl *planner) loosenOffenders(p *plan) (loosened bool) {
	offenders := pl.judge.offenders(p)
	for i := range p.nodes {
		for _, l := range offenders[i] {
			if next := l.item.class.looser(); next != nil {
				loads := append(slices.Clip(p.nodes[i].loads), load{next.item, l.n})
				loads[indexOf(loads, l.item)].n -= l.n
				p.nodes[i].loads, loosened = loads, true
			}
		}
	}
	return loosened
}

// start is hinted for a first plan. It reads spreads leniently if every pod has a hint and only that reading lets all
// keep it, as when the hints come from a plan that needed it.
func (pl *planner) start(pods []load) (*plan, []load) {
	strict, others := pl.hinted(pods, nil)
	hints := lo.SumBy(pl.Hints, func(hint Placement) int { return hint.Count })
	placeable := func(pods []load) int {
		return lo.SumBy(pods, func(l load) int { return lo.Ternary(l.item.allowed.Empty(), 0, l.n) })
	}
	if hints < placeable(pods) {
		return strict, others
	}
	keepsAll := func(p *plan, others []load) bool { return placeable(others) == 0 && pl.judge.validated(p) != nil }
	if lenient := pl.lenientFor(pods, nil); lenient != nil && !keepsAll(strict, others) {
		if p, rest := pl.hinted(pods, lenient); keepsAll(p, rest) {
			return p, rest
		}
	}
	return strict, others
}
