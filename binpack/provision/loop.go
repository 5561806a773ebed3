package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
)

// HoldTaint is the key of the NoSchedule taint that keeps kube-scheduler off a node
// while the loop binds pods to it or drains it.
const HoldTaint = "nodepack/held"

// A Cluster is the loop's way to a cluster and its cloud. The loop makes one call at a time, unless [Loop.Parallel] allows more.
// The context of a call ends after two minutes.
type Cluster interface {
	// State returns the cluster as informers hold it. It may lag behind the loop's own changes,
	// and is called up to ten times a second.
	//
	// Its Launching lists the instances that Launch has made and that still exist, each with the pods
	// that it was bought for. The loop takes up those that are not in service yet, which is how it resumes
	// after a restart and finds an instance whose launch seemed to fail. At those two times it must be current.
	// An instance belongs to the pool that is listed, whatever its Node's labels say.
	// A booting instance that drops out of the list has vanished, and its pods are packed again.
	State(ctx context.Context) (binpack.Request, error)

	// Launch asks for one instance for each of packing.Nodes, and returns without waiting for them to boot.
	// It describes those that it got, in that order and also beside an error, by the Node that each will register:
	// its name, its provider ID and, if it took one of packing.Options, its instance type label.
	// If the cloud has too few, the error wraps [ErrNoCapacity], or a [CapacityError] to say more.
	// If the Node's name is not known yet, give any other that is the instance's own, and the provider ID here or in State.
	// The context outlasts that of [Loop.Run].
	Launch(ctx context.Context, packing binpack.Packing) ([]*corev1.Node, error)

	// Terminate ends the node's instance and deletes its Node. It is no error if they are gone already.
	// It gets the name that Launch or State gave the instance. Hooks get the Node's.
	Terminate(ctx context.Context, node string) error
}

