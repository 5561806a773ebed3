package binpack

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/nodepack/nodepack/internal/compile"
	"github.com/nodepack/nodepack/internal/solver"
)

// Pack places the request's pending pods, on existing nodes first and then on the cheapest new ones that it can find.
//
// A pod that cannot be placed, or whose spec is malformed, is listed in the plan and holds up no other.
// An error means that the request as a whole is malformed, or that ctx ended before there was any plan.
// If ctx ends later, the best plan so far is returned, marked as interrupted.
func (p *Packer) Pack(ctx context.Context, req Request) (*Plan, error) {
	start, log := time.Now(), p.newLog(ctx, req.LogAttrs)
	plan, err := p.packLogged(ctx, req, p.effort, log)
	if err == nil {
		log.plan(plan)
	}
	log.finished(plan, err, start)
	return plan, err
}

// pack is Pack at a given effort, without records.
func (p *Packer) pack(ctx context.Context, req Request, effort Effort) (*Plan, error) {
	return p.packLogged(ctx, req, effort, &callLog{ctx: ctx, logger: slog.New(slog.DiscardHandler)})
}

func (p *Packer) packLogged(ctx context.Context, req Request, effort Effort, log *callLog) (*Plan, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	phase := log.phases()
	req.Launching = p.recallLaunches(ctx, req, effort)
	compiled, err := p.compile(req)
	if err != nil {
		return nil, err
	}
	log.found(compiled.Pending)
	log.ruledOut(compiled)
	phase("compile")
	result := &solver.Result{}
	if problem := compiled.Problem(); problem != nil {
		result, err = solver.Solve(problem, efforts[effort], stopper(ctx))
		if errors.Is(err, solver.ErrStopped) {
			return nil, cmp.Or(ctx.Err(), context.DeadlineExceeded)
		}
		phase("solve")
	}
	expanded := compiled.Expand(result)
	if p.unsteered {
		if expanded, err = loosen(ctx, req, compiled, result, expanded, effort); err != nil {
			return nil, err
		}
	}
	plan := planOf(expanded)
	plan.LowerBound, plan.Interrupted, plan.Prices = min(tidy(result.Bound), plan.Cost), result.Interrupted, p.catalog.Source
	phase("expand")
	return plan, nil
}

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

func (p *Packer) compile(req Request) (*compile.Compiled, error) {
	in := &compile.Input{
		Pods: req.Pods, DaemonSets: req.DaemonSets, Nodes: req.Nodes, Namespaces: req.Namespaces,
		Claims: req.Claims, Volumes: req.Volumes, StorageClasses: req.StorageClasses, CSINodes: req.CSINodes,
		KeepPreferences: p.preferences != PreferencesIgnore, Balanced: p.preferences == PreferencesBalanced,
		FewestNodes: p.objective == ObjectiveNodes, MaxOptions: max(p.maxOptions, p.minOptions),
	}
	for _, launch := range req.Launching {
		in.Launching = append(in.Launching, compile.Launch{Name: launch.Name, Spec: launch.spec(), Pods: launch.Pods})
	}
	for _, key := range req.Unavailable {
		in.Unavailable = append(in.Unavailable, NodeSpec{OfferingKey: key}.spec())
	}
	return p.compiled.Compile(in)
}
