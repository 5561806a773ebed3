// Command provisioner runs the provisioning loop on a simulated cloud, with no cluster.
// It shows a good round, a failed one and the round that makes up for it, and then exits.
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

func main() {
	if err := run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(out io.Writer) error {
	catalog := instancetype.Builtin()
	options := []binpack.Option{binpack.WithPools(constraints.DefaultAWSPool()), binpack.WithMaxOptions(3)}
	packer, err := binpack.New(catalog, options...)
	if err != nil {
		return err
	}
	cloud := &cloud{packer: packer}
	closed := make(chan struct{}, 1)
	loop := &provision.Loop{
		Cluster: cloud, Catalog: catalog, Options: options, IdleWindow: 200 * time.Millisecond,
		LogHandler: roundWatcher{slog.NewTextHandler(out, nil), closed},
	}
	cloud.changed = loop.Notify

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		defer cancel()
		cloud.addPods(200, "1")
		<-closed

		cloud.setOutage(true)
		cloud.addPods(15, "4")
		<-closed

		cloud.setOutage(false)
		<-closed
	}()
	return loop.Run(ctx)
}

// A roundWatcher passes records on, and signals the end of each round.
type roundWatcher struct {
	slog.Handler
	closed chan<- struct{}
}

func (w roundWatcher) Handle(ctx context.Context, record slog.Record) error {
	err := w.Handler.Handle(ctx, record)
	record.Attrs(func(attr slog.Attr) bool {
		if attr.Equal(slog.String("event", "watching")) {
			w.closed <- struct{}{}
		}
		return true
	})
	return err
}
