package search

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// The solver knows nothing of groups. This search decides for each group whether it is placed and in which domain,
// packs under those directions, and refuses the groups that fall short until none does. Every plan that it keeps has come
// through that, so it is valid whatever the later stages find:
//
//  1. Pack with no domains chosen. Each group takes the domain that most of its members went to.
//  2. Refused groups try the room that is left, in turn, and their other domains.
//  3. Each that is still refused tries going before the other pods of its priority.
//  4. If the domains cost pods or money, each group tries its others.
//
// None of that keeps spare room. The guarantees are met once, for the choices that did best.

const (
	// groupWork bounds stages 2 to 4, in pods and nodes packed. It allows at least fewestTrials and at most mostTrials.
	groupWork    = 100_000
	fewestTrials = 8
	mostTrials   = 40
	// domainsCost is the share by which a plan may be dearer than one without domains before others are tried.
	domainsCost = 0.002
)

// A choice is what has been decided for one group.
type choice struct {
	refused bool
	// domain is the value of its topology key, if hasDomain is set.
	domain    string
	hasDomain bool
	// rank is 0, or puts the members that it needs before or after the other pods of their priority.
	rank int
}

// A groupPlan is the plan for a choice for each gang.
type groupPlan struct {
	*model.Plan
	choices []choice
	left    map[string]*model.Exclusion
}

type groupSearch struct {
	// engine is fast, and snapshot has no groups.
	engine   Engine
	snapshot cluster.Snapshot
	gangs    []*gang
	domains  *domains
	// priorities is by pending pod.
	priorities map[string]int32
	// free is the plan in which no domain was chosen.
	free, best *groupPlan
	trials     int
	lastRank   int
}

// packGroups is Pack for a snapshot with groups.
func (e Engine) packGroups(ctx context.Context, snapshot cluster.Snapshot) (*model.Plan, error) {
	found, err := snapshot.Gangs()
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(found, func(g *cluster.Gang) bool { return len(g.Pending) > 0 }) {
		snapshot.Groups = nil
		return e.Pack(ctx, snapshot)
	}
	observer := e.Observer
	e.Observer = nil
	recalled := e.recallLaunches(ctx, &snapshot)
	domains, err := newDomains(e.Catalog, snapshot)
	if err != nil {
		return nil, err
	}
	s := newGroupSearch(e.Bare().At(solver.Fast), snapshot, domains, found)

	announcing := s.engine
	announcing.Observer = observer
	if s.free, err = s.pack(ctx, announcing, s.firstChoices()); err != nil {
		return nil, err
	}
	if s.best, err = s.chooseDomains(ctx); err != nil {
		return nil, err
	}
	for _, stage := range []func(context.Context) error{s.admitBehind, s.admitAhead, s.tryOtherDomains} {
		if err == nil {
			err = stage(ctx)
		}
	}
	if err == nil && e.Effort != solver.Fast {
		err = s.polish(ctx, e.Bare())
	}
	if err == nil {
		err = s.bound(ctx, e.Bare())
	} else if s.hasChosenDomains() {
		s.best.LowerBound = 0
	}
	// The input has been packed once, so only the context can have failed since.
	s.best.Interrupted = s.best.Interrupted || err != nil || !recalled
	s.wordReasons()
	if !e.Guards(snapshot) {
		return s.best.Plan, nil // the plan is marked instead
	}
	e.Directions = s.directions(s.best.choices)
	return e.guarantee(ctx, s.snapshot, s.best.Plan)
}

func (s *groupSearch) pack(ctx context.Context, e Engine, choices []choice) (*groupPlan, error) {
	e.Directions = s.directions(choices)
	return s.packAsDirected(ctx, e, choices)
}

func (s *groupSearch) directions(choices []choice) map[string]compile.Direction {
	directions := map[string]compile.Direction{}
	for i, g := range s.gangs {
		g.direct(choices[i], directions)
	}
	return directions
}

func (s *groupSearch) packAsDirected(ctx context.Context, e Engine, choices []choice) (*groupPlan, error) {
	plan, err := e.Pack(ctx, s.snapshot)
	if err != nil {
		return nil, err
	}
	o := &groupPlan{Plan: plan, choices: choices, left: make(map[string]*model.Exclusion, len(plan.Left))}
	for i := range plan.Left {
		o.left[plan.Left[i].Pod] = &plan.Left[i]
	}
	return o, nil
}

// short returns the gangs that were not refused and fall short, and whether any of them has pods in the plan.
func (s *groupSearch) short(o *groupPlan) (gangs []int, partly bool) {
	for i, g := range s.gangs {
		if o.choices[i].refused {
			continue
		}
		if placed := g.placedIn(o); placed < g.needs {
			gangs, partly = append(gangs, i), partly || placed > 0
		}
	}
	return gangs, partly
}

