package provision

import (
	"context"
	"slices"
	"time"
)

// A batch is the pending pods that wait to be packed together.
type batch struct {
	round *round
	pods  map[podID]bool
	grown time.Time
}

// gather decides when to pack: at the end of a batch, or as soon as a pod that was packed before needs a node.
func (c *controller) gather(ctx context.Context, v *view) {
	var arrivals []podID
	for name, pod := range v.pending {
		if c.places[name] == nil {
			arrivals = append(arrivals, idOf(pod))
		}
	}
	if c.batch == nil && len(arrivals) == 0 {
		c.retry(ctx)
		return
	}
	if c.batch == nil {
		c.batch = &batch{round: c.openRound(), pods: map[podID]bool{}}
		c.logBatching(ctx, c.batch.round, len(arrivals))
	}

	b := c.batch
	for _, id := range arrivals {
		if !b.pods[id] {
			b.pods[id], b.grown = true, time.Now()
		}
	}
	ended := c.reached(b.grown.Add(c.idleWindow)) || c.reached(b.round.started.Add(c.maxWindow))
	if !ended || !c.reached(c.launches.until) {
		return
	}
	c.logBatched(ctx, b.round, len(arrivals))
	c.admit(arrivals...)
	b.round.pack = c.countPlaces(needsNode) > 0
	c.batch = nil
}

func (c *controller) admit(pods ...podID) {
	for _, id := range pods {
		c.places[id.name] = &place{uid: id.uid, toBuy: true}
	}
}

func (c *controller) retry(ctx context.Context) {
	pods := c.countPlaces(needsNode)
	if pods == 0 || slices.ContainsFunc(c.rounds, func(r *round) bool { return r.pack }) || !c.reached(c.launches.until) {
		return
	}
	r := c.openRound()
	r.pack = true
	c.logRetrying(ctx, r, pods)
}
