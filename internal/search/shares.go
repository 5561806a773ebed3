package search

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// A group is the nodes with equal values of a share's keys.
type group struct {
	share int
	// values are joined by a character that no label has.
	values string
}

// A tally sums millicores by group.
type tally struct {
	shares []model.Share
	groups map[group]int64
	total  int64
}

func newTally(shares []model.Share, nodes []*corev1.Node) *tally {
	t := &tally{shares: shares, groups: map[group]int64{}}
	for _, node := range nodes {
		t.add(node, 1)
	}
	return t
}

// add counts n such nodes. One that lacks a share's key is in none of its groups.
func (t *tally) add(node *corev1.Node, n int) {
	amount := milliCPU(node) * int64(n)
	t.total += amount
	for i, share := range t.shares {
		if values := lo.Map(share.Keys, func(key string, _ int) string { return labelOf(node, key) }); !slices.Contains(values, "") {
			t.groups[group{i, strings.Join(values, "\x00")}] += amount
		}
	}
}

func (t *tally) with(o *outcome, plan *model.Plan) *tally {
	next := &tally{shares: t.shares, groups: maps.Clone(t.groups), total: t.total}
	for _, packing := range plan.Packings {
		next.add(o.template("", packing.Spec, packing.InstanceType), len(packing.Nodes))
	}
	return next
}

// allowed is what a group may hold of a total.
func (t *tally) allowed(g group, total int64) int64 {
	return int64(Tidy(t.shares[g.share].Fraction * float64(total)))
}

// over returns the groups that hold more than their share of a total.
func (t *tally) over(total int64) []group {
	over := lo.Filter(lo.Keys(t.groups), func(g group, _ int) bool { return t.groups[g] > t.allowed(g, total) })
	slices.SortFunc(over, func(a, b group) int { return cmp.Or(a.share-b.share, strings.Compare(a.values, b.values)) })
	return over
}

// vast is more millicores than any cluster has. It keeps a tiny fraction from overflowing a total.
const vast = 1 << 50

// needed is the least total of which no group holds more than its share.
func (t *tally) needed() (total int64) {
	for g, amount := range t.groups {
		total = max(total, int64(min(math.Ceil(Tidy(float64(amount)/t.shares[g.share].Fraction)), vast)))
	}
	return total
}

// capOf returns what new nodes may add to a group in a cluster of the given total.
func (t *tally) capOf(g group, total int64) compile.Cap {
	labels := map[string]string{}
	for i, value := range strings.Split(g.values, "\x00") {
		labels[t.shares[g.share].Keys[i]] = value
	}
	return compile.Cap{Labels: labels, MilliCPU: max(0, t.allowed(g, total)-t.groups[g])}
}

const (
	// Surviving the loss of a zone costs least if the other zones can each hold an equal part of all pods. A zone may
	// have uneven times that part before caps are set, which then allow it evenness times.
	uneven, evenness = 1.03, 1.01
	// firstGrowth is the least part by which caps are raised when the pods do not fit under them. It doubles each time.
	firstGrowth, mostGrowths = 0.01, 11
	// mostShrinks is how often caps are lowered because the plan under them came out smaller than they assumed.
	mostShrinks = 2
	// A total that suffices is left as it is within one part in closeEnough of one that does not.
	closeEnough = 20
)

