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
	"time"

	"github.com/nodepack/nodepack/integrations/beside"
	"github.com/nodepack/nodepack/integrations/beside/deploy"
	"github.com/nodepack/nodepack/integrations/beside/internal/sandbox"
)

const guide = `Karpenter runs the pool "default", and logs to %s/karpenter.log. In another terminal, in this folder, try:
  export KUBECONFIG=%s
  kubectl scale deployment inflate --replicas 300
  curl -s http://%s/metrics | grep ^nodepack
  kubectl patch nodepool default --type json --patch-file beside/deploy/opt-in.json
  kubectl scale deployment inflate --replicas 30
  kubectl get nodeclaims --watch
  kubectl patch nodepool default --type json --patch-file beside/deploy/opt-out.json
`

func main() {
	steer := flag.Bool("steer", false, "bind pods to their planned nodes")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *steer)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, steer bool) (err error) {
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
	config.SurveyEvery, config.ConsolidateEvery = 10*time.Second, 10*time.Second
	if config.Listener, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
		return err
	}
	fmt.Printf(guide, box.Dir, box.Kubeconfig, config.Listener.Addr())
	return beside.Run(ctx, config)
}
