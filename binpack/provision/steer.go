package provision

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// maxRefusals is how often a pod's binding may fail before the pod is left to the scheduler.
const maxRefusals = 3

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
	for _, pod := range c.turns(v).due {
		if ctx.Err() != nil || !c.bind(ctx, v, pod) {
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
