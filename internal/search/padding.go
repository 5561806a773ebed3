package search

import (
	"context"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/units"
)

// This file buys empty nodes for the shares that the pods' own nodes do not keep.

const (
	// The CPUs that a cluster lacks are reserved in at least leastPieces pieces, of at most largestPiece millicores.
	leastPieces, largestPiece = 32, 500
	// A share is given up if it needs more than mostPadding times the cluster's CPUs, or more than mostPieces pieces.
	mostPadding, mostPieces = 1000, 200_000
)

// pad buys empty nodes in other groups until none holds more than its share, and reports whether it bought any.
// A share that cannot hold beside those before it is exempt, and the others are kept all the same.
func (g *guard) pad(ctx context.Context, c *candidate) (bool, error) {
	var kept []model.Share
	var padding []model.Packing
	for _, share := range g.Shares {
		nodes, holds, err := g.padding(ctx, c, append(kept, share))
		switch {
		case err != nil:
			return false, err
		case holds:
			kept, padding = append(kept, share), nodes
		default:
			c.exempt("", share.Guarantee(), whyNot(share, c))
		}
	}
	c.addSpare(padding...)
	return len(padding) > 0, nil
}

// padding returns the nodes that the shares need, if any.
func (g *guard) padding(ctx context.Context, c *candidate, shares []model.Share) (_ []model.Packing, holds bool, _ error) {
	before := newTally(shares, c.alive())
	if before.holds() {
		return nil, true, nil
	}
	capper := g.newCapper(shares, c.alive(), c.snapshot.Unavailable)
	capper.total = before.needed()
	capper.cap(before.over(before.total))
	most := before.total + min(mostPadding*before.total, mostPieces*largestPiece)
	// The smallest nodes of other groups may be too large for the least total.
	for growths := 0; growths < mostTotals && capper.total <= most && capper.hasGroupsEnough(); growths++ {
		plan, after, err := capper.pack(ctx, g.required(), c.reserving(cpus(capper.total-before.total)))
		if err != nil {
			return nil, false, err
		}
		if after.holds() {
			return plan.Packings, true, nil
		}
		capper.grow(0, growths)
	}
	return nil, false, nil
}

// hasGroupsEnough reports whether the groups on offer, each at its share, could make up the total.
func (c *capper) hasGroupsEnough() bool {
	for i, share := range c.before.shares {
		offered, elsewhere := c.offered(i)
		if c.complete[i] && units.Tidy(share.Fraction*float64(len(offered))*float64(c.total)) < float64(c.total-elsewhere) {
			return false
		}
	}
	return true
}

// cpus reserves so many millicores on any nodes.
func cpus(milliCPU int64) []model.Reservation {
	piece := lo.Clamp(milliCPU/leastPieces, 1, largestPiece)
	requests := corev1.ResourceList{corev1.ResourceCPU: units.Quantity(corev1.ResourceCPU, piece)}
	return []model.Reservation{{Requests: requests, Count: int((milliCPU + piece - 1) / piece)}}
}

// whyNot says why a share cannot hold.
func whyNot(share model.Share, c *candidate) string {
	t := newTally([]model.Share{share}, c.alive())
	over := t.over(t.total)
	if len(over) == 0 {
		return "too few nodes are on offer that would keep both this share and the others"
	}
	return fmt.Sprintf("the nodes with %s hold %.0f%% of the CPUs, and too few others are on offer",
		labels.Set(t.labels(over[0])), 100*float64(t.groups[over[0]])/float64(t.total))
}
