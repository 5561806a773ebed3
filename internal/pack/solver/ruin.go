package solver

import (
	"math"
	"slices"
)

// Ruin and recreate (Schrimpf et al., 2000; Gardeyn and Wauters, 2022) empties a few nodes, one of them wasteful,
// and refills them greedily with shapes chosen anew. A move is judged by cost plus the square root of each node's
// waste, which at equal cost gathers waste on few nodes, where a later move can remove it.
// Every refill goes through a bin and a stock, which keep sizes, caps, quotas and limits, so each state is a packing.

// A part is some nodes that one goroutine improves.
type part struct {
	*stock
	// nodes starts with the existing ones.
	nodes    []node
	existing int
	// waste and badness are cached for each node.
	waste, badness []float64
	meanCost       float64
	// best is the cheapest state so far.
	best           []node
	cost, bestCost float64
	// favourites are the shapes of the whole plan's nodes.
	favourites []int
	// overflow is set if the plan has nodes that a heavier pool would have given but for its limit.
	overflow bool
	boldness

	ruined, shapes []int
	made, ending   []node
}

func (p *part) measure(nd *node) (waste, badness float64) {
	worth := p.prices.effective[nd.shape]
	if !p.m.isOffer(nd.shape) {
		for r, room := range p.m.Shapes[nd.shape].Room {
			worth += float64(p.prices.unit[nd.shape*p.m.dims+r] * float64(room))
		}
	}
	waste = max(0, worth-p.prices.valueOf(nd.loads))
	return waste, p.m.cost[nd.shape] + float64(gathering*math.Sqrt(p.meanCost*waste))
}

func (p *part) append(nd node) {
	waste, badness := p.measure(&nd)
	p.nodes, p.waste, p.badness = append(p.nodes, nd), append(p.waste, waste), append(p.badness, badness)
	p.cost += p.m.cost[nd.shape]
	if !p.m.isOffer(nd.shape) {
		p.swap(p.existing, len(p.nodes)-1)
		p.existing++
	}
}

func (p *part) swap(a, b int) {
	p.nodes[a], p.nodes[b] = p.nodes[b], p.nodes[a]
	p.waste[a], p.waste[b] = p.waste[b], p.waste[a]
	p.badness[a], p.badness[b] = p.badness[b], p.badness[a]
}

func (p *part) delete(i int) {
	p.cost -= p.m.cost[p.nodes[i].shape]
	if i < p.existing {
		p.existing--
		p.swap(i, p.existing)
		i = p.existing
	}
	last := len(p.nodes) - 1
	p.swap(i, last)
	p.nodes, p.waste, p.badness = p.nodes[:last], p.waste[:last], p.badness[:last]
}

// improve makes moves until the work is spent.
func (p *part) improve(nodes []node, work int) {
	for _, nd := range nodes {
		p.append(nd)
	}
	p.best, p.bestCost = nodes, p.cost
	for p.work = 0; p.work < work && len(p.nodes) > p.existing && !p.m.stopped(); p.work += 100 {
		p.pickRuined()
		if !p.move() {
			continue
		}
		if order := compareCost(p.cost, p.bestCost); order < 0 || order == 0 && len(p.nodes) < len(p.best) {
			p.best, p.bestCost = slices.Clone(p.nodes), p.cost
		}
	}
}

func (p *part) pickRuined() {
	p.ruined = p.ruined[:0]
	first := p.drawWasteful(1+p.rng.IntN(4), true, -1)
	p.ruined = append(p.ruined, first)
	site := p.m.Shapes[p.nodes[first].shape].Site
	if p.oneIn(5) {
		site = -1
	}
	more := 1 + p.rng.IntN(p.moreNodes)
	if p.oneIn(10) {
		more += 1 + p.rng.IntN(4)
	}
	for range more {
		if i := p.drawWasteful(1+p.rng.IntN(2), p.oneIn(2), site); i >= 0 {
			p.ruined = append(p.ruined, i)
		}
	}
}

// drawWasteful returns the most wasteful of a few random nodes that are not ruined yet, or -1.
// It draws from the given site unless that is negative.
func (p *part) drawWasteful(draws int, onlyNew bool, site int) int {
	best, from := -1, 0
	if onlyNew {
		from = p.existing
	}
	for tries := 0; draws > 0 && tries < 24; tries++ {
		i := from + p.rng.IntN(len(p.nodes)-from)
		if !slices.Contains(p.ruined, i) && (site < 0 || p.m.Shapes[p.nodes[i].shape].Site == site) {
			if draws--; best < 0 || p.waste[i] > p.waste[best] {
				best = i
			}
		}
	}
	return best
}

