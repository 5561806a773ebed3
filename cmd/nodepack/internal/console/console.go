// Package console owns a command's standard error: log records and, on a terminal, a line of progress.
package console

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

const (
	// quietFor keeps short work silent.
	quietFor   = time.Second
	redrawTime = 200 * time.Millisecond
	eraseLine  = "\r\x1b[K"
)

// A Console is a writer that keeps what is written clear of the progress line. It is safe for concurrent use.
type Console struct {
	mu       sync.Mutex
	out      io.Writer
	terminal bool
	drawn    bool
}

// New returns a console that shows progress only if out is a terminal.
func New(out io.Writer) *Console {
	c := &Console{out: out}
	if file, ok := out.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		info, err := file.Stat()
		c.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0
	}
	return c
}

// Write implements [io.Writer].
func (c *Console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.drawn {
		c.drawn = false
		fmt.Fprint(c.out, eraseLine)
	}
	return c.out.Write(p)
}

// Progress shows what is going on and for how long, until done is called.
func (c *Console) Progress(activity string) (done func()) {
	return c.ProgressOf(func() string { return activity })
}

// ProgressOf is Progress for an activity that can say how far it is.
func (c *Console) ProgressOf(activity func() string) (done func()) {
	if !c.terminal {
		return func() {}
	}
	start, stop := time.Now(), make(chan struct{})
	var drawer sync.WaitGroup
	drawer.Go(func() {
		for wait := quietFor; ; wait = redrawTime {
			select {
			case <-stop:
				_, _ = c.Write(nil)
				return
			case <-time.After(wait):
				c.draw(fmt.Sprintf("%4.1fs %s", time.Since(start).Seconds(), activity()))
			}
		}
	})
	return func() {
		close(stop)
		drawer.Wait()
	}
}

func (c *Console) draw(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drawn = true
	fmt.Fprint(c.out, eraseLine+line)
}
