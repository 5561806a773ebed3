package search

import (
	"context"
	"fmt"
	"math"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// This file buys empty nodes for the shares that the pods' own nodes do not keep.

const (
	// The CPUs that a cluster lacks are stood for by at least leastFillers pods, of at most largestFiller millicores.
	leastFillers, largestFiller = 32, 500
	// A share is given up if it needs more than mostPadding times the cluster's CPUs, or more than mostFillers pods.
	mostPadding, mostFillers = 1000, 200_000
)

// pad buys empty nodes in other groups until none holds more than its share, and reports whether it bought any.
// A share that cannot hold beside those before it is exempt, and the others are kept all the same.
func (g *guard) pad(ctx context.Context, o *outcome) (bool, error) {
	var kept []model.Share
	var plan *model.Plan
	for _, share := range g.Shares {
		nodes, holds, err := g.padding(ctx, o, append(kept, share))
		switch {
		case err != nil:
			return false, err
		case holds:
			kept, plan = append(kept, share), nodes
		default:
			o.exempt("", share.Guarantee(), whyNot(share, o))
		}
	}
	if plan != nil {
		o.addSpare(plan)
	}
	return plan != nil, nil
}

// padding returns the nodes that the shares need, if any.
func (g *guard) padding(ctx context.Context, o *outcome, shares []model.Share) (plan *model.Plan, holds bool, err error) {
	before := newTally(shares, o.alive())
	over := before.over(before.total)
	if len(over) == 0 {
		return nil, true, nil
	}
	c := capper{outcome: o, before: before, capped: over, total: before.needed()}
	most := before.total + min(mostPadding*before.total, mostFillers*largestFiller)
	// The smallest nodes of other groups may be too large for the least total.
	for growths := 0; growths < mostGrowths && c.total <= most; growths++ {
		c.snapshot = o.closedWith(fillersOf(c.total - before.total))
		if plan, holds, err = c.fill(ctx, g.drill()); err != nil || holds {
			return plan, holds, err
		}
		if len(plan.Left) > 0 && c.tooFewGroups() {
			break
		}
		c.total += int64(math.Ceil(firstGrowth * float64(c.total<<growths)))
	}
	return nil, false, nil
}

// whyNot says why a share cannot hold.
func whyNot(share model.Share, o *outcome) string {
	t := newTally([]model.Share{share}, o.alive())
	over := t.over(t.total)
	if len(over) == 0 {
		return "too few nodes are on offer that would keep both this share and the others"
	}
	return fmt.Sprintf("the nodes with %s hold %.0f%% of the CPUs, and too few others are on offer",
		labels.Set(t.capOf(over[0], 0).Labels), 100*float64(t.groups[over[0]])/float64(t.total))
}

// fill packs the fillers under the caps, and reports whether every share holds with those nodes.
func (c *capper) fill(ctx context.Context, e Engine) (*model.Plan, bool, error) {
	for {
		e.Caps = lo.Map(c.capped, func(g group, _ int) compile.Cap { return c.before.capOf(g, c.total) })
		plan, err := e.packOnce(ctx, c.snapshot)
		if err != nil {
			return nil, false, err
		}
		after := c.before.with(c.outcome, plan)
		fresh := lo.Without(after.over(c.total), c.capped...)
		if holds := after.needed() <= after.total; holds || len(fresh) == 0 {
			return plan, holds, nil
		}
		c.capped = append(c.capped, fresh...)
	}
}

// tooFewGroups reports whether the capped groups alone can make up no total that would do, however large.
func (c *capper) tooFewGroups() bool {
	needed := c.before.needed()
	room := lo.SumBy(c.capped, func(g group) int64 { return c.before.capOf(g, needed).MilliCPU })
	fractions := lo.SumBy(c.capped, func(g group) float64 { return c.before.shares[g.share].Fraction })
	return Tidy(fractions) < 1 && c.before.total+room < needed
}

func fillersOf(milliCPU int64) []*corev1.Pod {
	size := lo.Clamp(milliCPU/leastFillers, 1, largestFiller)
	spec := corev1.PodSpec{
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		Containers:  asking(corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(size, resource.DecimalSI)}),
	}
	return lo.Times(int((milliCPU+size-1)/size), func(i int) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("filler-", i)}, Spec: spec}
	})
}

func asking(requests corev1.ResourceList) []corev1.Container {
	return []corev1.Container{{Name: "filler", Resources: corev1.ResourceRequirements{Requests: requests}}}
}
