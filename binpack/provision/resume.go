package provision

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// resume takes up what nobody is seeing to: instances that are not in service, and nodes that were left held.
func (c *controller) resume(ctx context.Context, v *view) {
	var r *round
	theRound := func() *round {
		if r == nil {
			r = c.openRound()
		}
		return r
	}
	isLoose := func(node string) bool { return c.targets[node] == nil && !c.isEnding(node) && !c.step.removes(node) }
	workloads := sync.OnceValue(v.workloads)

	var found, booting []string
	for _, launch := range v.state.Launching {
		if !isLoose(launch.Name) {
			continue
		}
		t := &target{name: launch.Name, since: time.Now()}
		if !c.isInService(v.nodes[t.name], workloads) {
			t.expect(c.silent, launch.NodeSpec)
		}
		if !v.held[t.name] && (!t.booting || t.lacks(v, launch.Pods) == "") {
			continue
		}
		t.round, c.targets[t.name] = theRound(), t
		if found = append(found, t.name); t.booting {
			booting = append(booting, t.name)
		}
		for _, name := range launch.Pods {
			if pod := v.pending[name]; pod != nil && (c.places[name] == nil || c.places[name].node == "") {
				c.admit(idOf(pod))
				c.places[name].moveTo(t.name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.held)) {
		if v.held[name] && isLoose(name) {
			c.addTarget(theRound(), name)
			found = append(found, name)
		}
	}
	if r == nil {
		return
	}
	c.logResuming(ctx, r, found)
	c.logAwaiting(ctx, r, booting)

	// The rest of an interrupted plan has had its batch, and the pods on these nodes may depend on it.
	if c.batch == nil {
		for name, pod := range v.pending {
			if c.places[name] == nil {
				c.admit(idOf(pod))
				r.pack = true
			}
		}
	}
}

// isInService tells a node that has been of use, whatever has become of it since, from one that may still be booting.
func (c *controller) isInService(node *corev1.Node, workloads func() map[string][]*corev1.Pod) bool {
	if node == nil {
		return false
	}
	established := isUp(node) && time.Since(node.CreationTimestamp.Time) > c.timeout
	return established || node.Spec.Unschedulable || node.DeletionTimestamp != nil || len(workloads()[node.Name]) > 0
}
