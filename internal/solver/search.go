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
	// outlook is the cost of the best mix of patterns found in this stage. It proves nothing, but little lies below it.
	outlook float64
	// seeds gives each use of a method its own random numbers.
	seeds int
}

// A stage is what one effort adds to the one before. Work is in steps of a few nanoseconds.
type stage struct {
	// The stage stops within closeEnough of the bound, or within outlookGap of the outlook.
	closeEnough, outlookGap float64
	// A method stops after patience rounds that together gain less than the worthwhile share of the cost.
	patience   int
	worthwhile float64
	// Each method may spend rootWork times the square root of the pod count, up to mostWork.
	rootWork, mostWork        float64
	maxRows, rounds, restarts int
}

var stages = [...]stage{
	Fast:     {closeEnough: 0.04, patience: 1, rootWork: 12e3, mostWork: 4e6, rounds: 1},
	Default:  {closeEnough: 0.004, outlookGap: 0.006, patience: 3, worthwhile: 3e-4, rootWork: 300e3, mostWork: 30e6, maxRows: 200, rounds: 12, restarts: 2},
	Thorough: {closeEnough: 5e-4, patience: 40, worthwhile: 2e-5, rootWork: 40e6, mostWork: 1.2e9, maxRows: 600, rounds: 400, restarts: 12},
}

func (st *stage) work(pods int) int {
	return int(min(st.rootWork*math.Sqrt(float64(pods)), st.mostWork))
}

func (s *search) closed(st *stage, cost float64) bool {
	return s.stopped() || cost <= max(s.bound*(1+st.closeEnough), s.outlook*(1+st.outlookGap))
}

func (s *search) improve(effort Effort) {
	st := &stages[effort]
	s.outlook = 0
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
	if s.outlook = 0; !s.closed(st, s.best.score.cost) && s.worthSqueezing() {
		s.squeeze(st)
	}
	s.useFreedRoom()
}

// useFreedRoom offers the pods that were left out whatever a tighter packing has freed.
func (s *search) useFreedRoom() {
	if len(s.best.left) == 0 || s.stopped() {
		return
	}
	if p := s.settle(s.insert(s.best, s.best.left, false)); placesMore(p, s.best) {
		s.best, s.bounded = p, false
	}
}

// consider keeps another packing of the best plan's pods if it is valid and better.
func (s *search) consider(nodes []node) {
	if nodes != nil {
		s.best = s.better(s.best, s.validated(&plan{nodes: untiedNodes(nodes), left: s.best.left, lenient: s.best.lenient}))
	}
}

// tryPatterns runs column generation, and returns the values that it gives to pods if they say more than resource prices.
func (s *search) tryPatterns(st *stage) map[*class]float64 {
	ps := s.newPacking(s.best, false).newPatternSearch(st.maxRows)
	if ps == nil {
		return nil
	}
	work := st.work(s.pods)
	settled := ps.generate(work/2, min(st.patience+1, 20), 3*st.worthwhile)
	outlook := ps.lp.objective()
	if settled && outlook > s.bound*(1+st.closeEnough) {
		proven := s.patternBound(s.relaxation(s.best), ps.classValues(ps.lp.duals), ps.prices, s.bound, work/16)
		s.bound = max(s.bound, s.roundUp(proven, s.cost))
	}
	if settled {
		s.outlook = outlook
	}
	if outlook >= s.best.score.cost || s.closed(st, s.best.score.cost) {
		return nil
	}
	values := ps.classValues(ps.rowValues())
	s.consider(ps.realise(work / 3))
	return values
}

func (s *search) ruin(st *stage, values map[*class]float64) {
	p := s.newPacking(s.best, true)
	for id, l := range p.items {
		if value, known := values[l.item.class]; known {
			p.prices.value[id] = value
		}
	}
	s.seeds++
	r, mark, idle, restarts := p.newRounds(s.seeds), math.Inf(1), 0, 0
	for round := 0; round < st.rounds && !s.closed(st, r.bestCost); round++ {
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
	}
	if r.bestCost < s.best.score.cost || len(r.best) < len(p.nodes) {
		s.consider(r.best)
	}
}

// worthSqueezing reports whether dropping a whole node is the likely way to save: where there is little choice of
// shape, or where the existing nodes might hold everything.
func (s *search) worthSqueezing() bool {
	return (len(s.families) <= 4 || s.bound == 0) && s.squeezable()
}

func (s *search) squeeze(st *stage) {
	p := s.newPacking(s.best, false)
	var results [2][]node
	s.seeds++
	inParallel(len(results), func(_, i int) {
		results[i] = p.dropNodes(s.seeds*len(results)+i, min(2*st.work(s.pods), int(st.mostWork)/2), s.bound)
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
