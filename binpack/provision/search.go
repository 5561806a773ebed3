package provision

import (
	"context"
	"slices"
	"time"

	"github.com/nodepack/nodepack/binpack"
)

// A searcher decides when to look for a step, and which to take.
type searcher struct {
	*ledger
	planner *planner
	guard   *guard
	// due is zero until the first look.
	due    time.Time
	census census
}

// next returns the next consolidation step, if there is one and the time is right.
func (s *searcher) next(ctx context.Context, v *view, at *clock) *binpack.Step {
	if s.due.IsZero() {
		s.postpone(at)
		s.census = census{pods: v.runningPods()}
	}
	if s.loop.Evict == nil || !at.reached(s.due) {
		return nil
	}
	steps, err := s.findSteps(ctx, v, at)
	switch at.catchUp(); {
	case ctx.Err() != nil:
	case err != nil:
		s.postpone(at)
		s.log.stepFailed(ctx, s.openRound(at), err, s.consolidateEvery)
	case len(steps) > 0:
		return &steps[0]
	}
	return nil
}

func (s *searcher) postpone(at *clock) {
	s.due = at.now.Add(s.consolidateEvery)
	at.wakeBy(s.due)
}

func (s *searcher) findSteps(ctx context.Context, v *view, at *clock) ([]binpack.Step, error) {
	if (s.isGrowing(v, at) || s.isShrinking(v, at)) && at.since(s.due) < s.timeout {
		at.wakeBy(at.now.Add(busyInterval))
		return nil, nil
	}
	s.postpone(at)

	disruption, err := s.guard.forSaving(ctx, v, at)
	if err != nil {
		return nil, err
	}
	return s.planStep(ctx, v, at, disruption)
}

// planStep prefers using a new, empty node to removing it: it may be left from a step that was cut short,
// which would otherwise buy it again.
func (s *searcher) planStep(ctx context.Context, v *view, at *clock, disruption binpack.Disruption) ([]binpack.Step, error) {
	req := s.planner.request(v, at)
	first, err := s.planner.silent.Consolidate(ctx, req, disruption)
	if err != nil || len(first.Steps) == 0 {
		return nil, err
	}
	workloads := v.workloads()
	spares := slices.DeleteFunc(slices.Clone(first.Steps[0].Remove), func(name string) bool {
		return len(workloads[name]) > 0 || slices.Contains(disruption.MustGo, name) ||
			at.since(v.nodes[name].CreationTimestamp.Time) > s.timeout
	})
	if len(spares) == 0 {
		return first.Steps, nil
	}
	disruption.Protected = append(disruption.Protected, spares...)
	second, err := s.planner.silent.Consolidate(ctx, req, disruption)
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
func (s *searcher) isGrowing(v *view, at *clock) bool {
	placed := s.places.count(func(p *place) bool { return p.node != "" })
	unpacked := len(v.pending) - len(s.places) + s.places.count(needsNode)
	return len(s.rounds) > 0 || unpacked > 0 || placed > 0 && at.since(s.stirredAt) < schedulerPatience
}

// A census is the number of running pods when the loop last thought of consolidating.
type census struct {
	pods int
	// shrank is when it last came out much lower than before.
	shrank time.Time
}

// isShrinking reports whether pods are leaving in numbers. A step would then buy nodes for pods that are about to go.
func (s *searcher) isShrinking(v *view, at *clock) bool {
	const ordinaryChurn = 0.02
	if !at.reached(s.census.shrank.Add(s.consolidateEvery)) {
		return true
	}
	before := s.census.pods
	if s.census.pods = v.runningPods(); float64(before-s.census.pods) <= ordinaryChurn*float64(before) {
		return false
	}
	s.census.shrank = at.now
	return true
}
