package search

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// Guarantees are what a plan must give beyond being valid. The zero value asks for nothing.
type Guarantees struct {
	// SpreadReplicas and Survive are each the label of a domain, which is the hostname or the zone, or "".
	SpreadReplicas, Survive string
	Shares                  []model.Share
	// Growth is the part by which every workload must be able to grow.
	Growth float64
}

// Guards reports whether a plan for the snapshot must give any guarantee.
func (e Engine) Guards(snapshot cluster.Snapshot) bool {
	return !e.bare && (e.NeedsSpareRoom(snapshot) || e.SpreadReplicas != "")
}

// Bare returns an engine that only places pods, and keeps no spare room.
func (e Engine) Bare() Engine {
	e.bare = true
	return e
}

// NeedsSpareRoom reports whether a guarantee can depend on a node that has no pods.
func (e Engine) NeedsSpareRoom(snapshot cluster.Snapshot) bool {
	return e.Survive != "" || len(e.Shares) > 0 || e.Growth > 0 || len(snapshot.Headroom) > 0
}

// A guard searches for the cheapest plan that gives the guarantees. It places the pods first, on nodes of a size that suits
// the failures. Then it plays out each event that the cluster must be ready for, and buys spare nodes for what finds no room.
type guard struct {
	Guarantees
	// engine gives no guarantee but the spread of replicas.
	engine   Engine
	snapshot cluster.Snapshot
	// plain is the plan without spare room. No other may serve the pods worse.
	plain *model.Plan
	// sketches are quick plans under each cap on the size of nodes.
	sketches map[compile.NodeSize]*model.Plan
	// running is the fleet before any plan.
	running *outcome
}

// guarantee returns a plan that gives the guarantees, or lists what is exempt.
func (e Engine) guarantee(ctx context.Context, snapshot cluster.Snapshot, plain *model.Plan) (*model.Plan, error) {
	e.Catalog = e.Catalog.SizedBy(snapshot.Nodes) // which still holds once they are lost
	g := &guard{Guarantees: e.Guarantees, engine: e, snapshot: snapshot, plain: plain, sketches: map[compile.NodeSize]*model.Plan{}}
	g.engine.Guarantees = Guarantees{}
	if i := slices.IndexFunc(snapshot.Headroom, func(pod *corev1.Pod) bool { return pod == nil || pod.Name == "" }); i >= 0 {
		return nil, fmt.Errorf("headroom[%d]: is nil or has no metadata.name", i)
	}
	var err error
	if g.running, err = newOutcome(e, snapshot); err != nil {
		return nil, err
	}
	var best *outcome
	if e.NeedsSpareRoom(snapshot) && !plain.Interrupted {
		best, err = g.search(ctx)
	}
	interrupted := plain.Interrupted || (best != nil && stopper(ctx)()) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	if err != nil && !interrupted {
		return nil, err
	}
	if best == nil {
		best = g.running.with(plain)
		g.exemptAll(best, lo.Ternary(interrupted, "the search was cut short", "spare nodes would break a pod's required rule"))
	}
	best.exemptCrowded(g.SpreadReplicas)
	plan := best.finish()
	plan.LowerBound, plan.Interrupted = min(plain.LowerBound, plan.Cost), interrupted
	return plan, nil
}

// search returns the best outcome so far, if any, even with an error.
func (g *guard) search(ctx context.Context) (*outcome, error) {
	starts, err := g.starts(ctx)
	if err != nil {
		return nil, err
	}
	best, err := g.bestOf(ctx, nil, starts)
	if err != nil || best == nil || len(starts) == 1 {
		return best, err
	}
	// A request that is small enough for several starts has the time to try gaps as well, on nodes of the size that did best.
	loosest, _ := lo.Find(starts, func(o *outcome) bool { return o.nodeSize.Whole == best.nodeSize.Whole })
	if starts, err = g.gappedStarts(ctx, loosest.nodeSize); err != nil {
		return best, err
	}
	return g.bestOf(ctx, best, starts)
}

// bestOf secures each start that could beat the best outcome so far, which may be nil.
func (g *guard) bestOf(ctx context.Context, best *outcome, starts []*outcome) (*outcome, error) {
	for _, o := range starts {
		if best != nil && !o.beats(best) {
			continue
		}
		if err := g.secure(ctx, o); err != nil {
			return best, err
		}
		holds, err := g.confirm(ctx, o)
		if err != nil {
			return best, err
		}
		if holds && (best == nil || o.beats(best)) {
			best = o
		}
	}
	return best, nil
}

// secure buys what the guarantees need beside the pods' own nodes. Each is met alone, so they share their spare room.
func (g *guard) secure(ctx context.Context, o *outcome) error {
	losses := g.losses(o)
	if g.Survive == corev1.LabelHostname {
		if err := g.poolSpare(ctx, o, losses); err != nil {
			return err
		}
	}
	events := slices.Concat(losses, g.growth(o))
	if err := g.withstand(ctx, o, events, math.Inf(1)); err != nil {
		return err
	}
	if err := g.trim(ctx, o, events); err != nil {
		return err
	}
	for {
		// Nodes in a new domain change what a spread allows.
		if padded, err := g.pad(ctx, o); err != nil || !padded || !o.hasSpreads() {
			return err
		}
		if err := g.withstand(ctx, o, events, math.Inf(1)); err != nil {
			return err
		}
	}
}

// confirm makes sure that the pods' places are still valid beside the spare nodes, which may add domains and DaemonSet pods,
// and without the pods that kept any gaps, which a wide selector may have counted.
func (g *guard) confirm(ctx context.Context, o *outcome) (bool, error) {
	if (len(o.spare) == 0 && o.nodeSize.Tied == 0) || !slices.ContainsFunc(o.placed, cluster.SeesOtherPods) {
		return true, nil
	}
	if slices.ContainsFunc(o.spare, o.hasOptionInAnotherDomain) {
		return false, nil
	}
	snapshot := o.snapshot
	snapshot.Pods, snapshot.Pinned, snapshot.Groups = slices.Clone(g.running.snapshot.Pods), map[string]string{}, nil
	for _, pod := range o.placed {
		snapshot.Pods, snapshot.Pinned[cluster.Key(pod)] = append(snapshot.Pods, cluster.On(pod, "")), pod.Spec.NodeName
	}
	misplaced, plan, err := g.drill().Check(ctx, snapshot)
	if err != nil || misplaced != "" {
		return false, err
	}
	o.plan.Order = plan.Order
	o.plan.Relaxed = append(lo.Reject(o.plan.Relaxed, func(r model.Relaxation, _ int) bool { return r.Spread }), plan.Relaxed...)
	return true, nil
}

// drill returns the engine that plays out events. There only the required rules count.
func (g *guard) drill() Engine {
	e := g.engine.Steered().At(solver.Fast)
	e.KeepPreferences, e.SpreadOver, e.MinNewNodes = false, nil, nil
	return e
}

// byOverhead guesses a plan's cost from how many more nodes it has than the plain one, which has so many millicores.
func (g *guard) byOverhead(plan *model.Plan, milliCPU int64) float64 {
	more := nodeCount(plan) - nodeCount(g.plain)
	return float64(g.plain.Cost * (1 + float64(nodeOverhead*more)/float64(milliCPU)))
}
