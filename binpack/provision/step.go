package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

// A step is the consolidation step under way. Only the first of a plan is taken, and then the loop plans again,
// since evicted pods come back under new names.
type step struct {
	binpack.Step
	round        *round
	leaving      map[string]*target
	destinations map[string]bool
	moves        []*move
	// standIns and replacements find a move by its evicted pod, and by the pod that took its place.
	standIns, replacements map[podID]*move
	// siblings are the pods of the moved pods' controllers, as of the last look.
	siblings map[podID]bool
	// excludes is set if a moved pod's anti-affinity reaches beyond its own node.
	excludes bool
	// marks are the protecting annotations of the leaving nodes when the step was planned.
	marks map[string]protection

	failure           error
	draining, drained time.Time
	evictions         backoff
}

func (s *step) removes(node string) bool { return s != nil && s.leaving[node] != nil }

// consolidate carries on with the step under way, or looks for one.
func (c *controller) consolidate(ctx context.Context, v *view) {
	if c.step != nil {
		if err := c.advanceStep(ctx, v); err != nil && ctx.Err() == nil {
			c.abandonStep(ctx, err)
		}
		v.outdated = c.step == nil
		return
	}
	if c.consolidateAt.IsZero() {
		c.consolidateAt = time.Now().Add(c.consolidateEvery)
	}
	if c.loop.Evict == nil || !c.reached(c.consolidateAt) {
		return
	}
	steps, err := c.findSteps(ctx, v)
	switch {
	case ctx.Err() != nil:
	case err != nil:
		c.consolidateAt = time.Now().Add(c.consolidateEvery)
		c.logStepFailed(ctx, c.openRound(), err)
	case len(steps) > 0:
		c.startStep(ctx, v, steps[0])
	}
}

func (c *controller) findSteps(ctx context.Context, v *view) ([]binpack.Step, error) {
	var disruption binpack.Disruption
	if c.loop.Disruption != nil {
		var err error
		if disruption, err = c.loop.Disruption(ctx); err != nil {
			return nil, fmt.Errorf("reading what may be disrupted: %w", err)
		}
	}
	urgent := slices.ContainsFunc(disruption.MustGo, func(node string) bool { return v.nodes[node] != nil })
	if c.isGrowing(v) && !urgent && time.Since(c.consolidateAt) < c.timeout {
		return nil, nil
	}
	c.consolidateAt = time.Now().Add(c.consolidateEvery)
	c.wakeBy(c.consolidateAt)

	disruption.MaxSteps, disruption.Now = 1, time.Now()
	disruption.Protected = slices.Clip(disruption.Protected)
	for name := range c.targets {
		disruption.Protected = append(disruption.Protected, name)
	}
	return c.planStep(ctx, v, disruption)
}

// planStep prefers using a new, empty node to removing it: it may be left from a step that was cut short,
// which would otherwise buy it again.
func (c *controller) planStep(ctx context.Context, v *view, disruption binpack.Disruption) ([]binpack.Step, error) {
	req := c.request(v)
	first, err := c.silent.Consolidate(ctx, req, disruption)
	if err != nil || len(first.Steps) == 0 {
		return nil, err
	}
	workloads := v.workloads()
	spares := slices.DeleteFunc(slices.Clone(first.Steps[0].Remove), func(name string) bool {
		return len(workloads[name]) > 0 || slices.Contains(disruption.MustGo, name) ||
			time.Since(v.nodes[name].CreationTimestamp.Time) > c.timeout
	})
	if len(spares) == 0 {
		return first.Steps, nil
	}
	disruption.Protected = append(disruption.Protected, spares...)
	second, err := c.silent.Consolidate(ctx, req, disruption)
	if err != nil {
		return nil, err
	}
	fillsSpare := func(m binpack.Move) bool { return slices.Contains(spares, m.To) }
	if len(second.Steps) > 0 && slices.ContainsFunc(second.Steps[0].Moves, fillsSpare) {
		return second.Steps, nil
	}
	return first.Steps, nil
}

// isGrowing reports whether pods are on their way to nodes, which makes it a poor time to judge the cluster.
func (c *controller) isGrowing(v *view) bool {
	placed := c.countPlaces(func(p *place) bool { return p.node != "" })
	unpacked := len(v.pending) - len(c.places) + c.countPlaces(needsNode)
	return len(c.rounds) > 0 || unpacked > 0 || placed > 0 && time.Since(c.stirredAt) < schedulerPatience
}

func (c *controller) startStep(ctx context.Context, v *view, planned binpack.Step) {
	s := &step{
		Step: planned, round: c.openRound(), leaving: map[string]*target{}, destinations: map[string]bool{},
		standIns: map[podID]*move{}, replacements: map[podID]*move{}, marks: map[string]protection{},
	}
	c.step = s
	c.logStepStarting(ctx, s)
	for _, name := range s.Remove {
		s.leaving[name] = &target{name: name, round: s.round}
		s.marks[name] = protectionOf(v.nodes[name].Annotations)
	}

	var launched []string
	var err error
	for _, packing := range s.Launch {
		var nodes []string
		if err = ctx.Err(); err == nil {
			nodes, err = c.launch(ctx, s.round, packing)
			launched = append(launched, nodes[:min(len(nodes), len(packing.Nodes))]...)
		}
		if err != nil {
			break
		}
	}
	c.logAwaiting(ctx, s.round, launched)
	if err != nil {
		c.abandonStep(ctx, err)
		return
	}

	realNames := map[string]string{}
	for i, name := range s.NewNodes {
		realNames[name] = launched[i]
	}
	pods := map[string]*corev1.Pod{}
	for _, pod := range v.bound {
		if s.removes(pod.Spec.NodeName) {
			pods[idOf(pod).name] = pod
		}
	}
	for turn, planned := range s.Moves {
		to := cmp.Or(realNames[planned.To], planned.To)
		s.destinations[to] = true
		if c.loop.Bind != nil && c.targets[to] == nil {
			c.addTarget(s.round, to)
		}
		if m := s.addMove(pods[planned.Pod], planned.Wave); m.expected {
			c.places[m.id.name] = &place{uid: m.id.uid, node: to, turn: turn, since: time.Now()}
		}
	}
	c.observeStep(v)
	c.wakeBy(time.Now())
}

// abandonStep leaves the cluster valid as it stands. A later step makes use of any node that was launched, or removes it.
func (c *controller) abandonStep(ctx context.Context, cause error) {
	s := c.step
	c.logStepFailed(ctx, s.round, cause)
	for name, t := range s.leaving {
		if t.held {
			t.since, c.targets[name] = time.Now(), t // to be released
		}
	}
	c.endStep()
	c.consolidateAt = time.Now().Add(c.consolidateEvery)
}

func (c *controller) endStep() {
	for id := range c.step.standIns {
		delete(c.places, id.name)
	}
	c.step = nil
	c.wakeBy(time.Now())
}
