package solver

import "slices"

// An audit says what each placed pod gives up in the finished plan, whichever rules were dropped on the way.
type audit struct {
	m     *model
	nodes []node
	// final counts every pod for every rule that selects it. It is nil if nothing can be given up.
	final   *census
	lenient bool
}

func newAudit(m *model, p *plan) *audit {
	a := &audit{m: m, nodes: p.nodes, lenient: slices.Contains(p.lenient, true)}
	if !a.lenient && !slices.ContainsFunc(m.Counters, func(c Counter) bool { return c.Soft }) {
		return a
	}
	a.final = newCensus(m, p.nodes, p.lenient, func(k int) bool { return m.Counters[k].Soft })
	for i, n := range p.nodes {
		for _, l := range n.loads {
			for _, k := range l.item.class.Feeds {
				a.final.bump(k, m.spotOf(n.shape, i), l.n, 0)
			}
		}
	}
	return a
}

// step returns the step that binds n pods to the i-th node.
func (a *audit) step(c *class, i, n int) Step {
	step := Step{Placement: Placement{Node: i, Class: c.root, Count: n}}
	shape := a.nodes[i].shape
	at := a.m.spotOf(shape, i)
	for p, preference := range c.Preferences {
		k := preference.Counter
		if !preference.Allowed.Has(shape) || k != NoCounter && !a.final.holds(k, feeding(a.m.roster.classes[c.root], k), at) {
			step.Unmet = append(step.Unmet, p)
		}
	}
	step.Lenient = a.lenient && a.breaksStrict(a.final, c, at)
	return step
}

// breaksStrict reports whether a counted pod fails the strict reading of a spread that is read leniently.
func (a *audit) breaksStrict(counted *census, c *class, at spot) bool {
	return slices.ContainsFunc(c.Owns, func(k int) bool { return counted.isLenient(k) && !counted.holds(k, feeding(c, k), at) })
}