// settle refuses the gangs that fall short, and packs again until no pod of such a gang is in the plan.
func (s *groupSearch) settle(ctx context.Context, o *groupPlan) (_ *groupPlan, err error) {
	for err == nil {
		short, partly := s.short(o)
		choices := slices.Clone(o.choices)
		for _, i := range short {
			s.gangs[i].noteFailure(o, choices[i])
			choices[i] = choice{refused: true}
		}
		if !partly {
			return &groupPlan{o.Plan, choices, o.left}, nil
		}
		o, err = s.pack(ctx, s.engine, choices)
	}
	return nil, err
}

// attempt packs, and keeps the settled plan if it is the best so far. It returns the plan as it first came out.
func (s *groupSearch) attempt(ctx context.Context, choices []choice) (first *groupPlan, kept bool, _ error) {
	s.trials--
	first, err := s.pack(ctx, s.engine, choices)
	if err != nil {
		return nil, false, err
	}
	// Settling takes another pack, which is in vain if only gangs that the best plan refuses fall short, and no other gains.
	short, _ := s.short(first)
	gains := func(i int) bool { return choices[i] != s.best.choices[i] && !slices.Contains(short, i) }
	if !slices.ContainsFunc(lo.Range(len(s.gangs)), gains) {
		for _, i := range short {
			s.gangs[i].noteFailure(first, choices[i])
		}
		return first, false, nil
	}
	settled, err := s.settle(ctx, first)
	if kept = err == nil && s.compare(settled, s.best) < 0; kept {
		s.best = settled
	}
	return first, kept, err
}

func (s *groupSearch) firstChoices() []choice {
	return lo.Map(s.gangs, func(g *gang, _ int) choice { return choice{refused: g.hopeless != ""} })
}

func (s *groupSearch) chooseDomains(ctx context.Context) (*groupPlan, error) {
	s.domains.learn(s.free.Plan)
	choices, claimed := slices.Clone(s.free.choices), claims{}
	for i, g := range s.gangs {
		if g.chooses && !choices[i].refused {
			choices[i] = s.domains.next(g, claimed)
		}
	}
	if slices.Equal(choices, s.free.choices) {
		return s.settle(ctx, s.free)
	}
	o, err := s.pack(ctx, s.engine, choices)
	if err != nil {
		return nil, err
	}
	return s.settle(ctx, o)
}

// admitBehind offers the refused gangs the room that is left, ranked so that each is served whole before the next.
func (s *groupSearch) admitBehind(ctx context.Context) error {
	for s.trials > 0 {
		choices, claimed := slices.Clone(s.best.choices), claims{}
		var candidates []int
		for i, g := range s.gangs {
			if choices[i].refused {
				if choices[i] = s.domains.next(g, claimed); !choices[i].refused {
					s.lastRank++
					choices[i].rank, candidates = -s.lastRank, append(candidates, i)
				}
			}
		}
		if len(candidates) == 0 {
			return nil
		}
		first, kept, err := s.attempt(ctx, choices)
		if err != nil {
			return err
		}
		// One that fell short behind another's useless pods has not had its chance.
		crowded := false
		for _, i := range candidates {
			g := s.gangs[i]
			placed := g.placedIn(first)
			if !crowded || placed >= g.needs && !kept {
				g.tried[choices[i].domain] = true
			}
			crowded = crowded || placed > 0 && placed < g.needs
		}
	}
	return nil
}

// admitAhead lets each refused gang displace pods of its own priority, if more are placed that way.
func (s *groupSearch) admitAhead(ctx context.Context) error {
	for i, g := range s.gangs {
		rival := func(pod string) bool { return s.priorities[pod] == g.priority }
		if clear(g.tried); s.trials <= 0 || !s.best.choices[i].refused || !slices.ContainsFunc(s.best.Order, rival) {
			continue
		}
		for s.trials > 0 && s.best.choices[i].refused {
			choices := slices.Clone(s.best.choices)
			if choices[i] = s.domains.next(g, claims{}); choices[i].refused {
				break
			}
			s.lastRank++
			choices[i].rank, g.tried[choices[i].domain] = s.lastRank, true
			if _, _, err := s.attempt(ctx, choices); err != nil {
				return err
			}
		}
	}
	return nil
}

