package provision

import (
	"context"
	"slices"
)

// topUp buys the spare room that guarantees ask for. That can run short with no pod pending: a spare node is lost,
// or the scheduler fills it. It waits for other work to end, since until then the shortfall is not known.
func (l *launcher) topUp(ctx context.Context, v *view, at *clock) {
	if !l.planner.silent.HasGuarantees() && len(v.state.Headroom) == 0 {
		return
	}
	buying := slices.ContainsFunc(l.rounds, func(r *round) bool { return r.batching || r.pack })
	if buying || len(v.leaving) > 0 || len(l.targets.coming()) > 0 || !at.reached(l.topUpAt) || !at.reached(l.failures.until) {
		return
	}
	l.topUpAt = at.now.Add(l.consolidateEvery)
	if l.planner.check(ctx, v, at) && len(l.planner.checked.Packings) > 0 {
		r := l.openRound(at)
		r.pack = true
		l.log.toppingUp(ctx, r, l.planner.checked.NodeCount())
	}
}
