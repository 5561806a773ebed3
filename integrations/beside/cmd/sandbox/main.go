// Command sandbox runs a real control plane, Karpenter with its kwok provider, and the controller, on loopback until Ctrl-C.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/nodepack/nodepack/integrations/beside"
	"github.com/nodepack/nodepack/integrations/beside/deploy"
	"github.com/nodepack/nodepack/integrations/beside/internal/sandbox"
)

const guide = `Karpenter runs the pool "default", and logs to %s/karpenter.log. In another terminal, try:
  export KUBECONFIG=%s
  kubectl scale deployment inflate --replicas 300
  curl -s http://%s/metrics | grep ^nodepack
  kubectl annotate nodepool default nodepack/managed=true
  kubectl scale deployment inflate --replicas 30
  kubectl get nodeclaims --watch
  kubectl annotate nodepool default nodepack/managed-
`

func main() {
	steer := flag.Bool("steer", false, "bind pods to their planned nodes")
	alone := flag.Bool("no-controller", false, "run no controller, so that you can start your own")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *steer, *alone)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, steer, alone bool) (err error) {
	fmt.Println("Starting a control plane and Karpenter on loopback")
	box, err := sandbox.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.Stop()) }()
	if err := errors.Join(box.Apply(ctx, deploy.Active), box.Apply(ctx, deploy.Steer)); err != nil {
		return err
	}
	config := box.Controller()
	config.Active, config.Steer, config.LogHandler = true, steer, slog.NewTextHandler(os.Stderr, nil)
	if alone {
		fmt.Printf("Run a controller with --kubeconfig %s --namespace nodepack --catalog %s\n", box.Kubeconfig, box.CatalogFile)
		<-ctx.Done()
		return nil
	}
	if config.Listener, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
		return err
	}
	fmt.Printf(guide, box.Dir, box.Kubeconfig, config.Listener.Addr())
	return beside.Run(ctx, config)
}
