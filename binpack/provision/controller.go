package provision

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/nodepack/nodepack/binpack"
)

const (
	noticeDelay  = 100 * time.Millisecond
	busyInterval = time.Second // between looks while a round is open
	idleInterval = 10 * time.Second
	// longestPass bounds a run of bindings or evictions, so that the loop acts on a fresh view and sees to its other rounds.
	longestPass   = 5 * time.Second
	launchTimeout = 2 * time.Minute
	firstBackoff  = time.Second
	lastBackoff   = time.Minute
	// schedulerPatience is kube-scheduler's longest backoff: after it, a pod that is still pending has been tried.
	schedulerPatience = 10 * time.Second
)

// A controller is the loop's memory. One goroutine looks at the cluster, does what is due and sleeps;
// nothing waits inside a look, so rounds overlap.
type controller struct {
	loop   *Loop
	logger *slog.Logger
	// packer makes the plans that are bought. silent checks them, and looks for work, without filling the log.
	packer, silent *binpack.Packer

	idleWindow, maxWindow, timeout, unavailableFor, consolidateEvery time.Duration

	lastRound int
	rounds    []*round
	batch     *batch
	step      *step
	places    map[string]*place  // by pod
	targets   map[string]*target // by node
	outages   map[binpack.OfferingKey]time.Time
	unseen    unseenChanges

	wake      time.Time
	launches  backoff
	reads     backoff
	checks    backoff
	binds     backoff
	packedAt  time.Time
	stirredAt time.Time // when the scheduler was last given a node, or placed a pod that was packed
	// consolidateAt is zero until the first look.
	consolidateAt time.Time
	census        census
}

// A round is one piece of work as the log tells it. It is open while it has a batch, a step, targets or pods to pack.
type round struct {
	id      int
	started time.Time
	pack    bool
	// bound is when a pod was last bound for it.
	bound time.Time
}

func newController(loop *Loop) *controller {
	return &controller{
		loop:    loop,
		places:  map[string]*place{},
		targets: map[string]*target{},
		outages: map[binpack.OfferingKey]time.Time{},
		unseen:  newUnseenChanges(),
	}
}

func (c *controller) look(ctx context.Context) {
	c.wake = time.Now().Add(idleInterval)
	if !c.reads.isOver() {
		c.wake = c.reads.until
		return
	}
	v, err := c.observe(ctx)
	if err != nil {
		if ctx.Err() == nil {
			c.fail(ctx, c.openRound(), &c.reads, fmt.Errorf("reading the cluster: %w", err))
			c.closeRounds(ctx)
			c.wake = c.reads.until
		}
		return
	}
	if c.reads.delay > 0 {
		c.logReadAgain(ctx)
		c.reads = backoff{}
	}

	for _, stage := range []func(context.Context, *view){
		c.resume, c.awaitNodes, c.recheck, c.consolidate, c.gather, c.provision, c.steer, c.release, c.terminate,
	} {
		if stage(ctx, v); ctx.Err() != nil || v.outdated {
			return
		}
	}
	c.closeRounds(ctx)
	if len(c.rounds) > 0 {
		c.wakeBy(time.Now().Add(busyInterval))
	}
}

func (c *controller) wakeBy(t time.Time) {
	if t.Before(c.wake) {
		c.wake = t
	}
}

// reached reports whether t has come, and otherwise sees to a look at that time.
func (c *controller) reached(t time.Time) bool {
	if time.Now().Before(t) {
		c.wakeBy(t)
		return false
	}
	return true
}

// isPassOver reports whether a run of calls has had its time, and then sees to another look at once.
func (c *controller) isPassOver(began time.Time) bool {
	if time.Since(began) < longestPass {
		return false
	}
	c.wakeBy(time.Now())
	return true
}

func (c *controller) openRound() *round {
	c.lastRound++
	r := &round{id: c.lastRound, started: time.Now()}
	c.rounds = append(c.rounds, r)
	return r
}

func (c *controller) closeRounds(ctx context.Context) {
	busy := map[*round]bool{}
	for _, t := range c.targets {
		busy[t.round] = true
	}
	if c.batch != nil {
		busy[c.batch.round] = true
	}
	if c.step != nil {
		busy[c.step.round] = true
	}
	c.rounds = slices.DeleteFunc(c.rounds, func(r *round) bool {
		if busy[r] || r.pack {
			return false
		}
		c.logWatching(ctx, r)
		return true
	})
}

// fail logs the cause and lengthens the backoff.
func (c *controller) fail(ctx context.Context, r *round, b *backoff, err error) {
	b.lengthen()
	c.wakeBy(b.until)
	c.logFailed(ctx, r, err, b.delay)
}

// A backoff doubles with each failure in a row. The zero value has seen none.
type backoff struct {
	delay time.Duration
	until time.Time
}

func (b *backoff) lengthen() {
	b.delay = min(max(2*b.delay, firstBackoff), lastBackoff)
	b.until = time.Now().Add(b.delay)
}

func (b *backoff) isOver() bool { return !time.Now().Before(b.until) }

// waited returns the time since the last failure.
func (b *backoff) waited() time.Duration { return time.Since(b.until) + b.delay }
