package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
)

const (
	// listedWithin is how far State's list of instances may lag behind a launch.
	listedWithin = time.Minute
	// unlistedFor is how long an instance must be missing from that list to have vanished.
	unlistedFor = 5 * time.Second
	// daemonsWithin is how long a held node may keep a startup taint before the hold is taken to be the cause.
	daemonsWithin = 3 * time.Minute
)

// lacks says what keeps a new node from being ready for these pods, or returns "".
func (t *target) lacks(v *view, pods []string) string {
	if lack := t.lacksKubelet(v); lack != "" {
		return lack
	}
	return t.lacksDevices(v, pods)
}

func (t *target) lacksKubelet(v *view) string {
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
	return ""
}

// lacksDevices says what a node that is up has yet to report for these pods, or returns "". A device plugin does so some time after the kubelet.
func (t *target) lacksDevices(v *view, pods []string) string {
	if t.template == nil {
		return ""
	}
	if driver := v.devices.unpublished(v, t, pods); driver != "" {
		return "it has published no devices of " + driver
	}
	reported := v.nodes[t.name].Status.Allocatable
	for _, pod := range lo.Compact(lo.Map(pods, func(name string, _ int) *corev1.Pod { return v.pending[name] })) {
		for name, asked := range constraints.PodRequests(pod) {
			// A pool's nodes may report a device under a name that the catalog does not know.
			isPromised := units.IsExtended(name) || !t.template.Status.Allocatable.Name(name, "").IsZero()
			if isPromised && !asked.IsZero() && reported.Name(name, "").IsZero() && !v.devices.serves(t, name) {
				return fmt.Sprintf("it does not report %s", name)
			}
		}
	}
	return ""
}

// needsDaemon reports whether a node that is not ready yet may be waiting for a daemon that the hold keeps off.
// Most daemons that lift a startup taint tolerate every taint, so they are given a while.
func (t *target) needsDaemon(v *view, at *clock) bool {
	node := v.nodes[t.name]
	return node != nil && cluster.NodeReady(node) && (t.lacksKubelet(v) == "" || at.reached(cmp.Or(node.CreationTimestamp.Time, t.since).Add(daemonsWithin)))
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
		if t.phase != booting && t.phase != equipping {
			if t.phase != ordered && v.isDown(t.name) {
				l.places.displace(t.name)
			}
			continue
		}
		switch t.why = t.lacks(v, planned[t.name]); {
		case t.why == "":
			l.log.ready(ctx, t)
			l.supply.trust(at, t.offering)
			t.phase, t.since, l.served[t.name], l.vanishings = filling, at.now, at.now, backoff{}
		case l.hasVanished(v, at, t):
			l.log.vanished(ctx, t)
			if t.launch != nil { // else its pool or its type was withdrawn, which is no fault of the cloud's
				l.vanishings.lengthen(at)
				l.supply.runOut(at, t.offering, nil, l.vanishings.delay)
				l.suspect(ctx, at, t, t.offering, l.unavailableFor)
			}
			l.giveUp(v, t)
			t.template = nil
			t.end("Vanished") // Terminate makes sure
		case at.reached(t.since.Add(l.timeout)):
			l.log.neverReady(ctx, t, t.why)
			l.giveUp(v, t)
			l.suspect(ctx, at, t, t.offering, l.unavailableFor)
			if zone := t.offering.Zone; zone != "" && l.supply.joined[zone].Before(t.since) {
				l.suspect(ctx, at, t, binpack.OfferingKey{Zone: zone}, 3*l.timeout)
			}
			if t.since, l.served[t.name] = at.now, at.now; l.mayEnd(ctx, v, t) {
				t.end("NeverReady")
			}
		case t.needsDaemon(v, at):
			t.phase = equipping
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
	t.phase, t.launch, v.givenUp[t.name] = filling, nil, true
	l.places.displace(t.name)
}

// suspect counts once for instances that were launched before the suspicion began, since they fail together.
func (l *launcher) suspect(ctx context.Context, at *clock, t *target, key binpack.OfferingKey, first time.Duration) {
	if earlier := l.supply.suspects[key]; earlier == nil || earlier.waited(at) >= at.since(t.since) {
		l.log.avoiding(ctx, t.round, key, "an instance came to nothing", l.supply.suspect(at, key, first))
	}
}

// mayEnd is false for a node that has found a use, or that somebody wants kept.
// A pool may annotate all its nodes, so that protects only one whose past is unknown.
func (l *launcher) mayEnd(ctx context.Context, v *view, t *target) bool {
	if node := v.nodes[t.name]; t.resumed && node != nil && cluster.NodeObjection(node.Annotations) != "" {
		return false
	}
	return len(v.workloads()[t.name]) == 0 && !l.guard.protects(ctx, t.name)
}

func (l *launcher) terminate(ctx context.Context, _ *view, at *clock) {
	due := lo.Filter(l.targets.sorted(), func(t *target, _ int) bool { return t.phase == ending && at.reached(t.calls.until) })
	for together := range slices.Chunk(due, l.parallel) {
		if ctx.Err() != nil || at.isPassOver() {
			return
		}
		for _, t := range together {
			l.log.terminating(ctx, t)
		}
		errs := at.callAll(ctx, len(together), func(ctx context.Context, i int) error {
			return l.loop.Cluster.Terminate(ctx, l.names.instance(together[i].name))
		})
		for i, t := range together {
			if errs[i] != nil {
				l.failOn(ctx, at, t, fmt.Errorf("terminating node %s: %w", t.name, errs[i]))
				continue
			}
			if l.unseen.terminated[t.name] = true; t.frees != nil {
				l.supply.giveBack(*t.frees)
			}
			delete(l.targets, t.name)
			l.log.terminated(ctx, t)
		}
	}
}
