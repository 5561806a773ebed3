// Package beside runs nodepack next to an unchanged Karpenter. It decides what to buy and what to remove,
// through NodeClaims, and Karpenter launches, registers and ends the machines.
//
// The decisions are [provision.Loop]'s, and this package is its Cluster. docs/karpenter.md is the manual.
package beside

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/celmatcher"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/constraints"
)

// A Config sets up [Run]. Kube and Namespace are required.
type Config struct {
	Kube *rest.Config
	// Namespace holds the lease by which replicas choose a leader.
	Namespace string
	// CatalogFile has the prices, and is read again when it changes. It may end in .gz. Empty means the built-in catalog.
	CatalogFile string
	// Active buys and removes nodes in the pools that have opted in. Otherwise nothing but the lease is written.
	Active bool
	// Steer binds each pod to its planned node, and sets pods' deletion costs. Otherwise kube-scheduler fills the nodes.
	Steer bool
	// Options are for each plan, such as guarantees. The pools come from the cluster.
	Options []binpack.Option
	// Listener, if set, serves /metrics, /healthz and /readyz. Run closes it.
	Listener   net.Listener
	LogHandler slog.Handler
	// ReloadEvery (default 10s) is how often the catalog, pools and node classes are looked at.
	ReloadEvery time.Duration
	// SurveyEvery (default 1m) is how often the cluster is compared with a fresh plan.
	SurveyEvery time.Duration
	// The rest are those of [provision.Loop].
	ConsolidateEvery       time.Duration
	EvictionCost, WaitCost float64
}

// A controller is what the parts of one replica share.
type controller struct {
	Config
	log     *slog.Logger
	metrics *metrics
	kube    kubernetes.Interface
	// live reads and writes Karpenter's kinds, past the cache.
	live  client.Client
	cache *objects

	events record.EventRecorder

	supply  atomic.Pointer[supply]
	listing atomic.Pointer[listing]
	// acting is set while this replica is the active leader.
	acting atomic.Bool
	// resupplied tells the loop of a new supply, and poolChanged the supplier of a reason to look early.
	resupplied, poolChanged signal
	// looked is when the loop last read the cluster, in Unix seconds. It is zero until the loop runs.
	looked atomic.Int64
}

// Run works until the context ends, and then returns nil. It returns an error if it cannot start or loses the lease.
func Run(ctx context.Context, config Config) error {
	c, err := newController(config)
	if err != nil {
		if config.Listener != nil {
			err = errors.Join(err, config.Listener.Close())
		}
		return err
	}
	group, running := errgroup.WithContext(ctx)
	if c.Listener != nil {
		group.Go(func() error { return c.serve(running) })
	}
	group.Go(func() error { return c.cache.Start(running) })
	group.Go(func() error {
		if err := c.cache.watchAll(running, c.poolChanged.send); err != nil {
			return err
		}
		supplier := &supplier{controller: c}
		if err := errors.Join(supplier.relist(running), supplier.reload(running, c.cache.pools.all())); err != nil {
			return err
		}
		group.Go(func() error { return every(running, c.ReloadEvery, c.poolChanged, supplier.keepUp) })
		return c.whileLeading(running, c.lead)
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func newController(config Config) (c *controller, err error) {
	switch {
	case config.Kube == nil || config.Namespace == "":
		return nil, errors.New("the configuration needs Kube and Namespace")
	case min(config.ReloadEvery, config.SurveyEvery, config.ConsolidateEvery) < 0:
		return nil, errors.New("ReloadEvery, SurveyEvery and ConsolidateEvery must not be negative")
	}
	config.ReloadEvery, config.SurveyEvery = cmp.Or(config.ReloadEvery, 10*time.Second), cmp.Or(config.SurveyEvery, time.Minute)
	config.LogHandler = cmp.Or(config.LogHandler, slog.DiscardHandler)
	c = &controller{
		Config: config, log: slog.New(config.LogHandler), metrics: newMetrics(), resupplied: newSignal(), poolChanged: newSignal(),
	}
	if c.kube, err = kubernetes.NewForConfig(config.Kube); err != nil {
		return nil, err
	}
	if c.live, err = client.New(config.Kube, client.Options{}); err != nil {
		return nil, err
	}
	c.listing.Store(&listing{})
	c.cache, err = newObjects(config.Kube)
	return c, err
}

func (c *controller) lead(ctx context.Context) error {
	c.log.LogAttrs(ctx, slog.LevelInfo, "Became the leader", slog.String("event", "leading"), slog.Bool("active", c.Active))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return every(ctx, c.SurveyEvery, nil, (&surveyor{controller: c, groups: groupReader{log: slog.New(slog.DiscardHandler)}}).survey)
	})
	if c.Active {
		broadcaster := record.NewBroadcaster(record.WithContext(ctx))
		broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: c.kube.CoreV1().Events("")})
		c.events = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "nodepack"})
		group.Go(func() error { return c.provision(ctx) })
	}
	return group.Wait()
}