// move rebuilds the ruined nodes, keeps the result if it is no worse, and reports whether it did.
func (p *part) move() bool {
	affordable, badness, cost, onExisting := p.affordable, 0.0, 0.0, 0
	for _, i := range p.ruined {
		nd := &p.nodes[i]
		p.take(nd, -1)
		badness, cost = badness+p.badness[i], cost+p.m.cost[nd.shape]
		if !p.m.isOffer(nd.shape) {
			onExisting += podCount(nd.loads)
		}
	}
	// A little slack, mostly none, lets the search leave a dead end.
	luck := p.rng.Float64()
	found := p.rebuild(badness + float64(p.slack*p.meanCost*luck*luck*luck))
	p.clear()
	if found {
		for i := range p.ending {
			nd := &p.ending[i]
			p.charge(nd, 1)
			if cost -= p.m.cost[nd.shape]; !p.m.isOffer(nd.shape) {
				onExisting -= podCount(nd.loads)
			}
		}
		// Pods leave existing nodes only for a saving, and room in a used-up pool is not to come free again.
		if (onExisting <= 0 || cost > float64(1e-9*p.cost)) && (!p.overflow || p.affordable.Within(affordable)) {
			slices.Sort(p.ruined)
			for _, i := range slices.Backward(p.ruined) {
				p.delete(i)
			}
			for _, nd := range p.ending {
				p.append(nd)
			}
			return true
		}
		for i := range p.ending {
			p.charge(&p.ending[i], -1)
		}
	}
	for _, i := range p.ruined {
		p.charge(&p.nodes[i], 1)
	}
	return false
}

// rebuild looks for nodes for the stock whose badness is within the limit, and leaves them in ending.
// Quotas and budget come back as they were.
func (p *part) rebuild(limit float64) (found bool) {
	p.made = p.made[:0]
	badness := 0.0
	keep := func(nd node) {
		_, more := p.measure(&nd)
		p.take(&nd, 1)
		p.made, badness = append(p.made, nd), badness+more
	}
	nodesLeft := func() float64 { return float64(max(1, len(p.ruined)-len(p.made))) }
	for _, i := range p.ruined {
		if shape := p.nodes[i].shape; !p.m.isOffer(shape) {
			p.offer(p.waiting(), nodesLeft(), p.itemNoise)
			filled, _ := p.topUp(&node{shape: shape})
			keep(filled)
		}
	}
	for p.copies > 0 && len(p.made) <= len(p.ruined)+extraNodes && badness+p.value < limit {
		if last, fits := p.finisher(); fits {
			if _, more := p.measure(&last); badness+more <= limit {
				p.ending, limit, found = append(append(p.ending[:0], p.made...), last), badness+more, true
			}
		}
		p.offer(p.waiting(), nodesLeft(), p.itemNoise)
		seed := p.pickSeed()
		nd, built := p.bestNode(seed, p.pickShapes(seed))
		if !built {
			break
		}
		keep(nd)
	}
	if p.copies == 0 && badness <= limit {
		p.ending, found = append(p.ending[:0], p.made...), true
	}
	for i := range p.made {
		p.charge(&p.made[i], -1)
	}
	return found
}

// pickSeed returns a valuable item: the best of all or of a few.
func (p *part) pickSeed() *item {
	ids := p.live
	best := ids[p.rng.IntN(len(ids))]
	draws, all := 2, p.oneIn(2)
	if all {
		draws = len(ids)
	}
	for i := range draws {
		if !all {
			i = p.rng.IntN(len(ids))
		}
		if p.prices.value[ids[i]] > p.prices.value[best] {
			best = ids[i]
		}
	}
	return p.items[best].item
}

func (p *part) pickShapes(seed *item) []int {
	p.shapes = p.shortlist(p.shapes[:0], seed, 1, p.shapeNoise*p.rng.Float64())
	ruined := p.nodes[p.ruined[p.rng.IntN(len(p.ruined))]].shape
	favourite := p.favourites[p.rng.IntN(len(p.favourites))]
	for _, like := range [...]int{ruined, favourite} {
		if p.m.isOffer(like) && !p.oneIn(3) {
			p.shapes = p.propose(p.shapes, seed, like)
		}
	}
	return p.shapes
}
