package solver

import (
	"errors"
	"slices"

	"github.com/samber/lo"
)

// ErrStopped is returned when a problem is abandoned before it has a plan.
var ErrStopped = errors.New("stopped before the first plan")

// Solve packs a problem that has at least one class. It polls stopped, from several goroutines, and once that reports
// true returns the best plan so far. If there is none yet, it finishes one in haste, in time linear in the problem,
// unless the problem is abandoned.
func Solve(p *Problem, effort Effort, stopped func() bool) (*Result, error) {
	islands := split(p, false)
	searches := startAll(islands, stopped)
	if len(islands) > 1 && slices.ContainsFunc(searches, func(s *search) bool { return s != nil && s.best.lenient != nil }) {
		if larger := split(p, true); len(larger) < len(islands) {
			islands, searches = larger, startAll(larger, stopped)
		}
	}
	if slices.Contains(searches, nil) {
		return nil, ErrStopped
	}
	for stage := Fast; stage <= effort; stage++ {
		inParallel(len(searches), func(_, i int) {
			if s := searches[i]; !s.proven && !stopped() {
				s.improve(stage)
			}
		})
	}
	result, timeIsUp := &Result{}, stopped()
	for i, s := range searches {
		islands[i].addTo(result, s.best)
		result.Bound += s.priceBound()
		result.Interrupted = result.Interrupted || timeIsUp && !s.proven
	}
	return result, nil
}

// SolveInOnePass makes each choice once, with little care for cost, in time linear in the problem.
func SolveInOnePass(p *Problem) (*Result, error) {
	return Solve(p, Fast, func() bool { return true })
}

// startAll gives each island a search with a first plan, or nil if the problem is abandoned before that.
func startAll(islands []*island, stopped func() bool) []*search {
	searches := make([]*search, len(islands))
	inParallel(len(islands), func(_, i int) {
		if islands[i].abandoned() {
			return
		}
		s := &search{planner: newPlanner(newModel(islands[i].Problem, stopped))}
		if !stopped() {
			s.best, s.proven = s.firstPlan()
		}
		if stopped() && !s.abandoned() {
			s.best, s.proven = s.finish(s.best), false
		}
		if !s.abandoned() {
			searches[i] = s
		}
	})
	return searches
}

func (p *Problem) abandoned() bool { return p.Abandoned != nil && p.Abandoned() }

// finish adds the pods that a stopped search had not got to, or all if it had not begun. It makes each choice once and
// with little care for cost, and a pod that finds no place gives up all its preferences at once.
func (pl *planner) finish(partial *plan) *plan {
	defer func(stopped func() bool) { pl.stopped, pl.hasty = stopped, false }(pl.stopped)
	pl.stopped, pl.hasty = pl.abandoned, true
	addTo := func(p *plan, pods []load) *plan {
		return pl.builder.extend(&plan{nodes: p.nodes, lenient: p.lenient}, pods)
	}
	afresh := func() *plan { return pl.builder.extend(pl.hinted(pl.roster.everyone(), nil)) }
	best := partial
	switch {
	case best == nil:
		best = afresh()
	case len(best.left) == 0:
	case len(pl.Headroom) > 0 || pl.Offers == 0:
		// Room is scarce, and the partial plan may have given it to pods that should have come last.
		best = pl.judge.better(best, afresh())
	default:
		best = pl.judge.better(best, addTo(best, best.left))
	}
	loose := untied(lo.Map(best.left, func(l load, _ int) load { return load{l.item.class.loosest().item, l.n} }))
	if slices.Equal(loose, best.left) {
		return best
	}
	return pl.judge.better(best, addTo(best, loose))
}