// provision runs the loop, and hands it each new supply.
func (c *controller) provision(ctx context.Context) error {
	c.resupplied.clear()
	cluster, first := newCluster(ctx, c), c.supply.Load()
	loop := &provision.Loop{
		Cluster: cluster, Catalog: first.catalog, Options: c.options(first.ours),
		LogHandler: c.LogHandler, ConsolidateEvery: c.ConsolidateEvery, EvictionCost: c.EvictionCost, WaitCost: c.WaitCost,
		Taint: cluster.hooks.Taint, Evict: cluster.evict, Restart: cluster.restart,
		Disruption: cluster.disruption, Deadlines: cluster.deadlines, OnPlan: cluster.onPlan, OnStep: cluster.onStep,
	}
	if c.Steer {
		loop.Bind, loop.SetDeletionCost = cluster.hooks.Bind, cluster.hooks.SetDeletionCost
	}
	if err := c.cache.onChange(loop.Notify, cluster.launches.observe); err != nil {
		return err
	}
	c.acting.Store(true)
	defer c.acting.Store(false)
	c.poolChanged.send()

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return loop.Run(running) })
	group.Go(func() error {
		for c.resupplied.wait(running); running.Err() == nil; c.resupplied.wait(running) {
			next := c.supply.Load()
			if err := loop.Update(next.catalog, c.options(next.ours)...); err != nil {
				return err
			}
		}
		return nil
	})
	h := &herald{controller: c, told: map[notice]time.Time{}}
	group.Go(func() error {
		return every(running, c.ReloadEvery, nil, func(ctx context.Context) {
			waits := loop.Status().Waits
			h.tell(waits, c.supply.Load(), time.Now())
			cluster.boundDrifts(ctx, waits)
		})
	})
	if err := group.Wait(); errors.Is(context.Cause(ctx), errLostLease) { // the taints may be the next leader's by now
		return nil
	} else if err != nil {
		return fmt.Errorf("starting the loop: %w", err)
	}
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopWithin)
	defer cancel()
	if err := c.liftTaints(stopping); err != nil {
		c.log.LogAttrs(ctx, slog.LevelWarn, "Could not lift all taints", slog.String("event", "taintsLeft"), slog.String("error", err.Error()))
	}
	return nil
}

// stopWithin is less than a pod's default grace period.
const stopWithin = 20 * time.Second

func (c *controller) options(pools []constraints.Pool) []binpack.Option {
	options := append([]binpack.Option{binpack.WithPools(pools...), binpack.WithDeviceMatcher(celmatcher.New())}, c.Options...)
	if !c.Steer {
		options = append(options, binpack.WithUnsteered())
	}
	return options
}

// A signal remembers that it was sent, but not how often.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) clear() {
	select {
	case <-s:
	default:
	}
}

func (s signal) wait(ctx context.Context) {
	select {
	case <-s:
	case <-ctx.Done():
	}
}

// every does the work until the context ends, resting between for the interval or until the signal.
func every(ctx context.Context, interval time.Duration, early signal, work func(context.Context)) error {
	for ctx.Err() == nil {
		work(ctx)
		resting, stop := context.WithTimeout(ctx, interval)
		early.wait(resting)
		stop()
	}
	return nil
}