// A Loop keeps a cluster supplied with nodes. Cluster and Catalog are required.
// Its fields must not change while it runs, except through [Loop.Update].
type Loop struct {
	Cluster Cluster
	// Catalog and Options are those of [binpack.New]. Without Bind, the loop adds [binpack.WithUnsteered].
	// It gives an offering that is free a tiny price by its size, so that smaller is cheaper.
	Catalog *instancetype.Catalog
	Options []binpack.Option
	// LogHandler gets the loop's records and the packer's, in place of any handler in Options.
	LogHandler slog.Handler

	// A batch ends when no pod has joined it for IdleWindow (default 1s), or after MaxWindow (default 10s).
	// Larger batches pack more cheaply.
	IdleWindow, MaxWindow time.Duration
	// Timeout (default 10m) is how long a node may take to become ready, and a wave of pods to move.
	Timeout time.Duration
	// UnavailableFor (default 3m) is how long an offering is left out after [ErrNoCapacity].
	UnavailableFor time.Duration
	// ConsolidateEvery (default 30s) is how often the loop looks for nodes to remove or replace.
	ConsolidateEvery time.Duration

	// Parallel (default 1) is how many calls of Launch, or of Terminate, the loop may make at once.
	Parallel int

	// Taint adds or removes a taint of effect NoSchedule or PreferNoSchedule. It is no error if the node is gone.
	// Bind and Evict need it, for [HoldTaint]. With Evict, the loop also marks the nodes that it wants gone, so that new pods go elsewhere and those nodes empty by themselves.
	Taint func(ctx context.Context, node string, taint corev1.Taint, on bool) error
	// SetDeletionCost sets a pod's [corev1.PodDeletionCost] annotation.
	// If set, the loop has a scale-in take the pods of the nodes that it wants gone.
	SetDeletionCost func(ctx context.Context, pod *corev1.Pod, cost int32) error
	// Bind, if set, makes the loop bind each pod to its planned node. Nodes should then register with [HoldTaint].
	// Pods with unbound claims, devices to be allocated or another scheduler's name are left to their scheduler.
	Bind func(ctx context.Context, pod *corev1.Pod, node string) error
	// Evict, if set, makes the loop scale down. It should use the Eviction API, whose refusals are tried again.
	Evict func(ctx context.Context, pod *corev1.Pod) error
	// Restart rolls the pod's Deployment, as "kubectl rollout restart" does. With it, an only replica moves with no downtime.
	// Without it, or after an error, no saving moves that pod, and it is evicted only from a node that is outdated or must go.
	Restart func(ctx context.Context, pod *corev1.Pod) error
	// Disruption says what scaling down may and must disturb. The loop sets its MaxSteps, Now, Autoscaled and PartReplicas.
	Disruption func(ctx context.Context) (binpack.Disruption, error)
	// Deadlines names the nodes that will be gone at a certain time, as after a spot notice. It needs Evict, and is called as often as State.
	// Room is bought and only replicas are restarted at once. Each other pod is evicted when that is ready, or else in time for its grace period, whatever protects it
	// or its node; only its budget can still refuse. A node is terminated once it is empty, or at its deadline.
	// Deadlines that come beside an error count too.
	Deadlines func(ctx context.Context) (map[string]time.Time, error)

	// RemoveFirst lets a node that must go, or is outdated, be removed before its replacement is launched,
	// if it is itself what fills a limit or the cloud's quota. Its pods are down meanwhile, so their budgets must allow that.
	RemoveFirst bool
	// BillingPeriod is for clouds that round an instance's life up, as to the hour.
	// A node is then removed for a saving only near the end of a period.
	BillingPeriod time.Duration

	// EvictionCost is what the caller would pay to spare a pod an eviction, and WaitCost to spare one a minute without a node,
	// in the catalog's currency. Higher costs give a calmer cluster and a higher bill. See docs/days.md for the defaults.
	EvictionCost, WaitCost float64

	// OnPlan is given each plan before its nodes are launched, and OnStep each step as it starts and ends.
	// They are for metrics and events. The loop waits for them, and they must not change what they are given.
	OnPlan func(ctx context.Context, plan *binpack.Plan)
	OnStep func(ctx context.Context, report StepReport)

	// Now, if set, tells the time in place of [time.Now], also for the log. It is for a caller of [Loop.Reconcile] with a clock of its own.
	Now func() time.Time

	once       sync.Once
	notified   chan struct{}
	running    sync.Mutex
	controller *controller
	// started is the Catalog that the controller is set up for.
	started *instancetype.Catalog
	updated atomic.Pointer[market]
	status  atomic.Pointer[Status]
}

// Notify tells the loop that the cluster has changed. It never blocks, and suits an informer's event handlers.
// Without it, a change can go unseen for ten seconds.
func (l *Loop) Notify() {
	l.once.Do(l.setUp)
	select {
	case l.notified <- struct{}{}:
	default:
	}
}

// Run works until the context ends, and then returns nil. An error means that the loop could not start.
//
// Run may be called again, and carries on where it stopped.
func (l *Loop) Run(ctx context.Context) error {
	l.once.Do(l.setUp)
	if !l.running.TryLock() {
		return errRunning
	}
	defer l.running.Unlock()
	c := l.controller
	if err := l.start(ctx); err != nil {
		return err
	}
	for ctx.Err() == nil {
		l.sleep(ctx, l.reconcile(ctx))
	}
	c.log.stopped(ctx, c.targets.launched())
	return nil
}

// Reconcile does all that is due, and returns when to call it again. Call it sooner if the cluster changes.
// It takes the place of [Loop.Run] for a caller that keeps the time itself, such as package simulate.
// An error means that the loop could not start. Between calls only Catalog may be changed.
func (l *Loop) Reconcile(ctx context.Context) (next time.Time, err error) {
	l.once.Do(l.setUp)
	if !l.running.TryLock() {
		return time.Time{}, errRunning
	}
	defer l.running.Unlock()
	if l.started == nil || l.started != l.Catalog {
		if err := l.start(ctx); err != nil {
			return time.Time{}, err
		}
	}
	return l.reconcile(ctx), nil
}

