package provision

import (
	"context"
	"log/slog"
	"time"
)

const (
	// longestPass bounds a run of bindings or evictions, so that the loop acts on a fresh view and sees to its other rounds.
	longestPass  = 5 * time.Second
	firstBackoff = time.Second
	lastBackoff  = time.Minute
)

// A clock tells a machine the time, and keeps the earliest time at which any machine has more to do.
type clock struct {
	// now stands still, except across calls that take time.
	now, wake time.Time
	read      func() time.Time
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

// isPassOver reports whether a run of calls has had its time, and then sees to another look at once.
func (c *clock) isPassOver(began time.Time) bool {
	if c.catchUp(); c.since(began) < longestPass {
		return false
	}
	c.wakeBy(c.now)
	return true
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
