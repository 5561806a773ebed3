package provision

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	// longestPass is the time in calls after which the loop looks again, and sees first to what is urgent.
	longestPass = 5 * time.Second
	// longestCall ends the context of a call, so that one that hangs does not stop the loop.
	longestCall = 2 * time.Minute
	// longestSilence is how long a wait may go untold, with a margin for a slow call. Under briefWait it is not worth a record.
	longestSilence, briefWait = 4 * time.Minute, time.Minute
	firstBackoff              = time.Second
	lastBackoff               = time.Minute
)

// A clock tells a machine the time, and keeps the earliest time at which any machine has more to do.
type clock struct {
	// now stands still, except across calls that take time.
	now, wake time.Time
	read      func() time.Time
	// inCalls is the time that calls have taken.
	inCalls time.Duration
}

func newClock(read func() time.Time) *clock {
	now := read()
	return &clock{now: now, wake: now.Add(idleInterval), read: read}
}

func (c *clock) catchUp() { c.now = c.read() }

func (c *clock) since(t time.Time) time.Duration { return c.now.Sub(t) }

func (c *clock) wakeBy(t time.Time) {
	if t.Before(c.wake) {
		c.wake = t
	}
}

// reached reports whether t has come, and otherwise sees to a look at that time.
func (c *clock) reached(t time.Time) bool {
	if c.now.Before(t) {
		c.wakeBy(t)
		return false
	}
	return true
}

// isPassOver reports whether this look's calls have had their time, and then sees to another look at once.
func (c *clock) isPassOver() bool {
	if c.inCalls < longestPass {
		return false
	}
	c.wakeBy(c.now)
	return true
}

// call makes one call to the cluster or the cloud, and counts its time against the pass.
func (c *clock) call(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, longestCall)
	defer cancel()
	began := c.read()
	err := call(ctx)
	c.catchUp()
	c.inCalls += c.since(began)
	return err
}

// callAll makes n calls side by side. The first is made on the caller's goroutine.
func (c *clock) callAll(ctx context.Context, n int, call func(ctx context.Context, i int) error) []error {
	errs := make([]error, n)
	errs[0] = c.call(ctx, func(ctx context.Context) error {
		var others sync.WaitGroup
		defer others.Wait()
		for i := 1; i < n; i++ {
			others.Go(func() { errs[i] = call(ctx, i) })
		}
		return call(ctx, 0)
	})
	return errs
}

// A backoff doubles with each failure in a row. The zero value has seen none.
type backoff struct {
	delay time.Duration
	until time.Time
}

func (b *backoff) lengthen(at *clock) { b.lengthenWithin(at, firstBackoff, lastBackoff) }

func (b *backoff) lengthenWithin(at *clock, first, last time.Duration) {
	at.catchUp()
	b.delay = max(min(2*b.delay, last), first)
	b.until = at.now.Add(b.delay)
	at.wakeBy(b.until)
}

// waited returns the time since the last failure.
func (b *backoff) waited(at *clock) time.Duration { return at.since(b.until) + b.delay }

// A timedHandler gives each record the loop's own time.
type timedHandler struct {
	slog.Handler
	now func() time.Time
}

func (h timedHandler) Handle(ctx context.Context, record slog.Record) error {
	record.Time = h.now()
	return h.Handler.Handle(ctx, record)
}

func (h timedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return timedHandler{h.Handler.WithAttrs(attrs), h.now}
}
