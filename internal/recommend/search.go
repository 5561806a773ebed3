package recommend

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/nodeclass"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

const (
	// closeEnough is the share by which a type must be able to beat the best so far, to be tried.
	closeEnough = 0.01
	// trialWork, divided by the number of pods, is how many unsteered plans may go into the choice of one type.
	trialWork, leastTrials = 30_000, 10
	// additions is how many types are tried for each further group.
	additions = 6
)

type search struct {
	Input
	resources  []corev1.ResourceName
	classes    []*class
	candidates []*candidate
	byKey      map[[3]string]*candidate
	// runnersUp are the types that have nearly been chosen for some pods.
	runnersUp []*candidate
	// free is the plan with a free choice of types, and best the choice so far.
	free *binpack.Plan
	best choice
}

// A choice is some candidates, and their unsteered plan.
type choice struct {
	candidates []*candidate
	plan       *binpack.Plan
}

// newSearch finds the first choice, that of the fewest groups.
func newSearch(ctx context.Context, in Input) (s *search, err error) {
	s = &search{Input: in, byKey: map[[3]string]*candidate{}}
	if err = s.findCandidates(s.classify()); err != nil {
		return nil, err
	}
	if s.free, err = s.pack(ctx, in.Catalog, in.Pools, in.Request, binpack.WithUnsteered()); err != nil {
		return nil, err
	}
	s.best, err = s.fewest(ctx)
	return s, err
}

// isBetter prefers placing more pods, then keeping more guarantees and preferences, then costing less. The other may be nil.
func isBetter(plan, other *binpack.Plan) bool {
	if other == nil {
		return true
	}
	return cmp.Or(byCompleteness(plan, other), cmp.Compare(plan.Cost, other.Cost-1e-9)) < 0
}

func byCompleteness(a, b *binpack.Plan) int {
	return cmp.Or(len(a.Unschedulable)-len(b.Unschedulable), len(a.Unmet())-len(b.Unmet()))
}

func (s *search) pack(ctx context.Context, catalog *instancetype.Catalog, pools []constraints.Pool, req binpack.Request, more ...binpack.Option) (*binpack.Plan, error) {
	packer, err := binpack.New(catalog, slices.Concat(s.Options, more, []binpack.Option{
		binpack.WithPools(pools...), binpack.WithLogHandler(slog.DiscardHandler), binpack.WithMinOptions(0), binpack.WithMaxOptions(1),
	})...)
	if err != nil {
		return nil, err
	}
	return packer.Pack(ctx, req)
}

// narrow returns the catalog and the pools in which only the candidates can be bought. The types of running nodes stay, to be learned from.
func (s *search) narrow(candidates []*candidate) (*instancetype.Catalog, []constraints.Pool) {
	running := sets.New(lo.Map(slices.Concat(s.Request.Nodes, s.Request.Samples), func(node *corev1.Node, _ int) string { return nodelabel.Type(node.Labels) })...)
	catalog := *s.Catalog
	catalog.DefaultPools, catalog.InstanceTypes = nil, nil
	for _, t := range s.Catalog.InstanceTypes {
		chosen := lo.FilterMap(candidates, func(c *candidate, _ int) (string, bool) { return c.capacityType, c.instanceType == t.Name })
		if len(chosen) > 0 || running.Has(t.Name) {
			t.Offerings = lo.Map(t.Offerings, func(o instancetype.Offering, _ int) instancetype.Offering {
				o.Unavailable = o.Unavailable || !slices.Contains(chosen, o.CapacityType)
				return o
			})
			catalog.InstanceTypes = append(catalog.InstanceTypes, t)
		}
	}
	return &catalog, lo.Map(s.Pools, func(pool constraints.Pool, _ int) constraints.Pool {
		types := lo.FilterMap(candidates, func(c *candidate, _ int) (string, bool) { return c.instanceType, c.pool == pool.Name })
		if pool.Static = len(types) == 0; !pool.Static {
			pool.Requirements = append(slices.Clip(pool.Requirements), nodeclass.In(corev1.LabelInstanceTypeStable, lo.Uniq(types)...))
		}
		pool.Sizes = lo.PickByKeys(pool.Sizes, lo.Map(catalog.InstanceTypes, func(t instancetype.InstanceType, _ int) string { return t.Name }))
		return pool
	})
}

// try returns nil unless the candidates' unsteered plan beats the rival, which may be nil. A tight plan is quicker, and rules most out.
func (s *search) try(ctx context.Context, candidates []*candidate, req binpack.Request, rival *binpack.Plan) (plan *binpack.Plan, wasClose bool) {
	catalog, pools := s.narrow(candidates)
	if rival != nil {
		tight, err := s.pack(ctx, catalog, pools, req, binpack.WithEffort(binpack.EffortFast))
		if err != nil || len(tight.Unschedulable) >= len(rival.Unschedulable) && len(rival.Unmet()) == 0 && !isBetter(tight, rival) {
			return nil, false
		}
	}
	plan, err := s.pack(ctx, catalog, pools, req, binpack.WithUnsteered())
	if err != nil || plan.Interrupted || !isBetter(plan, rival) || !s.isValid(req, plan) {
		return nil, true
	}
	return plan, true
}

