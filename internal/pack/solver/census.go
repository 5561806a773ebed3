package solver

import (
	"math"
	"slices"

	"github.com/samber/lo"
)

// A spot is where a pod stands: a node and that node's site.
type spot struct{ node, site int }

// A census counts pods by domain, and judges the rules that reach beyond one node.
type census struct {
	m       *model
	lenient []bool
	// tallies is nil for each counter that is left to the bins.
	tallies []*tally
	// nodes counts, for each layout, the nodes in each domain. A per-node layout has one entry for all.
	nodes [][]int
	// epoch changes whenever a domain comes or goes.
	epoch int
}

type tally struct {
	byDomain []headcount
	byNode   map[int]headcount
	total    int
	// lone counts the owners that also feed the counter.
	lone int
	// floor is the lowest count, held by atFloor domains. It is known while atFloor is above 0 and the epoch is current.
	floor, atFloor, epoch int
}

type headcount struct{ fed, owners int32 }

// newCensus counts the residents of existing nodes and of the given ones, but none of their loads.
func newCensus(m *model, nodes []node, lenient []bool, alsoCount func(counter int) bool) *census {
	c := &census{m: m, lenient: lenient, tallies: make([]*tally, len(m.Counters)), nodes: make([][]int, len(m.Layouts))}
	tallies := make([]tally, len(m.Counters))
	for k, counter := range m.Counters {
		switch {
		case !m.perNode(k):
			tallies[k].byDomain = make([]headcount, len(m.Layouts[counter.Layout].Offered))
		case counter.Rule == Affinity || c.isLenient(k) || alsoCount != nil && alsoCount(k):
			tallies[k].byNode = map[int]headcount{}
		default:
			continue
		}
		c.tallies[k] = &tallies[k]
		if c.nodes[counter.Layout] == nil {
			c.nodes[counter.Layout] = make([]int, len(m.Layouts[counter.Layout].Offered))
		}
	}
	for s := m.Offers; s < len(m.Shapes); s++ {
		c.addNode(s, m.spotOf(s, 0), 1)
	}
	for i := range nodes {
		if s := nodes[i].shape; m.isOffer(s) {
			c.addNode(s, m.spotOf(s, i), 1)
		}
	}
	return c
}

// fullCensus also counts the loads.
func fullCensus(m *model, p *plan) *census {
	c := newCensus(m, p.nodes, p.lenient, nil)
	for i, n := range p.nodes {
		for _, l := range n.loads {
			c.add(l.item.class, m.spotOf(n.shape, i), l.n)
		}
	}
	return c
}

func (c *census) isLenient(k int) bool { return isLenient(c.lenient, k) }

// addNode counts a node and its residents, or with n of -1 takes them away.
func (c *census) addNode(shape int, at spot, n int) {
	c.addSite(at.site, n)
	for _, resident := range c.m.Shapes[shape].Residents {
		c.bump(resident.Of, at, resident.N*n, 0)
	}
}

func (c *census) addSite(site, n int) {
	for l, nodes := range c.nodes {
		if layout := &c.m.Layouts[l]; nodes != nil && layout.Domain[site] >= 0 {
			d := layout.Domain[site]
			if nodes[d] += n; layout.PerNode || nodes[d] == 0 || nodes[d] == n {
				c.epoch++
			}
		}
	}
}

// add counts n pods, or takes them away if n is negative.
func (c *census) add(cl *class, at spot, n int) {
	for _, k := range cl.feeds {
		c.bump(k, at, n, 0)
	}
	for _, k := range cl.owns {
		if t := c.tallies[k]; t != nil {
			c.bump(k, at, 0, n)
			if c.m.Counters[k].Rule == Affinity && slices.Contains(cl.feeds, k) {
				t.lone += n
			}
		}
	}
}

func (c *census) bump(k int, at spot, fed, owners int) {
	t := c.tallies[k]
	if t == nil {
		return
	}
	h, counts := c.at(k, at)
	if !counts {
		return
	}
	if fed < 0 {
		t.atFloor = 0
	} else if fed > 0 && int(h.fed) == t.floor {
		t.atFloor--
	}
	t.total += fed
	h = headcount{h.fed + int32(fed), h.owners + int32(owners)}
	switch {
	case t.byNode == nil:
		t.byDomain[c.domain(k, at.site)] = h
	case h == headcount{}:
		delete(t.byNode, at.node)
	default:
		t.byNode[at.node] = h
	}
}

func (c *census) domain(k, site int) int { return c.m.Layouts[c.m.Counters[k].Layout].Domain[site] }

// at returns the headcount of a spot's domain, and whether it has one.
func (c *census) at(k int, at spot) (headcount, bool) {
	d, t := c.domain(k, at.site), c.tallies[k]
	switch {
	case d < 0:
		return headcount{}, false
	case t.byNode != nil:
		return t.byNode[at.node], true
	default:
		return t.byDomain[d], true
	}
}