// Update replaces Catalog and Options from the loop's next look on. It may be called while the loop runs, and work in hand goes on.
// After an error nothing has changed.
func (l *Loop) Update(catalog *instancetype.Catalog, options ...binpack.Option) error {
	m, err := l.newMarket(catalog, options)
	if err != nil {
		return fmt.Errorf("provision: %w", err)
	}
	l.updated.Store(m)
	l.Notify()
	return nil
}

func (l *Loop) reconcile(ctx context.Context) time.Time {
	if m := l.updated.Swap(nil); m != nil {
		l.Catalog, l.Options, l.started = m.given, m.options, m.given
		l.controller.use(m)
	}
	return l.controller.reconcile(ctx)
}

var errRunning = errors.New("provision: the loop is already running")

func (l *Loop) start(ctx context.Context) error {
	c := l.controller
	l.started = nil // a failure leaves the controller half set up
	if err := l.configure(c); err != nil {
		return fmt.Errorf("provision: %w", err)
	}
	l.started = l.Catalog
	c.log.starting(ctx, c.settings)
	return nil
}

func (l *Loop) setUp() {
	l.notified = make(chan struct{}, 1)
	l.controller = newController(l)
}

func (l *Loop) configure(c *controller) error {
	switch {
	case l.Cluster == nil:
		return errors.New("the loop has no Cluster")
	case l.Parallel < 0:
		return errors.New("the loop's Parallel must not be negative")
	case l.Taint == nil && (l.Bind != nil || l.Evict != nil):
		return errors.New("the loop has Bind or Evict, which need Taint")
	case l.Deadlines != nil && l.Evict == nil:
		return errors.New("the loop has Deadlines, which need Evict")
	case !(min(l.EvictionCost, l.WaitCost) >= 0) || math.IsInf(max(l.EvictionCost, l.WaitCost), 1):
		return errors.New("EvictionCost and WaitCost must be finite and not negative")
	case min(l.BillingPeriod, l.IdleWindow, l.MaxWindow, l.Timeout, l.UnavailableFor, l.ConsolidateEvery) < 0:
		return errors.New("IdleWindow, MaxWindow, Timeout, UnavailableFor, ConsolidateEvery and BillingPeriod must not be negative")
	}
	c.idleWindow = cmp.Or(l.IdleWindow, time.Second)
	c.maxWindow = cmp.Or(l.MaxWindow, 10*time.Second)
	c.timeout = cmp.Or(l.Timeout, 10*time.Minute)
	c.unavailableFor = cmp.Or(l.UnavailableFor, 3*time.Minute)
	c.consolidateEvery = cmp.Or(l.ConsolidateEvery, 30*time.Second)

	c.parallel, c.now = max(1, l.Parallel), lo.Ternary(l.Now == nil, time.Now, l.Now)
	c.log = journal{slog.New(l.handler()), c.now, c.names}
	m, err := l.newMarket(l.Catalog, l.Options)
	if err == nil {
		c.use(m)
	}
	return err
}

func (l *Loop) handler() slog.Handler {
	switch {
	case l.LogHandler == nil:
		return slog.DiscardHandler
	case l.Now != nil:
		return timedHandler{l.LogHandler, l.Now}
	}
	return l.LogHandler
}

// sleep waits until the given time, or until shortly after a notice, so that a burst of them costs one look.
func (l *Loop) sleep(ctx context.Context, until time.Time) {
	timer := time.NewTimer(until.Sub(l.controller.now()))
	defer timer.Stop()
	for notified := l.notified; ; notified = nil {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			return
		case <-notified:
			timer.Reset(min(noticeDelay, until.Sub(l.controller.now())))
		}
	}
}
