package provision

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

// A launcher buys nodes, sees each through to being ready, and ends those that are done with.
type launcher struct {
	*ledger
	planner     *planner
	guard       *guard
	orders      []*order
	lastOrdered int

	// failures slow all buying. vanishings slow only that of an offering whose instances vanish.
	failures, vanishings backoff
	// served holds the instances that are past booting, with when each last had a Node.
	served map[string]time.Time
	// forGroups holds the nodes that were bought for groups, until they have a pod.
	forGroups map[string]bool
	// unsureUntil is when State can be trusted to list what a failed launch may have made after all.
	unsureUntil time.Time
	// topUpAt is when to look again whether spare room is short.
	topUpAt time.Time
	// lists and listsRunning are set once State has listed an instance, and one in service.
	lists, listsRunning bool
}

// pack orders nodes for each round that asks for it.
func (l *launcher) pack(ctx context.Context, v *view, at *clock) {
	for _, r := range l.rounds {
		if !r.pack || !l.knowsItsInstances(v, at) {
			continue
		}
		// What is suspect is bought in a second plan, so that the pods that need it do not draw others there.
		if plan := l.packWith(ctx, v, at, r, avoidZones); plan != nil {
			if bolder, avoid := l.planner.lastResort(ctx, v, at, plan); bolder != nil {
				l.packWith(ctx, v, at, r, avoid)
			}
		}
	}
}

// knowsItsInstances is false while the view may lack one. A plan could then buy it again, or overrun a limit.
func (l *launcher) knowsItsInstances(v *view, at *clock) bool {
	if v.taken.Before(l.unsureUntil) {
		at.wakeBy(l.unsureUntil)
		return false
	}
	return true
}

// packWith returns the plan that it has ordered, or nil.
func (l *launcher) packWith(ctx context.Context, v *view, at *clock, r *round, avoid avoidance) *binpack.Plan {
	p := l.planner.forTheDay(ctx, l.planner.toPack(v, at, avoid))
	p.req.LogAttrs = append(slices.Clip(p.req.LogAttrs), slog.Int(keyRound, r.id))
	plan, err := p.plan(ctx, l.planner.packer)
	if ctx.Err() != nil {
		return nil
	}
	r.pack = false
	if err != nil {
		l.fail(ctx, at, r, &l.failures, fmt.Errorf("packing: %w", err))
		return nil
	}
	l.planner.follow(plan, at)
	if l.loop.OnPlan != nil {
		l.loop.OnPlan(ctx, plan)
	}

	if len(plan.Packings) == 0 && len(plan.Unschedulable) > 0 {
		return plan // a last resort may follow, whose failures go on counting
	}
	names := l.order(at, &order{round: r, reason: lo.Ternary(len(plan.Order) > 0, "Pending", "Spare")}, plan.Packings)
	members := v.members()
	for i, node := range lo.FlatMap(plan.Packings, func(p binpack.Packing, _ int) []binpack.Node { return p.Nodes }) {
		for _, pod := range node.Pods {
			if l.places[pod].moveTo(at, names[i]); members[pod] {
				l.forGroups[names[i]] = true
			}
		}
	}
	return plan
}

// watchHealth has purchases avoid the zones and offerings whose nodes are all down.
func (l *launcher) watchHealth(ctx context.Context, v *view, at *clock) {
	isDead := func(name string, node *corev1.Node) bool {
		return v.isDown(name) && !l.targets[name].isComing() && l.hasServed(at, node)
	}
	dead, up := map[binpack.OfferingKey]int{}, map[binpack.OfferingKey]bool{}
	for name, node := range v.nodes {
		if isDead(name, node) {
			for _, key := range failureDomains(v.offering(name)) {
				dead[key]++
			}
		}
	}
	for name := range v.nodes {
		if len(dead) > 0 && !v.isDown(name) {
			for _, key := range failureDomains(v.offering(name)) {
				up[key] = true
			}
		}
	}
	// Another zone mostly costs the same, and another type more. So one node speaks against its zone, and not yet against its type.
	dark := lo.Keys(lo.OmitBy(dead, func(key binpack.OfferingKey, n int) bool { return up[key] || n == 1 && key.InstanceType != "" }))
	slices.SortFunc(dark, func(a, b binpack.OfferingKey) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	for _, key := range lo.Without(dark, l.supply.dark...) {
		l.log.avoiding(ctx, nil, key, "its nodes are all not ready", 0)
	}
	l.supply.dark = dark
}