// shared returns a plan for the snapshot that keeps the shares as far as the pods allow, given one that heeds none.
// If the loss of a zone must be survived, it also keeps even the zones other than the lost one.
func (g *guard) shared(
	ctx context.Context, e Engine, snapshot cluster.Snapshot, o *outcome, lostZone string, first *model.Plan, suffices func(*model.Plan) bool,
) (*model.Plan, error) {
	c := capper{outcome: o, before: newTally(g.Shares, o.alive()), snapshot: snapshot, suffices: suffices}
	if zones := len(e.Catalog.Zones()) - 1; g.Survive == corev1.LabelTopologyZone && zones > 1 {
		nodes := lo.Reject(o.alive(), func(node *corev1.Node, _ int) bool { return lostZone != "" && labelOf(node, g.Survive) == lostZone })
		byZone := func(factor float64) []model.Share {
			return []model.Share{{Keys: []string{g.Survive}, Fraction: factor / float64(zones)}}
		}
		if t := newTally(byZone(uneven), nodes).with(o, first); len(t.over(t.total)) > 0 {
			c.before = newTally(slices.Concat(g.Shares, byZone(evenness)), nodes)
		}
	}
	after := c.before.with(o, first)
	if len(first.Packings) == 0 || len(after.over(after.total)) == 0 {
		return first, nil
	}
	// What one zone may not take would only overfill the next.
	evened := lo.Filter(after.over(0), func(group group, _ int) bool { return group.share == len(g.Shares) })
	c.total, c.capped = after.total, lo.Union(after.over(after.total), evened)
	plan, err := c.pack(ctx, e.Steered().At(solver.Fast))
	if plan != nil && (e.Effort != solver.Fast || e.Unsteered) {
		var better *model.Plan
		if better, err = c.pack(ctx, e); better != nil && (e.Unsteered || c.price(better) < c.price(plan)) {
			plan = better
		}
	}
	return cmp.Or(plan, first), err
}

// A capper packs under caps on groups. A share is a part of a total that is not known before the plan is,
// so it guesses the total and corrects it. It caps only the groups that some plan has overfilled.
type capper struct {
	*outcome
	before   *tally
	snapshot cluster.Snapshot
	suffices func(*model.Plan) bool
	total    int64
	capped   []group
	// grown is set once a total has been too small for the pods.
	grown bool
}

// pack returns a plan under the caps, or nil. The total of that plan may be too small for its largest groups.
func (c *capper) pack(ctx context.Context, e Engine) (best *model.Plan, err error) {
	var tooSmall int64
	for growths, shrinks := 0, 0; growths < mostGrowths; {
		plan, after, err := c.packOnce(ctx, e)
		if err != nil {
			return nil, err
		}
		if !c.suffices(plan) {
			if best != nil {
				break
			}
			tooSmall, c.total, c.grown = c.total, c.total+int64(math.Ceil(firstGrowth*float64(c.total<<growths))), true
			growths++
			continue
		}
		if tooSmall > 0 {
			return c.tighten(ctx, e, plan, tooSmall)
		}
		if best == nil || c.price(plan) < c.price(best) {
			best = plan
		}
		if shrinks++; after.needed() <= after.total || after.total >= c.total || shrinks > mostShrinks || c.grown {
			break
		}
		c.total = after.total
	}
	return best, nil
}

// packOnce packs under the caps of the present total, and caps each further group that this overfills.
func (c *capper) packOnce(ctx context.Context, e Engine) (*model.Plan, *tally, error) {
	for {
		e.Caps = lo.Map(c.capped, func(g group, _ int) compile.Cap { return c.before.capOf(g, c.total) })
		plan, err := e.packOnce(ctx, c.snapshot)
		if err != nil {
			return nil, nil, err
		}
		after := c.before.with(c.outcome, plan)
		fresh := lo.Without(after.over(min(c.total, after.total)), c.capped...)
		if len(fresh) == 0 {
			return plan, after, nil
		}
		c.capped = append(c.capped, fresh...)
	}
}

// tighten bisects for the least total that the pods fit under. Where a share cannot hold, the last growth is a long one,
// and leaves the caps too loose to even out the groups.
func (c *capper) tighten(ctx context.Context, e Engine, best *model.Plan, tooSmall int64) (*model.Plan, error) {
	enough := c.total
	for enough-tooSmall > max(1, tooSmall/closeEnough) {
		c.total = (tooSmall + enough) / 2
		plan, _, err := c.packOnce(ctx, e)
		switch {
		case err != nil:
			return nil, err
		case !c.suffices(plan):
			tooSmall = c.total
		case c.price(plan) < c.price(best):
			enough, best = c.total, plan
		default:
			enough = c.total
		}
	}
	c.total = enough
	return best, nil
}

// price guesses a plan's cost with the spare nodes that its shares would need.
func (c *capper) price(plan *model.Plan) float64 {
	after := c.before.with(c.outcome, plan)
	return plan.Cost * (1 + float64(max(0, after.needed()-after.total))/float64(max(1, after.total-c.before.total)))
}
