package solver

import (
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// An island's problem has its own classes and shapes, numbered anew, and the existing nodes that it needs as bystanders:
// those whose pods its rules count, and enough others for its spreads to see the domains that they see in the whole.

// A numbering gives new indexes in order of first use.
type numbering struct {
	old   []int
	index map[int]int
}

func (n *numbering) of(old int) int {
	i, known := n.index[old]
	if !known {
		if n.index == nil {
			n.index = map[int]int{}
		}
		i = len(n.old)
		n.index[old], n.old = i, append(n.old, old)
	}
	return i
}

func (n *numbering) all(old []int) []int { return lo.Map(old, func(i, _ int) int { return n.of(i) }) }

// cutOut gives each island, which has its shapes, its classes and its problem.
func cutOut(p *Problem, islands []*island, islandOf func(class int) *island) {
	// hosts lists the existing nodes whose residents feed each counter.
	hosts, bySite := make([][]int, len(p.Counters)), map[int][]int{}
	for s := p.Offers; s < len(p.Shapes); s++ {
		bySite[p.Shapes[s].Site] = append(bySite[p.Shapes[s].Site], s)
		for _, resident := range p.Shapes[s].Residents {
			hosts[resident.Of] = append(hosts[resident.Of], s)
		}
	}
	for c := range p.Classes {
		if is := islandOf(c); is != nil {
			is.classes = append(is.classes, c)
		}
	}
	hints := lo.GroupBy(p.Hints, func(hint Placement) *island { return islandOf(hint.Class) })
	inParallel(len(islands), func(_, i int) {
		is, counters := islands[i], &numbering{}
		for _, c := range is.classes {
			counters.all(p.Classes[c].counters())
		}
		sub := *p
		is.Problem = &sub
		is.cutCounters(p, counters)
		is.addBystanders(counters, hosts, bySite)
		is.cutShapes(p, counters)
		is.cutClasses(p, counters)
		is.Hints = lo.FilterMap(hints[is], func(hint Placement, _ int) (Placement, bool) {
			shape, present := slices.BinarySearch(is.shapes, hint.Node)
			class, _ := slices.BinarySearch(is.classes, hint.Class)
			return Placement{shape, class, hint.Count}, present
		})
	})
}

func (is *island) cutCounters(whole *Problem, counters *numbering) {
	layouts := &numbering{}
	is.Counters = nil
	for len(is.Counters) < len(counters.old) {
		counter := whole.Counters[counters.old[len(is.Counters)]]
		counter.Layout, counter.Siblings = layouts.of(counter.Layout), counters.all(counter.Siblings)
		is.Counters = append(is.Counters, counter)
	}
	is.Layouts = lo.Map(layouts.old, func(l, _ int) Layout { return whole.Layouts[l] })
}

func (is *island) addBystanders(counters *numbering, hosts [][]int, bySite map[int][]int) {
	present, domains, spread := lo.Keyify(is.shapes), 0, map[int]bool{}
	for k, counter := range is.Counters {
		for _, s := range hosts[counters.old[k]] {
			present[s] = struct{}{}
		}
		if counter.Rule == Spread {
			spread[counter.Layout], domains = true, max(domains, counter.MinDomains, 1)
		}
	}
	for site, nodes := range bySite {
		counts := lo.SomeBy(lo.Keys(spread), func(l int) bool { return is.Layouts[l].Domain[site] >= 0 })
		for i, wanted := 0, domains; counts && wanted > 0 && i < len(nodes); i++ {
			if !lo.HasKey(present, nodes[i]) {
				present[nodes[i]], wanted = struct{}{}, wanted-1
			}
		}
	}
	is.shapes = slices.Sorted(maps.Keys(present))
}

func (is *island) cutShapes(whole *Problem, counters *numbering) {
	families, limits := &numbering{}, &numbering{}
	is.Offers, _ = slices.BinarySearch(is.shapes, whole.Offers)
	if slices.ContainsFunc(is.shapes, func(s int) bool { return whole.Shapes[s].Market > 0 }) {
		limits.all(lo.Range(len(whole.Headroom))) // so that Flexible gets the headroom as it knows it
	}
	is.Shapes = lo.Map(is.shapes, func(s, _ int) Shape {
		shape := whole.Shapes[s]
		if whole.isOffer(s) {
			shape.Family = families.of(shape.Family)
		}
		shape.Charges = lo.Map(shape.Charges, func(c Charge, _ int) Charge { return Charge{limits.of(c.Limit), c.Amount} })
		shape.Residents = lo.FilterMap(shape.Residents, func(r Count, _ int) (Count, bool) {
			k, counted := counters.index[r.Of]
			return Count{k, r.N}, counted
		})
		return shape
	})
	is.Headroom = lo.Map(limits.old, func(l, _ int) int64 { return whole.Headroom[l] })
	is.Flexible = func(shape int, pods []Count, used, headroom []int64) bool {
		return whole.Flexible(is.shapes[shape], is.wholeCounts(pods), used, headroom)
	}
}

func (is *island) cutClasses(whole *Problem, counters *numbering) {
	known := map[setID]bitset.Set{}
	cutSet := func(set bitset.Set) bitset.Set {
		if known[idOf(set)] == nil {
			known[idOf(set)] = bitset.Of(len(is.shapes), func(s int) bool { return set.Has(is.shapes[s]) })
		}
		return known[idOf(set)]
	}
	is.Classes = lo.Map(is.classes, func(c, _ int) Class {
		class := whole.Classes[c]
		class.Allowed, class.Owns, class.Feeds = cutSet(class.Allowed), counters.all(class.Owns), counters.all(class.Feeds)
		class.Shares = lo.Map(class.Shares, func(share Share, _ int) Share {
			share.Counter = counters.of(share.Counter)
			return share
		})
		class.Preferences = lo.Map(class.Preferences, func(p Preference, _ int) Preference {
			if p.Allowed = cutSet(p.Allowed); p.Counter != NoCounter {
				p.Counter = counters.of(p.Counter)
			}
			return p
		})
		return class
	})
}

func (is *island) wholeCounts(pods []Count) []Count {
	return lo.Map(pods, func(c Count, _ int) Count { return Count{is.classes[c.Of], c.N} })
}

// addTo adds the island's plan to a result for the whole.
func (is *island) addTo(result *Result, p *plan) {
	result.Order = slices.Grow(result.Order, len(p.order))
	for _, step := range p.order {
		step.Node, step.Class = len(result.Nodes)+step.Node, is.classes[step.Class]
		result.Order = append(result.Order, step)
	}
	for _, n := range p.nodes {
		result.Nodes = append(result.Nodes, Node{Shape: is.shapes[n.shape], Pods: is.wholeCounts(classCounts(n.loads)), Used: n.used})
	}
}
