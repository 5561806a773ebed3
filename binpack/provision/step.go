package provision

import (
	"cmp"
	"context"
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
		c.census = census{pods: v.runningPods()}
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
