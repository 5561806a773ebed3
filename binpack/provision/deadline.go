package provision

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// StepDeadline is the reason of a step that empties nodes named by [Loop.Deadlines].
const StepDeadline binpack.StepReason = "Deadline"

// deadlineMargin is left between the end of a pod's grace period and its node's deadline, for a refusal or a slow call.
const deadlineMargin = 15 * time.Second

// meetDeadlines starts a step for the nodes that have just been given one. It waits for nothing: other steps give way.
func (d *drainer) meetDeadlines(ctx context.Context, v *view, at *clock) {
	if d.loop.Deadlines == nil {
		return
	}
	deadlines, err := d.loop.Deadlines(ctx)
	switch at.catchUp(); {
	case err == nil:
		d.deadlineReads = backoff{}
	case ctx.Err() == nil && at.reached(d.deadlineReads.until): // a notice is too short to back off from, so only the record does
		d.fail(ctx, at, d.openRound(at), &d.deadlineReads, fmt.Errorf("reading the nodes' deadlines: %w", err))
	}

	fresh := map[string]time.Time{}
	for name, deadline := range deadlines {
		_, listed := v.instances[name]
		switch i := slices.IndexFunc(d.steps, func(s *step) bool { return s.deadlines != nil && s.leaving[name] != nil }); {
		case i >= 0:
			d.steps[i].deadlines[name] = deadline
		case !d.isEnding(name) && (listed || v.nodes[name] != nil):
			fresh[name] = deadline
		}
	}
	nodes := slices.Sorted(maps.Keys(fresh))
	if len(nodes) == 0 || d.giveWay(ctx, v, at, nodes, true) {
		return
	}
	pods := slices.DeleteFunc(slices.Clone(v.bound), func(pod *corev1.Pod) bool {
		_, doomed := fresh[pod.Spec.NodeName]
		return !doomed || !cluster.NeedsPlace(pod)
	})
	s := newStep(unplannedStep(StepDeadline, nodes, pods))
	s.deadlines = fresh
	d.start(ctx, v, at, s)
}

// race does what is due in a step with deadlines. Nothing abandons it, since its nodes go in any case.
func (d *drainer) race(ctx context.Context, v *view, at *clock, s *step) error {
	held := d.holdLeaving(ctx, v, at, s)
	workloads := v.workloads()
	for name := range s.leaving {
		for _, pod := range workloads[name] {
			// A pod that tolerates the hold may be put back here, so one that has arrived is left until its last moment.
			if cluster.NeedsPlace(pod) && !at.reached(s.lastMoment(pod)) {
				s.moves = append(s.moves, &move{pod: pod, id: idOf(pod)})
			}
		}
	}
	if d.loop.Bind != nil && s.isPressing(at, d.timeout) {
		for id := range s.standIns {
			if p := d.places[id.name]; p != nil && d.targets[p.node] == nil && d.isOpen(v, p.node) {
				d.targets.add(at, s.round, p.node)
			}
		}
	}
	err := d.evict(ctx, at, s, func(m *move) bool {
		mayGoEarly := held && m.expected && cluster.PodObjectionWith(m.pod, at.now, true) == ""
		return mayGoEarly && d.hasRoom(v, m) || at.reached(s.lastMoment(m.pod))
	})
	occupied := s.occupied(v)
	for _, name := range s.Remove {
		if s.leaving[name] != nil && (!occupied[name] || at.reached(s.deadlines[name])) {
			d.endNode(ctx, v, s, name, !occupied[name])
		}
	}
	return err
}

// lastMoment is when a pod is evicted whether or not it has anywhere to go, so that it can still shut down in good order.
func (s *step) lastMoment(pod *corev1.Pod) time.Time {
	const longestGrace = 365 * 24 * 60 * 60 // keeps the product in range
	grace := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if given := pod.Spec.TerminationGracePeriodSeconds; given != nil {
		grace = min(*given, longestGrace)
	}
	return s.deadlines[pod.Spec.NodeName].Add(-time.Duration(grace)*time.Second - deadlineMargin)
}

// longestRetry shortens the wait after a refused eviction as a deadline nears.
func (s *step) longestRetry(at *clock) time.Duration {
	longest := lastBackoff
	for name, deadline := range s.deadlines {
		if s.leaving[name] != nil {
			longest = min(longest, deadline.Sub(at.now)/20)
		}
	}
	return longest
}
