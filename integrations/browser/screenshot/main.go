// Screenshot takes the picture of a page that it reads from standard input. From the repository's root:
//
//	go run ./cmd/nodepack pack -f examples/shop -o html | go -C integrations run ./browser/screenshot ../docs/images/page.png
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/nodepack/nodepack/integrations/browser"
)

func main() {
	width, height := flag.Int64("width", 1360, "of the window"), flag.Int64("height", 630, "of the window")
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: screenshot [-width N] [-height N] PICTURE.png < PAGE.html")
		os.Exit(2)
	}
	if err := run(flag.Arg(0), *width, *height); err != nil {
		fmt.Fprintln(os.Stderr, "screenshot:", err)
		os.Exit(1)
	}
}

func run(picture string, width, height int64) error {
	html, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	if len(html) == 0 {
		return errors.New("standard input is empty")
	}
	dir, err := os.MkdirTemp("", "nodepack-page")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	page := filepath.Join(dir, "page.html")
	if err := os.WriteFile(page, html, 0o600); err != nil {
		return err
	}

	ctx, stop, err := browser.Start(context.Background())
	if err != nil {
		return err
	}
	defer stop()
	if err := browser.Open(ctx, page, width, height); err != nil {
		return err
	}
	return browser.Screenshot(ctx, picture)
}
