package consolidate

import (
	"context"
	"iter"
	"maps"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A trial is packed under the guarantees, so it pays for the spare room that the cluster needs afterwards.

// blockExempt keeps the nodes of a trial that would exempt more from a guarantee than the cluster does now.
func (c *state) blockExempt(ctx context.Context, t *trial) error {
	for exemption, rule := range t.exemptions(t.plan) {
		if c.exempt == nil {
			today, err := c.Engine.At(solver.Fast).PackWhole(ctx, c.request(nil, true))
			if err != nil {
				return err
			}
			c.exempt = sets.KeySet(maps.Collect(t.exemptions(today)))
		}
		if !c.exempt.Has(exemption) {
			for _, h := range t.nodes {
				t.block(h, objectionf(keptNoRoom, "a guarantee would no longer hold (%s)", rule))
			}
			break
		}
	}
	return nil
}

// exemptions yields what a plan gives up of the guarantees, with the reason. Each pod that lacks spare room counts:
// at a limit, a step would otherwise remove the room that a workload still has, and the next plan would buy it again.
func (t *trial) exemptions(plan *model.Plan) iter.Seq2[concession, string] {
	return func(yield func(concession, string) bool) {
		for _, r := range plan.Relaxed {
			if r.IsExemption() && !yield(t.concessionOf(r), r.Rule) {
				return
			}
		}
		for i := range plan.Unprotected {
			if !yield(concession{unprotected: i + 1}, "more pods would have no spare room") {
				return
			}
		}
	}
}

// removeNeedless removes the empty nodes that no guarantee needs, or replaces them by cheaper ones.
// It tries them all at once, and then one at a time.
func (s *searcher) removeNeedless(ctx context.Context, empty []*host) error {
	for misses, width := 0, len(empty); misses < s.tries(); {
		group := s.group(empty, width)
		if len(group) == 0 {
			break
		}
		t := s.newTrial(group)
		switch err := s.try(ctx, t, solver.Fast, nil); {
		case err != nil:
			return err
		case len(t.blocked) == 0 && (len(t.plan.Packings) == 0 || (len(group) == 1 && s.gainAt(t.added, group...) > 0 && t.removed-t.added >= s.rules.MinSaving)):
			if err := s.take(t); err != nil {
				return err
			}
		case len(group) > 1:
			width = 1
			continue
		default:
			misses++
		}
		empty = lo.Without(empty, group...)
	}
	for _, h := range s.where(func(h *host) bool { return len(h.tenants) == 0 }) {
		h.tried = objection{keptNoRoom, "it is spare room that a guarantee needs"}
	}
	return nil
}
