package provision

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/cluster"
)

// resume takes up what nobody is seeing to: instances that are not in service, and nodes that were left held.
func (l *launcher) resume(ctx context.Context, v *view, at *clock) {
	var r *round
	theRound := func() *round {
		if r == nil {
			r = l.openRound(at)
		}
		return r
	}
	isLoose := func(node string) bool { return l.targets[node] == nil && !l.isEnding(node) && !v.leaving[node] }
	workloads := sync.OnceValue(v.workloads)

	var found, booting []string
	for _, launch := range v.state.Launching {
		if !isLoose(launch.Name) {
			continue
		}
		t := &target{name: launch.Name, since: at.now}
		if !l.isInService(at, v.nodes[t.name], workloads) {
			t.expect(l.planner.silent, launch.NodeSpec)
		}
		if !v.held[t.name] && (!t.booting || t.lacks(v, launch.Pods) == "") {
			continue
		}
		t.round, l.targets[t.name] = theRound(), t
		if found = append(found, t.name); t.booting {
			booting = append(booting, t.name)
		}
		for _, name := range launch.Pods {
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
	if r == nil {
		return
	}
	l.log.resuming(ctx, r, found)
	l.log.awaiting(ctx, r, booting, l.timeout)

	// The rest of an interrupted plan has had its batch, and the pods on these nodes may depend on it.
	if !slices.ContainsFunc(l.rounds, func(r *round) bool { return r.batching }) {
		for name, pod := range v.pending {
			if l.places[name] == nil {
				l.places.admit(idOf(pod))
				r.pack = true
			}
		}
	}
}

// isInService tells a node that has been of use, whatever has become of it since, from one that may still be booting.
func (l *launcher) isInService(at *clock, node *corev1.Node, workloads func() map[string][]*corev1.Pod) bool {
	if node == nil {
		return false
	}
	established := cluster.NodeReady(node) && at.since(node.CreationTimestamp.Time) > l.timeout
	return established || node.Spec.Unschedulable || node.DeletionTimestamp != nil || len(workloads()[node.Name]) > 0
}
