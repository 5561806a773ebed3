package browser_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/integrations/browser"
	"github.com/nodepack/nodepack/internal/report"
)

var screenshots = flag.String("screenshots", "", "a `folder` for a picture of each test's last state")

// A tab shows one report. Its test fails if the page throws, logs an error, opens a dialog or loads anything.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, r *report.Report, width, height int64) *tab {
	t.Helper()
	var html bytes.Buffer
	require.NoError(t, r.WriteHTML(&html))
	path := filepath.Join(t.TempDir(), "plan.html")
	require.NoError(t, os.WriteFile(path, html.Bytes(), 0o600))

	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, stop, err := browser.Start(ctx)
	if errors.Is(err, browser.ErrNoChromium) {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Cleanup(stop)

	var lock sync.Mutex
	var faults []string
	err = chromedp.Listen(ctx, func(event any) {
		lock.Lock()
		defer lock.Unlock()
		switch event := event.(type) {
		case *runtime.EventExceptionThrown:
			faults = append(faults, fmt.Sprintf("%+v", event.ExceptionDetails.Exception))
		case *log.EventEntryAdded:
			if event.Entry.Level == log.EntryLevelError {
				faults = append(faults, event.Entry.Text)
			}
		case *page.EventJavascriptDialogOpening:
			faults = append(faults, "dialog: "+event.Message)
			cancel()
		case *network.EventRequestWillBeSent:
			if filepath.Base(event.Request.URL) != filepath.Base(path) {
				faults = append(faults, "request: "+event.Request.URL)
			}
		}
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		if *screenshots != "" {
			assert.NoError(t, browser.Screenshot(ctx, filepath.Join(*screenshots, t.Name()+".png")))
		}
		lock.Lock()
		defer lock.Unlock()
		assert.Empty(t, faults)
	})
	require.NoError(t, browser.Open(ctx, path, width, height))
	return &tab{t, ctx}
}

func (p *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	require.NoError(p.t, chromedp.Do(p.ctx, actions...))
}

func (p *tab) press(keys string) {
	p.t.Helper()
	for _, key := range keys {
		if key != '/' {
			p.do(chromedp.KeyEvent(string(key)))
			continue
		}
		// KeyEvent types the character even after the page has taken the key as a shortcut, which a keyboard does not.
		_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"})
		require.NoError(p.t, err)
	}
}

// eval returns the value of a JavaScript expression, once the page has drawn what is pending.
func eval[T any](p *tab, expression string) T {
	p.t.Helper()
	drawn := "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](drawn+".then(() => "+expression+")", chromedp.EvalAwaitPromise))
	require.NoError(p.t, err)
	return value
}

// await returns once a JavaScript condition holds.
func (p *tab) await(condition string) {
	p.t.Helper()
	eval[bool](p, "new Promise(done => setInterval(() => "+condition+" && done(true), 20))")
}

// each returns a property of the elements that selector picks.
func each[T any](p *tab, selector, property string) []T {
	p.t.Helper()
	return eval[[]T](p, "[...document.querySelectorAll(`"+selector+"`)].map(e => "+property+")")
}

func (p *tab) text(selector string) string {
	p.t.Helper()
	return eval[string](p, "document.querySelector(`"+selector+"`).innerText")
}
