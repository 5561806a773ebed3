// Command autoscaler starts a real control plane on loopback, a simulated cloud and the autoscaler, and runs until Ctrl-C.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/autoscaler"
	"github.com/nodepack/nodepack/integrations/autoscaler/simcloud"
	"github.com/nodepack/nodepack/integrations/controlplane"
)

type settings struct {
	replicas, stock, failEvery int
	unsteered                  bool
	boot                       time.Duration
}

func main() {
	var s settings
	flag.IntVar(&s.replicas, "replicas", 300, "size of the Deployment \"inflate\", of one-CPU pods")
	flag.BoolVar(&s.unsteered, "unsteered", false, "let kube-scheduler fill the nodes, instead of binding pods to their planned ones")
	flag.IntVar(&s.stock, "stock", 0, "instances that the cloud has of each offering (0 for no end)")
	flag.IntVar(&s.failEvery, "fail-every", 0, "fail every so-manyth launch (0 for none)")
	flag.DurationVar(&s.boot, "boot", 3*time.Second, "time that a node takes to become ready")
	flag.Parse()
	if flag.NArg() > 0 || min(s.replicas, s.stock, s.failEvery) < 0 || s.replicas > 150_000 || s.boot < 0 {
		fmt.Fprintln(os.Stderr, "autoscaler takes only flags, none of them negative, and at most 150000 replicas")
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, s, os.Stdout, slog.NewTextHandler(os.Stderr, nil))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "autoscaler:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings, out io.Writer, handler slog.Handler) (err error) {
	catalog := instancetype.Builtin()
	options := []binpack.Option{binpack.WithPools(constraints.DefaultAWSPool())}
	packer, err := binpack.New(catalog, options...)
	if err != nil {
		return err
	}

	fmt.Fprintln(out, "Starting etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback")
	plane, err := controlplane.Start(ctx, controlplane.Options{
		Scheduler: true, ControllerManager: true, ControllerManagerFlags: []string{simcloud.NoHeartbeats},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plane.Stop()) }()
	_, err = plane.Client.AppsV1().Deployments(metav1.NamespaceDefault).Create(ctx, simcloud.Inflate(int32(s.replicas)), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "In another terminal, try:\n  export KUBECONFIG=%s\n  kubectl scale deployment inflate --replicas 30\n  kubectl get nodes --watch\n", plane.Kubeconfig)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		machines := simcloud.Machines{Client: plane.Client, Boot: func() time.Duration { return s.boot }}
		return machines.Run(ctx)
	})
	group.Go(func() error {
		return autoscaler.Run(ctx, autoscaler.Config{
			Client:  plane.Client,
			Cloud:   &simcloud.Cloud{Client: plane.Client, Packer: packer, Stock: s.stock, FailEvery: s.failEvery},
			Catalog: catalog, Options: options, LogHandler: handler,
			Steered: !s.unsteered, Consolidate: true, ConsolidateEvery: 10 * time.Second,
		})
	})
	return group.Wait()
}
