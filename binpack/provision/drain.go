package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// advanceStep does what is due in the step under way. An error is the reason to abandon it.
func (d *drainer) advanceStep(ctx context.Context, v *view, at *clock) error {
	s := d.step
	for name := range v.givenUp {
		if s.destinations[name] {
			return fmt.Errorf("node %s never became ready", name)
		}
	}
	for _, m := range s.moves {
		if m.protectionChanged && !m.evicted {
			return fmt.Errorf("the annotations that protect pod %s have changed", m.id.name)
		}
	}
	if s.draining.IsZero() {
		if ready, err := d.prepareDrain(ctx, v, at); !ready {
			return err
		}
		s.draining = at.now
		d.log.draining(ctx, s, d.timeout)
	}
	if err := d.evict(ctx, at); err != nil {
		return err
	}
	if err := d.endDrainedNodes(ctx, v); err != nil {
		return err
	}

	if len(s.leaving) > 0 {
		if at.reached(s.draining.Add(d.timeout)) {
			return fmt.Errorf("%d node(s) did not drain in %s", len(s.leaving), d.timeout)
		}
		return nil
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
	if (unsettled > 0 || terminating) && !at.reached(s.drained.Add(d.timeout)) {
		return nil
	}
	d.log.stepFinished(ctx, s)
	d.endStep(at)
	d.searcher.due = at.now
	return nil
}

// prepareDrain reports whether evicting may begin: the scheduler is off the nodes involved,
// the new ones are ready, and the step is still sound.
func (d *drainer) prepareDrain(ctx context.Context, v *view, at *clock) (bool, error) {
	s := d.step
	if at.reached(s.round.started.Add(2 * d.timeout)) {
		return false, errors.New("the nodes could not be made ready for the move")
	}
	ready := true
	for _, name := range s.Remove {
		if t := s.leaving[name]; v.nodes[name] != nil {
			if !t.held && at.reached(t.calls.until) {
				d.setHold(ctx, at, t, true)
			}
			ready = ready && t.held && v.held[name]
		}
	}
	for name := range s.destinations {
		if t := d.targets[name]; t != nil && (t.booting || d.loop.Bind != nil && !v.held[name]) {
			ready = false
		}
	}
	if !ready {
		return false, d.checkStandIns()
	}

	for name := range s.leaving {
		if node := v.nodes[name]; node != nil && protectionOf(node.Annotations) != s.marks[name] {
			return false, fmt.Errorf("the annotations that protect node %s have changed", name)
		}
	}
	workloads := v.workloads()
	for name := range s.leaving {
		if err := checkNoStrangers(name, workloads[name]); err != nil {
			return false, err
		}
	}
	if len(s.standIns) > 0 && !d.planner.check(ctx, v, at) {
		return false, nil
	}
	err := d.checkStandIns()
	return err == nil, err
}

// checkStandIns refuses a step that would need more nodes than it was planned with.
func (d *drainer) checkStandIns() error {
	for _, m := range d.step.moves {
		if p := d.places[m.id.name]; d.step.standIns[m.id] != nil && p != nil && p.node == "" {
			return fmt.Errorf("pod %s no longer has a place", m.id.name)
		}
	}
	return nil
}

// evict takes the earliest wave that has not settled.
func (d *drainer) evict(ctx context.Context, at *clock) error {
	s := d.step
	if !at.reached(s.evictions.until) {
		return nil
	}
	wave := len(s.moves)
	for _, m := range s.moves {
		if !m.settled {
			wave = min(wave, m.wave)
		}
	}
	var refused []error
	began := at.now
	for _, m := range s.moves {
		if m.evicted || m.wave > wave {
			continue
		}
		if at.isPassOver(began) {
			break
		}
		err := d.loop.Evict(ctx, m.pod)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && !apierrors.IsNotFound(err) {
			refused = append(refused, fmt.Errorf("pod %s: %w", m.id.name, err))
			continue
		}
		m.evicted = true
		d.log.evicted(ctx, s.round, m)
	}
	if len(refused) == 0 {
		s.evictions = backoff{}
		return nil
	}
	s.evictions.lengthen(at)
	d.log.evictionsRefused(ctx, s, refused)
	return nil
}

func (d *drainer) endDrainedNodes(ctx context.Context, v *view) error {
	s := d.step
	occupied := map[string]bool{}
	for _, m := range s.moves {
		if m.gone.IsZero() {
			occupied[m.pod.Spec.NodeName] = true
		}
	}
	workloads := v.workloads()
	for _, name := range s.Remove {
		t := s.leaving[name]
		if t == nil {
			continue
		}
		if err := checkNoStrangers(name, workloads[name]); err != nil {
			return err
		}
		if !occupied[name] && len(workloads[name]) == 0 {
			d.log.drained(ctx, s, name)
			t.ending, t.calls, d.targets[name] = true, backoff{}, t
			delete(s.leaving, name)
		}
	}
	return nil
}

// checkNoStrangers refuses a node that has gained a pod since the step was planned: nothing says that it may move, or where.
func checkNoStrangers(node string, pods []*corev1.Pod) error {
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil {
			return fmt.Errorf("pod %s has arrived on node %s", idOf(pod).name, node)
		}
	}
	return nil
}
