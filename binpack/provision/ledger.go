package provision

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"slices"
	"time"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A ledger is what the machines share: the settings, the log, and the work in hand.
type ledger struct {
	settings
	log journal

	// seed is new for each catalog, so that no digest outlives the catalog that it was for.
	seed      maphash.Seed
	lastRound int
	rounds    []*round
	places    places
	targets   roster
	steps     []*step
	names     nameBook
	supply    supply
	unseen    unseenChanges
	// evacuees gives the node of each pod that others are about to evict. The view has it both bound and pending.
	evacuees map[podID]string
	// stirredAt is when the scheduler was last given a node, or placed a pod that was packed.
	stirredAt time.Time
}

// settings are the Loop's fields, with the defaults filled in.
type settings struct {
	loop *Loop
	// catalog is the one that the packers were made for.
	catalog  *instancetype.Catalog
	prices   cluster.Prices
	now      func() time.Time
	parallel int

	idleWindow, maxWindow, timeout, unavailableFor, consolidateEvery time.Duration
}

// A round is one piece of work as the log tells it. It is open while it has a batch, a step, targets or pods to pack.
type round struct {
	id                       int
	started                  time.Time
	batching, pack, stepping bool
	// bound is when a pod was last bound for it.
	bound time.Time
}

func newLedger(loop *Loop) *ledger {
	return &ledger{
		settings: settings{loop: loop},
		places:   places{},
		targets:  roster{},
		names:    nameBook{},
		supply:   newSupply(),
		unseen:   newUnseenChanges(),
	}
}

func (l *ledger) openRound(at *clock) *round {
	l.lastRound++
	r := &round{id: l.lastRound, started: at.now}
	l.rounds = append(l.rounds, r)
	return r
}

func (l *ledger) closeRounds(ctx context.Context) {
	hasTargets := map[*round]bool{}
	for _, t := range l.targets {
		hasTargets[t.round] = true
	}
	l.rounds = slices.DeleteFunc(l.rounds, func(r *round) bool {
		if hasTargets[r] || r.batching || r.pack || r.stepping {
			return false
		}
		l.log.watching(ctx, r, len(l.targets.launched()))
		return true
	})
}

// fail logs the cause and lengthens the backoff.
func (l *ledger) fail(ctx context.Context, at *clock, r *round, b *backoff, err error, attrs ...slog.Attr) {
	b.lengthen(at)
	l.log.failed(ctx, r, err, b.delay, attrs...)
}

func (l *ledger) failOn(ctx context.Context, at *clock, t *target, err error) {
	if ctx.Err() == nil {
		l.fail(ctx, at, t.round, &t.calls, err, l.log.node(t.name))
	}
}

// setHold reports success.
func (l *ledger) setHold(ctx context.Context, at *clock, t *target, held bool) bool {
	if err := at.call(ctx, func(ctx context.Context) error { return l.hold(ctx, t.name, held) }); err != nil {
		l.failOn(ctx, at, t, fmt.Errorf("changing the taints of node %s: %w", t.name, err))
		return false
	}
	t.held, l.unseen.released[t.name] = held, !held
	return true
}

func (l *ledger) isEnding(node string) bool {
	t := l.targets[node]
	return l.unseen.terminated[node] || t != nil && t.phase == ending
}

// isOpen reports whether a node is up, and is not on its way out.
func (l *ledger) isOpen(v *view, node string) bool {
	return !v.isDown(node) && !v.leaving[node] && !l.isEnding(node)
}

func (s settings) hold(ctx context.Context, node string, held bool) error {
	if s.loop.Taint == nil {
		return errors.New("the loop no longer has Taint")
	}
	return s.loop.Taint(ctx, node, holdTaint, held)
}
