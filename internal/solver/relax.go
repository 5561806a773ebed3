package solver

import "slices"

// firstPlan places all that it can, giving up preferences and then the strict reading of spread, one step at a
// time and only for pods that would stay pending. It also reports whether the plan is proven the best.
func (m *model) firstPlan() (best *plan, proven bool) {
	pods := make([]load, len(m.classes))
	for i, c := range m.classes {
		pods[i] = load{c.item, c.Count}
	}
	best, proven = m.attempt(pods, m.lenientForHints(pods))
	left := best.left
	for len(left) > 0 && !m.stopped() {
		var loosened bool
		lenient := best.lenient
		if left, loosened = m.loosen(left); !loosened {
			if lenient = m.lenientFor(left, best.lenient); slices.Equal(lenient, best.lenient) {
				break
			}
		}
		p := m.extend(&plan{nodes: best.nodes, lenient: lenient}, left)
		if p, _ = m.exact(p, Fast); placesMore(p, best) {
			best, left, proven = p, p.left, false
		} else if !loosened {
			break
		}
	}
	if p := m.makeWay(pods, best); p != best {
		return p, false
	}
	return best, proven
}

func placesMore(a, b *plan) bool { return slices.Compare(a.score.left, b.score.left) < 0 }

// attempt packs the pods from the start.
func (m *model) attempt(pods []load, lenient []bool) (*plan, bool) {
	p := m.extend(m.hinted(pods, lenient))
	if len(m.Hints) > 0 && len(p.left) > 0 && m.ranks > 1 {
		// A hint must not keep out a pod of higher priority.
		if unhinted := m.extend(&plan{lenient: lenient}, pods); placesMore(unhinted, p) {
			p = unhinted
		}
	}
	return m.exact(p, Fast)
}

func (m *model) loosen(pods []load) (looser []load, changed bool) {
	for _, l := range pods {
		if next := m.looser(l.item.class); next != nil {
			l.item, changed = next.item, true
		}
		looser = append(looser, l)
	}
	return untied(looser), changed
}

// lenientFor adds the required spreads that the pods own or feed.
func (m *model) lenientFor(pods []load, lenient []bool) []bool {
	lenient = slices.Clone(lenient)
	for _, l := range pods {
		for _, k := range slices.Concat(l.item.class.Owns, l.item.class.Feeds) {
			if counter := &m.Counters[k]; counter.Rule == Spread && !counter.Soft && !l.item.allowed.Empty() {
				if lenient == nil {
					lenient = make([]bool, len(m.Counters))
				}
				lenient[k] = true
			}
		}
	}
	return lenient
}

// makeWay looks for a plan that places more because the pods that were placed give something up too.
// If there is one, it hands back as much as it can.
func (m *model) makeWay(pods []load, best *plan) *plan {
	hopeful := slices.ContainsFunc(best.left, func(l load) bool { return !m.loosest(l.item.class).item.allowed.Empty() })
	if !hopeful || m.stopped() {
		return best
	}
	loose := slices.Clone(pods)
	for i, l := range pods {
		loose[i].item = m.loosest(l.item.class).item
	}
	lenient := m.lenientFor(loose, nil)
	if lenient == nil && slices.Equal(loose, pods) {
		return best
	}
	found, _ := m.attempt(loose, lenient)
	if !placesMore(found, best) {
		return best
	}
	const podsToRetry = 200_000
	tries := min(max(podsToRetry/m.pods, 2), 40)
	try := func(pods []load, lenient []bool) bool {
		if tries--; tries < 0 || m.stopped() {
			return false
		}
		p, _ := m.attempt(pods, lenient)
		if placesMore(found, p) {
			return false
		}
		found = p
		return true
	}
	if narrow := m.lenientFor(best.left, nil); lenient != nil && try(loose, nil) {
		lenient = nil
	} else if !slices.Equal(narrow, lenient) && try(loose, narrow) {
		lenient = narrow
	}
	// Restore preferences for halves of the classes, so that few tries serve many classes.
	var restore func(from, to int)
	restore = func(from, to int) {
		if slices.Equal(loose[from:to], pods[from:to]) {
			return
		}
		tighter := slices.Concat(loose[:from], pods[from:to], loose[to:])
		switch {
		case try(tighter, lenient):
			loose = tighter
		case to-from > 1:
			restore(from, (from+to)/2)
			restore((from+to)/2, to)
		default:
			for c := m.looser(pods[from].item.class); c.item != loose[from].item; c = m.looser(c) {
				if tighter[from].item = c.item; try(tighter, lenient) {
					loose = tighter
					return
				}
			}
		}
	}
	restore(0, len(pods))
	return found
}
