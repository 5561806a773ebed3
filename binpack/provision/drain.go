package provision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// strandedAfter is how long a replacement may lack a node while other pods of its step are still to be evicted.
// They are then taken to wait for each other: it for their leaving, and they for its budget.
const strandedAfter = 90 * time.Second

// errTimedOut is wrapped in the cause of a step that has held up other work for long.
var errTimedOut = errors.New("gave up waiting")

// advanceStep does what is due in a step. An error is the reason to abandon it.
func (d *drainer) advanceStep(ctx context.Context, v *view, at *clock, s *step) error {
	if len(s.order.lots) > 0 || s.order.err() != nil {
		return s.order.err()
	}
	d.announce(ctx, s)
	drain := d.drain
	if s.deadlines != nil {
		drain = d.race
	}
	if err := drain(ctx, v, at, s); err != nil || !s.isDrained() {
		return err
	}
	unsettled := 0
	for _, m := range s.moves {
		if !m.settled {
			unsettled++
		}
	}
	if s.drained.IsZero() {
		s.drained = at.now
		if unsettled > 0 {
			d.log.awaitingPods(ctx, s, unsettled, d.timeout)
		}
	}
	terminating := slices.ContainsFunc(s.Remove, func(node string) bool { return d.targets[node] != nil })
	if (unsettled > 0 || terminating) && !at.reached(lo.Latest(s.drained, s.stopped).Add(d.timeout)) {
		return nil
	}
	d.log.stepFinished(ctx, s)
	d.end(ctx, v, at, s, nil)
	if len(s.moves) > 0 {
		d.searcher.restAfter(s, at)
	}
	return nil
}

// drain empties the nodes of a step that has no deadline, one wave at a time.
func (d *drainer) drain(ctx context.Context, v *view, at *clock, s *step) error {
	if s.isDrained() {
		return nil
	}
	if err := d.checkStillSound(v, at, s); err != nil {
		return err
	}
	if s.draining.IsZero() {
		if ready, err := d.prepareDrain(ctx, v, at, s); !ready {
			return err
		}
		s.draining = at.now
		d.log.draining(ctx, s, d.timeout)
	}
	wave := len(s.moves)
	for _, m := range s.moves {
		if !m.settled {
			wave = min(wave, m.wave)
		}
	}
	if wave > s.wave {
		s.wave, s.draining = wave, at.now
	}
	if err := d.move(ctx, v, at, s, func(m *move, _ way, _ *cluster.Service) urgency {
		return lo.Ternary(m.wave <= wave && (s.removeFirst || d.hasRoom(v, m)), due, notYet)
	}); err != nil {
		return err
	}
	occupied := s.occupied(v)
	for _, name := range s.Remove {
		if s.leaving[name] != nil && !occupied[name] {
			d.endNode(ctx, v, s, name, true)
		}
	}
	if !s.isDrained() && at.reached(lo.Latest(s.draining, s.stopped).Add(d.timeout)) {
		return fmt.Errorf("%w: %d node(s) did not drain in %s", errTimedOut, len(s.leaving), d.timeout)
	}
	return nil
}

// checkStillSound refuses a step that would not be planned as things are now.
func (d *drainer) checkStillSound(v *view, at *clock, s *step) error {
	for name := range v.givenUp {
		if s.destinations[name] {
			return fmt.Errorf("node %s never became ready", name)
		}
	}
	workloads := v.workloads()
	for _, name := range slices.Sorted(maps.Keys(s.leaving)) {
		if slices.Contains(d.guard.latest.Protected, name) {
			return fmt.Errorf("the caller now protects node %s", name)
		}
		if node := v.nodes[name]; node != nil && !s.isForced() && cluster.NodeObjection(node.Annotations) != "" {
			return fmt.Errorf("the annotations that protect node %s have changed", name)
		}
		// Nothing says that such a pod may move, or where.
		if i := slices.IndexFunc(workloads[name], cluster.NeedsPlace); i >= 0 {
			return fmt.Errorf("pod %s has arrived on node %s", cluster.Key(workloads[name][i]), name)
		}
	}
	for _, m := range s.moves {
		if !m.evicted && m.newlyProtected && !s.isForced() {
			return fmt.Errorf("the annotations that protect pod %s have changed", m.id.name)
		}
	}
	return d.checkPlaces(at, s)
}

