package solver

import "slices"

// hinted places the pods that have a hint and fit there, and returns that plan, unsettled, and the other pods.
// A hint is a decision already taken, so it outranks the pod's preferences.
func (m *model) hinted(pods []load, lenient []bool) (*plan, []load) {
	p, b := &plan{lenient: lenient}, newBin(m)
	b.lenient, pods = lenient, slices.Clone(pods)
	byRoot := make([]*load, len(m.classes))
	for i := range pods {
		byRoot[pods[i].item.class.root] = &pods[i]
	}
	for i, hint := range m.Hints {
		if i == 0 || m.Hints[i-1].Node != hint.Node {
			b.open(hint.Node)
		}
		l := byRoot[hint.Class]
		for c := l.item.class; c != nil && hint.Count > 0; c = m.looser(c) {
			if n := min(hint.Count, b.room(c.item)); n > 0 && c.item.allowed.Has(hint.Node) {
				b.add(c.item, n)
				l.n, hint.Count = l.n-n, hint.Count-n
			}
		}
		if len(b.loads) > 0 && (i == len(m.Hints)-1 || m.Hints[i+1].Node != hint.Node) {
			p.nodes = append(p.nodes, b.node())
		}
	}
	for more := len(p.nodes) > 0; more; {
		p.nodes = untiedNodes(p.nodes)
		more = m.loosenOffenders(p)
	}
	return p, untied(pods)
}

// loosenOffenders drops a preference of each pod that breaks a rule where it stands, and reports whether any had one.
func (m *model) loosenOffenders(p *plan) (loosened bool) {
	offenders := m.offenders(p)
	for i := range p.nodes {
		for _, l := range offenders[i] {
			if next := m.looser(l.item.class); next != nil {
				p.nodes[i].loads, loosened = append(slices.Clip(p.nodes[i].loads), load{next.item, l.n}), true
				p.nodes[i].loads[slices.IndexFunc(p.nodes[i].loads, func(have load) bool { return have.item == l.item })].n -= l.n
			}
		}
	}
	return loosened
}

// lenientForHints returns the spreads to read leniently if every pod has a hint and only that reading lets all keep it,
// as when the hints come from a plan that needed it. Otherwise it returns nil.
func (m *model) lenientForHints(pods []load) []bool {
	keepsAll := func(lenient []bool) bool {
		p, others := m.hinted(pods, lenient)
		return !slices.ContainsFunc(others, func(l load) bool { return !l.item.allowed.Empty() }) && m.validated(p) != nil
	}
	if len(m.Hints) == 0 {
		return nil
	}
	if lenient := m.lenientFor(pods, nil); lenient != nil && !keepsAll(nil) && keepsAll(lenient) {
		return lenient
	}
	return nil
}
