package provision_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
)

const (
	bootTime = 40 * time.Second
	// A pod is ready startTime after its binding, and gone stopTime after its eviction.
	startTime, stopTime = 20 * time.Second, 15 * time.Second
	never               = 1000 * time.Hour
)

// A world runs loops on a simulated cluster, as the controllers set them up.
type world struct {
	*simulate.Cluster
	t   *testing.T
	log *journal

	config    simulate.Config
	mode      simulate.Mode
	following bool
	// onBoot may change a node, and says when it registers.
	onBoot func(node *corev1.Node) time.Duration
	spy

	replicas map[string]int
	settings []func(*provision.Loop)
	// loop is nil while none runs.
	loop atomic.Pointer[provision.Loop]
	halt func()
}

// An option is what must be known before the cluster is made.
type option func(*world)

func steered(w *world) { w.mode = simulate.Steered }
func lagging(w *world) { w.config.Day.CacheLag = 0.7 }

// following puts the cluster on the clock of a synctest bubble, and has loops use Run and Notify in place of Reconcile.
func following(w *world) { w.following = true }

func alsoSelling(instanceType instancetype.InstanceType) option {
	return func(w *world) { w.config.Catalog.InstanceTypes = append(w.config.Catalog.InstanceTypes, instanceType) }
}

func sized(name, cpu string, price float64, zones ...string) instancetype.InstanceType {
	sold := instancetype.InstanceType{
		Name:     name,
		Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse("64Gi")},
	}
	for _, zone := range zones {
		sold.Offerings = append(sold.Offerings, instancetype.Offering{Zone: zone, CapacityType: instancetype.OnDemand, Price: price})
	}
	return sold
}

// newCatalog has nodes of 4 and 16 CPUs in two zones. The large one is cheaper for each CPU.
func newCatalog() *instancetype.Catalog {
	return &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{sized("small", "4", 1.2, "a", "b"), sized("large", "16", 4, "a", "b")}}
}

// newWorld is unsteered and has no lag, unless the options say otherwise. The test fails if it ends with a fault.
func newWorld(t *testing.T, options ...option) *world {
	t.Helper()
	w := &world{t: t, log: &journal{}, spy: newSpy(), replicas: map[string]int{}, halt: func() {}}
	w.onBoot = func(*corev1.Node) time.Duration { return bootTime }
	w.config = simulate.Config{Catalog: newCatalog(), Boot: func(node *corev1.Node) time.Duration { return w.onBoot(node) }}
	for _, apply := range options {
		apply(w)
	}
	var err error
	w.Cluster, err = simulate.New(w.config)
	require.NoError(t, err)
	t.Cleanup(w.assertFaultless)
	if w.following {
		t.Cleanup(w.background(func(ctx context.Context) { w.Follow(ctx, w.notify) }))
	}
	t.Cleanup(w.stop)
	return w
}

// eachMode runs a test steered and not, with a State that is current and one that lags.
func eachMode(t *testing.T, test func(t *testing.T, mode option)) {
	t.Helper()
	for _, isSteered := range []bool{false, true} {
		for _, lags := range []bool{false, true} {
			t.Run(fmt.Sprintf("steered=%t,lagging=%t", isSteered, lags), func(t *testing.T) {
				test(t, func(w *world) {
					if isSteered {
						steered(w)
					}
					if lags {
						lagging(w)
					}
				})
			})
		}
	}
}

func inEachWorld(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	eachMode(t, func(t *testing.T, mode option) { test(t, newWorld(t, mode)) })
}

// configure adds to how new loops are set up.
func (w *world) configure(setting func(*provision.Loop)) { w.settings = append(w.settings, setting) }

func (w *world) packWith(options ...binpack.Option) {
	w.configure(func(loop *provision.Loop) { loop.Options = append(loop.Options, options...) })
}

// allowDowntime is for tests of other rules, which need pods to move all at once.
func (w *world) allowDowntime() { w.mindsNoDowntime = true }

func withoutEvict(loop *provision.Loop) { loop.Evict, loop.Deadlines = nil, nil }

