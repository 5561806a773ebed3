package provision

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A StepReport tells [Loop.OnStep] of a step. Nothing in it may be changed.
type StepReport struct {
	// Step has the real names of its new nodes. Its moves have no To if the pods leave before a place is found for them.
	Step binpack.Step
	// OnlyReplicas names the moved pods that cannot be restarted and whose workload has no other that is ready, and so will be down for a while.
	OnlyReplicas []string
	// Ended is false in the report that comes before any eviction. Err is then nil, and later says why the step was abandoned.
	Ended bool
	Err   error
}

// A step is one under way. Only the first of a plan is taken, and then the loop plans again,
// since evicted pods come back under new names.
type step struct {
	binpack.Step
	// deadlines is set, by node, for a step of [StepDeadline].
	deadlines map[string]time.Time
	// removeFirst is set if the pods can only be bought for once their node has gone.
	removeFirst bool

	round *round
	order *order
	// announced is set once OnStep has been told of its start.
	announced    bool
	leaving      map[string]*target
	destinations map[string]bool
	moves        []*move
	// standIns and replacements find a move by its evicted pod, and by the pod that took its place.
	standIns, replacements map[podID]*move
	// siblings are the pods of the moved pods' controllers, as of the last look.
	siblings map[podID]bool
	// excludes is set if a moved pod's anti-affinity reaches beyond its own node.
	excludes bool

	// wave is the one under way, and draining when that began.
	wave              int
	draining, drained time.Time
	// stopped is when the last grace period on its nodes ends. No wait counts as too long before then.
	stopped   time.Time
	evictions backoff
}

func newStep(planned binpack.Step) *step {
	return &step{
		Step: planned, leaving: map[string]*target{}, destinations: map[string]bool{},
		standIns: map[podID]*move{}, replacements: map[podID]*move{},
	}
}

// isForced reports whether the nodes go whatever their annotations say.
func (s *step) isForced() bool { return s.Reason == binpack.StepMustGo || s.Reason == StepDeadline }

// isOptional reports whether the step has to give way to a pod that cannot move safely.
func (s *step) isOptional() bool { return !s.isForced() && s.Reason != binpack.StepOutdated }

func (s *step) harming(kind binpack.HarmKind) []string {
	return lo.FilterMap(s.Harms, func(l binpack.Harm, _ int) (string, bool) { return l.Pod, l.Kind == kind })
}

// isDrained reports whether its nodes are empty, and all its pods on their way.
func (s *step) isDrained() bool {
	return len(s.leaving) == 0 && (len(s.Remove) > 0 || !slices.ContainsFunc(s.moves, func(m *move) bool { return !m.evicted }))
}

// isPressing is false for a step that only waits for a distant deadline, and so must not hold up others.
func (s *step) isPressing(at *clock, timeout time.Duration) bool {
	return s.deadlines == nil || at.since(s.round.started) < timeout
}

func (d *drainer) start(ctx context.Context, v *view, at *clock, s *step) {
	s.round = d.openRound(at)
	s.round.stepping, d.steps = true, append(d.steps, s)
	d.log.stepStarting(ctx, s)
	for _, name := range s.Remove {
		d.takeOver(ctx, at, s, name)
	}
	if pods := s.harming(binpack.HarmService); len(pods) > 0 {
		d.log.onlyReplicas(ctx, s, pods)
	}
	if pods := lo.Union(s.harming(binpack.HarmPod), s.harming(binpack.HarmData)); len(pods) > 0 {
		d.log.losingPods(ctx, s, pods)
	}
	s.order = &order{round: s.round, step: s, reason: string(s.Reason)}
	planned := s.NewNodes
	for i, name := range d.launcher.order(at, s.order, s.Launch) {
		s.rename(planned[i], name)
	}
	d.launcher.launch(ctx, v, at, func(next *lot) bool { return next.order == s.order })
	if err := s.order.err(); err != nil {
		d.abandon(ctx, v, at, s, err)
		return
	}
	if len(s.order.lots) == 0 {
		d.announce(ctx, s)
	}

	templates := cluster.Snapshot{ReplicaSets: v.state.ReplicaSets, StatefulSets: v.state.StatefulSets}.Templates()
	pods := lo.KeyBy(v.bound, func(pod *corev1.Pod) string { return cluster.Key(pod) })
	for turn, planned := range s.Moves {
		if planned.To != "" {
			s.destinations[planned.To] = true
			if d.loop.Bind != nil && d.targets[planned.To] == nil {
				d.targets.add(at, s.round, planned.To)
			}
		}
		if m := s.addMove(pods[planned.Pod], templates, planned.Wave); m.expected {
			d.places[m.id.name] = &place{uid: m.id.uid, node: planned.To, toBuy: s.deadlines != nil, turn: turn, since: at.now}
		}
	}
	s.observe(v, at, d.places, map[podID]bool{})
	v.drains = d.drains(at)
	if s.deadlines != nil {
		d.seatUrgent(ctx, v, at, s)
		s.round.pack, s.draining = d.places.count(needsNode) > 0, at.now
	}
	at.wakeBy(at.now)
}

// takeOver makes a node the step's, whatever other rounds had in mind for it.
func (d *drainer) takeOver(ctx context.Context, at *clock, s *step, name string) {
	s.leaving[name] = &target{name: name, round: s.round, phase: draining, since: at.now}
	if t := d.targets[name]; t != nil {
		s.leaving[name].held = t.held
		delete(d.targets, name)
	}
	d.places.displace(name)
	d.log.nodeLeaving(ctx, s, name)
}

// announce reports a step's start, once its new nodes have their names.
func (d *drainer) announce(ctx context.Context, s *step) {
	if !s.announced {
		s.announced = true
		d.report(ctx, s, false, nil)
	}
}

func (d *drainer) report(ctx context.Context, s *step, ended bool, err error) {
	if d.loop.OnStep != nil {
		d.loop.OnStep(ctx, StepReport{Step: s.Step, OnlyReplicas: s.harming(binpack.HarmService), Ended: ended, Err: err})
	}
}

// abandon leaves the cluster valid as it stands. A later step makes use of any node that was launched, or removes it.
func (d *drainer) abandon(ctx context.Context, v *view, at *clock, s *step, cause error) {
	for name, t := range s.leaving {
		if t.held {
			t.phase, t.since, d.targets[name] = filling, at.now, t // to be released
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.leaving)) {
		d.log.nodeStays(ctx, s, name, cause)
	}
	d.launcher.cancel(s)
	d.announce(ctx, s)
	switch {
	case errors.Is(cause, errGaveWay):
		d.log.gaveWay(ctx, s)
	case errors.Is(cause, ErrNoCapacity): // the next plan will differ
		d.log.stepFailed(ctx, s.round, cause, d.consolidateEvery, d.log.nodes(s.Remove))
	default:
		d.log.stepFailed(ctx, s.round, cause, d.guard.rest(at, maps.Keys(s.leaving), errors.Is(cause, errTimedOut)), d.log.nodes(s.Remove))
	}
	d.end(ctx, v, at, s, cause)
	d.searcher.postpone(at)
}

func (d *drainer) end(ctx context.Context, v *view, at *clock, s *step, cause error) {
	for id := range s.standIns {
		delete(d.places, id.name)
	}
	s.round.stepping, d.steps = false, slices.DeleteFunc(d.steps, func(other *step) bool { return other == s })
	d.report(ctx, s, true, cause)
	v.outdated, d.retirer.due = true, at.now
	at.wakeBy(at.now)
}
