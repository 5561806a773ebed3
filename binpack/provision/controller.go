package provision

import (
	"context"
	"fmt"
	"time"

	"github.com/nodepack/nodepack/binpack"
)

const (
	noticeDelay  = 100 * time.Millisecond
	busyInterval = time.Second // between looks while a round is open
	idleInterval = 10 * time.Second
)

// A controller joins the loop's machines. One goroutine looks at the cluster, hands each machine the view and the time,
// and sleeps. Nothing waits inside a look, so rounds overlap.
type controller struct {
	*ledger
	planner  *planner
	batcher  *batcher
	launcher *launcher
	binder   *binder
	drainer  *drainer
	usage    *usage
	marker   *marker
	reads    backoff
}

// A stage does one machine's work that is due.
type stage func(context.Context, *view, *clock)

func newController(loop *Loop) *controller {
	l := newLedger(loop)
	c := &controller{ledger: l, planner: &planner{ledger: l}}
	g := &guard{ledger: l, rests: map[string]*backoff{}, unrestartable: map[podID]refusal{}}
	c.usage = &usage{ledger: l, stays: map[string]bool{}}
	c.marker = &marker{ledger: l, usage: c.usage, guard: g, taints: unseenMarks[nodeTaint, bool]{}, costs: unseenMarks[podID, int]{}}
	c.launcher = &launcher{ledger: l, planner: c.planner, guard: g, served: map[string]time.Time{}, forGroups: map[string]bool{}}
	c.batcher = &batcher{ledger: l, launches: &c.launcher.failures}
	c.binder = &binder{ledger: l, planner: c.planner}
	c.drainer = &drainer{
		ledger: l, planner: c.planner, launcher: c.launcher, guard: g,
		retirer:  &retirer{ledger: l, planner: c.planner, guard: g, inVain: map[binpack.StepReason]search{}},
		searcher: &searcher{ledger: l, planner: c.planner, guard: g, usage: c.usage},
	}
	return c
}

func (c *controller) stages() []stage {
	return []stage{
		c.launcher.resume,
		c.launcher.await,
		c.planner.recheck,
		c.drainer.advance,
		c.launcher.terminate, // before buying, since that frees limits
		c.batcher.advance,
		c.launcher.topUp,
		c.launcher.advance,
		c.launcher.giveBack,
		c.binder.advance,
		c.binder.release,
		c.marker.advance,
	}
}

// reconcile returns when to look again.
func (c *controller) reconcile(ctx context.Context) time.Time {
	at := newClock(c.now)
	c.look(ctx, at)
	return at.wake
}

// look does all that is due, and leaves in the clock when to look again.
func (c *controller) look(ctx context.Context, at *clock) {
	v := c.read(ctx, at)
	if v == nil {
		at.wake = c.reads.until
		return
	}
	c.usage.observe(v, at)
	c.drainer.observe(v, at)
	c.planner.observe(v, at)
	for _, advance := range c.stages() {
		at.catchUp()
		if advance(ctx, v, at); ctx.Err() != nil || v.outdated {
			return
		}
	}
	c.closeRounds(ctx)
	if len(c.rounds) > 0 {
		at.wakeBy(at.now.Add(busyInterval))
	}
}

// read returns nil while the cluster cannot be read.
func (c *controller) read(ctx context.Context, at *clock) *view {
	if at.now.Before(c.reads.until) {
		return nil
	}
	state, err := c.loop.Cluster.State(ctx)
	at.catchUp()
	var v *view
	if err == nil {
		v, err = newView(state, c.ledger, at.now)
	}
	if err != nil {
		if ctx.Err() == nil {
			c.fail(ctx, at, c.openRound(at), &c.reads, fmt.Errorf("reading the cluster: %w", err))
			c.closeRounds(ctx)
		}
		return nil
	}
	if c.reads.delay > 0 {
		c.log.readAgain(ctx, c.reads.waited(at))
		c.reads = backoff{}
	}
	return v
}
