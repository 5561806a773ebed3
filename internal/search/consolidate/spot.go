package consolidate

import (
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/policy"
	"github.com/nodepack/nodepack/internal/search"
)

func (h *host) isSpot() bool { return nodelabel.CapacityType(h.node.Labels) == instancetype.Spot }

// packOverMarkets packs a trial. A saving must crowd no spot market more than the cluster does now, or its nodes stay.
func (c *state) packOverMarkets(ctx context.Context, t *trial, engine search.Engine, req cluster.Snapshot) (*model.Plan, error) {
	if t.nodes[0].isNamed() {
		return engine.PackWhole(ctx, req)
	}
	req.Unavailable = slices.Concat(req.Unavailable, c.oftenInterrupted)
	for try := 0; ; try++ {
		plan, err := engine.PackWhole(ctx, req)
		buysSpot := err == nil && slices.ContainsFunc(plan.Packings, func(p model.Packing) bool { return p.CapacityType == instancetype.Spot })
		if !buysSpot || c.rules.AllowDowntime || plan.Cost >= t.removed {
			return plan, err
		}
		staying, after := c.marketsWithout(t.nodes), c.marketsWithout(t.nodes)
		for _, p := range plan.Packings {
			after.Add(c.Engine.Catalog.Type(p.InstanceType), p.Zone, p.CapacityType, len(p.Nodes))
		}
		// Fewer nodes are a larger share each, which is no reason to keep them.
		crowded := lo.Filter(after.Crowded(), func(m policy.Market, _ int) bool { return after.In(m) > staying.In(m) })
		if len(crowded) == 0 || after.Excess() <= c.marketsWithout(nil).Excess() {
			return plan, nil
		}
		if try == policy.MarketTries {
			for _, h := range t.nodes {
				t.block(h, objection{keptNoRoom, "too much of the cluster would then be in one spot market"})
			}
			return plan, nil
		}
		for _, m := range crowded {
			engine.Caps = append(slices.Clip(engine.Caps), compile.Cap{Labels: m.Labels(), MilliCPU: max(0, after.Most()-staying.In(m))})
		}
	}
}

func (c *state) marketsWithout(leaving []*host) *policy.Markets {
	markets := &policy.Markets{}
	for _, h := range lo.Without(c.nodes, leaving...) {
		o := cluster.OfferingOf(h.node.Labels)
		markets.Add(c.Engine.Catalog.Type(o.InstanceType), o.Zone, o.CapacityType, 1)
	}
	return markets
}

// leastOptions returns how many types a saving must still list for a launch that could list so many. Trading spot nodes one for one
// would otherwise end on the very cheapest type, which the cloud takes back first.
func (t *trial) leastOptions(packing *model.Packing, listed int) int {
	launches := lo.SumBy(t.plan.Packings, func(p model.Packing) int { return len(p.Nodes) })
	if packing.CapacityType != instancetype.Spot || launches < len(t.nodes) || !lo.EveryBy(t.nodes, (*host).isSpot) {
		return 1
	}
	return min(listed, policy.SpotOptions)
}
