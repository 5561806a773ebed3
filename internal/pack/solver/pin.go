package solver

import (
	"slices"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

// Pinning is dealing read off a valid plan. Pods that keep their cells keep every count that spans nodes, and pods that
// keep their bundle keep their partners, so any packing of the job has the counts that made the plan valid.

// pin turns a valid plan into a job, and returns the plan's nodes with the job's items on them.
// Pods stay in their cells, and pods that need each other on a node become a bundle.
func pin(m *model, p *plan, withSpares bool) (*job, []node) {
	census, placed := fullCensus(m, p), m.roster.placedPods(p.nodes)
	hazards := census.hazards(placed, true)
	for _, n := range p.nodes {
		hazards.Remove(n.shape)
	}
	j := newJob(m, census, hazards, placed)
	counts := map[*class][]int{}
	for _, n := range p.nodes {
		for _, l := range n.loads {
			if c := l.item.class; len(c.zonal) > 0 && !c.clings {
				if counts[c] == nil {
					counts[c] = make([]int, len(c.cells))
				}
				counts[c][c.bySite[m.Shapes[n.shape].Site]] += l.n
			}
		}
	}
	tyings := make(map[*class]tying, len(placed))
	for _, l := range placed {
		switch c := l.item.class; {
		case c.clings:
		case len(c.zonal) > 0:
			tyings[c] = j.tie(c, counts[c], withSpares)
		default:
			tyings[c] = tying{spare: j.add(j.clearOfHazards(j.within(l.item, nil)), l.n)}
		}
	}
	nodes, bundles := make([]node, len(p.nodes)), map[string]*item{}
	for i, n := range p.nodes {
		loads := make([]load, 0, len(n.loads))
		var clinging []load
		for _, l := range n.loads {
			c := l.item.class
			if c.clings {
				clinging = append(clinging, l)
				continue
			}
			t := tyings[c]
			if t.fixed != nil {
				fixed := &t.fixed[c.bySite[m.Shapes[n.shape].Site]]
				if staying := min(l.n, fixed.n); staying > 0 {
					loads = append(loads, load{fixed.item, staying})
					fixed.n, l.n = fixed.n-staying, l.n-staying
				}
			}
			if l.n > 0 {
				loads = append(loads, load{t.spare, l.n})
			}
		}
		nodes[i] = node{shape: n.shape, used: n.used, loads: append(loads, j.bundle(n.shape, clinging, bundles)...)}
	}
	return j, nodes
}

// bundle adds items for a node's pods that take part in affinity within it.
func (j *job) bundle(shape int, pods []load, known map[string]*item) []load {
	var loads []load
	for _, group := range j.clingingGroups(shape, pods) {
		copies := 1
		if len(group) == 1 && len(j.wants(shape, group[0].item.class)) == 0 {
			group, copies = []load{{group[0].item, 1}}, group[0].n
		}
		it := newBundle(j.m, shape, group)
		key := it.allowed.AppendKey(nil)
		for _, l := range group {
			key = appendInts(key, l.item.class.order(), l.n)
		}
		if same := known[string(key)]; same != nil {
			it = same
			j.items[it.id].n += copies
		} else {
			known[string(key)] = j.add(it, copies)
		}
		loads = append(loads, load{it, copies})
	}
	return loads
}

// wants lists the affinities within a node that a class has and that the shape's residents do not meet.
func (j *job) wants(shape int, c *class) []int {
	return slices.DeleteFunc(slices.Clone(c.owns), func(k int) bool {
		return !j.m.clings(k) || j.m.hasResident(shape, k)
	})
}

// clingingGroups joins each load with those that it may depend on.
func (j *job) clingingGroups(shape int, pods []load) [][]load {
	depends := func(a, b load) bool {
		return slices.ContainsFunc(j.wants(shape, a.item.class), func(k int) bool { return feeding(b.item.class, k) == 1 })
	}
	var groups [][]load
	for _, l := range pods {
		joined := []load{l}
		groups = slices.DeleteFunc(groups, func(group []load) bool {
			linked := slices.ContainsFunc(group, func(other load) bool { return depends(l, other) || depends(other, l) })
			if linked {
				joined = append(joined, group...)
			}
			return linked
		})
		groups = append(groups, untied(joined))
	}
	return groups
}

// newBundle returns one item for pods that stand together on a node of the shape.
func newBundle(m *model, shape int, parts []load) *item {
	it := &item{parts: parts, size: make([]int64, m.dims), reach: bitset.Full(len(m.Shapes))}
	for _, part := range parts {
		c := part.item.class
		for r, amount := range c.Size {
			it.size[r] += amount * int64(part.n)
		}
		for _, t := range part.item.touches {
			it.touch(m, t.counter, t.adds*part.n, t.owns)
		}
		for _, share := range c.Shares {
			if !slices.Contains(it.shares, share) {
				it.shares = append(it.shares, share)
			}
		}
		it.reach.Keep(part.item.reach)
		if len(c.zonal) > 0 {
			it.reach.Keep(c.cellAt(m.Shapes[shape].Site).shapes)
		}
		for _, k := range c.owns {
			if m.clings(k) && m.hasResident(shape, k) {
				it.reach.Keep(bitset.Of(len(m.Shapes), func(s int) bool { return m.hasResident(s, k) }))
			}
		}
	}
	it.reach = m.sets.shared(it.reach)
	if it.allowed = m.roster.sieve.allowed(it); !it.allowed.Has(shape) {
		it.allowed = it.allowed.Clone()
		it.allowed.Add(shape)
	}
	return it
}
