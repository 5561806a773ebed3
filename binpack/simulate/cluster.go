package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/search/forecast"
)

// A Config says what to simulate. Only Catalog is required.
type Config struct {
	// Catalog is what the cloud sells, and Options are those of [binpack.New], for the pools that nodes belong to.
	Catalog *instancetype.Catalog
	Options []binpack.Option
	Day     Day
	// Seed decides the scheduler's ties, the boots and the troubles.
	Seed uint64
	// Start is when the day begins. The default is the year 2000, as in a synctest bubble.
	Start time.Time
	// Boot, if set, may change each Node before it registers, and returns how long that takes. It must not call the cluster.
	Boot func(node *corev1.Node) time.Duration
}

// A Cluster is a simulated cluster and its cloud. It is safe for concurrent use.
// The objects that it hands out are replaced, never changed, and must not be changed by others.
type Cluster struct {
	config Config
	packer *binpack.Packer
	prices cluster.Prices

	mu sync.Mutex
	clock
	cloud
	cache
	meter
	// pods and machines stand oldest first.
	pods      []*pod
	machines  []*machine
	workloads []*workload
	byName    struct {
		pods      map[string]*pod
		machines  map[string]*machine
		workloads map[string]*workload
	}
	// others holds the objects that nothing here acts on, such as volumes.
	others    binpack.Request
	scheduler *forecast.Scheduler
	// reacting is set while the controllers have a turn to come.
	reacting bool
	// nodesChanged is when a Node last came, went or failed.
	nodesChanged time.Time
	lastUID      int
}

// New returns a cluster with no nodes, at the start of its day. An error names the field that is wrong.
func New(config Config) (*Cluster, error) {
	if config.Catalog == nil {
		return nil, errors.New("catalog: is nil")
	}
	day := config.Day
	if err := day.validate(); err != nil {
		return nil, err
	}
	if len(day.Requirements) > 0 {
		config.Options = append(slices.Clip(config.Options), binpack.WithPools(constraints.Pool{Name: "default", Requirements: day.Requirements}))
	}
	packer, err := binpack.New(config.Catalog, append(slices.Clip(config.Options), binpack.WithLogHandler(slog.DiscardHandler))...)
	if err != nil {
		return nil, err
	}
	config.Start = cmp.Or(config.Start, time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC))

	// Each has a stream of its own, so that another autoscaler meets the same failures.
	stream := func(n uint64) *rand.Rand { return rand.New(rand.NewPCG(config.Seed, n)) }
	c := &Cluster{
		config: config, packer: packer, prices: cluster.NewPrices(config.Catalog),
		clock:     clock{now: config.Start, woken: make(chan struct{}, 1)},
		cloud:     cloud{boots: stream(1), calls: stream(2), victims: stream(3)},
		scheduler: forecast.NewScheduler(stream(4)),
		others:    binpack.Request{DaemonSets: day.DaemonSets},
	}
	c.byName.pods, c.byName.machines, c.byName.workloads = map[string]*pod{}, map[string]*machine{}, map[string]*workload{}
	c.shown = c.truth()
	if err := c.add(day.Workloads); err != nil {
		return nil, err
	}
	if err := c.apply(day.Events); err != nil {
		return nil, err
	}
	return c, nil
}

// Add gives the cluster more workloads than its day has.
func (c *Cluster) Add(workloads ...Workload) error {
	defer c.lock()()
	return c.add(workloads)
}

func (c *Cluster) add(workloads []Workload) error {
	samples := make([]*corev1.Pod, len(workloads))
	added := map[string]*workload{}
	for i, spec := range workloads {
		if err := spec.validate(); err != nil {
			return fmt.Errorf("workload %.80q: %w", spec.Name, err)
		}
		if c.byName.workloads[spec.Name] != nil || added[spec.Name] != nil {
			return fmt.Errorf("workload %q: is there twice", spec.Name)
		}
		added[spec.Name] = newWorkload(spec)
		samples[i] = added[spec.Name].newObject(spec.Name, 0)
	}
	plan, err := c.packer.Pack(context.Background(), binpack.Request{Pods: samples, DaemonSets: c.others.DaemonSets, Unavailable: []binpack.OfferingKey{{}}})
	if err != nil {
		return err
	}
	for _, left := range plan.Unschedulable {
		if left.Cause == binpack.CauseInvalidSpec {
			return fmt.Errorf("workload %q: template: %s", left.Pod, left.Reason)
		}
	}
	for _, spec := range workloads {
		c.workloads = append(c.workloads, added[spec.Name])
		c.byName.workloads[spec.Name] = added[spec.Name]
	}
	return nil
}

// Apply adds events to the day. Those whose time has come happen at once.
func (c *Cluster) Apply(events ...Event) error {
	defer c.lock()()
	return c.apply(events)
}

func (c *Cluster) apply(events []Event) error {
	for i := range events {
		if err := events[i].validate(c.byName.workloads[events[i].Workload]); err != nil {
			return fmt.Errorf("events[%d]: %w", i, err)
		}
	}
	if err := checkSize(events); err != nil {
		return err
	}
	for _, e := range events {
		if at := c.timeOf(e.At); at.After(c.now) {
			c.at(at, func() { c.happen(e) })
		} else {
			c.happen(e)
		}
	}
	return nil
}

func (c *Cluster) happen(e Event) {
	switch w := c.byName.workloads[e.Workload]; {
	case e.Replicas != nil:
		w.replicas = *e.Replicas
		c.reconcile(w)
	case e.Roll:
		w.revision++
		c.reconcile(w)
	case e.Run > 0:
		c.startJob(w, e.Run)
	case e.Drift:
		c.drift()
	case e.Shortage != nil:
		c.runShort(*e.Shortage)
	case e.Failure != nil:
		c.fail(*e.Failure)
	case e.Trouble != nil:
		c.trouble = *e.Trouble
	}
	c.changed()
}

// reaction is how long the controllers and the scheduler take to answer a change.
const reaction = 50 * time.Millisecond

// changed must follow each change to an object.
func (c *Cluster) changed() {
	c.stale()
	c.gauged = false
	if c.reacting {
		return
	}
	c.reacting = true
	c.after(reaction, func() {
		for _, w := range c.workloads {
			c.reconcile(w)
		}
		c.startDaemons()
		c.schedule()
		c.reacting = false
	})
}

func (c *Cluster) timeOf(s Seconds) time.Time { return c.config.Start.Add(s.Duration()) }
