package provision

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// StepDeadline is the reason of a step that empties nodes named by [Loop.Deadlines].
const StepDeadline binpack.StepReason = "Deadline"

// deadlineMargin is left between the end of a pod's grace period and its node's deadline, for a refusal or a slow call.
const deadlineMargin = 15 * time.Second

// wavesInABoot is about how many waves could end before new nodes are ready.
const wavesInABoot = 4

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
		name = d.names.node(name)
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

// seatUrgent gives the room that is free now to the pods that gain most by not waiting for a boot:
// one of each service that would lose all its replicas, and those that a budget makes the others wait for.
func (d *drainer) seatUrgent(ctx context.Context, v *view, at *clock, s *step) {
	budgets, err := cluster.NewBudgets(d.guard.latest.Budgets, v.state.Pods)
	if err != nil {
		return // a search reports it
	}
	services := cluster.NewServices(v.state.Pods)
	var whole, queued []*move
	for _, moves := range lo.PartitionBy(s.moves, func(m *move) cluster.Workload { return m.service }) {
		budget, _ := budgets.Charged(moves[0].pod)
		if service := services.Of(moves[0].pod); service != nil && service.Bound == len(moves) {
			whole = append(whole, moves[0])
		} else if budget != nil && budget.Allowed < len(moves) {
			queued = append(queued, lo.Slice(moves, 0, wavesInABoot*max(1, budget.Allowed))...)
		}
	}
	waiting := map[string]*place{}
	for id := range s.standIns {
		waiting[id.name] = d.places[id.name]
		delete(d.places, id.name)
	}
	for _, urgent := range [...][]*move{whole, queued} {
		for _, m := range urgent {
			if p := waiting[m.id.name]; p != nil {
				d.places[m.id.name] = p
			}
		}
		if len(urgent) > 0 {
			d.planner.check(ctx, v, at)
		}
	}
	maps.Copy(d.places, waiting)
}

// race does what is due in a step with deadlines. Nothing abandons it, since its nodes go in any case.
func (d *drainer) race(ctx context.Context, v *view, at *clock, s *step) error {
	held := d.holdLeaving(ctx, v, at, s)
	workloads := v.workloads()
	for name := range s.leaving {
		for _, pod := range workloads[name] {
			// A pod that tolerates the hold may be put back here, so one that has arrived is left until its last moment.
			if cluster.NeedsPlace(pod) && !at.reached(s.lastMoment(pod, false)) {
				s.moves = append(s.moves, &move{pod: pod, id: idOf(pod), service: cluster.ServiceOf(pod)})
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
	err := d.move(ctx, v, at, s, func(m *move, way way, service *cluster.Service) urgency {
		switch {
		case at.reached(s.lastMoment(m.pod, way != byEviction)):
			return overdue
		case !held || !m.expected || cluster.PodObjection(m.pod, at.now) != "":
			return notYet
		case way == byRestart:
			return due
		case !d.guard.latest.AllowDowntime && s.hasWaveUnderWay(m, service):
			return notYet
		}
		return lo.Ternary(d.hasRoom(v, m), due, notYet)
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
// The last pod of a service that is ready serves for as long as it can.
func (s *step) lastMoment(pod *corev1.Pod, isLast bool) time.Time {
	const longestGrace = 365 * 24 * 60 * 60 // keeps the product in range
	grace := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if given := pod.Spec.TerminationGracePeriodSeconds; given != nil {
		grace = min(*given, longestGrace)
	}
	return s.deadlines[pod.Spec.NodeName].Add(-time.Duration(grace)*time.Second - lo.Ternary(isLast, time.Second, deadlineMargin))
}

// hasWaveUnderWay reports whether as many of a service's pods are on their way as a wave would hold.
func (s *step) hasWaveUnderWay(m *move, service *cluster.Service) bool {
	moving := lo.CountBy(s.moves, func(other *move) bool { return other.service == m.service && other.evicted && !other.settled })
	return service != nil && moving >= service.Wave()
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
