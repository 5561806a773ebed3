package solver

import (
	"cmp"
	"math"
	"slices"

	"github.com/nodepack/nodepack/internal/model/bitset"
)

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

func compareCost(a, b float64) int {
	if math.Abs(a-b) <= float64(costTolerance*max(a, b)) {
		return 0
	}
	return cmp.Compare(a, b)
}

func (j *judge) compare(a, b *score) int {
	byNodes := cmp.Compare(a.nodes, b.nodes)
	first := 0
	if j.FewestNodes {
		first = byNodes
	}
	return cmp.Or(slices.Compare(a.left, b.left), cmp.Compare(a.dropped, b.dropped), cmp.Compare(a.misweighted, b.misweighted),
		first, compareCost(a.cost, b.cost), byNodes, cmp.Compare(a.onNew, b.onNew))
}

// better returns the better of two settled plans, and the first if they tie.
func (j *judge) better(a, b *plan) *plan {
	if b != nil && j.compare(&b.score, &a.score) < 0 {
		return b
	}
	return a
}

func (j *judge) rate(p *plan) {
	s := j.emptyScore(p.lenient)
	for _, l := range p.left {
		s.left[l.item.class.rank] += l.n
	}
	affordable := j.affordable(j.budgetAfter(p.nodes))
	for i := range p.nodes {
		j.addToScore(&s, &p.nodes[i], affordable)
	}
	p.score = s
}

func (j *judge) emptyScore(lenient []bool) score {
	s := score{left: make([]int, j.roster.ranks)}
	if lenient != nil {
		s.dropped = 1
	}
	return s
}

func (j *judge) addToScore(s *score, n *node, affordable bitset.Set) {
	pods := 0
	for _, l := range n.loads {
		pods += l.n
		s.dropped += l.n * l.item.class.concessions()
	}
	if j.isOffer(n.shape) {
		s.cost += j.cost[n.shape]
		s.nodes++
		s.onNew += pods
		s.misweighted += j.misweighted(n, affordable)
	}
}

// misweighted counts the pods of a new node if a heavier pool could take each of them.
// Where topology holds some there, only those count, and the rest use spare room.
func (j *judge) misweighted(n *node, affordable bitset.Set) int {
	tier, held := j.tierOf[n.shape], 0
	if tier == 0 {
		return 0
	}
	for _, l := range n.loads {
		c, open := l.item.class, l.item.allowed.And(affordable)
		if j.topTier(open) >= tier {
			return 0
		}
		if c.clings || len(c.zonal) > 0 && j.topTier(open.Keep(c.cellAt(j.Shapes[n.shape].Site).shapes)) >= tier {
			held += l.n
		}
	}
	return cmp.Or(held, podCount(n.loads))
}
