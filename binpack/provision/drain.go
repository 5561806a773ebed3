package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// advanceStep does what is due in the step under way. An error is the reason to abandon it.
func (c *controller) advanceStep(ctx context.Context, v *view) error {
	s := c.step
	if s.failure != nil {
		return s.failure
	}
	for _, m := range s.moves {
		if m.protectionChanged && !m.evicted {
			return fmt.Errorf("the annotations that protect pod %s have changed", m.id.name)
		}
	}
	if s.draining.IsZero() {
		if ready, err := c.prepareDrain(ctx, v); !ready {
			return err
		}
		s.draining = time.Now()
		c.logDraining(ctx, s)
	}
	if err := c.evict(ctx); err != nil {
		return err
	}
	if err := c.endDrainedNodes(ctx, v); err != nil {
		return err
	}

	if len(s.leaving) > 0 {
		if c.reached(s.draining.Add(c.timeout)) {
			return fmt.Errorf("%d node(s) did not drain in %s", len(s.leaving), c.timeout)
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
		s.drained = time.Now()
		if unsettled > 0 {
			c.logAwaitingPods(ctx, s, unsettled)
		}
	}
	terminating := slices.ContainsFunc(s.Remove, func(node string) bool { return c.targets[node] != nil })
	if (unsettled > 0 || terminating) && !c.reached(s.drained.Add(c.timeout)) {
		return nil
	}
	c.logStepFinished(ctx, s)
	c.endStep()
	c.consolidateAt = time.Now()
	return nil
}

// prepareDrain reports whether evicting may begin: the scheduler is off the nodes involved,
// the new ones are ready, and the step is still sound.
func (c *controller) prepareDrain(ctx context.Context, v *view) (bool, error) {
	s := c.step
	if c.reached(s.round.started.Add(2 * c.timeout)) {
		return false, errors.New("the nodes could not be made ready for the move")
	}
	ready := true
	for _, name := range s.Remove {
		if t := s.leaving[name]; v.nodes[name] != nil {
			if !t.held && c.reached(t.calls.until) {
				c.setHold(ctx, t, true)
			}
			ready = ready && t.held && v.held[name]
		}
	}
	for name := range s.destinations {
		if t := c.targets[name]; t != nil && (t.booting || c.loop.Bind != nil && !v.held[name]) {
			ready = false
		}
	}
	if !ready {
		return false, c.checkStandIns()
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
	if len(s.standIns) > 0 && !c.check(ctx, v) {
		return false, nil
	}
	err := c.checkStandIns()
	return err == nil, err
}

// checkStandIns refuses a step that would need more nodes than it was planned with.
func (c *controller) checkStandIns() error {
	for _, m := range c.step.moves {
		if p := c.places[m.id.name]; c.step.standIns[m.id] != nil && p != nil && p.node == "" {
			return fmt.Errorf("pod %s no longer has a place", m.id.name)
		}
	}
	return nil
}

// evict takes the earliest wave that has not settled.
func (c *controller) evict(ctx context.Context) error {
	s := c.step
	if !c.reached(s.evictions.until) {
		return nil
	}
	wave := len(s.moves)
	for _, m := range s.moves {
		if !m.settled {
			wave = min(wave, m.wave)
		}
	}
	var refused []error
	began := time.Now()
	for _, m := range s.moves {
		if m.evicted || m.wave > wave {
			continue
		}
		if c.isPassOver(began) {
			break
		}
		err := c.loop.Evict(ctx, m.pod)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && !apierrors.IsNotFound(err) {
			refused = append(refused, fmt.Errorf("pod %s: %w", m.id.name, err))
			continue
		}
		m.evicted = true
		c.logEvicted(ctx, s.round, m)
	}
	if len(refused) == 0 {
		s.evictions = backoff{}
		return nil
	}
	s.evictions.lengthen()
	c.logEvictionsRefused(ctx, s, refused)
	return nil
}

func (c *controller) endDrainedNodes(ctx context.Context, v *view) error {
	s := c.step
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
			c.logDrained(ctx, s, name)
			t.ending, t.calls, c.targets[name] = true, backoff{}, t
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
