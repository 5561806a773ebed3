package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

const launchTimeout = 2 * time.Minute

// A launcher buys nodes, sees each through to being ready, and ends those that are done with.
type launcher struct {
	*ledger
	planner *planner
	guard   *guard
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

// advance packs and launches for each round that asks for it.
func (l *launcher) advance(ctx context.Context, v *view, at *clock) {
	for _, r := range l.rounds {
		if !r.pack || !l.knowsItsInstances(v, at) {
			continue
		}
		// What is suspect is bought in a second plan, so that the pods that need it do not draw others there.
		if plan := l.packAndLaunch(ctx, v, at, r, avoidZones); plan != nil {
			if bolder, avoid := l.planner.lastResort(ctx, v, at, plan); bolder != nil {
				l.packAndLaunch(ctx, v, at, r, avoid)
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

// packAndLaunch returns the plan if all of it was launched.
func (l *launcher) packAndLaunch(ctx context.Context, v *view, at *clock, r *round, avoid avoidance) *binpack.Plan {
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

	var launched []string
	var failures []error
	members := v.members()
	for _, packing := range plan.Packings {
		if ctx.Err() != nil {
			break
		}
		// After a lack of capacity all is packed again, and a group may then go elsewhere.
		if l.supply.isOut(at, packing.OfferingKey) || r.pack && holdsAny(packing, members) {
			continue
		}
		nodes, err := l.launch(ctx, at, r, packing)
		launched = append(launched, nodes...)
		for i, node := range nodes[:min(len(nodes), len(packing.Nodes))] {
			for _, pod := range packing.Nodes[i].Pods {
				if l.places[pod].moveTo(at, node); members[pod] {
					l.forGroups[node] = true
				}
			}
		}
		if errors.Is(err, ErrNoCapacity) {
			r.pack = true
		} else if err != nil {
			failures = append(failures, err)
		}
	}
	l.log.awaiting(ctx, r, launched, l.timeout)

	if len(launched) > 0 || len(failures) == 0 && !r.pack {
		l.failures = backoff{}
	}
	switch {
	case len(failures) > 0:
		r.pack = false
		l.fail(ctx, at, r, &l.failures, summarize(failures))
	case r.pack:
		at.wakeBy(at.now)
	default:
		return plan
	}
	return nil
}

// launch asks for a packing's nodes, makes targets of those that it gets, and returns their names.
func (l *launcher) launch(ctx context.Context, at *clock, r *round, packing binpack.Packing) ([]string, error) {
	// A call that was cut short could leave an instance that nobody knows of.
	launchCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), launchTimeout)
	defer cancel()
	nodes, err := l.loop.Cluster.Launch(launchCtx, packing)
	at.catchUp()

	var names []string
	for _, node := range nodes {
		if node == nil || node.Name == "" || l.targets[node.Name] != nil {
			err = errors.Join(err, errors.New("an instance came without a name of its own"))
			continue
		}
		spec := packing.NodeSpec
		spec.InstanceType = cmp.Or(node.Labels[corev1.LabelInstanceTypeStable], spec.InstanceType)
		l.targets.add(at, r, node.Name).expect(l.planner.silent, spec)
		delete(l.unseen.terminated, node.Name)
		at.wakeBy(at.now.Add(noticeDelay)) // to see it listed before it can vanish
		names = append(names, node.Name)
		l.log.launched(ctx, r, node, spec)
	}
	missing := len(packing.Nodes) - len(names)
	if missing <= 0 {
		return names, nil
	}
	if err == nil {
		err = errors.New("too few instances came, and no error")
	}
	if errors.Is(err, ErrNoCapacity) {
		lasts := l.supply.runOut(at, packing.OfferingKey, err, l.unavailableFor)
		l.log.outage(ctx, r, packing.OfferingKey, missing, lasts, err)
	} else {
		l.unsureUntil = at.now.Add(firstBackoff)
	}
	return names, fmt.Errorf("launching %d node(s) of %s: %w", missing, packing.InstanceType, err)
}

func summarize(failures []error) error {
	if len(failures) == 1 {
		return failures[0]
	}
	return fmt.Errorf("%w (and %d more failed launches)", failures[0], len(failures)-1)
}