// start runs a new loop, which knows nothing of earlier ones. Its first State is current, as a new process's first list is.
func (w *world) start() *provision.Loop {
	w.stop()
	w.pass(w.config.Day.CacheLag.Duration())
	loop := w.Loop(w.mode)
	loop.LogHandler = w.log
	w.spyOn(loop)
	for _, setting := range w.settings {
		setting(loop)
	}
	w.run(loop)
	return loop
}

func (w *world) run(loop *provision.Loop) {
	w.loop.Store(loop)
	if w.following {
		w.halt = w.background(func(ctx context.Context) { assert.NoError(w.t, loop.Run(ctx)) })
	}
}

func (w *world) stop() {
	w.halt()
	w.loop.Store(nil)
}

func (w *world) notify() {
	if loop := w.loop.Load(); loop != nil {
		loop.Notify()
	}
}

// background returns once the work has come to wait.
func (w *world) background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(w.t.Context()))
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	synctest.Wait()
	return func() {
		cancel()
		running.Wait()
	}
}

// pass lets time go by.
func (w *world) pass(d time.Duration) {
	w.t.Helper()
	if w.following {
		time.Sleep(d)
		synctest.Wait()
		return
	}
	var autoscaler simulate.Autoscaler
	if loop := w.loop.Load(); loop != nil {
		autoscaler = loop
	}
	require.NoError(w.t, w.Run(w.t.Context(), autoscaler, d))
}

// awaitRecord lets time pass until the log has a message that starts so.
func (w *world) awaitRecord(prefix string) {
	w.t.Helper()
	for start := w.Now(); len(w.log.find(prefix)) == 0; w.pass(time.Second) {
		require.Less(w.t, w.Now().Sub(start), time.Hour, "the log has no %q", prefix)
	}
}

// assertSettled checks that all pods run on these types, that no node is held and that the log is quiet.
func (w *world) assertSettled(bill ...string) {
	w.t.Helper()
	assert.Empty(w.t, w.pending())
	assert.Equal(w.t, bill, w.bill())
	nodes := w.Snapshot().Nodes
	assert.Len(w.t, nodes, len(bill))
	for _, node := range nodes {
		assert.NotContains(w.t, node.Spec.Taints, hold, node.Name)
	}
	w.assertQuiet()
}

func (w *world) assertQuiet() {
	w.t.Helper()
	before := len(w.log.messages())
	w.pass(5 * time.Minute)
	since := w.log.messages()[before:]
	if loop := w.loop.Load(); loop != nil && len(loop.Status().Waits) > 0 {
		since = slices.DeleteFunc(since, func(message string) bool {
			return strings.HasPrefix(message, "Still waiting") || strings.HasPrefix(message, "Keeping a node")
		})
	}
	assert.Empty(w.t, since, "the log went on")
	assert.Empty(w.t, w.log.openRounds())
}

// assertNoSilence goes by the cluster, and not by the loop's own account: while a pod is pending, or a node is booting, held
// or named to go, the log is never still for five minutes.
func (w *world) assertNoSilence() {
	w.t.Helper()
	times := lo.Map(w.log.find(""), func(r record, _ int) time.Time { return r.at })
	for _, wait := range w.waits {
		last := wait.from
		for _, at := range append(times, wait.to) {
			if at = lo.Earliest(at, wait.to); at.After(last) {
				require.LessOrEqual(w.t, at.Sub(last), 5*time.Minute, "the log is silent from %s", last.Format(time.TimeOnly))
				last = at
			}
		}
	}
	assert.NotEmpty(w.t, w.waits)
}

func (w *world) assertFaultless() {
	report, err := w.Report(context.WithoutCancel(w.t.Context()))
	require.NoError(w.t, err)
	assert.Zero(w.t, report.Faults, report.FirstFaults)
	manual, err := os.ReadFile("../../docs/logging.md")
	require.NoError(w.t, err)
	w.log.assertDocumented(w.t, string(manual))
	if w.t.Failed() {
		w.t.Log(w.log)
	}
}
