package provision

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// maxRefusals is how often a pod's binding may fail before the pod is left to the scheduler.
	maxRefusals = 3
	// holdForOthers is how long a filled node stays held for its round's other pods, if none is bound meanwhile.
	// The scheduler would put those in room that is meant for a DaemonSet's pod, or in a zone that upsets the plan's spread.
	holdForOthers = time.Minute
)

// steer binds the pods whose turn has come. A binding passes no filter, and the plan may be minutes old,
// so the pods are packed again first.
func (c *controller) steer(ctx context.Context, v *view) {
	if c.loop.Bind == nil || len(c.targets) == 0 {
		return
	}
	c.holdPlannedNodes(ctx, v)
	if !c.reached(c.binds.until) || len(c.turns(v).due) == 0 || !c.check(ctx, v) {
		return
	}
	c.holdPlannedNodes(ctx, v)
	began := time.Now()
	for _, pod := range c.turns(v).due {
		if ctx.Err() != nil || c.isPassOver(began) || !c.bind(ctx, v, pod) {
			return
		}
	}
}

// holdPlannedNodes keeps the scheduler off every node that is to receive a pod, running ones too.
func (c *controller) holdPlannedNodes(ctx context.Context, v *view) {
	for name := range c.turns(v).awaited {
		if c.targets[name] == nil && v.nodes[name] != nil && !c.isEnding(name) && !c.step.removes(name) {
			c.addTarget(c.latestTarget().round, name)
		}
	}
	for _, t := range c.sortedTargets() {
		switch {
		case t.held || t.ending || v.nodes[t.name] == nil:
		case v.held[t.name]:
			t.held = true
		case c.reached(t.calls.until):
			c.setHold(ctx, t, true)
		}
	}
}

func (c *controller) latestTarget() *target {
	var latest *target
	for _, t := range c.targets {
		if latest == nil || t.round.id > latest.round.id {
			latest = t
		}
	}
	return latest
}

// bind reports whether later pods may follow.
func (c *controller) bind(ctx context.Context, v *view, pod *corev1.Pod) bool {
	id := idOf(pod)
	p := c.places[id.name]
	t := c.targets[p.node]
	switch err := c.loop.Bind(ctx, pod, t.name); {
	case err == nil:
		t.bound++
		t.round.bound = time.Now()
		c.logBound(ctx, t, id.name)
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err): // deleted, or bound by another: State will tell
	case ctx.Err() != nil:
		return false
	default:
		p.refusals++
		c.fail(ctx, t.round, &c.binds, fmt.Errorf("binding pod %s to node %s: %w", id.name, t.name, err))
		return false
	}
	c.binds = backoff{}
	c.unseen.bound[id] = t.name
	v.bound = append(v.bound, withNode(pod, t.name))
	delete(v.pending, id.name)
	delete(c.places, id.name)
	return true
}

// release ends the work on each node that is ready and waits for no more pods, and opens it to the scheduler.
func (c *controller) release(ctx context.Context, v *view) {
	if len(c.targets) == 0 {
		return
	}
	onNode, inRound := c.turns(v).awaited, map[*round]int{}
	for name, t := range c.targets {
		inRound[t.round] += onNode[name]
	}
	for _, t := range c.sortedTargets() {
		if t.booting || t.ending || !c.reached(t.calls.until) {
			continue
		}
		if v.nodes[t.name] != nil && (t.held || v.held[t.name] || onNode[t.name] > 0) {
			if pods := c.holdsFor(t, onNode[t.name], inRound[t.round]); pods > 0 {
				if !t.awaitingPods {
					t.awaitingPods = true
					c.logAwaitingBindings(ctx, t, pods)
				}
				continue
			}
			if !c.setHold(ctx, t, false) {
				continue
			}
			c.logReleased(ctx, t)
		}
		delete(c.targets, t.name)
		c.stirredAt = time.Now()
	}
}

// holdsFor returns how many of the pods still to be bound, on the node or in its round, keep it held.
func (c *controller) holdsFor(t *target, onNode, inRound int) int {
	stalledFor := func(d time.Duration) bool { return c.reached(t.since.Add(d)) && c.reached(t.round.bound.Add(d)) }
	switch inStep := c.step != nil && c.step.destinations[t.name]; {
	case onNode > 0 && (inStep || !stalledFor(c.timeout)):
		return onNode
	case t.bound > 0 && inRound > 0 && !stalledFor(holdForOthers):
		return inRound
	}
	return 0
}
