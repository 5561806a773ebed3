package provision

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// firstReportWithin is how soon after registering a node has said for the first time whether it is ready.
const firstReportWithin = time.Minute

// resume takes up what nobody is seeing to: instances that are not in service, and nodes that were left held.
func (l *launcher) resume(ctx context.Context, v *view, at *clock) {
	maps.DeleteFunc(l.served, func(name string, _ time.Time) bool {
		_, listed := v.instances[name]
		return !listed && v.nodes[name] == nil
	})
	theRound := sync.OnceValue(func() *round { return l.openRound(at) })
	isLoose := func(node string) bool { return l.targets[node] == nil && !l.isEnding(node) && !v.leaving[node] }
	workloads := sync.OnceValue(v.workloads)

	var found, coming []string
	for _, instance := range v.state.Launching {
		if !isLoose(instance.Name) {
			continue
		}
		t := l.classify(v, at, instance, workloads)
		if !t.isComing() && v.nodes[t.name] == nil {
			l.endStray(ctx, v, at, t, workloads)
			continue
		}
		if !t.isComing() && !v.held[t.name] {
			continue
		}
		t.round, l.targets[t.name] = theRound(), t
		if found = append(found, t.name); t.isComing() {
			coming = append(coming, t.name)
		}
		for _, name := range instance.Pods {
			if pod := v.pending[name]; pod != nil && (l.places[name] == nil || l.places[name].node == "") {
				l.places.admit(idOf(pod))
				l.places[name].moveTo(at, t.name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.held)) {
		if v.held[name] && isLoose(name) {
			l.targets.add(at, theRound(), name)
			found = append(found, name)
		}
	}
	if len(found) == 0 {
		return
	}
	l.log.resuming(ctx, theRound(), found)
	for _, name := range coming {
		l.log.awaiting(ctx, theRound(), name, l.timeout)
	}

	// The rest of an interrupted plan has had its batch, and the pods on these nodes may depend on it.
	if !slices.ContainsFunc(l.rounds, func(r *round) bool { return r.batching }) {
		for name, pod := range v.pending {
			if l.places[name] == nil {
				l.places.admit(idOf(pod))
				theRound().pack = true
			}
		}
	}
}

// classify describes an instance that the loop has no work with, and remembers one that has been in service.
func (l *launcher) classify(v *view, at *clock, instance binpack.Launch, workloads func() map[string][]*corev1.Pod) *target {
	t, node := &target{name: instance.Name, phase: filling, since: at.now, resumed: true, listed: at.now}, v.nodes[instance.Name]
	if _, served := l.served[t.name]; !served && !l.hasServed(at, node) && len(workloads()[t.name]) == 0 {
		if t.expect(l.planner.silent, instance.NodeSpec); t.lacks(v, instance.Pods) != "" {
			t.since = cmp.Or(v.launched(t.name), at.now)
			return t
		}
		t.phase = filling
	} else if served && node == nil {
		return t
	}
	l.served[t.name] = at.now
	l.listsRunning = l.listsRunning || node != nil && cluster.NodeReady(node)
	return t
}

// hasServed tells a node that has been of use, whatever has become of it since, from one that may still be booting.
// In doubt it has, since only a node that was never ready may be given up on.
func (l *ledger) hasServed(at *clock, node *corev1.Node) bool {
	if node == nil {
		return false
	}
	registered := node.CreationTimestamp.Time
	switch age := at.since(registered); {
	case node.Spec.Unschedulable || node.DeletionTimestamp != nil:
		return true
	case cluster.NodeReady(node):
		return age > l.timeout
	case !registered.IsZero() && age > 2*l.timeout:
		return true
	}
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		fellSilent := c.Status == corev1.ConditionUnknown && c.Reason != "NodeStatusNeverUpdated"
		return c.Type == corev1.NodeReady && (fellSilent || c.LastTransitionTime.Sub(registered) > firstReportWithin)
	})
}

// endStray ends an instance whose Node has been gone for too long. Until then it is no capacity, and counts against limits.
func (l *launcher) endStray(ctx context.Context, v *view, at *clock, t *target, workloads func() map[string][]*corev1.Pod) {
	if !at.reached(l.served[t.name].Add(l.timeout)) {
		return
	}
	if len(workloads()[t.name]) > 0 || l.guard.protects(ctx, t.name) {
		l.served[t.name] = at.now
		return
	}
	t.round, t.since, l.targets[t.name] = l.openRound(at), l.served[t.name], t
	t.end("NodeGone")
	l.log.neverReady(ctx, t, "its Node is gone")
	v.givenUp[t.name] = true
}
