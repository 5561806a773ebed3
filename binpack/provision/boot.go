package provision

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

const (
	// listedWithin is how far State's list of instances may lag behind a launch.
	listedWithin = time.Minute
	// unlistedFor is how long an instance must be missing from that list to have vanished.
	unlistedFor = 5 * time.Second
)

// lacks says what keeps a new node from being ready for these pods, or returns "".
func (t *target) lacks(v *view, pods []string) string {
	node := v.nodes[t.name]
	switch {
	case node == nil:
		return "it has not registered"
	case !cluster.NodeReady(node):
		return "it does not report ready"
	case t.template == nil:
		return ""
	}
	for _, taint := range node.Spec.Taints {
		lasting := slices.ContainsFunc(t.template.Spec.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
		if !lasting && taint.Effect != corev1.TaintEffectPreferNoSchedule {
			return "it still has the taint " + taint.Key
		}
	}
	if driver := v.devices.unpublished(v, t, pods); driver != "" {
		return "it has published no devices of " + driver
	}
	// A device plugin reports its resource some time after the kubelet is up.
	for name, promised := range t.template.Status.Allocatable {
		if reported := node.Status.Allocatable[name]; promised.IsZero() || !reported.IsZero() || v.devices.serves(t, name) {
			continue
		}
		for _, pod := range pods {
			if pod := v.pending[pod]; pod != nil && requests(pod, name) {
				return fmt.Sprintf("it does not report %s", name)
			}
		}
	}
	return ""
}

func requests(pod *corev1.Pod, name corev1.ResourceName) bool {
	quantity := constraints.PodRequests(pod)[name]
	return !quantity.IsZero()
}

// await notes which new nodes have become ready, and gives up on those that have vanished or are too late.
func (l *launcher) await(ctx context.Context, v *view, at *clock) {
	l.lists = l.lists || len(v.instances) > 0
	if len(l.targets) == 0 {
		return
	}
	planned := l.places.byNode()
	for _, t := range l.targets.sorted() {
		if !t.booting {
			if v.isDown(t.name) {
				l.places.displace(t.name)
			}
			continue
		}
		switch lack := t.lacks(v, planned[t.name]); {
		case lack == "":
			l.log.ready(ctx, t)
			l.supply.trust(at, t.offering)
			t.booting, t.since, l.served[t.name], l.vanishings = false, at.now, at.now, backoff{}
		case l.hasVanished(v, at, t):
			l.log.vanished(ctx, t)
			l.giveUp(v, t)
			l.vanishings.lengthen(at)
			l.supply.runOut(at, t.offering, nil, l.vanishings.delay)
			l.suspect(ctx, at, t, t.offering, l.unavailableFor)
			t.ending, t.template = true, nil // Terminate makes sure
		case at.reached(t.since.Add(l.timeout)):
			l.log.neverReady(ctx, t, lack)
			l.giveUp(v, t)
			l.suspect(ctx, at, t, t.offering, l.unavailableFor)
			if zone := t.offering.Zone; zone != "" && l.supply.joined[zone].Before(t.since) {
				l.suspect(ctx, at, t, binpack.OfferingKey{Zone: zone}, 3*l.timeout)
			}
			t.ending, t.since, l.served[t.name] = l.mayEnd(ctx, v, t), at.now, at.now
		}
	}
}

// hasVanished reports whether the cloud no longer has a booting node's instance.
// It trusts a missing entry only as far as State has shown that it lists such instances.
func (l *launcher) hasVanished(v *view, at *clock, t *target) bool {
	if _, listed := v.instances[t.name]; listed {
		t.listed = at.now
		return false
	}
	if v.nodes[t.name] != nil && (!l.listsRunning || !v.isDown(t.name)) {
		return false
	}
	if t.listed.IsZero() {
		return l.lists && at.reached(t.since.Add(listedWithin))
	}
	return at.reached(t.listed.Add(unlistedFor))
}

func (l *launcher) giveUp(v *view, t *target) {
	t.booting, t.launch, v.givenUp[t.name] = false, nil, true
	l.places.displace(t.name)
}

// suspect counts once for instances that were launched before the suspicion began, since they fail together.
func (l *launcher) suspect(ctx context.Context, at *clock, t *target, key binpack.OfferingKey, first time.Duration) {
	if earlier := l.supply.suspects[key]; earlier == nil || earlier.waited(at) >= at.since(t.since) {
		l.log.avoiding(ctx, t.round, key, l.supply.suspect(at, key, first))
	}
}

// mayEnd is false for a node that has found a use, or that somebody wants kept.
// A pool may annotate all its nodes, so that protects only one whose past is unknown.
func (l *launcher) mayEnd(ctx context.Context, v *view, t *target) bool {
	if node := v.nodes[t.name]; t.resumed && node != nil && cluster.NodeObjection(node) != "" {
		return false
	}
	return len(v.workloads()[t.name]) == 0 && !l.guard.protects(ctx, t.name)
}

func (l *launcher) terminate(ctx context.Context, _ *view, at *clock) {
	for _, t := range l.targets.sorted() {
		if !t.ending || !at.reached(t.calls.until) {
			continue
		}
		if err := l.loop.Cluster.Terminate(ctx, t.name); err != nil {
			l.failOn(ctx, at, t, fmt.Errorf("terminating node %s: %w", t.name, err))
			continue
		}
		l.unseen.terminated[t.name] = true
		if t.givesBack {
			l.supply.giveBack(t.offering)
		}
		delete(l.targets, t.name)
		l.log.terminated(ctx, t)
	}
}
