package provision

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

const (
	// maxRefusals is how often a pod's binding may fail before the pod is left to the scheduler.
	maxRefusals = 3
	// holdForOthers is how long a filled node stays held for its round's other pods, if none is bound meanwhile.
	// The scheduler would put those in room that is meant for a DaemonSet's pod, or in a zone that upsets the plan's spread.
	holdForOthers = time.Minute
	// blockedFor is how long a pod waits for the cluster to become what its plan counts on, before it is left to the scheduler.
	blockedFor = 45 * time.Second
)

// A binder holds nodes, binds their pods in the plan's order, and opens them to the scheduler.
type binder struct {
	*ledger
	planner  *planner
	failures backoff
}

// advance binds the pods whose turn has come. A binding passes no filter, and the plan may be minutes old,
// so the pods are packed again first, and each binding is judged by the cluster as it is.
func (b *binder) advance(ctx context.Context, v *view, at *clock) {
	if b.loop.Bind == nil || len(b.targets) == 0 {
		return
	}
	b.holdPlannedNodes(ctx, v, at)
	if !at.reached(b.failures.until) || len(b.turns(v).due) == 0 || !b.planner.check(ctx, v, at) {
		return
	}
	b.holdPlannedNodes(ctx, v, at)
	b.bindAll(ctx, v, at, b.turns(v).due)
}

func (b *binder) bindAll(ctx context.Context, v *view, at *clock, pods []*corev1.Pod) {
	if len(pods) == 0 {
		return
	}
	judge, err := b.newJudge(v, pods)
	if err != nil {
		b.fail(ctx, at, b.targets.latest().round, &b.failures, fmt.Errorf("checking bindings: %w", err))
		return
	}
	waiting := len(b.places)
	for _, pod := range pods {
		if ctx.Err() != nil || at.isPassOver() {
			return
		}
		if !b.admit(ctx, v, at, judge, pod) {
			continue
		}
		node := b.places[cluster.Key(pod)].node
		if !b.bind(ctx, v, at, pod) {
			return
		}
		judge.Bind(cluster.Key(pod), node)
	}
	if len(b.places) == waiting {
		b.failures.until = at.now.Add(firstBackoff)
	}
}

// holdPlannedNodes keeps the scheduler off every node that is to receive a pod, running ones too.
// It lets a daemon onto a new one that is waiting for it.
func (b *binder) holdPlannedNodes(ctx context.Context, v *view, at *clock) {
	for name := range b.turns(v).awaited {
		if b.targets[name] == nil && b.isOpen(v, name) {
			b.targets.add(at, b.targets.latest().round, name)
		}
	}
	for _, t := range b.targets.sorted() {
		switch {
		case t.phase == equipping:
			if (t.held || v.held[t.name]) && at.reached(t.calls.until) && !at.isPassOver() {
				b.setHold(ctx, at, t, false)
			}
		case t.held || t.phase == ending || v.nodes[t.name] == nil:
		case v.held[t.name]:
			t.held = true
		case at.reached(t.calls.until) && !at.isPassOver():
			b.setHold(ctx, at, t, true)
		}
	}
}

// bind reports whether later pods may follow.
func (b *binder) bind(ctx context.Context, v *view, at *clock, pod *corev1.Pod) bool {
	id := idOf(pod)
	p := b.places[id.name]
	t := b.targets[p.node]
	switch err := at.call(ctx, func(ctx context.Context) error { return b.loop.Bind(ctx, pod, t.name) }); {
	case err == nil:
		t.bound++
		t.round.bound = at.now
		b.log.bound(ctx, t, id.name)
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err): // deleted, or bound by another: State will tell
	case ctx.Err() != nil:
		return false
	default:
		p.refusals++
		b.fail(ctx, at, t.round, &b.failures, fmt.Errorf("binding pod %s to node %s: %w", id.name, t.name, err))
		return false
	}
	b.failures = backoff{}
	b.unseen.bound[id] = t.name
	v.bound = append(v.bound, cluster.On(pod, t.name))
	delete(v.pending, id.name)
	delete(b.places, id.name)
	return true
}

// release ends the work on each node that is ready and waits for no more pods, and opens it to the scheduler.
func (b *binder) release(ctx context.Context, v *view, at *clock) {
	if len(b.targets) == 0 {
		return
	}
	onNode, inRound := b.turns(v).awaited, map[*round]int{}
	for name, t := range b.targets {
		inRound[t.round] += onNode[name]
	}
	for _, t := range b.targets.sorted() {
		if t.phase != filling || v.shunned[t.name] || !at.reached(t.calls.until) {
			continue
		}
		if v.nodes[t.name] != nil && (t.held || v.held[t.name] || onNode[t.name] > 0) {
			if pods := b.holdsFor(v, at, t, onNode[t.name], inRound[t.round]); pods > 0 {
				if t.awaited == 0 {
					t.awaited = pods
					b.log.awaitingBindings(ctx, t, pods)
				}
				continue
			}
			if at.isPassOver() || !b.setHold(ctx, at, t, false) {
				continue
			}
			b.log.released(ctx, t)
		}
		delete(b.targets, t.name)
		b.stirredAt = at.now
	}
}

// holdsFor returns how many of the pods still to be bound, on the node or in its round, keep it held.
func (b *binder) holdsFor(v *view, at *clock, t *target, onNode, inRound int) int {
	stalledFor := func(d time.Duration) bool { return at.reached(t.since.Add(d)) && at.reached(t.round.bound.Add(d)) }
	switch {
	case onNode > 0 && (v.destinations[t.name] || !stalledFor(b.timeout)):
		return onNode
	case t.bound > 0 && inRound > 0 && !stalledFor(holdForOthers):
		return inRound
	}
	return 0
}