// checkPlaces refuses a step whose pods have nowhere to go. Until it evicts, it may not need more nodes than it was planned with.
func (d *drainer) checkPlaces(at *clock, s *step) error {
	if s.removeFirst || !slices.ContainsFunc(s.moves, func(m *move) bool { return !m.evicted }) {
		return nil
	}
	for _, m := range s.moves {
		if p := d.places[m.id.name]; !m.evicted && m.expected && p != nil && p.node == "" && (!p.toBuy || s.draining.IsZero()) {
			return fmt.Errorf("pod %s no longer has a place", m.id.name)
		}
	}
	if s.isStopping() {
		return nil
	}
	for id, m := range s.replacements {
		p := d.places[id.name]
		if p == nil || p.toBuy || d.targets[p.node].isComing() {
			m.awaited = at.now
		} else if at.reached(m.awaited.Add(strandedAfter)) {
			return fmt.Errorf("%w: pod %s finds no node while the rest of the step's pods stay", errTimedOut, id.name)
		}
	}
	return nil
}

// prepareDrain reports whether evicting may begin: the scheduler is off the nodes involved,
// the new ones are ready, and the step is still sound.
func (d *drainer) prepareDrain(ctx context.Context, v *view, at *clock, s *step) (bool, error) {
	if at.reached(s.round.started.Add(2 * d.timeout)) {
		return false, fmt.Errorf("%w: the nodes could not be made ready for the move", errTimedOut)
	}
	ready := d.holdLeaving(ctx, v, at, s)
	for name := range s.leaving {
		ready = ready && (v.nodes[name] == nil || v.held[name]) // then the view shows every pod that came before the hold
	}
	for name := range s.destinations {
		if t := d.targets[name]; t != nil && (t.isComing() || d.loop.Bind != nil && !v.held[name]) {
			ready = false
		}
	}
	if !ready || len(s.standIns) > 0 && !s.removeFirst && !d.planner.check(ctx, v, at) {
		return false, nil
	}
	if _, err := d.guard.read(ctx); err != nil {
		return false, err
	}
	err := d.checkStillSound(v, at, s)
	return err == nil, err
}

// holdLeaving reports whether the scheduler has been told to keep off all of the step's nodes.
func (d *drainer) holdLeaving(ctx context.Context, v *view, at *clock, s *step) bool {
	all := true
	for _, name := range s.Remove {
		if t := s.leaving[name]; t != nil && v.nodes[name] != nil && !t.held {
			all = at.reached(t.calls.until) && !at.isPassOver() && d.setHold(ctx, at, t, true) && all
		}
	}
	return all
}

// hasRoom reports whether the pod's replacement, if it is to have one, could start at once.
func (d *drainer) hasRoom(v *view, m *move) bool {
	p := d.places[m.id.name]
	return !m.expected || p != nil && d.isOpen(v, p.node) && !d.targets[p.node].isComing()
}

// occupied names the nodes that hold pods, stopping ones too.
func (s *step) occupied(v *view) map[string]bool {
	occupied := map[string]bool{}
	for name := range v.workloads() {
		occupied[name] = true
	}
	for _, m := range s.moves {
		if m.gone.IsZero() {
			occupied[m.pod.Spec.NodeName] = true
		}
	}
	return occupied
}

// endNode hands a node over to be terminated.
func (d *drainer) endNode(ctx context.Context, v *view, s *step, name string, drained bool) {
	if drained {
		d.log.drained(ctx, s, name)
	} else {
		d.log.deadlinePassed(ctx, s, name)
	}
	t := s.leaving[name]
	t.end(string(s.Reason))
	if d.targets[name] = t; s.removeFirst {
		t.frees = new(v.offering(name))
	}
	delete(s.leaving, name)
}
