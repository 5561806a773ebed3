// Package search takes one request from start to end: compile, solve and expand. It also has the searches that
// repeat those steps: for groups, for guarantees, and for a scheduler that nobody steers.
package search

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// An Engine packs snapshots. It is a small value: to pack in another way, change a copy.
type Engine struct {
	Catalog *compile.Catalog
	compile.Settings
	Guarantees
	Effort    solver.Effort
	Unsteered bool
	bare      bool
	// Observer, if set, hears of the progress of Pack.
	Observer Observer
}

// An Observer is told what a call has done so far.
type Observer interface {
	Compiled(*compile.Compiled)
	PhaseFinished(name string)
}

type noObserver struct{}

func (noObserver) Compiled(*compile.Compiled) {}
func (noObserver) PhaseFinished(string)       {}

// At returns the engine at another effort.
func (e Engine) At(effort solver.Effort) Engine {
	e.Effort = effort
	return e
}

// Steered returns an engine whose plans are tight.
func (e Engine) Steered() Engine {
	e.Unsteered = false
	return e
}

// Compile reads a snapshot.
func (e Engine) Compile(snapshot cluster.Snapshot) (*compile.Compiled, error) {
	return e.Catalog.Compile(&compile.Input{Snapshot: snapshot, Settings: e.Settings})
}

// Pack places the snapshot's pending pods. If ctx ends once there is a plan, that plan comes back as interrupted.
func (e Engine) Pack(ctx context.Context, snapshot cluster.Snapshot) (*model.Plan, error) {
	if len(snapshot.Groups) > 0 {
		return e.packGroups(ctx, snapshot)
	}
	unobserved := e
	unobserved.Observer = nil
	recalled := unobserved.recallLaunches(ctx, &snapshot)
	plan, err := e.packOnce(ctx, snapshot)
	if err == nil && e.Guards(snapshot) {
		unobserved, plan = unobserved.unspreadIfNeedBe(ctx, snapshot, plan)
		plan, err = unobserved.guarantee(ctx, snapshot, plan)
	}
	if err == nil && !recalled {
		plan.Interrupted = true
	}
	return plan, err
}

// packOnce is one call of the solver, which heeds no guarantee that needs spare room.
func (e Engine) packOnce(ctx context.Context, snapshot cluster.Snapshot) (*model.Plan, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	observer := cmp.Or[Observer](e.Observer, noObserver{})
	// A deadline asks for whatever plan can be had. After a cancellation, nobody waits for one to be finished.
	abandoned := func() bool { return errors.Is(ctx.Err(), context.Canceled) }
	compiled, err := e.Catalog.Compile(&compile.Input{Snapshot: snapshot, Settings: e.Settings, Abandoned: abandoned})
	if err != nil {
		return nil, err
	}
	observer.Compiled(compiled)
	observer.PhaseFinished("compile")
	result := &solver.Result{}
	if problem := compiled.Problem(); problem != nil {
		result, err = solver.Solve(problem, e.Effort, stopper(ctx))
		if errors.Is(err, solver.ErrStopped) {
			return nil, endOf(ctx)
		}
		observer.PhaseFinished("solve")
	}
	plan := compiled.Expand(result)
	if e.Unsteered {
		if plan, err = e.loosen(ctx, compiled, result, plan); err != nil {
			return nil, err
		}
	}
	plan.Cost, plan.Interrupted = costOf(plan), result.Interrupted
	if !compiled.Cautious() {
		plan.LowerBound = min(units.Tidy(result.Bound), plan.Cost)
	}
	observer.PhaseFinished("expand")
	return plan, nil
}

// PackWhole counts a search that was cut short as failed, so that nothing built on its plan depends on when ctx ended.
func (e Engine) PackWhole(ctx context.Context, snapshot cluster.Snapshot) (*model.Plan, error) {
	plan, err := e.Pack(ctx, snapshot)
	if err == nil && plan.Interrupted {
		return nil, endOf(ctx)
	}
	return plan, err
}

func costOf(plan *model.Plan) float64 {
	cost := 0.0
	for i := range plan.Packings {
		cost += float64(plan.Packings[i].Price * float64(len(plan.Packings[i].Nodes)))
	}
	return units.Tidy(cost)
}

// endOf returns why a search was stopped, which [stopper] may know before the context does.
func endOf(ctx context.Context) error { return cmp.Or(ctx.Err(), context.DeadlineExceeded) }

// stopper reads the clock as well as the context, whose timer fires late while every core is busy.
func stopper(ctx context.Context) func() bool {
	done := ctx.Done()
	if done == nil {
		return func() bool { return false }
	}
	deadline, hasDeadline := ctx.Deadline()
	return func() bool {
		select {
		case <-done:
			return true
		default:
			return hasDeadline && time.Until(deadline) <= 0
		}
	}
}

// Check places the snapshot's pending pods where they are pinned, and returns the first by name that cannot go there, or "".
// The plan has the order in which they bind, and what they give up.
func (e Engine) Check(ctx context.Context, snapshot cluster.Snapshot) (misplaced string, plan *model.Plan, err error) {
	if plan, err = e.Steered().Bare().At(solver.Fast).PackWhole(ctx, snapshot); err != nil {
		return "", nil, err
	}
	wrong := maps.Clone(snapshot.Pinned)
	for _, assignment := range plan.Existing {
		for _, pod := range assignment.Pods {
			if wrong[pod] == assignment.Node {
				delete(wrong, pod)
			}
		}
	}
	return lo.Min(lo.Keys(wrong)), plan, nil
}
