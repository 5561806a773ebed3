// Package browser opens nodepack's page in headless Chromium, to test it and to take its picture.
package browser

import (
	"context"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/chromedp/chromedp"
)

// ErrNoChromium means that there is no browser to start.
var ErrNoChromium = errors.New("no Chromium: put it on PATH, or name it in NODEPACK_CHROMIUM")

// Start starts a browser with one tab, which the returned context stands for. The function ends both.
func Start(ctx context.Context) (context.Context, context.CancelFunc, error) {
	program, err := find()
	if err != nil {
		return nil, nil, err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.StartTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"), // neither the page nor the browser needs a network
	)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	stop := func() {
		_ = chromedp.Cancel(ctx) // a graceful end lets the profile be removed
		closeTab()
		stopBrowser()
	}
	if err := chromedp.Do(ctx); err != nil {
		stop()
		return nil, nil, err
	}
	return ctx, stop, nil
}

func find() (string, error) {
	if program := os.Getenv("NODEPACK_CHROMIUM"); program != "" {
		return program, nil
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if program, err := exec.LookPath(name); err == nil {
			return program, nil
		}
	}
	return "", ErrNoChromium
}

// Open loads the file at path into a window of the given size.
func Open(ctx context.Context, path string, width, height int64) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	address := url.URL{Scheme: "file", Path: filepath.ToSlash(path)}
	return chromedp.Do(ctx, chromedp.EmulateViewport(width, height), chromedp.Navigate(address.String()))
}

// Screenshot saves what the window shows as a PNG file.
func Screenshot(ctx context.Context, path string) error {
	picture, err := chromedp.Run(ctx, chromedp.CaptureScreenshot())
	if err != nil {
		return err
	}
	return os.WriteFile(path, picture, 0o644)
}
