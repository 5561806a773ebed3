package provision

import (
	"context"
	"slices"
	"time"
)

// A batcher gathers pending pods, so that they are packed together.
type batcher struct {
	*ledger
	// launches is the launcher's backoff, which a new batch does not cut short.
	launches *backoff
	batch    *batch
}

// A batch is the pending pods that wait to be packed together.
type batch struct {
	round *round
	pods  map[podID]bool
	grown time.Time
}

// advance decides when to pack: at the end of a batch, or as soon as a pod that was packed before needs a node.
func (b *batcher) advance(ctx context.Context, v *view, at *clock) {
	var arrivals []podID
	for name, pod := range v.pending {
		if b.places[name] == nil {
			arrivals = append(arrivals, idOf(pod))
		}
	}
	if b.batch == nil && len(arrivals) == 0 {
		b.retry(ctx, at)
		return
	}
	if b.batch == nil {
		b.batch = &batch{round: b.openRound(at), pods: map[podID]bool{}}
		b.batch.round.batching = true
		b.log.batching(ctx, b.batch.round, len(arrivals), b.launches.until.Sub(at.now))
	}

	for _, id := range arrivals {
		if !b.batch.pods[id] {
			b.batch.pods[id], b.batch.grown = true, at.now
		}
	}
	ended := at.reached(b.batch.grown.Add(b.idleWindow)) || at.reached(b.batch.round.started.Add(b.maxWindow))
	if !ended || !at.reached(b.launches.until) {
		return
	}
	b.log.batched(ctx, b.batch.round, len(arrivals))
	b.places.admit(arrivals...)
	b.batch.round.pack = b.places.count(needsNode) > 0
	b.batch.round.batching, b.batch = false, nil
}

func (b *batcher) retry(ctx context.Context, at *clock) {
	pods := b.places.count(needsNode)
	if pods == 0 || slices.ContainsFunc(b.rounds, func(r *round) bool { return r.pack }) || !at.reached(b.launches.until) {
		return
	}
	r := b.openRound(at)
	r.pack = true
	b.log.retrying(ctx, at, r, pods, b.launches)
}
