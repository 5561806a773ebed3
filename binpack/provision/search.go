package provision

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/samber/lo"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/policy"
)

const (
	// longestRest bounds the time between searches of a cluster that does not change, since ages and schedules still run.
	longestRest = 10 * time.Minute
	// restGrowth multiplies the rest after each search. Most of them find what the last one did.
	restGrowth = 4
	// restPerPod spaces the searches of a large cluster, each of which takes longer, and which never stands still.
	restPerPod = 40 * time.Millisecond
)

// A searcher decides when to look for a saving, and whether to take it.
type searcher struct {
	*ledger
	planner *planner
	guard   *guard
	usage   *usage

	// due is zero until the first look.
	due, emptiesDue time.Time
	census          census
	searched        search
	// rest spaces the searches of a cluster that keeps changing, while they find nothing to do.
	rest   backoff
	chance chance
	// kept says why the last search for empty nodes left each.
	kept map[string]binpack.KeptNode
}

// A search is a digest of what was searched, and when.
type search struct {
	input digest
	at    time.Time
}

// A chance is a saving that has not yet shown that it lasts. It may be another step at each search.
type chance struct {
	// saving is by the hour, and forgone is the money that waiting has cost so far.
	saving, forgone float64
	// ripe is when to take it if nothing changes.
	ripe time.Time
}

func (c chance) isRipe(at *clock) bool { return !c.ripe.IsZero() && at.reached(c.ripe) }

// next returns the step that a search finds, if there is one and the time is right.
func (s *searcher) next(ctx context.Context, v *view, at *clock, find func(context.Context, *view, *clock) (*binpack.Step, error)) *step {
	if s.due.IsZero() {
		s.postpone(at)
		s.census = census{pods: v.servicePods()}
	}
	planned, err := find(ctx, v, at)
	switch at.catchUp(); {
	case ctx.Err() != nil:
	case err != nil:
		s.postpone(at)
		s.log.stepFailed(ctx, s.openRound(at), err, s.consolidateEvery)
	case planned != nil:
		return newStep(*planned)
	}
	return nil
}

func (s *searcher) postpone(at *clock) {
	s.due = at.now.Add(s.consolidateEvery)
	s.emptiesDue = s.due
	at.wakeBy(s.due)
}

// ripe returns when an empty node has been kept for as long as it is worth.
func (s *searcher) ripe(n *policy.Node) time.Time {
	linger := max(n.Linger(s.usage.waitCost), s.consolidateEvery)
	if !n.WasUsed && s.searched.at.Before(n.EmptySince) {
		linger *= 3 // a step that was cut short may have bought it, and the next search would buy it again
	}
	return n.EmptySince.Add(linger)
}

// findEmpties removes the nodes that have been empty for as long as they are worth keeping.
func (s *searcher) findEmpties(ctx context.Context, v *view, at *clock) (*binpack.Step, error) {
	var ripe []string
	for name, n := range s.usage.Nodes {
		if !n.EmptySince.IsZero() && s.targets[name] == nil && !v.leaving[name] && at.reached(s.ripe(n)) {
			ripe = append(ripe, name)
		}
	}
	// Pods that wait for their batch are in no request yet, and may want the room.
	if len(ripe) == 0 || !at.reached(s.emptiesDue) || len(v.pending) > len(s.places) && !at.reached(s.emptiesDue.Add(s.timeout)) {
		return nil, nil
	}
	rules, err := s.guard.forSaving(ctx, v, at)
	if err != nil {
		return nil, err
	}
	rules.Protected = append(rules.Protected, lo.Without(lo.Keys(v.nodes), ripe...)...)
	step, kept, err := s.consolidate(ctx, s.planner.toSearch(v, at, avoidZones), rules)
	s.kept = lo.OmitByKeys(lo.KeyBy(kept, func(k binpack.KeptNode) string { return k.Node }), rules.Protected)
	s.usage.learn(kept, rules.Protected)
	if s.emptiesDue = at.now; step == nil {
		s.emptiesDue = at.now.Add(s.consolidateEvery)
	}
	return step, err
}