// floor returns the count that a spread's skew is measured from.
func (c *census) floor(k int) int {
	t := c.tallies[k]
	if t.atFloor <= 0 || t.epoch != c.epoch {
		t.floor, t.atFloor = c.lowest(k, c.isLenient(k))
		t.epoch = c.epoch
	}
	return t.floor
}

// counted reports whether a spread counts a domain.
func (c *census) counted(k, domain int, lenient bool) bool {
	l := c.m.Counters[k].Layout
	return c.nodes[l][domain] > 0 || !lenient && c.m.Layouts[l].Offered[domain]
}

// lowest returns the lowest count of any domain, and how many domains have it.
func (c *census) lowest(k int, lenient bool) (floor, atFloor int) {
	t, domains := c.tallies[k], 0
	floor = math.MaxInt
	see := func(fed, times int) {
		if domains += times; times > 0 && fed < floor {
			floor, atFloor = fed, 0
		}
		if fed == floor {
			atFloor += times
		}
	}
	if t.byNode != nil && lenient {
		for _, h := range t.byNode {
			see(int(h.fed), 1)
		}
		see(0, c.nodes[c.m.Counters[k].Layout][0]-len(t.byNode))
	}
	for d, h := range t.byDomain {
		if c.counted(k, d, lenient) {
			see(int(h.fed), 1)
		}
	}
	if domains < max(1, c.m.Counters[k].MinDomains) {
		return 0, math.MaxInt
	}
	return floor, atFloor
}

// ceiling returns the highest count that an owner of a cap or a spread accepts in its domain.
func (c *census) ceiling(k int) int {
	if counter := &c.m.Counters[k]; counter.Rule == Spread {
		return counter.Max + c.floor(k)
	}
	return c.m.Counters[k].Max
}

// feeding returns how much a pod adds to a counter.
func feeding(cl *class, k int) int { return lo.Ternary(slices.Contains(cl.feeds, k), 1, 0) }

// partners sums an affinity's counters.
func (c *census) partners(k int) int {
	return lo.SumBy(c.m.Counters[k].Siblings, func(sibling int) int { return c.tallies[sibling].total })
}

// passes reports whether a pod that is not counted yet passes its own rules at the spot.
func (c *census) passes(cl *class, at spot) bool {
	for _, k := range cl.owns {
		if c.tallies[k] == nil {
			continue
		}
		h, counts := c.at(k, at)
		if c.m.Counters[k].Rule == Affinity {
			if h.fed == 0 && (feeding(cl, k) == 0 || c.partners(k) > 0) {
				return false
			}
		} else if counts && int(h.fed)+feeding(cl, k) > c.ceiling(k) {
			return false
		}
	}
	return true
}

// admits reports whether a pod passes at the spot and leaves the counted pods valid.
func (c *census) admits(cl *class, at spot) bool {
	for _, k := range cl.feeds {
		t := c.tallies[k]
		if t == nil || c.isLenient(k) {
			continue
		}
		h, counts := c.at(k, at)
		if !counts {
			continue
		}
		if c.m.Counters[k].Rule == Affinity {
			// A first pod stands alone only while it has no partner anywhere.
			if h.fed == 0 && t.total == 1 && t.lone == 1 {
				return false
			}
		} else if h.owners > 0 && int(h.fed) >= c.ceiling(k) {
			return false
		}
	}
	return c.passes(cl, at)
}

// holds reports whether a counted owner passes one rule with all other pods in place, in the strict reading.
func (c *census) holds(k int, self int, at spot) bool {
	h, counts := c.at(k, at)
	switch counter := &c.m.Counters[k]; {
	case counter.Rule == Affinity:
		return int(h.fed) > self || self == 1 && c.partners(k) == len(counter.Siblings)
	case counter.Rule == Spread && c.isLenient(k):
		floor, _ := c.lowest(k, false)
		return int(h.fed) <= floor+counter.Max
	default:
		return !counts || int(h.fed) <= c.ceiling(k)
	}
}

// stands reports whether a counted pod passes all its rules with the other pods in place.
func (c *census) stands(cl *class, at spot) bool {
	for _, k := range cl.owns {
		if c.tallies[k] != nil && !c.isLenient(k) && !c.holds(k, feeding(cl, k), at) {
			return false
		}
	}
	return true
}

// skew returns how far above the floor the pod's spreads would stand at the spot, summed.
func (c *census) skew(cl *class, at spot) int {
	skew := 0
	for _, k := range cl.feeds {
		if c.tallies[k] != nil && c.m.Counters[k].Rule == Spread {
			if h, counts := c.at(k, at); counts {
				skew += max(0, int(h.fed)-c.floor(k))
			}
		}
	}
	return skew
}

// involves reports whether the census has any say about a class.
func (c *census) involves(cl *class) bool { return c.tracksAny(cl.owns) || c.tracksAny(cl.feeds) }

func (c *census) tracksAny(counters []int) bool {
	return slices.ContainsFunc(counters, func(k int) bool { return c.tallies[k] != nil })
}
