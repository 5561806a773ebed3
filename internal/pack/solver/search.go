package solver

import "math"

// A search improves a valid plan, stage by stage. Its methods repack the pods that the plan places, and a result
// replaces the plan only once the judge has found it valid and better, so it can stop at any moment.
type search struct {
	*planner
	best   *plan
	proven bool
	// bound holds for the pods that best places, and is on the model's cost.
	bound   float64
	bounded bool
	// outlook is the cost of the best mix of patterns found in this stage. It proves nothing, but little lies below it.
	outlook float64
	// seeds gives each use of a method its own random numbers.
	seeds int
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
		if s.best, s.proven = s.exact(s.builder.admit(before, st.work(s.pods)/4), effort); s.best != before {
			s.bounded = false
		}
		if s.proven {
			return
		}
	}
	if !s.bounded {
		s.bound, s.bounded = lowerBound(s.model, s.best, s.cost), true
	}
	if s.best.patched && !s.closed(st, s.best.score.cost) {
		// Pods that were added one at a time paid no heed to cost.
		s.consider(newPacking(s.model, s.best, true).afresh(0, 0))
		s.best.patched = false
	}
	var values map[*class]float64
	if st.maxRows > 0 && !s.closed(st, s.best.score.cost) {
		values = s.patternsBesideRents(st)
	}
	// A first plan needs only its tail mended, which matters only if it is small.
	if !s.closed(st, s.best.score.cost) && (effort > Fast || s.best.score.nodes <= smallPlan) {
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
	if p := s.judge.settle(insert(s.model, s.best, s.best.left, false)); placesMore(p, s.best) {
		s.best, s.bounded = p, false
	}
}

// consider keeps another packing of the best plan's pods if it is valid and better.
func (s *search) consider(nodes []node) {
	if nodes != nil {
		p := &plan{nodes: untiedNodes(nodes), left: s.best.left, lenient: s.best.lenient}
		s.best = s.judge.better(s.best, s.judge.validated(p))
	}
}

// patternsBesideRents is tryPatterns, which mostly keeps one core busy, with the bound from rents on another.
func (s *search) patternsBesideRents(st *stage) (values map[*class]float64) {
	if s.best.score.cost <= s.bound*(1+rentGap) || len(s.families) == 1 {
		return s.tryPatterns(st)
	}
	relaxed, rents := relaxation(s.model, s.best), 0.0
	inParallel(2, func(_, task int) {
		if task == 0 {
			values = s.tryPatterns(st)
		} else {
			rents = rentBound(relaxed, st.work(s.pods))
		}
	})
	s.bound = max(s.bound, rents)
	return values
}

// tryPatterns runs column generation, and returns the values that it gives to pods if they say more than resource prices.
func (s *search) tryPatterns(st *stage) map[*class]float64 {
	ps := newPacking(s.model, s.best, false).newPatternSearch(st.maxRows)
	if ps == nil || s.best.score.nodes < st.nodesPerRow*ps.lp.rows && s.pods > fewPodsPerNode*s.best.score.nodes {
		return nil
	}
	work := st.work(s.pods)
	settled := ps.generate(work/2, min(st.patience+2, 20), 2*st.worthwhile)
	outlook := ps.lp.objective()
	if settled && outlook > s.bound*(1+st.closeEnough) {
		proven := patternBound(s.model, relaxation(s.model, s.best), ps.classValues(ps.lp.duals), ps.prices, s.bound, work/16)
		s.bound = max(s.bound, roundUp(s.model, proven, s.cost))
	}
	if settled {
		s.outlook = outlook
	}
	goodEnough := outlook * (1 + min(nearOutlook, st.closeEnough))
	if goodEnough >= s.best.score.cost || s.stopped() {
		return nil
	}
	values := ps.classValues(ps.rowValues())
	s.consider(ps.realise(work/6, goodEnough))
	return values
}

func (s *search) ruin(st *stage, values map[*class]float64) {
	p := newPacking(s.model, s.best, true)
	for id, l := range p.items {
		if value, known := values[l.item.class]; known {
			p.prices.value[id] = value
		}
	}
	s.seeds++
	r, mark, idle, restarts := p.newRounds(s.seeds), math.Inf(1), 0, 0
	work := min(st.work(s.pods), st.podWork*s.pods)
	for round := 0; round < st.rounds && !s.closed(st, r.bestCost); round++ {
		if idle >= st.patience {
			// A round on a small plan is a few dozen moves, so an idle one says little.
			if !r.isSmall() {
				break
			}
			if restarts++; restarts <= min(st.restarts, work/workPerRestart) {
				r.restart()
			}
			mark, idle = math.Inf(1), 0
		}
		reached := r.play(work / st.rounds)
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
	return (len(s.families) <= fewFamilies || s.bound == 0) && s.squeezable()
}

func (s *search) squeeze(st *stage) {
	p := newPacking(s.model, s.best, false)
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
	case s.proven && !s.FewestNodes && s.best.score.dropped == 0 && len(s.Hints) == 0: // a proof takes the hints as given
		return s.best.score.cost
	case s.bounded && !s.FewestNodes:
		return s.bound
	default:
		return lowerBound(s.model, s.best, s.prices())
	}
}
