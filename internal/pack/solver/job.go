package solver

import (
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// A job is a set of items so tied that any packing of them all keeps the rules that span nodes.
type job struct {
	m *model
	// items is indexed by item id.
	items []load
	// quotas holds the copies that each quota allows in each of its domains.
	quotas []int

	// census counts the items as they were dealt or placed.
	census *census
	// safe holds the shapes that are no hazard, or is nil if none is.
	safe, affordable bitset.Set
	// parties holds, for each counter, the one class that owns or feeds it, or several.
	parties map[int]*class
}

// A quota lets the spare pods of a spread go to any domain that can take one more.
type quota struct {
	offset, domains int
	domain          []int // by site
}

func (q *quota) at(site int) int { return q.offset + q.domain[site] }

func newJob(m *model, census *census, hazards bitset.Set, everyone []load) *job {
	j := &job{m: m, census: census, affordable: m.offers, parties: map[int]*class{}}
	j.items = make([]load, 0, len(everyone))
	if !hazards.Empty() {
		j.safe = bitset.Full(len(m.Shapes)).Drop(hazards)
	}
	for _, l := range everyone {
		for _, k := range l.item.class.zonal {
			if party, known := j.parties[k]; known && party != l.item.class {
				j.parties[k] = nil
			} else {
				j.parties[k] = l.item.class
			}
		}
	}
	return j
}

func (j *job) add(it *item, n int) *item {
	if n > 0 {
		it.id = len(j.items)
		j.items = append(j.items, load{it, n})
	}
	return it
}

func (j *job) counts() []int { return lo.Map(j.items, func(l load, _ int) int { return l.n }) }

// within returns a copy of an item that may use only the given shapes, or with nil those that it may now.
func (j *job) within(it *item, shapes bitset.Set) *item {
	tied := *it
	if shapes != nil {
		tied.narrow(j.m.sets, shapes)
	}
	return &tied
}

// clearOfHazards narrows an item to the safe shapes, unless it needs a hazard.
func (j *job) clearOfHazards(it *item) *item {
	if j.safe != nil && j.m.sets.and(it.allowed, j.safe).Meets(j.affordable) {
		it.narrow(j.m.sets, j.safe)
	}
	return it
}

// A tying says which item stands for the pods of a class in each cell.
type tying struct {
	// fixed has an item for each cell, and how many pods must stay there. The others are spares.
	fixed []load
	spare *item
}

// tie adds the pods of a class, given their number in each cell.
func (j *job) tie(c *class, counts []int, withSpares bool) tying {
	t := tying{fixed: make([]load, len(c.cells))}
	stay := counts
	if withSpares {
		stay, t.spare = j.findSpares(c, counts)
	}
	for i, n := range stay {
		if n > 0 {
			t.fixed[i] = load{j.add(j.clearOfHazards(j.within(c.item, c.cells[i].shapes)), n), n}
		}
	}
	return t
}

// concernsOnly reports whether a rule that spans nodes is owned and fed by one class, and by nothing else that is to come.
func (j *job) concernsOnly(k int, c *class) bool {
	return j.parties[k] == c && !j.m.daemonFed[k] && feeding(c, k) == 1 && slices.Contains(c.owns, k)
}

// findSpares frees the pods above the floor of a rule that concerns no other class: with the floor held by
// pods that stay, and a quota on the rest, every arrangement is valid and has an order.
func (j *job) findSpares(c *class, counts []int) (stay []int, spare *item) {
	m := j.m
	if len(c.zonal) != 1 {
		return counts, nil
	}
	k := c.zonal[0]
	counter := &m.Counters[k]
	if !j.concernsOnly(k, c) || counter.Rule == Affinity || j.census.isLenient(k) {
		return counts, nil
	}
	floor := j.census.ceiling(k) - counter.Max
	tier, layout := m.topTier(c.item.allowed), &m.Layouts[counter.Layout]
	stay = slices.Clone(counts)
	allowance, open, spares := make([]int, len(layout.Offered)), bitset.New(len(m.Shapes)), 0
	for i, cell := range c.cells {
		d := layout.Domain[cell.site]
		if d < 0 || counter.Rule == Spread && !j.census.counted(k, d, false) {
			continue
		}
		if here := m.topTier(m.sets.and(c.item.allowed, cell.shapes)); here != tier && here < len(m.tiers) {
			continue // weight, not price, decides about this domain
		}
		others := int(j.census.tallies[k].byDomain[d].fed) - counts[i]
		stay[i] = min(counts[i], max(0, floor-others))
		spares += counts[i] - stay[i]
		if allowance[d] = max(0, floor+counter.Max-others-stay[i]); allowance[d] > 0 {
			open.Merge(cell.shapes)
		}
	}
	if spares == 0 {
		return counts, nil
	}
	spare = j.within(c.item, m.sets.shared(open))
	spare.quota = &quota{offset: len(j.quotas), domains: len(allowance), domain: layout.Domain}
	j.quotas = append(j.quotas, allowance...)
	return stay, j.add(spare, spares)
}
