package solver

import (
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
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
	pods := pl.roster.everyone()
	best, proven = pl.goOn(pl.builder.extend(pl.start(pods)), pods)
	if pl.AllOrNothing {
		return best, proven
	}
	first := best
	if !proven {
		best = pl.untangle(best, pods)
	}
	left := best.left
	for loosened := true; loosened && len(left) > 0 && !pl.stopped(); {
		base := best
		extend := func(lenient []bool) *plan {
			p, _ := pl.exact(pl.builder.extend(&plan{nodes: base.nodes, lenient: lenient}, left), Fast)
			return p
		}
		if left, loosened = loosen(left); loosened {
			if p := extend(best.lenient); placesMore(p, best) {
				best = p
			}
		} else if !slices.Equal(pl.lenientFor(left, best.lenient), best.lenient) {
			best = pl.leniently(best, extend)
		}
		if best != base {
			left, loosened = best.left, true
		}
	}
	best = pl.makeWay(pods, best)
	return best, proven && best == first
}

func placesMore(a, b *plan) bool { return slices.Compare(a.score.left, b.score.left) < 0 }

// attempt packs the pods from the start.
func (pl *planner) attempt(pods []load, lenient []bool) (*plan, bool) {
	return pl.goOn(pl.builder.extend(pl.hinted(pods, lenient)), pods)
}

// goOn looks for a better plan for the pods than one that began with their hints.
func (pl *planner) goOn(p *plan, pods []load) (*plan, bool) {
	if len(pl.Hints) > 0 && len(p.left) > 0 && pl.roster.ranks > 1 && !pl.stopped() {
		// A hint must not keep out a pod of higher priority.
		if unhinted := pl.builder.extend(&plan{lenient: p.lenient}, pods); placesMore(unhinted, p) {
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

// makeWay looks for a plan that places more because the pods that were placed give something up too.
// If there is one, it hands back as much as it can.
func (pl *planner) makeWay(pods []load, best *plan) *plan {
	hopeful := slices.ContainsFunc(best.left, func(l load) bool { return !l.item.class.loosest().item.allowed.Empty() })
	if !hopeful || pl.stopped() {
		return best
	}
	// With nothing bought, looser rules can win no more than the room that is free.
	if best.score.nodes == 0 && pl.isLuck(pl.builder.runWithin(best, smallestFirst(pl.model, best.left), best), best) {
		return best
	}
	isLuck := func(found *plan) bool { return pl.isLuck(podCount(best.left)-podCount(found.left), best) }
	loosenAll := func(chosen func(*class) bool) []load {
		return lo.Map(pods, func(l load, _ int) load {
			return lo.Ternary(chosen(l.item.class), load{l.item.class.loosest().item, l.n}, l)
		})
	}
	if loose := loosenAll(func(*class) bool { return true }); !slices.Equal(loose, pods) {
		if found, _ := pl.attempt(loose, nil); placesMore(found, best) && !isLuck(found) {
			best, pods = pl.handBack(found, loose, pods)
		}
	}
	if len(best.left) == 0 {
		return best
	}
	looseIn := map[*plan][]load{}
	found := pl.leniently(best, func(lenient []bool) *plan {
		loose := loosenAll(pl.rivalsOf(best, lenient))
		p, _ := pl.attempt(loose, lenient)
		looseIn[p] = loose
		return lo.Ternary(isLuck(p), best, p)
	})
	if found != best {
		best, _ = pl.handBack(found, looseIn[found], pods)
	}
	return best
}

// isLuck reports whether so many more pods are no more than another packing under the same rules might place:
// best leaves out only pods of its lowest priority, for want of room, and the gain is a sliver of a large plan.
func (pl *planner) isLuck(gain int, best *plan) bool {
	if float64(gain) >= luckShare*float64(podsOn(best.nodes)) {
		return false
	}
	nodes, affordable := pl.withIdleNodes(best.nodes, best.left), pl.affordable(pl.budgetAfter(best.nodes))
	lowest := lo.Max(lo.Map(pl.roster.placedPods(best.nodes), func(l load, _ int) int { return l.item.class.rank }))
	scarce := map[setID][]bool{}
	return lo.EveryBy(best.left, func(l load) bool {
		it := l.item.class.loosest().item
		if scarce[idOf(it.reach)] == nil {
			scarce[idOf(it.reach)] = pl.usedUp(nodes, it.reach)
		}
		needsScarce := lo.SomeBy(lo.Range(pl.dims), func(r int) bool { return it.size[r] > 0 && scarce[idOf(it.reach)][r] })
		return it.allowed.Empty() || needsScarce && it.class.rank >= lowest && !it.allowed.Meets(affordable)
	})
}

// usedUp reports, for each dimension, whether the nodes of the given shapes are full.
func (m *model) usedUp(nodes []node, shapes bitset.Set) []bool {
	return lo.Times(m.dims, func(r int) bool {
		room, used := 0.0, 0.0
		for _, nd := range nodes {
			if shapes.Has(nd.shape) {
				room, used = room+float64(m.Shapes[nd.shape].Room[r]), used+float64(nd.used[r])
			}
		}
		return room-used < fullSlack*room
	})
}

// handBack gives a plan's loose pods back as many of their preferences as cost no pod its place.
// It returns the new plan, and the pods as they are in it.
func (pl *planner) handBack(found *plan, loose, pods []load) (*plan, []load) {
	tries := min(max(podsToRetry/pl.pods, fewestRetries), mostRetries)
	try := func(pods []load) bool {
		if tries--; tries < 0 || pl.stopped() {
			return false
		}
		p, _ := pl.attempt(pods, found.lenient)
		if placesMore(found, p) || !pl.fair(p, found) {
			return false
		}
		found = p
		return true
	}
	// Restore preferences for halves of the classes, so that few tries serve many classes.
	var restore func(from, to int)
	restore = func(from, to int) {
		if slices.Equal(loose[from:to], pods[from:to]) {
			return
		}
		tighter := slices.Concat(loose[:from], pods[from:to], loose[to:])
		switch {
		case try(tighter):
			loose = tighter
		case to-from > 1:
			restore(from, (from+to)/2)
			restore((from+to)/2, to)
		default:
			for c := pods[from].item.class.looser(); c.item != loose[from].item; c = c.looser() {
				if tighter[from].item = c.item; try(tighter) {
					loose = tighter
					return
				}
			}
		}
	}
	restore(0, len(pods))
	return found, loose
}
