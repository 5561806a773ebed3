package solver

import "errors"

// ErrStopped is returned when the search is stopped before it has any plan.
var ErrStopped = errors.New("stopped before the first plan")

// Solve packs a problem that has at least one class. It polls stopped, from several goroutines,
// and once that reports true returns the best plan so far.
func Solve(p *Problem, effort Effort, stopped func() bool) (*Result, error) {
	s := &search{planner: newPlanner(newModel(p, stopped))}
	s.best, s.proven = s.firstPlan()
	if stopped() {
		return nil, ErrStopped
	}
	for stage := Fast; stage <= effort && !s.proven && !stopped(); stage++ {
		s.improve(stage)
	}
	result := &Result{Order: s.best.order, Interrupted: stopped() && !s.proven, Bound: s.priceBound()}
	for _, n := range s.best.nodes {
		result.Nodes = append(result.Nodes, Node{Shape: n.shape, Pods: classCounts(n.loads), Used: n.used})
	}
	return result, nil
}
