package search

import (
	"context"
	"errors"
	"fmt"
	"maps"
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

// A guard searches for the cheapest plan that gives the guarantees. It has one method:
//
//  1. Pack the pods together with reservations: room that is kept free.
//  2. Drill each event that the cluster must be ready for, and buy spare nodes for the pods that find no room.
//  3. Add those pods' room to the reservations, and start again. Packed with the pods, it may cost less than spare nodes.
//
// Each round gives a candidate that keeps the guarantees, and the cheapest wins.
type guard struct {
	Guarantees
	// engine gives no guarantee but the spread of replicas.
	engine   Engine
	snapshot cluster.Snapshot
	// plain is the plan without spare room. No other may serve the pods worse.
	plain *model.Plan
	// running is the cluster before any plan.
	running *candidate
	// zones are those on offer.
	zones []string
}

// unspreadIfNeedBe gives up parting replicas where that has cost a pod its place, since a guarantee leaves no pod out.
func (e Engine) unspreadIfNeedBe(ctx context.Context, snapshot cluster.Snapshot, plan *model.Plan) (Engine, *model.Plan) {
	if len(e.SpreadOver) == 0 || !slices.ContainsFunc(plan.Left, func(left model.Exclusion) bool { return left.Cause == model.CauseTopology }) {
		return e, plan
	}
	unspread := e
	unspread.SpreadOver = nil
	if other, err := unspread.packOnce(ctx, snapshot); err == nil && len(other.Left) < len(plan.Left) {
		return unspread, other
	}
	return e, plan
}

// guarantee returns a plan that gives the guarantees, or lists what is exempt.
func (e Engine) guarantee(ctx context.Context, snapshot cluster.Snapshot, plain *model.Plan) (*model.Plan, error) {
	g, err := newGuard(e, snapshot, plain)
	if err != nil {
		return nil, err
	}
	var best *candidate
	if e.NeedsSpareRoom(snapshot) && !plain.Interrupted {
		best, err = g.searchWhatHolds(ctx)
	}
	ended := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	interrupted := plain.Interrupted || ended || (best != nil && stopper(ctx)())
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

func newGuard(e Engine, snapshot cluster.Snapshot, plain *model.Plan) (*guard, error) {
	if i := slices.IndexFunc(snapshot.Headroom, func(pod *corev1.Pod) bool { return pod == nil || pod.Name == "" }); i >= 0 {
		return nil, fmt.Errorf("headroom[%d]: is nil or has no metadata.name", i)
	}
	e.Catalog = e.Catalog.LearnFrom(&snapshot)
	running, err := newCandidate(e, snapshot)
	if err != nil {
		return nil, err
	}
	g := &guard{Guarantees: e.Guarantees, engine: e, snapshot: snapshot, plain: plain, running: running}
	g.engine.Guarantees = Guarantees{}
	if g.Survive != "" {
		zones, _ := e.Catalog.OfferGroups([]string{corev1.LabelTopologyZone}, snapshot.Unavailable)
		g.zones = lo.Map(zones, func(zone compile.OfferGroup, _ int) string { return zone.Values[0] })
	}
	return g, nil
}

// searchWhatHolds searches again without the guarantees that were paid for in vain: survival that holds for no pod,
// and shares that neither hold nor come closer than in the plain plan.
func (g *guard) searchWhatHolds(ctx context.Context) (*candidate, error) {
	best, err := g.search(ctx)
	if err != nil || best == nil || best.cost() <= g.plain.Cost {
		return best, err
	}
	rest := *g
	if best.fails(survival(g.Survive)) {
		rest.Survive = ""
	}
	rest.Shares = lo.Reject(g.Shares, func(share model.Share, _ int) bool {
		return best.fails(share.Guarantee()) && largestShare(share, best) >= largestShare(share, g.running.with(g.plain))
	})
	if rest.Survive == g.Survive && len(rest.Shares) == len(g.Shares) {
		return best, nil
	}
	cheaper, err := rest.search(ctx)
	if cheaper == nil {
		return best, err
	}
	if rest.Survive != g.Survive {
		maps.Copy(cheaper.exempted, lo.PickBy(best.exempted, func(key exemption, _ string) bool { return key.guarantee == survival(g.Survive) }))
		cheaper.unprotected = best.unprotected
	}
	for _, share := range g.Shares {
		if largestShare(share, cheaper) > share.Fraction && best.fails(share.Guarantee()) {
			cheaper.exempt("", share.Guarantee(), whyNot(share, cheaper))
		}
	}
	return cheaper, err
}

const (
	// searchWork, divided by the number of pods, is how many caps on the size of nodes are tried at the default effort, up to mostSizes.
	searchWork, mostSizes = 1500, 4
	// mostRounds is how often the pods are packed under one cap. A request with time for just one cap gets one round.
	mostRounds = 2
)

// search returns the best candidate so far, if any, even with an error.
func (g *guard) search(ctx context.Context) (best *candidate, _ error) {
	affordable := searchWork / max(1, len(g.snapshot.Pods))
	sizes, err := g.nodeSizes(lo.Clamp(affordable*int(g.engine.Effort-solver.Fast), 1, mostSizes))
	if err != nil {
		return nil, err
	}
	for _, size := range sizes {
		// Without a cap, a plan can only win by the room that running nodes have, or by the luck of a small request.
		if size == (compile.NodeSize{}) && best != nil && len(g.running.staying) == 0 && affordable == 0 {
			break
		}
		room := g.firstReservations(size)
		for range lo.Clamp(affordable, 1, mostRounds) {
			c, err := g.place(ctx, size, room)
			if err != nil {
				return best, err
			}
			if c == nil || !c.beats(best) {
				break
			}
			better, err := g.secure(ctx, c, best)
			if err != nil {
				return best, err
			}
			if better {
				best = c
			}
			// The scheduler, left to itself, would not keep reserved room together.
			if len(c.missed) == 0 || g.engine.Unsteered {
				break
			}
			room = slices.Concat(room, c.missed)
		}
	}
	return best, nil
}

// place packs the pods and the reservations on nodes of at most a size. It returns nil if that serves the pods worse.
func (g *guard) place(ctx context.Context, size compile.NodeSize, room []model.Reservation) (_ *candidate, err error) {
	e, snapshot, plan := g.engine, g.snapshot, g.plain
	e.NodeSize, snapshot.Reservations = size, room
	if size != (compile.NodeSize{}) || len(room) > 0 {
		if plan, err = e.packOnce(ctx, snapshot); err != nil || !g.servesAsWell(plan) || !g.keepsPools(plan) {
			return nil, err
		}
	}
	if plan, err = g.underShares(ctx, e, snapshot, g.running.alive(), plan, g.servesAsWell); err != nil {
		return nil, err
	}
	// The reasons of the plain plan speak of no cap.
	if g.leavesTheSame(plan) {
		plan.Left = g.plain.Left
	}
	c := g.running.with(plan)
	c.nodeSize = size
	return c, nil
}

// servesAsWell reports whether a plan leaves out and relaxes no more than the plain one. With gangs, it must leave out the very same pods.
func (g *guard) servesAsWell(plan *model.Plan) bool {
	if len(g.engine.Directions) > 0 && !g.leavesTheSame(plan) {
		return false
	}
	firm := func(r model.Relaxation) bool { return r.Spread || r.Rule == compile.ReplicasApart }
	return len(plan.Left) <= len(g.plain.Left) && lo.CountBy(plan.Relaxed, firm) <= lo.CountBy(g.plain.Relaxed, firm)
}

func (g *guard) leavesTheSame(plan *model.Plan) bool {
	return slices.EqualFunc(plan.Left, g.plain.Left, func(a, b model.Exclusion) bool { return a.Pod == b.Pod })
}

// keepsPools reports whether a plan leaves the pods in the pools that their weights give them.
func (g *guard) keepsPools(plan *model.Plan) bool {
	poolOf := func(p model.Packing, _ int) string { return p.Pool }
	withPods := lo.Reject(plan.Packings, func(p model.Packing, _ int) bool { return p.Pods.Pods().IsZero() })
	return lo.Every(lo.Map(g.plain.Packings, poolOf), lo.Map(withPods, poolOf))
}

// secure buys what the guarantees need beside the pods' own nodes, and reports whether the candidate is then valid and beats the best.
// Each guarantee is met alone, so they share their spare room.
func (g *guard) secure(ctx context.Context, c, best *candidate) (bool, error) {
	losses, growth := g.losses(c), g.growth(c)
	for again := true; again; {
		if err := g.drill(ctx, c, slices.Concat(losses, growth), best); err != nil || !c.beats(best) {
			return false, err
		}
		padded, err := g.pad(ctx, c)
		if err != nil {
			return false, err
		}
		// Nodes in a new domain change what a spread allows.
		again = padded && c.hasSpreads()
	}
	c.exemptWhole(survival(g.Survive), lo.SumBy(losses, (*event).subjects))
	c.exemptWhole(headroom, lo.SumBy(growth, (*event).subjects))
	if !c.beats(best) {
		return false, nil
	}
	return g.confirm(ctx, c)
}

// confirm makes sure that the pods' places are still valid beside the spare nodes, which may add domains and DaemonSet pods.
func (g *guard) confirm(ctx context.Context, c *candidate) (bool, error) {
	if len(c.spare) == 0 || !slices.ContainsFunc(c.placed, cluster.SeesOtherPods) {
		return true, nil
	}
	if slices.ContainsFunc(c.spare, c.hasOptionInAnotherDomain) {
		return false, nil
	}
	snapshot := c.snapshot
	snapshot.Pods, snapshot.Pinned, snapshot.Groups = slices.Clone(g.running.snapshot.Pods), map[string]string{}, nil
	for _, pod := range c.placed {
		name := cluster.Key(pod)
		snapshot.Pods, snapshot.Pinned[name] = append(snapshot.Pods, c.pending[name]), pod.Spec.NodeName
	}
	misplaced, plan, err := g.required().Check(ctx, snapshot)
	if err != nil || misplaced != "" {
		return false, err
	}
	c.plan.Order = plan.Order
	c.plan.Relaxed = append(lo.Reject(c.plan.Relaxed, func(r model.Relaxation, _ int) bool { return r.Spread }), plan.Relaxed...)
	return true, nil
}

// required returns an engine for which only the required rules count.
func (g *guard) required() Engine {
	e := g.engine.Steered().At(solver.Fast)
	e.KeepPreferences, e.SpreadOver, e.Apart, e.MinNewNodes, e.Directions = false, nil, nil, nil, nil
	return e
}
