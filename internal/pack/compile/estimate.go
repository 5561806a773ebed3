package compile

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/pack/solver"
)

// roomiest is how many nodes' free room one estimate looks at, which keeps its work the same in any cluster.
const roomiest = 48

// An Estimator says what new nodes would cost if some running ones were removed, for a hundredth of the work of packing.
// It reads every size, selector and taint as the solver does, and places by first fit. It passes over limits, devices that pods share,
// and the rules of the pods that stay, so only packing can say that a step is valid.
type Estimator struct {
	*Compiled
	nodes []estimatedNode
	// open lists the nodes that have room, the roomiest first.
	open []int
	// counts has, for each counter that spans nodes, its count in each domain.
	counts [][]int
	// value is, by class, what a pod costs in a fresh plan.
	value []float64
	// offersAt lists each site's offers, cheapest first.
	offersAt [][]int
	// undo takes back the edits since the last commit, in reverse.
	undo []edit
	// The rest is scratch memory.
	moving []evictee
	total  []int64
	spare  estimatedNode
}

// An estimatedNode is a running node, or a new one while it is filled.
type estimatedNode struct {
	shape  int
	pods   []solver.Count
	free   []int64
	closed bool
	// own has the pods that were pinned to it.
	own []solver.Count
}

// An evictee is some pods of one class, and the shape that they come from.
type evictee struct{ class, count, from int }

// An edit adds n pods of a class to a node. With no pods, it closes the node.
type edit struct{ node, class, n int }

// NewEstimator takes a request whose movable pods are pending, each pinned to the node that it runs on, and what each should cost.
func (c *Compiled) NewEstimator(value func(pod string) float64) *Estimator {
	p := &c.problem
	e := &Estimator{Compiled: c, value: make([]float64, len(p.Classes)), counts: make([][]int, len(p.Counters))}
	if len(p.Classes) == 0 {
		return e
	}
	for id, pod := range c.market.pods {
		e.value[id] += value(pod.name) / float64(p.Classes[id].Count)
	}
	for k, counter := range p.Counters {
		if layout := p.Layouts[counter.Layout]; !layout.PerNode {
			e.counts[k] = make([]int, len(layout.Offered))
		}
	}
	e.offersAt = make([][]int, c.market.sites.count)
	for shape, s := range p.Shapes {
		if shape < p.Offers {
			e.offersAt[s.Site] = append(e.offersAt[s.Site], shape)
			continue
		}
		e.nodes = append(e.nodes, estimatedNode{shape: shape, free: slices.Clone(s.Room)})
		for _, resident := range s.Residents {
			e.raise(resident.Of, shape, resident.N)
		}
	}
	for _, hint := range p.Hints {
		n := &e.nodes[hint.Node-p.Offers]
		n.own = append(n.own, solver.Count{Of: hint.Class, N: hint.Count})
		e.put(n, hint.Class, hint.Count)
	}
	e.findOpen()
	return e
}

// findOpen ranks the nodes by their free room, as a share of all that is free.
func (e *Estimator) findOpen() {
	all := make([]float64, len(e.problem.Classes[0].Size))
	for i, n := range e.nodes {
		if e.market.targets.available.Has(e.targetOf[n.shape]) {
			e.open = append(e.open, i)
			for d := range all {
				all[d] += float64(max(0, n.free[d]))
			}
		}
	}
	share := lo.Map(e.nodes, func(n estimatedNode, _ int) (sum float64) {
		for d := range all {
			sum += math.Sqrt(float64(max(0, n.free[d])) / max(all[d], 1))
		}
		return sum
	})
	slices.SortStableFunc(e.open, func(a, b int) int { return cmp.Compare(share[b], share[a]) })
}

// Node returns a running node's number. It is false for one that has no pod to move.
func (e *Estimator) Node(name string) (int, bool) {
	shape, known := e.shapeOf(name)
	node := shape - e.problem.Offers
	return node, known && node < len(e.nodes) && len(e.nodes[node].own) > 0
}

// Remove closes the nodes, evicts their pods and places those. It returns the hourly price of the new nodes that they need,
// from pools of at least that weight. The price is infinite if it finds no place for one, or if a node has been given pods.
// Where even a fresh plan would pay more than limit for those pods, it looks no further, and returns that.
// Follow it with [Estimator.Commit] or [Estimator.Undo].
func (e *Estimator) Remove(nodes []int, weight int32, limit float64) float64 {
	e.moving = e.moving[:0]
	for _, i := range nodes {
		n := &e.nodes[i]
		if !slices.Equal(n.pods, n.own) {
			return math.Inf(1)
		}
		if !n.closed {
			n.closed, e.undo = true, append(e.undo, edit{node: i})
		}
		for _, pods := range n.own {
			e.moving = append(e.moving, evictee{pods.Of, pods.N, n.shape})
			e.edit(i, pods.Of, -pods.N)
		}
	}
	slices.SortFunc(e.moving, func(a, b evictee) int {
		return cmp.Or(cmp.Compare(e.value[b.class], e.value[a.class]), a.class-b.class, a.from-b.from)
	})
	// The fullest of the roomiest nodes come first, which leaves the large gaps to large pods.
	open := make([]int, 0, roomiest)
	for _, i := range e.open {
		if len(open) == roomiest {
			break
		}
		if !e.nodes[i].closed {
			open = append(open, i)
		}
	}
	for k := range e.moving {
		for _, i := range slices.Backward(open) {
			if taken := e.takes(&e.nodes[i], e.moving[k]); taken > 0 {
				e.edit(i, e.moving[k].class, taken)
				e.moving[k].count -= taken
			}
		}
	}
	left := slices.DeleteFunc(e.moving, func(pods evictee) bool { return pods.count == 0 })
	if value := lo.SumBy(left, func(pods evictee) float64 { return float64(e.value[pods.class] * float64(pods.count)) }); value > limit {
		return value
	}
	return e.buy(left, weight)
}

