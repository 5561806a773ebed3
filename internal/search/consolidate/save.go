package consolidate

import (
	"context"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/solver"
	"github.com/nodepack/nodepack/internal/policy"
	"github.com/nodepack/nodepack/internal/search"
)

const (
	// polishWork ends the search once steps have become small, and sooner where each takes long.
	// With a tenth as many pods, that is after a step that gains under a tenth of what the best did.
	polishWork = 1_000_000
	// From largeCluster pods on, no step is widened, and none is looked for unless the surplus promises enough.
	largeCluster = 20_000
)

// save takes steps while one gains.
func (s *searcher) save(ctx context.Context) error {
	if good, err := s.isAsGoodAsNew(ctx); good || err != nil {
		return err
	}
	for {
		t, err := s.bestStep(ctx)
		if t == nil || err != nil {
			return err
		}
		if s.podCount() < largeCluster {
			if t, err = s.widen(ctx, t); err != nil {
				return err
			}
		}
		if t, err = s.trim(ctx, t); err != nil {
			return err
		}
		if err := s.take(t); err != nil {
			return err
		}
		s.bestGain = max(s.bestGain, t.gain)
		small := s.bestGain * float64(s.podCount()) / polishWork
		if t.gain < small || s.podCount() >= largeCluster && s.surplus(s.candidates()).gain < small {
			return errEnoughSteps
		}
	}
}

// bestStep returns the trial that gains most, or nil.
// Where budgets break the work into several steps, it first looks for one that fills no node that a later one will remove.
func (s *searcher) bestStep(ctx context.Context) (*trial, error) {
	candidates := s.candidates()
	if len(candidates) == 0 {
		return nil, nil
	}
	surplus := s.surplus(candidates)
	bulk := surplus.part(s.group(surplus.nodes, len(surplus.nodes)))
	if surplus.gain > clearGain*priceOf(surplus.nodes) && len(bulk.nodes) < len(surplus.nodes) {
		if t, err := s.bestAmong(ctx, candidates, bulk, surplus.nodes); t != nil || err != nil {
			return t, err
		}
	}
	return s.bestAmong(ctx, candidates, bulk, nil)
}

// bestAmong packs the most promising proposals under the true rules, with some nodes closed. The bulk is one of them.
func (s *searcher) bestAmong(ctx context.Context, candidates []*host, bulk proposal, closed []*host) (best *trial, err error) {
	tries := s.tries()
	tryEach := func(proposals []proposal) error {
		for ; tries > 0 && len(proposals) > 0 && (best == nil || proposals[0].gain > best.gain); tries-- {
			t, err := s.trySaving(ctx, proposals[0].nodes, closed, lo.FromPtr(best).gain)
			if err != nil {
				return err
			}
			if t.gain > 0 && (best == nil || t.gain > best.gain) {
				best = t
			}
			proposals = afterTrial(proposals, proposals[0], t)
		}
		return nil
	}
	if len(bulk.nodes) >= largeStep {
		if err := tryEach([]proposal{bulk}); err != nil || best != nil && best.gain > bulk.gain/2 {
			return best, err
		}
		bulk = proposal{}
	}
	proposals, err := s.propose(candidates, bulk, closed)
	if err == nil {
		err = tryEach(proposals)
	}
	return best, err
}

// trySaving returns a trial with its gain. It makes a step if that is above 0, and no less than the rival's.
func (s *searcher) trySaving(ctx context.Context, nodes, closed []*host, rival float64) (*trial, error) {
	t := s.newTrial(nodes)
	t.closed, t.gain = closed, math.Inf(-1)
	err := s.try(ctx, t, lo.Ternary(len(nodes) <= widest, solver.Fast, s.Engine.Effort), s.conceded)
	if err == nil && len(t.blocked) == 0 && t.removed-t.added >= s.rules.MinSaving {
		err = s.weigh(ctx, t)
	}
	if err == nil && t.gain > 0 && units.Money(t.gain-rival) >= 0 {
		err = s.confirm(ctx, t)
	}
	for h, why := range t.blocked {
		t.gain, h.tried = math.Inf(-1), why
	}
	if t.gain <= 0 && len(t.blocked) == 0 && len(nodes) == 1 {
		nodes[0].tried = objectionf(keptNoSaving,
			"it costs %.4g an hour, and other room for its pods would cost %.4g: the saving, if any, is too small", t.removed, t.added)
	}
	return t, err
}