// tryOtherDomains does not weigh prices among weighted pools, where the cheaper domain may be the lighter pool's.
func (s *groupSearch) tryOtherDomains(ctx context.Context) error {
	for i, g := range s.gangs {
		if !g.chooses || s.best.choices[i].refused {
			continue
		}
		clear(g.tried)
		g.tried[s.best.choices[i].domain] = true
		for s.trials > 0 {
			dearer := s.best.Cost > s.free.Cost*(1+domainsCost) || len(s.best.Relaxed) > len(s.free.Relaxed)
			if g.placedIn(s.best) >= g.placedIn(s.free) && (!dearer || s.engine.Catalog.Weighted()) {
				break
			}
			choices := slices.Clone(s.best.choices)
			if choices[i] = s.domains.next(g, claims{}); choices[i].refused {
				break
			}
			choices[i].rank, g.tried[choices[i].domain] = s.best.choices[i].rank, true
			if _, _, err := s.attempt(ctx, choices); err != nil {
				return err
			}
		}
	}
	return nil
}

// polish packs the best choices at the caller's effort.
func (s *groupSearch) polish(ctx context.Context, e Engine) error {
	o, err := s.pack(ctx, e, s.best.choices)
	if err != nil {
		return err
	}
	// Among weighted pools a dearer plan may be the better.
	if short, _ := s.short(o); len(short) == 0 && (e.Catalog.Weighted() || s.compare(o, s.best) <= 0) {
		s.best = o
	}
	s.best.Interrupted = o.Interrupted
	return nil
}

func (s *groupSearch) hasChosenDomains() bool {
	return slices.ContainsFunc(s.best.choices, func(c choice) bool { return c.hasDomain })
}

// bound replaces a bound that holds only in the chosen domains by one for the same pods in any.
func (s *groupSearch) bound(ctx context.Context, e Engine) error {
	if !s.hasChosenDomains() {
		return nil
	}
	free := s.free
	if s.best.LowerBound = 0; e.Catalog.Weighted() {
		return nil
	}
	if e.Effort != solver.Fast || len(s.best.Left)+len(free.Left)+len(s.best.Relaxed) > 0 {
		e.Unsteered, e.KeepPreferences, e.Directions = false, e.KeepPreferences && len(s.best.Relaxed) == 0, map[string]compile.Direction{}
		for _, g := range s.gangs {
			g.direct(choice{}, e.Directions)
		}
		for pod := range s.best.left {
			e.Directions[pod] = compile.Direction{Refused: true}
		}
		var err error
		if free, err = s.packAsDirected(ctx, e, nil); err != nil {
			return err
		}
	}
	s.best.LowerBound = min(free.LowerBound, s.best.Cost)
	return nil
}

// compare is negative if a is the better plan.
func (s *groupSearch) compare(a, b *groupPlan) int {
	more := map[int32]int{}
	for pod := range a.left {
		more[s.priorities[pod]]++
	}
	for pod := range b.left {
		more[s.priorities[pod]]--
	}
	for _, priority := range slices.Backward(slices.Sorted(maps.Keys(more))) {
		if more[priority] != 0 {
			return more[priority]
		}
	}
	nodes := 0
	if s.engine.FewestNodes {
		nodes = nodeCount(a.Plan) - nodeCount(b.Plan)
	}
	return cmp.Or(len(a.Relaxed)-len(b.Relaxed), nodes, cmp.Compare(a.Cost, b.Cost))
}

func nodeCount(plan *model.Plan) int {
	return lo.SumBy(plan.Packings, func(p model.Packing) int { return len(p.Nodes) })
}

// wordReasons gives all the members of a refused gang the one reason.
func (s *groupSearch) wordReasons() {
	for i, g := range s.gangs {
		if !s.best.choices[i].refused {
			continue
		}
		reason := g.reason()
		for _, pod := range g.members {
			if left := s.best.left[pod]; left != nil && left.Cause != model.CauseInvalidSpec {
				*left = model.Exclusion{Pod: pod, Cause: model.CauseGroup, Reason: reason}
			}
		}
	}
}

func newGroupSearch(e Engine, snapshot cluster.Snapshot, domains *domains, found []*cluster.Gang) *groupSearch {
	snapshot.Groups = nil
	s := &groupSearch{engine: e, snapshot: snapshot, domains: domains, priorities: map[string]int32{}}
	s.trials = min(max(groupWork/(len(snapshot.Pods)+len(snapshot.Nodes)), fewestTrials), mostTrials)
	for _, pod := range snapshot.Pods {
		if pod != nil && pod.Spec.Priority != nil && cluster.Pending(pod) {
			s.priorities[cluster.Key(pod)] = *pod.Spec.Priority
		}
	}
	for _, members := range found {
		if len(members.Pending) == 0 {
			continue
		}
		g := newGang(members, s.domains)
		g.priority = math.MinInt32
		for _, pod := range g.members {
			g.priority = max(g.priority, s.priorities[pod])
		}
		s.gangs = append(s.gangs, g)
	}
	// A large gang is the hardest to find room for later.
	slices.SortStableFunc(s.gangs, func(a, b *gang) int { return cmp.Or(cmp.Compare(b.priority, a.priority), b.needs-a.needs) })
	return s
}