// isValid judges by the whole catalog: a spread must not pass only because the chosen types lack a zone.
func (s *search) isValid(req binpack.Request, plan *binpack.Plan) bool {
	return binpack.Verify(s.Catalog, req, plan, append(slices.Clip(s.Options), binpack.WithPools(s.Pools...), binpack.WithMinOptions(0))...) == nil
}

// A need is pods that one group can take, and the candidates for that group.
type need struct {
	classes    []*class
	candidates []*candidate
}

// needs parts the pods into few such sets, the choosiest first. Pods that need no accelerator are kept off the nodes that have one.
func (s *search) needs(left sets.Set[string]) (needs []*need) {
	alone := lo.FilterMap(s.classes, func(pods *class, _ int) (*need, bool) {
		takers := lo.Filter(s.candidates, func(c *candidate, _ int) bool { return c.takes(pods) })
		plain := lo.Filter(takers, func(c *candidate, _ int) bool { return c.hasAccelerator == pods.needsAccelerator })
		isPlaced := slices.ContainsFunc(pods.pods, func(pod *corev1.Pod) bool { return !left.Has(cluster.Key(pod)) })
		return &need{[]*class{pods}, lo.CoalesceSliceOrEmpty(plain, takers)}, len(takers) > 0 && isPlaced
	})
	slices.SortStableFunc(alone, func(a, b *need) int { return len(a.candidates) - len(b.candidates) })
	for _, next := range alone {
		takes := lo.Keyify(next.candidates)
		isShared := func(c *candidate, _ int) bool { return lo.HasKey(takes, c) }
		if n, found := lo.Find(needs, func(n *need) bool { return len(lo.Filter(n.candidates, isShared)) > 0 }); found {
			n.classes, n.candidates = append(n.classes, next.classes...), lo.Filter(n.candidates, isShared)
		} else {
			needs = append(needs, next)
		}
	}
	return needs
}

// cheapest returns the best single candidate for a need. It tries them by their estimates, until no other could win.
func (s *search) cheapest(ctx context.Context, n *need, req binpack.Request) (best choice) {
	sum, pods := make(vector, len(s.resources)), 0
	for _, c := range n.classes {
		pods += len(c.pods)
		for i, amount := range c.size {
			sum[i] += amount * float64(len(c.pods))
		}
	}
	var worthy []*candidate
	for _, c := range n.candidates {
		if !slices.ContainsFunc(worthy, func(other *candidate) bool { return other.isAsGoodAs(c) }) {
			worthy = append(worthy, c)
		}
	}
	slices.SortStableFunc(worthy, func(a, b *candidate) int { return cmp.Compare(a.estimate(sum), b.estimate(sum)) })
	trials := max(leastTrials, trialWork/pods)
	for _, c := range worthy {
		isWhole := best.plan != nil && len(best.plan.Unschedulable)+len(best.plan.Unmet()) == 0
		if trials == 0 || ctx.Err() != nil || best.plan != nil && c.estimate(sum) > lo.Ternary(isWhole, 1-closeEnough, 2)*best.plan.Cost {
			break
		}
		plan, wasClose := s.try(ctx, []*candidate{c}, req, best.plan)
		if wasClose {
			trials--
		}
		if plan != nil {
			s.runnersUp, best = append(best.candidates, s.runnersUp...), choice{[]*candidate{c}, plan}
		}
	}
	return best
}