// mostStranded is the share of a step's pods that the scheduler may be expected to leave for an autoscaler to buy for.
const mostStranded = 0.3

// weigh gives a valid trial its gain. It keeps the nodes if the scheduler, left to itself, would strand too many of their pods.
func (s *searcher) weigh(ctx context.Context, t *trial) error {
	step := figuresOf(t.nodes, t.added)
	if s.Engine.Unsteered && s.objective().Gain(step) > 0 {
		req, err := s.requestWithNew(t, true)
		if err != nil {
			return err
		}
		step.Stranded = s.Engine.Stranded(ctx, req, t.plan.Order)
	}
	if step.Stranded <= lo.Ternary(s.rules.Autoscaled, mostStranded, search.FewStranded) {
		t.gain = s.objective().Gain(step)
		return ctx.Err()
	}
	for _, h := range t.nodes {
		t.block(h, objection{keptNoRoom, "kube-scheduler would likely leave some of its pods pending"})
	}
	return ctx.Err()
}

func figuresOf(nodes []*host, added float64) policy.Step {
	step := policy.Step{Removed: priceOf(nodes), Added: added}
	for _, h := range nodes {
		step.Moves += len(h.tenants)
		step.Churn += h.churn
	}
	return step
}

// widen adds to a step the nodes that it fills, and that would still be poor buys. A later step would move those pods again.
func (s *searcher) widen(ctx context.Context, t *trial) (*trial, error) {
	arriving := map[string]float64{}
	for _, move := range t.step.Moves {
		arriving[move.To] += t.pods[move.Pod].value
	}
	poor := lo.Filter(s.candidates(), func(h *host, _ int) bool {
		// A step that buys nothing may have left room on the nodes that stay.
		return arriving[h.node.Name] > 0 && (t.added == 0 || s.gainAt(h.value()+arriving[h.node.Name], h) > 0)
	})
	nodes := s.group(slices.Concat(t.nodes, poor), len(s.nodes))
	if len(nodes) <= len(t.nodes) {
		return t, nil
	}
	wider, err := s.trySaving(ctx, nodes, t.closed, t.gain)
	if err != nil || wider.gain <= t.gain {
		return t, err
	}
	return s.widen(ctx, wider)
}

// trim drops the nodes that add nothing to a step's gain: first each part that loses by itself, and then of a small step each node in turn.
func (s *searcher) trim(ctx context.Context, t *trial) (*trial, error) {
	without := func(nodes []*host) error {
		rest := lo.Without(t.nodes, nodes...)
		if len(rest) == 0 || len(rest) == len(t.nodes) {
			return nil
		}
		fewer, err := s.trySaving(ctx, rest, t.closed, t.gain)
		if err == nil && fewer.gain > 0 && units.Money(fewer.gain-t.gain) >= 0 {
			t = fewer
		}
		return err
	}
	if err := without(s.losingParts(t)); err != nil || len(t.nodes) > widest {
		return t, err
	}
	for _, h := range t.nodes {
		if err := without([]*host{h}); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// losingParts divides a step into parts whose pods share no new node, and returns the nodes of those that gain nothing.
func (s *searcher) losingParts(t *trial) (losing []*host) {
	parent, added := map[*host]*host{}, map[*host]float64{}
	root := func(h *host) *host {
		for parent[h] != nil {
			h = parent[h]
		}
		return h
	}
	for _, packing := range t.plan.Packings {
		for _, pods := range packing.Nodes {
			if len(pods) == 0 {
				return nil // spare room serves the whole
			}
			first := root(t.pods[pods[0]].host)
			added[first] += packing.Price
			for _, pod := range pods[1:] {
				if other := root(t.pods[pod].host); other != first {
					parent[other] = first
					added[first] += added[other]
				}
			}
		}
	}
	for first, part := range lo.GroupBy(t.nodes, root) {
		if s.objective().Gain(figuresOf(part, added[first])) <= 0 {
			losing = append(losing, part...)
		}
	}
	return losing
}
