// Package autoscaler is a small, complete node autoscaler on client-go, meant to be copied.
// The decisions are [provision.Loop]'s; this package connects it to an API server and a [Cloud].
//
// It keeps no state of its own, so it can be killed at any moment. Run one copy at a time.
package autoscaler

import (
	"context"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/celmatcher"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/kubeact"
)

// A Cloud sells instances. This is the part to write for a real one.
type Cloud interface {
	// Launch is as in [provision.Cluster]. The nodes must register with the given taints,
	// and each instance must be stored with its pool, offering, pods and time, for Instances to return.
	Launch(ctx context.Context, packing binpack.Packing, taints []corev1.Taint) ([]*corev1.Node, error)
	// Instances lists the instances that Launch has made and that still exist.
	Instances(ctx context.Context) ([]binpack.Launch, error)
	// Terminate ends the node's instance, if it still exists.
	Terminate(ctx context.Context, node string) error
}

// A Config sets up [Run]. Client, Cloud and Catalog are required.
type Config struct {
	Client  kubernetes.Interface
	Cloud   Cloud
	Catalog *instancetype.Catalog
	Options []binpack.Option
	// Steered binds each pod to its planned node. Otherwise kube-scheduler fills the nodes.
	Steered bool
	// Consolidate removes and replaces nodes, and has scale-ins empty those that should go.
	Consolidate bool
	// MaxNodesPerStep and MinSaving are those of [binpack.Disruption].
	MaxNodesPerStep int
	MinSaving       float64
	// The rest are those of [provision.Loop].
	LogHandler                                       slog.Handler
	IdleWindow, MaxWindow, Timeout, ConsolidateEvery time.Duration
	EvictionCost, WaitCost                           float64
}

// Run scales the cluster until the context ends.
func Run(ctx context.Context, config Config) error {
	factory := informers.NewSharedInformerFactory(config.Client, 0)
	defer factory.Shutdown()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	c, hooks := &cluster{Config: config, informers: factory}, kubeact.Hooks{Client: config.Client}
	options := append([]binpack.Option{binpack.WithDeviceMatcher(celmatcher.New())}, config.Options...)
	loop := &provision.Loop{
		Cluster: c, Catalog: config.Catalog, Options: options, LogHandler: config.LogHandler,
		IdleWindow: config.IdleWindow, MaxWindow: config.MaxWindow, Timeout: config.Timeout, ConsolidateEvery: config.ConsolidateEvery,
		EvictionCost: config.EvictionCost, WaitCost: config.WaitCost,
		Taint: hooks.Taint, Disruption: c.disruption,
	}
	if config.Steered {
		loop.Bind = hooks.Bind
	}
	if config.Consolidate {
		loop.Evict, loop.Restart = hooks.Evict, hooks.Restart
		loop.SetDeletionCost, loop.Deadlines = hooks.SetDeletionCost, c.deadlines
	}

	if err := c.watch(ctx, loop.Notify); err != nil || ctx.Err() != nil {
		return err
	}
	return loop.Run(ctx)
}
