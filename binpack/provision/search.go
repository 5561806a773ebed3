package provision

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nodepack/nodepack/binpack"
)

// findSteps returns the next consolidation step, if there is one and the time is right.
func (c *controller) findSteps(ctx context.Context, v *view) ([]binpack.Step, error) {
	var disruption binpack.Disruption
	if c.loop.Disruption != nil {
		var err error
		if disruption, err = c.loop.Disruption(ctx); err != nil {
			return nil, fmt.Errorf("reading what may be disrupted: %w", err)
		}
	}
	urgent := slices.ContainsFunc(disruption.MustGo, func(node string) bool { return v.nodes[node] != nil })
	if (c.isGrowing(v) || c.isShrinking(v)) && !urgent && time.Since(c.consolidateAt) < c.timeout {
		c.wakeBy(time.Now().Add(busyInterval))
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

// A census is the number of running pods when the loop last thought of consolidating.
type census struct {
	pods int
	// shrank is when it last came out much lower than before.
	shrank time.Time
}

// isShrinking reports whether pods are leaving in numbers. A step would then buy nodes for pods that are about to go.
func (c *controller) isShrinking(v *view) bool {
	const ordinaryChurn = 0.02
	if !c.reached(c.census.shrank.Add(c.consolidateEvery)) {
		return true
	}
	before := c.census.pods
	if c.census.pods = v.runningPods(); float64(before-c.census.pods) <= ordinaryChurn*float64(before) {
		return false
	}
	c.census.shrank = time.Now()
	return true
}
