package solver

import "math"

// A search improves a valid plan, stage by stage.
type search struct {
	*model
	best   *plan
	proven bool
	// bound holds for the pods that best places. It is on the search's own cost, which is the price unless the node count comes first.
	bound   float64
	bounded bool
	// seeds gives each use of a method its own random numbers.
	seeds int
}

// A stage is what one effort adds to the one before. Work is in steps of a few nanoseconds.
type stage struct {
	// closeEnough is the gap at which the stage stops.
	closeEnough float64
	// A method stops after patience rounds that together gain less than the worthwhile share of the cost.
	patience   int
	worthwhile float64
	// Each method may spend rootWork times the square root of the pod count, up to mostWork.
	rootWork, mostWork        float64
	maxRows, rounds, restarts int
}

var stages = [...]stage{
	Fast:     {closeEnough: 0.04, patience: 1, rootWork: knob("w0", 12e3), mostWork: 4e6, rounds: 1},
	Default:  {closeEnough: knob("close", 0.004), patience: knob("pat", 3), worthwhile: knob("worth", 3e-4), rootWork: knob("w1", 350e3), mostWork: knob("mostw", 30e6), maxRows: knob("rows1", 200), rounds: knob("n1", 12), restarts: 2},
	Thorough: {closeEnough: 5e-4, patience: knob("pat2", 12), worthwhile: 2e-5, rootWork: knob("w2", 20e6), mostWork: 1e9, maxRows: 600, rounds: knob("n2", 200), restarts: 4},
}

func (st *stage) work(pods int) int {
	return int(min(st.rootWork*math.Sqrt(float64(pods)), st.mostWork))
}

func (s *search) closed(st *stage, cost float64) bool {
	return s.stopped() || cost <= s.bound*(1+st.closeEnough)
}

func (s *search) improve(effort Effort) {
	st := &stages[effort]
	if effort > Fast {
		before := s.best
		if s.best, s.proven = s.exact(s.admit(before, st.work(s.pods)/4), effort); s.best != before {
			s.bounded = false
		}
		if s.proven {
			return
		}
	}
	if !s.bounded {
		s.bound, s.bounded = s.lowerBound(s.best, s.cost), true
	}
	trace("stage %d cost %.4f nodes %d bound %.4f shapes %d classes %d", effort, s.best.score.cost, s.best.score.nodes, s.bound, s.Offers, len(s.classes))
	if s.best.patched && !s.closed(st, s.best.score.cost) {
		// Pods that were added one at a time paid no heed to cost.
		s.consider(s.newPacking(s.best, true).afresh(0, 0))
		s.best.patched = false
	}
	var values map[*class]float64
	if st.maxRows > 0 && !s.closed(st, s.best.score.cost) {
		values = s.tryPatterns(st)
	}
	// A first plan needs only its tail mended, which matters only if it is small.
	if !s.closed(st, s.best.score.cost) && (effort > Fast || s.best.score.nodes <= partSize) {
		s.ruin(st, values)
	}
	if !s.closed(st, s.best.score.cost) && s.worthSqueezing() {
		s.squeeze(st)
	}
}

// consider keeps another packing of the best plan's pods if it is valid and better.
func (s *search) consider(nodes []node) {
	if nodes != nil {
		p := s.validated(&plan{nodes: untiedNodes(nodes), left: s.best.left, lenient: s.best.lenient})
		if p == nil {
			trace("INVALID")
		} else {
			trace("  considered %.4f, %d nodes", p.score.cost, p.score.nodes)
		}
		s.best = s.better(s.best, p)
	}
}

// tryPatterns runs column generation, and returns the values that it gives to pods if they say more than resource prices.
func (s *search) tryPatterns(st *stage) map[*class]float64 {
	ps := s.newPacking(s.best, false).newPatternSearch(st.maxRows)
	if ps == nil {
		return nil
	}
	work := st.work(s.pods)
	ps.generate(work/knob("cgdiv", 2), min(st.patience, 10), st.worthwhile)
	trace("lp %.4f rows %d rounds %d", ps.lp.objective(), ps.lp.rows, ps.round)
	if ps.lp.objective() < s.best.score.cost {
		s.consider(ps.realise())
	}
	if ps.lp.objective() > s.bound*(1+2*st.closeEnough) && !s.closed(st, s.best.score.cost) {
		proven := s.patternBound(s.relaxation(s.best), ps.classValues(ps.lp.duals), ps.prices, work/4)
		trace("pattern bound %.4f", proven)
		s.bound = max(s.bound, s.roundUp(proven, s.cost))
	}
	if ps.lp.objective() > s.best.score.cost {
		return nil
	}
	return ps.classValues(ps.rowValues())
}

func (s *search) ruin(st *stage, values map[*class]float64) {
	p := s.newPacking(s.best, true)
	for id, l := range p.items {
		if value, known := values[l.item.class]; known && knob("useDuals", 1) == 1 {
			p.prices.value[id] = value
		}
	}
	s.seeds++
	r, mark, idle, restarts := p.newRounds(s.seeds), math.Inf(1), 0, 0
	for i := 0; i < st.rounds && !s.closed(st, r.bestCost); i++ {
		if idle >= st.patience {
			if restarts++; restarts > st.restarts || !r.restart() {
				break
			}
			mark, idle = math.Inf(1), 0
		}
		reached := r.play(st.work(s.pods) / st.rounds)
		if idle++; reached < mark*(1-st.worthwhile) {
			mark, idle = reached, 0
		}
		if i%(st.rounds/12+1) == 0 {
			trace("  round %d best %.4f current %.4f", i, r.bestCost, s.costOf(r.nodes))
		}
	}
	if r.bestCost < s.best.score.cost || len(r.best) < len(p.nodes) {
		s.consider(r.best)
	}
}

// worthSqueezing reports whether dropping a whole node is the likely way to save: where there is little choice of
// shape, or where the existing nodes might hold everything.
func (s *search) worthSqueezing() bool {
	return (len(s.families) <= knob("fam", 4) || s.bound == 0) && s.squeezable()
}

func (s *search) squeeze(st *stage) {
	p := s.newPacking(s.best, false)
	var results [2][]node
	s.seeds++
	inParallel(len(results), func(_, i int) {
		results[i] = p.dropNodes(s.seeds*len(results)+i, st.work(s.pods)/len(results), s.bound)
	})
	for _, nodes := range results {
		if s.costOf(nodes) < s.best.score.cost {
			s.consider(nodes)
		}
	}
}

func (s *search) priceBound() float64 {
	switch {
	case s.proven && !s.FewestNodes && s.best.score.dropped == 0:
		return s.best.score.cost
	case s.bounded && !s.FewestNodes:
		return s.bound
	default:
		return s.lowerBound(s.best, s.prices())
	}
}
