package consolidate

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// appraise packs the movable pods as if their nodes had never been bought, which tells what each should cost.
// It pins the nodes whose pods would have no place.
func (s *searcher) appraise(ctx context.Context) error {
	for again := true; ; again = false {
		t := s.newTrial(s.movable())
		// Steps change the request only through the nodes that stay in it.
		if len(t.nodes) == 0 || (s.appraisedAll && len(t.nodes) == len(s.nodes)) {
			return nil
		}
		s.appraisedAll = len(t.nodes) == len(s.nodes)
		plan, err := s.packAfresh(ctx, t.nodes, solver.Fast)
		if err != nil {
			return err
		}
		// A pod that only lost the contest for a limit or a domain may find a place when fewer pods move.
		left, err := s.withNoOtherNode(slices.DeleteFunc(plan.Left, func(u model.Exclusion) bool {
			return u.Cause == model.CauseLimits || u.Cause == model.CauseTopology
		}))
		if err != nil {
			return err
		}
		t.blockUnplaced(left)
		for h, why := range t.blocked {
			h.pin(why)
		}
		if len(t.blocked) == 0 || !again {
			s.share(t, plan)
			return nil
		}
	}
}

// withNoOtherNode takes pods that no new node would suit, and returns those of a node that the other running ones cannot take either.
func (s *searcher) withNoOtherNode(left []model.Exclusion) ([]model.Exclusion, error) {
	byHost := lo.GroupBy(left, func(u model.Exclusion) *host { return s.tenants[u.Pod].host })
	if delete(byHost, nil); len(byHost) == 0 {
		return nil, nil
	}
	req, engine := s.request(nil, true), s.Engine
	req.BuysNothing, engine.KeepPreferences, engine.SpreadOver = true, false, nil
	for _, u := range left {
		if pod := s.tenants[u.Pod]; pod.host != nil {
			req.Arrivals = append(req.Arrivals, model.Arrival{Name: pod.key, Like: pod.next})
		}
	}
	compiled, err := engine.Compile(req)
	if err != nil {
		return nil, err
	}
	var stuck []model.Exclusion
	drill := compiled.NewDrill(solver.Fast)
	for _, h := range s.nodes {
		names := lo.Map(byHost[h], func(u model.Exclusion, _ int) string { return u.Pod })
		recovery, err := drill.Recover(compile.Loss{Nodes: sets.New(h.node.Name), Pods: names, Quick: true}, func() bool { return false })
		if err != nil {
			return nil, err
		}
		if len(recovery.Left) > 0 {
			stuck = append(stuck, byHost[h]...)
		}
	}
	return stuck, nil
}

// packAfresh makes a tight plan for the pods of these nodes. With the pods that were left out, that is the very request
// that a new cluster was planned for.
func (s *searcher) packAfresh(ctx context.Context, nodes []*host, effort solver.Effort) (*model.Plan, error) {
	req := s.request(nodes, false)
	for _, pod := range s.unplaceable {
		req.Pods = append(req.Pods, pod.pod)
	}
	engine, err := s.engineUpTo(slices.Min(weightsOf(nodes)))
	if err != nil {
		return nil, err
	}
	return engine.Steered().Bare().At(effort).PackWhole(ctx, req)
}

// isAsGoodAsNew reports whether a cluster at rest costs no more than packing would make it. It is then left alone.
// Where pods keep their nodes, it is enough that this holds with those nodes or without them.
func (s *searcher) isAsGoodAsNew(ctx context.Context) (bool, error) {
	movable := s.movable()
	if len(s.steps) > 0 || len(movable) == 0 {
		return false, nil
	}
	if units.Money(priceOf(movable)-s.fresh) <= 0 {
		if good, err := s.costsNoMoreThanAfresh(ctx, movable, s.Engine.Effort); good || err != nil {
			return good, err
		}
	}
	all := lo.Filter(s.nodes, func(h *host, _ int) bool { return !h.frozen && len(h.tenants) > 0 })
	if len(all) <= len(movable) {
		return false, nil
	}
	if good, err := s.costsNoMoreThanAfresh(ctx, all, solver.Fast); !good {
		return false, err
	}
	return s.costsNoMoreThanAfresh(ctx, all, s.Engine.Effort)
}

func (s *searcher) costsNoMoreThanAfresh(ctx context.Context, nodes []*host, effort solver.Effort) (bool, error) {
	plan, err := s.packAfresh(ctx, nodes, effort)
	return err == nil && units.Money(priceOf(nodes)-plan.Cost) <= 0, err
}

// share divides the price of each packing of the fresh plan among its pods.
func (s *searcher) share(t *trial, plan *model.Plan) {
	s.fresh, s.conceded = plan.Cost, sets.New[concession]()
	for _, r := range plan.Relaxed {
		s.conceded.Insert(t.concessionOf(r))
	}
	// Pods that need no new node keep a share of what is paid today.
	divide(cmp.Or(plan.Cost, t.removed), tenantsOf(t.nodes), nil)
	for _, packing := range plan.Packings {
		pods := lo.Map(slices.Concat(packing.Nodes...), func(key string, _ int) *tenant { return t.pods[key] })
		divide(packing.Price*float64(len(packing.Nodes)), pods, packing.Allocatable)
	}
	for _, pod := range s.unplaceable {
		s.fresh, pod.value = s.fresh-pod.value, 0
	}
}
