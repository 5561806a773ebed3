package search

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// This file packs under the shares. A share is a part of a total that is not known before the plan is. So each group gets a cap
// from the total of the last plan, and the total grows by what did not fit.

const (
	// Surviving the loss of a zone costs least if all zones come out even. One may have so many times its part before caps are set,
	// and so many under them. The pods' own nodes may be further off, as spare nodes still even them out.
	unevenPods, evenPods   = 1.15, 1.03
	unevenSpare, evenSpare = 1.03, 1.01
	// mostTotals is how many totals are tried.
	mostTotals = 12
	// mostShrinks is how often caps are lowered because the plan under them came out smaller than they assumed.
	mostShrinks = 2
	// manyGroups is how many are capped before large nodes are ruled out. Until then, one may raise the total enough by itself.
	manyGroups = 8
)

// A capper packs under caps on groups. Each cap is a limit that slows the solver, so it sets only those that may bind.
type capper struct {
	running *candidate
	// before tallies the nodes that are there already.
	before *tally
	// onOffer has each share's groups, the cheapest first.
	onOffer [][]compile.OfferGroup
	// complete says for each share whether every node that can be bought is in one of those.
	complete []bool
	total    int64
	capped   []group
}

func (g *guard) newCapper(shares []model.Share, nodes []*corev1.Node, unavailable []model.Offering) *capper {
	c := &capper{running: g.running, before: newTally(slices.Clone(shares), nodes)}
	for _, share := range shares {
		groups, complete := g.engine.Catalog.OfferGroups(share.Keys, unavailable)
		c.onOffer, c.complete = append(c.onOffer, groups), append(c.complete, complete)
	}
	return c
}

// underShares returns a plan for the snapshot that keeps the shares as far as the pods allow, given one that heeds none
// and the nodes that count beside the new ones. If the loss of a zone must be survived, it also keeps the zones even.
func (g *guard) underShares(
	ctx context.Context, e Engine, snapshot cluster.Snapshot, nodes []*corev1.Node, first *model.Plan, suffices func(*model.Plan) bool,
) (*model.Plan, error) {
	shares := slices.Concat(g.Shares, g.evenZones(snapshot, nodes, first))
	if len(first.Packings) == 0 || newTally(shares, nodes).with(g.running, first).holds() {
		return first, nil
	}
	c := g.newCapper(shares, nodes, snapshot.Unavailable)
	c.ease()
	after := c.before.with(g.running, first)
	if after.holds() {
		return first, nil
	}
	c.total = after.total
	c.cap(after.over(after.total))
	best, err := c.fit(ctx, e.Steered().At(solver.Fast), snapshot, suffices)
	if best == nil || (e.Effort == solver.Fast && !e.Unsteered) {
		return cmp.Or(best, first), err
	}
	better, err := c.fit(ctx, e, snapshot, suffices)
	if better != nil && (e.Unsteered || c.price(better) < c.price(best)) {
		return better, err
	}
	return best, err
}

// evenZones returns a share that evens out the zones, if one must be survived and a plan leaves them uneven.
func (g *guard) evenZones(snapshot cluster.Snapshot, nodes []*corev1.Node, plan *model.Plan) []model.Share {
	zones, uneven, even := len(g.zones), unevenPods, evenPods
	if len(snapshot.Lost) > 0 {
		zones, uneven, even = zones-1, unevenSpare, evenSpare
	}
	if g.Survive != corev1.LabelTopologyZone || len(g.zones) < 3 {
		return nil
	}
	byZone := func(factor float64) []model.Share {
		return []model.Share{{Keys: []string{g.Survive}, Fraction: factor / float64(zones)}}
	}
	if newTally(byZone(uneven), nodes).with(g.running, plan).holds() {
		return nil
	}
	return byZone(even)
}

// ease raises each share that has too few groups to hold, to the one at which they are even.
func (c *capper) ease() {
	for i := range c.before.shares {
		offered, elsewhere := c.offered(i)
		if share := &c.before.shares[i]; c.complete[i] && elsewhere == 0 {
			share.Fraction = max(share.Fraction, 1/float64(max(1, len(offered))))
		}
	}
}

