package provision

import (
	"context"
	"fmt"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/binpack"
)

const (
	noticeDelay = 100 * time.Millisecond
	// busyInterval is the time between looks while a round is open, and idleInterval otherwise.
	busyInterval = 3 * time.Second
	idleInterval = 10 * time.Second
)

// A controller joins the loop's machines. One goroutine looks at the cluster, hands each machine the view and the time,
// and sleeps. Nothing waits inside a look, and slow calls end it, so rounds overlap and nothing urgent waits for more than one call.
type controller struct {
	*ledger
	planner  *planner
	batcher  *batcher
	launcher *launcher
	binder   *binder
	drainer  *drainer
	usage    *usage
	marker   *marker
	reporter *reporter
	reads    backoff
	// turn is the routine stage to go on with, after a look that slow calls have ended.
	turn int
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
		retirer:  &retirer{ledger: l, planner: c.planner, guard: g, inVain: map[binpack.StepReason]search{}, kept: map[string]binpack.KeptNode{}},
		searcher: &searcher{ledger: l, planner: c.planner, guard: g, usage: c.usage},
	}
	c.reporter = &reporter{ledger: l, launcher: c.launcher, drainer: c.drainer}
	return c
}

// urgent returns the stages that each look begins with: those that keep the books, and the work for deadlines.
func (c *controller) urgent() []stage {
	return []stage{c.launcher.resume, c.launcher.await, c.launcher.watchHealth, c.reporter.advance, c.planner.recheck, c.drainer.hurry, c.buyUrgent}
}

// routine returns the stages that take turns while calls are slow.
func (c *controller) routine() []stage {
	return []stage{
		c.drainer.advance,
		c.launcher.terminate, // before buying, since that frees limits
		c.batcher.advance,
		c.launcher.topUp,
		c.launcher.pack,
		c.launcher.launchAll,
		c.launcher.giveBack,
		c.binder.advance,
		c.binder.release,
		c.marker.advance,
	}
}

// buyUrgent launches the nodes that pods under a deadline wait for, ahead of all others.
func (c *controller) buyUrgent(ctx context.Context, v *view, at *clock) {
	if len(v.racing) == 0 {
		return
	}
	c.batcher.advance(ctx, v, at)
	c.launcher.pack(ctx, v, at)
	awaited := sets.New[string]()
	for _, pod := range v.racing {
		awaited.Insert(lo.FromPtr(c.places[pod]).node)
	}
	c.launcher.launch(ctx, v, at, func(next *lot) bool { return awaited.HasAny(next.names...) })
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
	run := func(advance stage) (goOn bool) {
		at.catchUp()
		advance(ctx, v, at)
		return ctx.Err() == nil && !v.outdated && !at.isPassOver()
	}
	if !lo.EveryBy(c.urgent(), run) {
		return
	}
	if c.turn > 0 {
		at.wakeBy(at.now) // for the stages that this look passes over
	}
	for _, advance := range c.routine()[c.turn:] {
		if c.turn++; !run(advance) {
			c.turn = lo.Ternary(v.outdated, 0, c.turn)
			return
		}
	}
	c.turn = 0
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
	bounded, cancel := context.WithTimeout(ctx, longestCall)
	defer cancel()
	state, err := c.loop.Cluster.State(bounded)
	at.catchUp()
	var v *view
	if err == nil {
		v, err = newView(c.launcher.identify(ctx, state, at), c.ledger, at.now)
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