// findSaving returns a step that moves pods, once its saving has lasted long enough.
func (s *searcher) findSaving(ctx context.Context, v *view, at *clock) (*binpack.Step, error) {
	if !at.reached(s.due) {
		return nil, nil
	}
	if (s.isGrowing(v, at) || s.isShrinking(v, at)) && at.since(s.due) < s.timeout {
		at.wakeBy(at.now.Add(busyInterval))
		return nil, nil
	}
	s.due = at.now.Add(max(s.consolidateEvery, min(restPerPod*time.Duration(len(v.bound)), longestRest)))
	at.wakeBy(s.due)
	rules, err := s.guard.forSaving(ctx, v, at)
	if err != nil {
		return nil, err
	}
	last := s.searched
	if !s.isWorthSearching(v, at, rules) {
		return nil, nil
	}
	req := s.planner.toSearch(v, at, avoidZones)
	req.Pods = append(req.Pods, v.daemons...)
	rules.MaxNodesPerStep, _ = s.guard.width(at)
	step, err := s.bestMove(ctx, req, rules)
	if step == nil {
		s.chance = chance{}
		return nil, err
	}
	if step.Reason == binpack.StepCrowded { // it saves nothing, so there is nothing to prove
		s.searched.input = 0
		return step, nil
	}
	if step.Reason == binpack.StepExposed {
		s.searched.input = 0
		return s.partWithSpares(ctx, req, rules, step)
	}
	if step, bought, err := s.withSpares(ctx, v, req, rules, step); bought || err != nil {
		return step, err
	}
	proof := policy.ProofShare * cmp.Or(rules.EvictionCost, s.usage.evictionCost) * float64(len(step.Moves))
	if inherited := last.at.IsZero(); inherited { // what a new loop finds has stood for long enough
		s.chance.forgone = proof
	} else {
		// What is new of it came when many pods left, or else at any time since the last search.
		stood := at.since(lo.Latest(last.at, s.census.shrank)) / 2
		s.chance.forgone += s.chance.saving*at.since(last.at).Hours() + (step.Saving-s.chance.saving)*stood.Hours()
	}
	if lacking := proof - s.chance.forgone; lacking > step.Saving*s.consolidateEvery.Hours() {
		s.chance.saving, s.chance.ripe = step.Saving, at.now.Add(time.Duration(lacking/step.Saving*float64(time.Hour)))
		s.rest.until = at.now.Add(longestRest)
		return nil, nil
	}
	s.chance, s.searched.input = chance{forgone: max(0, s.chance.forgone-proof)}, 0
	return step, nil
}

// restAfter has the next search wait until a saving like that of the step would have paid for one eviction. The best was taken first.
func (s *searcher) restAfter(taken *step, at *clock) {
	s.due, s.rest = at.now, backoff{}
	if taken.Reason == binpack.StepCheaper || taken.Reason == binpack.StepUnderused {
		s.rest.delay = time.Duration(min(s.usage.evictionCost/taken.Saving, longestRest.Hours()) * float64(time.Hour))
		s.rest.until = s.searched.at.Add(s.rest.delay)
	}
}

// isWorthSearching reports whether a search could find something new, and if so notes that one is made.
func (s *searcher) isWorthSearching(v *view, at *clock, rules binpack.Disruption) bool {
	pressing := s.chance.isRipe(at) || s.census.shrank.After(s.searched.at)
	if !pressing && !at.reached(s.rest.until) {
		return false
	}
	input := s.inputOf(v, at, rules)
	switch {
	case pressing || input != s.searched.input:
		s.rest.delay = min(max(restGrowth*s.rest.delay, s.consolidateEvery), longestRest)
		s.rest.until = at.now.Add(s.rest.delay)
	case at.since(s.searched.at) < longestRest:
		return false
	default:
		s.rest = backoff{}
	}
	s.searched = search{input, at.now}
	return true
}

// inputOf stands for what a search depends on. Pods count by their places alone, since reading all of them is half the work
// of a search. Other changes to them are seen within [longestRest].
func (s *searcher) inputOf(v *view, at *clock, rules binpack.Disruption) digest {
	allowed := lo.SumBy(lo.Compact(rules.Budgets), func(b *policyv1.PodDisruptionBudget) digest {
		return digest(maphash.String(s.seed, b.Name)) * digest(1+b.Status.DisruptionsAllowed)
	})
	rules.Now, rules.Budgets = time.Time{}, nil
	supply := binpack.Request{Nodes: lo.Values(v.nodes), Unavailable: slices.Concat(v.state.Unavailable, s.supply.unavailable(at, avoidZones))}
	return digest(s.usage.layout) + allowed + s.digestOf(supply, rules)
}

// isGrowing reports whether pods are on their way to nodes, which makes it a poor time to judge the cluster.
// Jobs count only until they have a place, since in a busy hour some always wait.
func (s *searcher) isGrowing(v *view, at *clock) bool {
	for name, pod := range v.pending {
		switch p := s.places[name]; {
		case p == nil || p.toBuy:
			return true
		case s.isStandIn(v, idOf(pod)):
		case p.node != "" && !policy.IsJob(pod) && (s.targets[p.node] != nil || at.since(s.stirredAt) < schedulerPatience):
			return true
		}
	}
	// A node from before a restart may be that of a step, which would be bought again.
	return lo.SomeBy(lo.Values(s.targets), func(t *target) bool { return t.resumed })
}

// A census is the number of the services' pods when the loop last thought of consolidating.
type census struct {
	pods int
	// shrank is when it last came out much lower than before.
	shrank time.Time
}

// isShrinking reports whether pods are leaving in numbers. A step would then buy nodes for pods that are about to go.
func (s *searcher) isShrinking(v *view, at *clock) bool {
	if !at.reached(s.census.shrank.Add(s.consolidateEvery)) {
		return true
	}
	before := s.census.pods
	s.census.pods = v.servicePods()
	switch gained, ordinary := float64(s.census.pods-before), policy.OrdinaryChurn*float64(before); {
	case gained > ordinary:
		s.chance = chance{} // the pods are back, so the saving has not lasted
	case gained < -ordinary:
		s.census.shrank = at.now
		return true
	}
	return false
}

func (v *view) servicePods() int {
	n := 0
	for _, pod := range v.bound {
		if cluster.NeedsPlace(pod) && !policy.IsJob(pod) {
			n++
		}
	}
	return n
}