// offered returns the groups of a share that are on offer, and the millicores that are there already outside them.
func (c *capper) offered(share int) (groups []group, elsewhere int64) {
	groups = lo.Map(c.onOffer[share], func(g compile.OfferGroup, _ int) group { return group{share, strings.Join(g.Values, separator)} })
	return groups, c.before.total - lo.SumBy(groups, func(g group) int64 { return c.before.groups[g] })
}

// cap adds groups to the capped ones. What they may not take goes to the next cheapest, so as many of those are capped as were before.
func (c *capper) cap(overfilled []group) {
	ahead := max(1, len(c.capped))
	c.capped = append(c.capped, overfilled...)
	for _, share := range lo.Uniq(lo.Map(overfilled, func(g group, _ int) int { return g.share })) {
		offered, _ := c.offered(share)
		open := lo.Filter(offered, func(g group, i int) bool {
			return c.onOffer[share][i].Smallest <= c.before.allowed(g, c.total) && !slices.Contains(c.capped, g)
		})
		c.capped = append(c.capped, open[:min(len(open), ahead)]...)
	}
}

// caps returns what new nodes may add to each capped group.
// Once those are many, a node that is larger than a whole share is ruled out for all groups at once.
func (c *capper) caps() []compile.Cap {
	caps := lo.Map(c.capped, func(g group, _ int) compile.Cap {
		return compile.Cap{Labels: c.before.labels(g), MilliCPU: max(0, c.before.allowed(g, c.total)-c.before.groups[g])}
	})
	if len(c.capped) < manyGroups {
		return caps
	}
	for i, share := range c.before.shares {
		anyValues := lo.SliceToMap(share.Keys, func(key string) (string, string) { return key, "" })
		caps = append(caps, compile.Cap{Labels: anyValues, MilliCPU: c.before.allowed(group{share: i}, c.total), PerNode: true})
	}
	return caps
}

// pack packs under the caps of the present total, and caps each further group that this overfills.
func (c *capper) pack(ctx context.Context, e Engine, snapshot cluster.Snapshot) (*model.Plan, *tally, error) {
	for {
		e.Caps = c.caps()
		plan, err := e.packOnce(ctx, snapshot)
		if err != nil {
			return nil, nil, err
		}
		after := c.before.with(c.running, plan)
		overfilled := lo.Without(after.over(c.total), c.capped...)
		if len(overfilled) == 0 || after.holds() {
			return plan, after, nil
		}
		c.cap(overfilled)
	}
}

// fit returns a plan under the caps that suffices, or nil. The total of that plan may be too small for its largest groups.
func (c *capper) fit(ctx context.Context, e Engine, snapshot cluster.Snapshot, suffices func(*model.Plan) bool) (best *model.Plan, _ error) {
	growths, shrinks := 0, 0
	for range mostTotals {
		plan, after, err := c.pack(ctx, e, snapshot)
		if err != nil {
			return nil, err
		}
		if !suffices(plan) {
			if best != nil {
				break
			}
			c.grow(c.total-after.total, growths)
			growths++
			continue
		}
		if best == nil || c.price(plan) < c.price(best) {
			best = plan
		}
		if after.holds() || after.total >= c.total || growths > 0 || shrinks == mostShrinks {
			break
		}
		c.total = after.total
		shrinks++
	}
	return best, nil
}

// grow raises the total by the millicores that were not bought, and by at least a hundredth, which doubles with each earlier growth.
func (c *capper) grow(missing int64, earlier int) {
	c.total += max(missing, (c.total/100+1)<<earlier)
}

// price guesses a plan's cost with the spare nodes that its shares would need.
func (c *capper) price(plan *model.Plan) float64 {
	after := c.before.with(c.running, plan)
	return plan.Cost * (1 + float64(max(0, after.needed()-after.total))/float64(max(1, after.total-c.before.total)))
}
