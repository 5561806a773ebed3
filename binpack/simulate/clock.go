package simulate

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"time"
)

// A clock is the cluster's time, and what is to happen.
type clock struct {
	now    time.Time
	timers timers
	set    int
	// following is set while the time is the real one. woken then tells of a new timer.
	following bool
	woken     chan struct{}
}

type timer struct {
	at time.Time
	// order breaks ties: the timer that was set first fires first.
	order int
	fire  func()
}

// timers is a heap.
type timers []timer

func (t timers) Len() int { return len(t) }
func (t timers) Less(i, j int) bool {
	return cmp.Or(t[i].at.Compare(t[j].at), t[i].order-t[j].order) < 0
}
func (t timers) Swap(i, j int) { t[i], t[j] = t[j], t[i] }
func (t *timers) Push(x any)   { *t = append(*t, x.(timer)) }

func (t *timers) Pop() any {
	last := (*t)[len(*t)-1]
	*t = (*t)[:len(*t)-1]
	return last
}

func (c *clock) at(at time.Time, fire func()) {
	c.set++
	heap.Push(&c.timers, timer{at, c.set, fire})
	select {
	case c.woken <- struct{}{}:
	default:
	}
}

func (c *clock) after(d time.Duration, fire func()) { c.at(c.now.Add(d), fire) }

// Now returns the cluster's time.
func (c *Cluster) Now() time.Time {
	defer c.lock()()
	return c.now
}

// lock returns the function that unlocks.
func (c *Cluster) lock() func() {
	c.mu.Lock()
	if c.following {
		c.advance(time.Now())
	}
	return c.mu.Unlock
}

// tick fires the next timer if it is due by then, and otherwise moves on to that time. It reports whether one fired.
func (c *Cluster) tick(until time.Time) bool {
	if len(c.timers) == 0 || c.timers[0].at.After(until) {
		c.moveTo(until)
		return false
	}
	next := heap.Pop(&c.timers).(timer)
	c.moveTo(next.at)
	next.fire()
	return true
}

func (c *Cluster) advance(until time.Time) {
	for fired := true; fired; {
		fired = c.tick(until)
	}
}

func (c *Cluster) moveTo(t time.Time) {
	if t.After(c.now) {
		c.measure(t)
		c.now = t
	}
}

// wait lets a call take its time, while the cluster goes on. It needs the lock.
func (c *Cluster) wait(ctx context.Context, d time.Duration) error {
	if !c.following || d == 0 {
		c.advance(c.now.Add(d))
		return ctx.Err()
	}
	c.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	c.lock()
	return ctx.Err()
}

// An Autoscaler acts on a [Cluster] through its methods, and tells the time by [Cluster.Now].
type Autoscaler interface {
	// Reconcile does all that is due, and returns when to call it again. It is called sooner if the cluster changes.
	Reconcile(ctx context.Context) (next time.Time, err error)
}

const (
	// noticeDelay is how soon an autoscaler acts on a change that its cache shows.
	noticeDelay = 100 * time.Millisecond
	// leastPause keeps time passing under an autoscaler that always has more to do.
	leastPause = time.Millisecond
)

// Play runs the rest of the day under the autoscaler, and returns the report.
func (c *Cluster) Play(ctx context.Context, autoscaler Autoscaler) (*Report, error) {
	if c.config.Day.Until == 0 {
		return nil, errors.New("until: is not set, so the day has no end")
	}
	if err := c.Run(ctx, autoscaler, c.timeOf(c.config.Day.Until).Sub(c.Now())); err != nil {
		return nil, err
	}
	return c.Report(ctx)
}

// Run lets that much virtual time pass under the autoscaler, which may be nil. A slow call at the end can make it more.
// It stops at the autoscaler's first error, or the context's.
func (c *Cluster) Run(ctx context.Context, autoscaler Autoscaler, d time.Duration) error {
	end := c.Now().Add(d)
	for c.Now().Before(end) {
		next := end
		if autoscaler != nil {
			var err error
			if next, err = autoscaler.Reconcile(ctx); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		c.sleep(next, end)
	}
	return nil
}

// sleep moves on to the autoscaler's next turn.
func (c *Cluster) sleep(next, end time.Time) {
	defer c.lock()()
	earlier := func(a, b time.Time) time.Time { return a.Add(min(0, b.Sub(a))) }
	next = earlier(end, c.now.Add(max(next.Sub(c.now), leastPause)))
	for fired := true; fired && !c.unseen; {
		fired = c.tick(next)
	}
	c.advance(earlier(next, c.now.Add(noticeDelay)))
	c.unseen = false
}

// Follow keeps the cluster at the real time until the context ends, for an autoscaler that has goroutines and timers of its own.
// It calls notify, which may be nil, whenever the autoscaler's cache has changed.
// Outside a synctest bubble, set [Config.Start] to the present.
func (c *Cluster) Follow(ctx context.Context, notify func()) {
	c.mu.Lock()
	c.following = true
	c.mu.Unlock()
	for ctx.Err() == nil {
		unlock := c.lock()
		unseen, pause := c.unseen, time.Hour
		if len(c.timers) > 0 {
			pause = c.timers[0].at.Sub(c.now)
		}
		c.unseen = false
		unlock()
		if unseen && notify != nil {
			notify()
		}
		select {
		case <-ctx.Done():
		case <-c.woken:
		case <-time.After(pause):
		}
	}
	defer c.lock()()
	c.following = false
}
