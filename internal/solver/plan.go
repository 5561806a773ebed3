package solver

import (
	"cmp"
	"math"
	"slices"

	"github.com/nodepack/nodepack/internal/bitset"
)

// A plan is a set of nodes, none empty, whose loads are plain pods.
type plan struct {
	nodes []node
	left  []load
	// lenient marks the spread counters that get Kubernetes' own reading. It may be nil.
	lenient []bool
	// patched is set if pods were added to a finished packing, so that packing all afresh may pay.
	patched bool
	// order and score are set once the plan is settled.
	order []Step
	score score
}

// A score ranks valid plans. Its fields stand in falling order of importance.
type score struct {
	// left counts the pods left out at each priority, the highest first.
	left []int
	// dropped counts the preferences that placed pods gave up, and one more if any spread is read leniently.
	dropped int
	// misweighted counts the pods on nodes that a heavier pool should have given.
	misweighted int
	cost        float64
	nodes       int
	// onNew counts the pods on new nodes, so that existing ones fill first.
	onNew int
}

// costTolerance is the relative difference below which two sums of prices are equal.
const costTolerance = 1e-11

func compareCost(a, b float64) int {
	if math.Abs(a-b) <= float64(costTolerance*max(a, b)) {
		return 0
	}
	return cmp.Compare(a, b)
}

func (m *model) compare(a, b *score) int {
	byNodes := cmp.Compare(a.nodes, b.nodes)
	first := 0
	if m.FewestNodes {
		first = byNodes
	}
	return cmp.Or(slices.Compare(a.left, b.left), cmp.Compare(a.dropped, b.dropped), cmp.Compare(a.misweighted, b.misweighted),
		first, compareCost(a.cost, b.cost), byNodes, cmp.Compare(a.onNew, b.onNew))
}

// better returns the better of two settled plans, and the first if they tie.
func (m *model) better(a, b *plan) *plan {
	if b != nil && m.compare(&b.score, &a.score) < 0 {
		return b
	}
	return a
}

func (m *model) rate(p *plan) {
	s := m.emptyScore(p.lenient)
	for _, l := range p.left {
		s.left[l.item.class.rank] += l.n
	}
	affordable := m.affordable(m.budgetAfter(p.nodes))
	for i := range p.nodes {
		m.addToScore(&s, &p.nodes[i], affordable)
	}
	p.score = s
}

func (m *model) emptyScore(lenient []bool) score {
	s := score{left: make([]int, m.ranks)}
	if lenient != nil {
		s.dropped = 1
	}
	return s
}

func (m *model) addToScore(s *score, n *node, affordable bitset.Set) {
	pods := 0
	for _, l := range n.loads {
		pods += l.n
		s.dropped += l.n * l.item.class.concessions()
	}
	if m.isOffer(n.shape) {
		s.cost += m.cost[n.shape]
		s.nodes++
		s.onNew += pods
		s.misweighted += m.misweighted(n, affordable)
	}
}

// misweighted counts the pods of a new node if a heavier pool could take each of them.
// Where topology holds some there, only those count, and the rest use spare room.
func (m *model) misweighted(n *node, affordable bitset.Set) int {
	tier, held := m.tierOf[n.shape], 0
	if tier == 0 {
		return 0
	}
	for _, l := range n.loads {
		c, open := l.item.class, l.item.allowed.And(affordable)
		if m.topTier(open) >= tier {
			return 0
		}
		if c.clings || len(c.zonal) > 0 && m.topTier(open.Keep(m.cellAt(c, m.Shapes[n.shape].Site).shapes)) >= tier {
			held += l.n
		}
	}
	return cmp.Or(held, podCount(n.loads))
}

// untiedNodes returns the nodes that have pods, with plain loads.
func untiedNodes(nodes []node) []node {
	plain := make([]node, 0, len(nodes))
	for _, n := range nodes {
		if n.loads = untied(n.loads); len(n.loads) > 0 {
			plain = append(plain, n)
		}
	}
	return plain
}

// withIdleNodes adds the existing nodes that hold nothing yet and could take one of the items.
func (m *model) withIdleNodes(nodes []node, items []load) []node {
	nodes = slices.Clone(nodes)
	if len(items) == 0 || m.Offers == len(m.Shapes) {
		return nodes
	}
	usable := items[0].item.allowed.Clone()
	for _, l := range items {
		usable.Merge(l.item.allowed)
	}
	for _, n := range nodes {
		usable.Remove(n.shape)
	}
	nothing := make([]int64, m.dims)
	for s := range usable.Drop(m.offers).All() {
		nodes = append(nodes, node{shape: s, used: nothing})
	}
	return nodes
}