// Commit keeps the edits so far. The nodes that they filled go to the back, so that later estimates look at others.
func (e *Estimator) Commit() {
	filled := lo.SliceToMap(e.undo, func(edit edit) (int, bool) { return edit.node, true })
	rest, back := lo.FilterReject(e.open, func(i, _ int) bool { return !filled[i] })
	e.open, e.undo = slices.Concat(rest, back), e.undo[:0]
}

// Undo takes back the edits since the last commit.
func (e *Estimator) Undo() {
	for _, edit := range slices.Backward(e.undo) {
		if n := &e.nodes[edit.node]; edit.n == 0 {
			n.closed = false
		} else {
			e.put(n, edit.class, -edit.n)
		}
	}
	e.undo = e.undo[:0]
}

func (e *Estimator) edit(node, class, n int) {
	e.put(&e.nodes[node], class, n)
	e.undo = append(e.undo, edit{node, class, n})
}

// put adds pods to a running node, or takes them off.
func (e *Estimator) put(n *estimatedNode, class, count int) {
	n.add(&e.problem.Classes[class], class, count)
	for _, k := range e.problem.Classes[class].Feeds {
		e.raise(k, n.shape, count)
	}
}

func (n *estimatedNode) add(cl *solver.Class, class, count int) {
	for d, size := range cl.Size {
		n.free[d] -= size * int64(count)
	}
	i, found := slices.BinarySearchFunc(n.pods, class, func(c solver.Count, class int) int { return c.Of - class })
	if !found {
		n.pods = slices.Insert(n.pods, i, solver.Count{Of: class})
	}
	if n.pods[i].N += count; n.pods[i].N == 0 {
		n.pods = slices.Delete(n.pods, i, i+1)
	}
}

func (e *Estimator) domain(counter, shape int) int {
	p := &e.problem
	return p.Layouts[p.Counters[counter].Layout].Domain[p.Shapes[shape].Site]
}

func (e *Estimator) raise(counter, shape, n int) {
	if domain := e.domain(counter, shape); e.counts[counter] != nil && domain >= 0 {
		e.counts[counter][domain] += n
	}
}

// takes returns how many of the pods a node has room for, under their rules and the preferences that they have now.
func (e *Estimator) takes(n *estimatedNode, pods evictee) int {
	cl, most := &e.problem.Classes[pods.class], pods.count
	for d, size := range cl.Size {
		if size > max(n.free[d], 0) {
			return 0
		}
		if size > 0 {
			most = int(min(int64(most), n.free[d]/size))
		}
	}
	if most == 0 || !cl.Allowed.Has(n.shape) {
		return 0
	}
	for _, k := range cl.Owns {
		most = min(most, e.allows(k, n, pods))
	}
	for _, preference := range cl.Preferences {
		if preference.Allowed.Has(pods.from) && !preference.Allowed.Has(n.shape) {
			return 0
		}
		if preference.Counter != solver.NoCounter {
			most = min(most, e.allows(preference.Counter, n, pods))
		}
	}
	return max(most, 0)
}

// allows returns how many of the pods a counter lets a node take. Back in the domain that they come from, they upset nothing.
func (e *Estimator) allows(k int, n *estimatedNode, pods evictee) int {
	p := &e.problem
	counter, counts := &p.Counters[k], e.counts[k]
	to, from := e.domain(k, n.shape), e.domain(k, pods.from)
	var left int
	switch {
	case counter.Rule == solver.Affinity && counts == nil, counts != nil && to == from:
		return pods.count
	case counts == nil:
		left = counter.Max - e.countOn(n, k)
	case to < 0 || from < 0:
		return 0
	case counter.Rule == solver.Affinity:
		return lo.Ternary(counts[to] > 0, pods.count, 0)
	case counter.Rule == solver.Spread:
		left = (counts[from] + pods.count + counter.Max - counts[to]) / 2 // the rest go back
	default:
		left = counter.Max - counts[to]
	}
	if left >= 0 && !slices.Contains(p.Classes[pods.class].Feeds, k) {
		return pods.count
	}
	return left
}

func (e *Estimator) countOn(n *estimatedNode, counter int) (count int) {
	for _, resident := range e.problem.Shapes[n.shape].Residents {
		if resident.Of == counter {
			count += resident.N
		}
	}
	for _, pods := range n.pods {
		if slices.Contains(e.problem.Classes[pods.Of].Feeds, counter) {
			count += pods.N
		}
	}
	return count
}
