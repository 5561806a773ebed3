package solver

import (
	"slices"

	"github.com/samber/lo"
)

// A planner decides which rules the pods are held to: it asks the builder for a plan, and loosens the rules of pods
// that stay pending. A looser plan is kept only if it places more, so nothing is given up for a lower price.
type planner struct {
	*model
	judge   *judge
	builder *builder
	// exactSpent counts the work of all exact searches.
	exactSpent int
}

func newPlanner(m *model) *planner {
	j := &judge{model: m}
	return &planner{model: m, judge: j, builder: &builder{m, j}}
}

// firstPlan places all that it can, giving up preferences and then the strict reading of spread, one step at a
// time and only for pods that would stay pending. It also reports whether the plan is proven the best.
func (pl *planner) firstPlan() (best *plan, proven bool) {
	pods := lo.Map(pl.roster.classes, func(c *class, _ int) load { return load{c.item, c.Count} })
	best, proven = pl.attempt(pods, pl.lenientForHints(pods))
	left := best.left
	for len(left) > 0 && !pl.stopped() {
		var loosened bool
		lenient := best.lenient
		if left, loosened = loosen(left); !loosened {
			if lenient = pl.lenientFor(left, best.lenient); slices.Equal(lenient, best.lenient) {
				break
			}
		}
		p := pl.builder.extend(&plan{nodes: best.nodes, lenient: lenient}, left)
		if p, _ = pl.exact(p, Fast); placesMore(p, best) {
			best, left, proven = p, p.left, false
		} else if !loosened {
			break
		}
	}
	if p := pl.makeWay(pods, best); p != best {
		return p, false
	}
	return best, proven
}

func placesMore(a, b *plan) bool { return slices.Compare(a.score.left, b.score.left) < 0 }

// attempt packs the pods from the start.
func (pl *planner) attempt(pods []load, lenient []bool) (*plan, bool) {
	p := pl.builder.extend(pl.hinted(pods, lenient))
	if len(pl.Hints) > 0 && len(p.left) > 0 && pl.roster.ranks > 1 {
		// A hint must not keep out a pod of higher priority.
		if unhinted := pl.builder.extend(&plan{lenient: lenient}, pods); placesMore(unhinted, p) {
			p = unhinted
		}
	}
	return pl.exact(p, Fast)
}

func loosen(pods []load) (looser []load, changed bool) {
	for _, l := range pods {
		if next := l.item.class.looser(); next != nil {
			l.item, changed = next.item, true
		}
		looser = append(looser, l)
	}
	return untied(looser), changed
}

// lenientFor adds the required spreads that the pods own or feed.
func (pl *planner) lenientFor(pods []load, lenient []bool) []bool {
	lenient = slices.Clone(lenient)
	for _, l := range pods {
		for _, k := range slices.Concat(l.item.class.Owns, l.item.class.Feeds) {
			if counter := &pl.Counters[k]; counter.Rule == Spread && !counter.Soft && !l.item.allowed.Empty() {
				if lenient == nil {
					lenient = make([]bool, len(pl.Counters))
				}
				lenient[k] = true
			}
		}
	}
	return lenient
}

// makeWay looks for a plan that places more because the pods that were placed give something up too.
// If there is one, it hands back as much as it can.
func (pl *planner) makeWay(pods []load, best *plan) *plan {
	hopeful := slices.ContainsFunc(best.left, func(l load) bool { return !l.item.class.loosest().item.allowed.Empty() })
	if !hopeful || pl.stopped() {
		return best
	}
	loose := lo.Map(pods, func(l load, _ int) load { return load{l.item.class.loosest().item, l.n} })
	lenient := pl.lenientFor(loose, nil)
	if lenient == nil && slices.Equal(loose, pods) {
		return best
	}
	found, _ := pl.attempt(loose, lenient)
	if !placesMore(found, best) {
		return best
	}
	tries := min(max(podsToRetry/pl.pods, fewestRetries), mostRetries)
	try := func(pods []load, lenient []bool) bool {
		if tries--; tries < 0 || pl.stopped() {
			return false
		}
		p, _ := pl.attempt(pods, lenient)
		if placesMore(found, p) {
			return false
		}
		found = p
		return true
	}
	if narrow := pl.lenientFor(best.left, nil); lenient != nil && try(loose, nil) {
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
			for c := pods[from].item.class.looser(); c.item != loose[from].item; c = c.looser() {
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
