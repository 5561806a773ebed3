package provision

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nodepack/nodepack/binpack"
)

// schedulerPatience is kube-scheduler's longest backoff: after it, a pod that is still pending has been tried.
const schedulerPatience = 10 * time.Second

// A planner keeps the pods' places true to the cluster, by packing.
type planner struct {
	*ledger
	// packer makes the plans that are bought. silent checks them, and looks for work, without filling the log.
	packer, silent *binpack.Packer
	packedAt       time.Time
	checks         backoff
	// checked is the plan of the last check, and checkedFor its request.
	checked    *binpack.Plan
	checkedFor digest
}

// observe forgets the places of pods that are no longer pending.
func (pl *planner) observe(v *view, at *clock) {
	for name, p := range pl.places {
		if pod := v.pending[name]; pod == nil || pod.UID != p.uid {
			delete(pl.places, name)
			pl.stirredAt = at.now
		}
	}
}

// follow takes over a plan's places.
func (pl *planner) follow(plan *binpack.Plan, at *clock) {
	at.catchUp()
	pl.packedAt = at.now
	nodes := map[string]string{}
	for _, assignment := range plan.Existing {
		for _, pod := range assignment.Pods {
			nodes[pod] = assignment.Node
		}
	}
	for name, p := range pl.places {
		p.moveTo(at, nodes[name])
	}
	for _, left := range plan.Unschedulable {
		if p := pl.places[left.Pod]; p != nil {
			p.reason = left.Reason
		}
	}
	for turn, name := range plan.Order {
		if p := pl.places[name]; p != nil {
			p.turn, p.toBuy = turn, p.node == ""
		}
	}
}

// check packs again in silence and follows the outcome, since the cluster may have moved on. It reports success.
func (pl *planner) check(ctx context.Context, v *view, at *clock) bool {
	if !at.reached(pl.checks.until) {
		return false
	}
	req := pl.toPack(v, at, avoidZones)
	input := pl.digestOf(req)
	if input == pl.checkedFor {
		pl.follow(pl.checked, at)
		return true
	}
	plan, err := pl.silent.Pack(ctx, req)
	if ctx.Err() != nil {
		return false
	}
	if err != nil {
		pl.fail(ctx, at, pl.openRound(at), &pl.checks, fmt.Errorf("packing: %w", err))
		return false
	}
	pl.checks = backoff{}
	if bolder, _ := pl.lastResort(ctx, v, at, plan); bolder != nil {
		plan = bolder
	}
	pl.checked, pl.checkedFor = plan, input
	pl.follow(plan, at)
	return true
}

// lastResort returns a plan that buys what is suspect, and its avoidance, if that places more pods than the given plan. Otherwise it returns nil.
func (pl *planner) lastResort(ctx context.Context, v *view, at *clock, plan *binpack.Plan) (*binpack.Plan, avoidance) {
	for avoid := avoidOfferings; avoid >= avoidNothing && len(plan.Unschedulable) > 0; avoid-- {
		if len(pl.supply.unavailable(at, avoid)) == len(pl.supply.unavailable(at, avoid+1)) {
			continue
		}
		bolder, err := pl.silent.Pack(ctx, pl.toPack(v, at, avoid))
		if err == nil && len(bolder.Packings) > 0 && len(bolder.Unschedulable) < len(plan.Unschedulable) {
			return bolder, avoid
		}
	}
	return nil, avoidZones
}

// recheck looks after the pods that no launch is for: those that were unschedulable, and those left to the scheduler.
// It waits for the scheduler to fall quiet, since until then nobody knows which pods are left over.
func (pl *planner) recheck(ctx context.Context, v *view, at *clock) {
	adrift := func(p *place) bool { return !p.toBuy && pl.targets[p.node] == nil }
	if pl.places.count(adrift) == 0 || !at.reached(pl.packedAt.Add(schedulerPatience)) {
		return
	}
	// A cluster whose scheduler never falls quiet must not starve them.
	if !at.reached(pl.stirredAt.Add(schedulerPatience)) && !at.reached(pl.packedAt.Add(pl.timeout)) || !pl.check(ctx, v, at) {
		return
	}
	var stuck []string
	for name, p := range pl.places {
		if adrift(p) && p.node != "" && !p.warned && !pl.isStandIn(v, podID{name, p.uid}) && at.since(p.since) >= pl.timeout {
			p.warned = true
			stuck = append(stuck, name)
		}
	}
	if len(stuck) > 0 {
		slices.Sort(stuck)
		pl.log.stuck(ctx, stuck)
	}
}