// fewest returns the best choice of as few groups as place what the free plan does.
func (s *search) fewest(ctx context.Context) (choice, error) {
	leftOf := func(plan *binpack.Plan) sets.Set[string] {
		return sets.New(lo.Map(plan.Unschedulable, func(u binpack.Unschedulable, _ int) string { return u.Pod })...)
	}
	if len(s.free.Packings) == 0 {
		return choice{plan: s.free}, nil
	}
	var best choice
	left := leftOf(s.free)
	for _, n := range s.needs(left) {
		own, req := lo.Keyify(lo.FlatMap(n.classes, func(c *class, _ int) []*corev1.Pod { return c.pods })), s.Request
		req.Groups = nil
		req.Pods = lo.Filter(req.Pods, func(pod *corev1.Pod, _ int) bool {
			return !cluster.Pending(pod) || lo.HasKey(own, pod) && !left.Has(cluster.Key(pod))
		})
		found := s.cheapest(ctx, n, req)
		best.candidates = lo.Union(best.candidates, found.candidates)
		if len(req.Pods) == len(s.Request.Pods) && len(s.Request.Groups) == 0 {
			best.plan = found.plan
		}
	}
	// What the estimates do not know of, such as a pod's affinity or a share, is settled by the free plan's own types.
	for _, packings := range append(groupsOf(s.free), nil) {
		if best.plan == nil && len(best.candidates) > 0 {
			best.plan, _ = s.try(ctx, best.candidates, s.Request, nil)
		}
		if best.plan != nil && len(best.plan.Unschedulable) <= len(left) && len(best.plan.Unmet()) <= len(s.free.Unmet()) {
			return s.settle(ctx, best), nil
		}
		if ctx.Err() != nil {
			return best, ctx.Err()
		}
		if len(packings) > 0 && s.helps(packings, best.plan, leftOf) {
			best = choice{candidates: lo.Union(best.candidates, []*candidate{s.candidateOf(packings[0])})}
		}
	}
	return s.settle(ctx, choice{plan: s.free}), nil
}

// helps reports whether a group of the free plan may mend what another plan, which may be nil, lacks.
func (s *search) helps(packings []binpack.Packing, plan *binpack.Plan, leftOf func(*binpack.Plan) sets.Set[string]) bool {
	return plan == nil || len(plan.Unmet()) > 0 || leftOf(plan).HasAny(podsOf(packings)...)
}

func podsOf(packings []binpack.Packing) []string {
	return lo.FlatMap(packings, func(p binpack.Packing, _ int) []string {
		return lo.FlatMap(p.Nodes, func(node binpack.Node, _ int) []string { return node.Pods })
	})
}

func (s *search) candidateOf(p binpack.Packing) *candidate {
	return s.byKey[[3]string{p.Pool, p.InstanceType, p.CapacityType}]
}

// settle keeps the candidates that the plan uses, and evens their nodes over the zones.
func (s *search) settle(ctx context.Context, c choice) choice {
	c.candidates = lo.Uniq(lo.Map(c.plan.Packings, func(p binpack.Packing, _ int) *candidate { return s.candidateOf(p) }))
	c.plan = s.even(ctx, c)
	return c
}

// grow returns the best choice of at most k groups that it finds, which may be the given one.
func (s *search) grow(ctx context.Context, from choice, k int) choice {
	bought := lo.Uniq(lo.Map(groupsOf(s.free), func(packings []binpack.Packing, _ int) *candidate { return s.candidateOf(packings[0]) }))
	options := lo.Without(lo.Uniq(lo.Interleave(bought, s.smaller(from), s.runnersUp)), from.candidates...)
	trials := [][]*candidate{lo.Slice(bought, 0, k)}
	for _, c := range lo.Slice(options, 0, additions) {
		trials = append(trials, append(slices.Clone(from.candidates), c))
	}
	best := from
	for _, candidates := range trials {
		if plan, _ := s.try(ctx, candidates, s.Request, best.plan); plan != nil && len(groupsOf(plan)) <= k && !s.sharesAName(plan) {
			if next := s.settle(ctx, choice{plan: plan}); isBetter(next.plan, best.plan) {
				best = next
			}
		}
	}
	return best
}

// smaller lists the types that cost a half, a quarter and an eighth of a chosen one, and are like it. They take what would leave its last node half empty.
func (s *search) smaller(from choice) (found []*candidate) {
	for _, times := range []float64{2, 4, 8} {
		for _, chosen := range from.candidates {
			isPart := func(c *candidate) bool {
				return c.pool == chosen.pool && c.capacityType == chosen.capacityType && math.Abs(c.price*times/chosen.price-1) < 0.01 &&
					strings.Split(c.instanceType, ".")[0] == strings.Split(chosen.instanceType, ".")[0]
			}
			found = append(found, lo.Filter(s.candidates, func(c *candidate, _ int) bool { return isPart(c) })...)
		}
	}
	return found
}

// isNamed reports whether some pod selects a pool by its name, which then only one group can have.
func (s *search) isNamed(pool string) bool {
	return slices.ContainsFunc(s.classes, func(c *class) bool {
		selected := lo.Assign(c.pods[0].Spec.NodeSelector)
		for _, term := range cluster.NodeTerms(&c.pods[0].Spec) {
			for _, e := range term.MatchExpressions {
				if slices.Contains(e.Values, pool) {
					selected[e.Key] = pool
				}
			}
		}
		return selected[constraints.LabelPool] == pool || nodelabel.Group(selected) == pool
	})
}

func (s *search) sharesAName(plan *binpack.Plan) bool {
	return slices.ContainsFunc(lo.FindDuplicates(lo.Map(groupsOf(plan), func(p []binpack.Packing, _ int) string { return p[0].Pool })), s.isNamed)
}
