package provision

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/cluster"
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
	// A device plugin reports its resource some time after the kubelet is up.
	for name, promised := range t.template.Status.Allocatable {
		if reported := node.Status.Allocatable[name]; promised.IsZero() || !reported.IsZero() {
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

// await notes which new nodes have become ready, and gives up on those that are too late.
func (l *launcher) await(ctx context.Context, v *view, at *clock) {
	if len(l.targets) == 0 {
		return
	}
	planned := l.places.byNode()
	for _, t := range l.targets.sorted() {
		if !t.booting {
			continue
		}
		lack := t.lacks(v, planned[t.name])
		if lack == "" {
			l.log.ready(ctx, t)
			t.booting, t.since = false, at.now
		} else if at.reached(t.since.Add(l.timeout)) {
			l.giveUp(ctx, v, at, t, lack)
			for _, pod := range planned[t.name] {
				l.places[pod].node, l.places[pod].toBuy = "", true
			}
		}
	}
}

func (l *launcher) giveUp(ctx context.Context, v *view, at *clock, t *target, lack string) {
	l.log.neverReady(ctx, t, lack)
	t.booting, t.launch, t.since = false, nil, at.now
	// Pods that have found a use for the node are not pulled from under their users.
	t.ending = len(v.workloads()[t.name]) == 0
	v.givenUp[t.name] = true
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
		delete(l.targets, t.name)
		l.log.terminated(ctx, t)
	}
}
