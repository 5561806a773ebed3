// Compare runs Karpenter beside nodepack on the same batches and days, and prints the results as Markdown tables:
//
//	go -C integrations run ./compare
//	go -C integrations run ./compare -days web-300,tail-100 -policy Balanced
//
// Package workloads describes the names. Once any batch or day is chosen, the default ones do not run.
// Batches run one at a time, since they are timed, so the machine should be idle.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/nodepack/nodepack/integrations/compare/internal/peer"
)

func main() {
	peer.ServeChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := run(ctx, os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	// All input is read first, so that a mistake does not show only after minutes.
	batches, err := o.loadBatches()
	if err != nil {
		return err
	}
	days, err := o.loadDays()
	if err != nil {
		return err
	}
	progress := log.New(stderr, "", log.Ltime)
	writeSettings(stdout, o)
	if len(batches) > 0 {
		if err := packAll(ctx, batches, o.karpenter, progress); err != nil {
			return err
		}
		writeBatches(stdout, batches)
	}
	if len(days) > 0 {
		if err := playAll(ctx, days, o.parallel, progress); err != nil {
			return err
		}
		writeDays(stdout, days)
	}
	return nil
}
