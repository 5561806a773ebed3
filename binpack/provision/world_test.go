package provision_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

const bootTime = 40 * time.Second

var hold = corev1.Taint{Key: provision.HoldTaint, Effect: corev1.TaintEffectNoSchedule}

// A world is a cluster, its scheduler and a cloud, for a synctest bubble. Objects are replaced, never changed.
type world struct {
	t       *testing.T
	catalog *instancetype.Catalog
	packer  *binpack.Packer
	log     *journal

	// These are set before the loop starts.
	steered, consolidating bool
	noScheduler            bool
	// lag is how far State trails the truth.
	lag time.Duration
	// onLaunch says how many nodes the nth call gets, and its error. onBoot may change a node, and says when it registers.
	onLaunch func(call int, packing binpack.Packing) (int, error)
	onBoot   func(node *corev1.Node) time.Duration
	// refuse may fail a call, named as in "bind web-1".
	refuse     func(call string) error
	disruption binpack.Disruption
	// deadlines are given to a loop that consolidates. configure may set more of its fields.
	deadlines map[string]time.Time
	configure func(*provision.Loop)
	// startTime is how long a bound pod takes to be ready. react runs after each edit, as controllers do.
	startTime time.Duration
	react     func()

	sync.Mutex
	loop      *provision.Loop
	pods      map[string]*corev1.Pod
	nodes     map[string]*corev1.Node
	instances map[string]binpack.Launch
	storage   binpack.Request
	seen      binpack.Request
	calls     []string
	launched  []time.Time
	// spreadChanged is when something other than the loop last changed what an app's spread sees. "" stands for all apps.
	spreadChanged map[string]time.Time
	// serial counts changes, shown is the last that State has, and made counts instances.
	serial, shown, made int
}

// newWorld sells nodes of 4 and 16 CPUs in two zones. The large one is cheaper for each CPU.
func newWorld(t *testing.T) *world {
	w := &world{
		t: t, catalog: &instancetype.Catalog{}, log: &journal{},
		pods: map[string]*corev1.Pod{}, nodes: map[string]*corev1.Node{}, instances: map[string]binpack.Launch{},
		onLaunch:  func(_ int, packing binpack.Packing) (int, error) { return len(packing.Nodes), nil },
		onBoot:    func(*corev1.Node) time.Duration { return bootTime },
		refuse:    func(string) error { return nil },
		configure: func(*provision.Loop) {}, react: func() {},
		deadlines: map[string]time.Time{}, spreadChanged: map[string]time.Time{},
	}
	for name, size := range map[string]struct {
		cpu   string
		price float64
	}{"small": {"4", 1.2}, "large": {"16", 4}} {
		w.catalog.InstanceTypes = append(w.catalog.InstanceTypes, instancetype.InstanceType{
			Name:     name,
			Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(size.cpu), corev1.ResourceMemory: resource.MustParse("64Gi")},
			Offerings: []instancetype.Offering{
				{Zone: "a", CapacityType: instancetype.OnDemand, Price: size.price},
				{Zone: "b", CapacityType: instancetype.OnDemand, Price: size.price},
			},
		})
	}
	var err error
	w.packer, err = binpack.New(w.catalog)
	assert.NoError(t, err)
	return w
}

// start runs a new loop, which knows nothing of earlier ones.
func (w *world) start() (stop func()) {
	loop := &provision.Loop{Cluster: w, Catalog: w.catalog, LogHandler: w.log, Taint: w.taint}
	if w.steered {
		loop.Bind = w.bind
	}
	if w.consolidating {
		loop.Evict = w.evict
		loop.Disruption = func(context.Context) (binpack.Disruption, error) {
			w.Lock()
			defer w.Unlock()
			return w.disruption, nil
		}
		loop.Deadlines = func(context.Context) (map[string]time.Time, error) {
			w.Lock()
			defer w.Unlock()
			return maps.Clone(w.deadlines), nil
		}
	}
	w.configure(loop)
	return w.run(loop)
}

// also adds to how new loops are set up.
func (w *world) also(configure func(*provision.Loop)) {
	earlier := w.configure
	w.configure = func(loop *provision.Loop) {
		earlier(loop)
		configure(loop)
	}
}

// awaitRecord lets time pass until the log has a message that starts so.
func (w *world) awaitRecord(prefix string) {
	w.t.Helper()
	for start := time.Now(); len(w.log.find(prefix)) == 0; time.Sleep(time.Second) {
		require.Less(w.t, time.Since(start), 2*time.Hour, "no %q in\n%s", prefix, w.log)
	}
}

// restart starts a new loop from a State that is current, as a new process's first list is.
func (w *world) restart() {
	time.Sleep(w.lag)
	synctest.Wait()
	w.start()
}

func (w *world) run(loop *provision.Loop) (stop func()) {
	w.change(func() { w.loop = loop })
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(w.t, loop.Run(ctx)) })
	stop = func() {
		cancel()
		running.Wait()
	}
	w.t.Cleanup(stop)
	return stop
}

// change applies an edit, lets the scheduler react, and shows the outcome to the loop after the lag.
func (w *world) change(edit func()) {
	w.Lock()
	defer w.Unlock()
	edit()
	w.react()
	w.schedule()
	state := w.storage
	state.Pods, state.Nodes, state.Launching = sorted(w.pods), sorted(w.nodes), sorted(w.instances)
	w.serial++
	serial := w.serial
	show := func() {
		if w.shown < serial {
			w.seen, w.shown = state, serial
		}
		if w.loop != nil {
			w.loop.Notify()
		}
	}
	if w.lag == 0 {
		show()
		return
	}
	time.AfterFunc(w.lag, func() {
		w.Lock()
		defer w.Unlock()
		show()
	})
}

// schedule puts each pending pod on the emptiest open node, which suits a tight plan as badly as kube-scheduler does.
func (w *world) schedule() {
	for _, pod := range sorted(w.pods) {
		if w.noScheduler || pod.Spec.NodeName != "" || len(pod.Spec.SchedulingGates) > 0 {
			continue
		}
		best, most := "", cpuOf(pod)-1
		for _, node := range sorted(w.nodes) {
			if free := w.free(node.Name); free > most && isOpenTo(node, pod) && w.keepsRules(pod, node.Name) {
				best, most = node.Name, free
			}
		}
		if best != "" {
			w.place(pod, best)
			w.spreadChanged[pod.Labels["app"]] = time.Now()
		}
	}
}

// isOpenTo takes a pod with any toleration to tolerate everything.
func isOpenTo(node *corev1.Node, pod *corev1.Pod) bool {
	repels := func(taint corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	return cluster.NodeReady(node) && (len(pod.Spec.Tolerations) > 0 || !slices.ContainsFunc(node.Spec.Taints, repels))
}

// keepsRules knows the rules of the tests' pods: a zone selector, a spread over zones with a skew of 1, and one pod of an app to a node.
func (w *world) keepsRules(pod *corev1.Pod, node string) bool {
	zoneOf := func(node string) string { return w.nodes[node].Labels[corev1.LabelTopologyZone] }
	if zone := pod.Spec.NodeSelector[corev1.LabelTopologyZone]; zone != "" && zone != zoneOf(node) {
		return false
	}
	inZone := map[string]int{}
	for name := range w.nodes {
		inZone[zoneOf(name)] = 0
	}
	for _, other := range w.pods {
		if other.Labels["app"] != pod.Labels["app"] || w.nodes[other.Spec.NodeName] == nil {
			continue
		}
		if pod.Spec.Affinity != nil && other.Spec.NodeName == node {
			return false
		}
		if other.DeletionTimestamp == nil {
			inZone[zoneOf(other.Spec.NodeName)]++
		}
	}
	return len(pod.Spec.TopologySpreadConstraints) == 0 || inZone[zoneOf(node)] == slices.Min(slices.Collect(maps.Values(inZone)))
}

// editPod and editNode need the lock.
func (w *world) editPod(name string) *corev1.Pod {
	w.pods[name] = w.pods[name].DeepCopy()
	return w.pods[name]
}

func (w *world) editNode(name string) *corev1.Node {
	w.nodes[name] = w.nodes[name].DeepCopy()
	return w.nodes[name]
}

func (w *world) free(node string) int64 {
	free := w.nodes[node].Status.Allocatable.Cpu().MilliValue()
	for _, pod := range w.pods {
		if pod.Spec.NodeName == node {
			free -= cpuOf(pod)
		}
	}
	return free
}

func (w *world) place(pod *corev1.Pod, node string) {
	pod = pod.DeepCopy()
	pod.Spec.NodeName = node
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	w.pods[pod.Name] = pod
	if w.startTime == 0 {
		return
	}
	pod.Status.Conditions[0].Status = corev1.ConditionFalse
	time.AfterFunc(w.startTime, func() {
		w.change(func() {
			if current := w.pods[pod.Name]; current != nil && current.UID == pod.UID {
				w.editPod(pod.Name).Status.Conditions[0].Status = corev1.ConditionTrue
			}
		})
	})
}

// call records a call of the loop's and, unless it is refused, applies it.
func (w *world) call(name string, apply func() error) (err error) {
	w.change(func() {
		if err = w.refuse(name); err == nil {
			w.calls = append(w.calls, name)
			err = apply()
		}
	})
	return err
}

func (w *world) State(context.Context) (binpack.Request, error) {
	w.Lock()
	defer w.Unlock()
	return w.seen, w.refuse("state")
}

func (w *world) Launch(ctx context.Context, packing binpack.Packing) ([]*corev1.Node, error) {
	var call int
	w.change(func() { w.launched, call = append(w.launched, time.Now()), len(w.launched)+1 })
	granted, err := w.onLaunch(call, packing)
	var nodes []*corev1.Node
	for _, planned := range packing.Nodes[:granted] {
		nodes = append(nodes, w.create(packing.NodeSpec, planned.Pods))
	}
	if errors.Is(err, errReplyLost) || ctx.Err() != nil {
		return nil, errors.Join(err, ctx.Err())
	}
	return nodes, err
}

var errReplyLost = errors.New("reply lost")

func (w *world) create(spec binpack.NodeSpec, pods []string) (node *corev1.Node) {
	w.change(func() {
		w.made++
		var err error
		node, err = w.packer.Template(fmt.Sprint("node-", w.made), spec)
		assert.NoError(w.t, err)
		node.Spec.ProviderID = fmt.Sprint("i-", w.made)
		w.instances[node.Name] = binpack.Launch{Name: node.Name, NodeSpec: spec, Pods: pods, Launched: time.Now()}
	})
	booted := node.DeepCopy()
	booted.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	if w.steered {
		booted.Spec.Taints = append(booted.Spec.Taints, hold)
	}
	time.AfterFunc(w.onBoot(booted), func() {
		w.change(func() {
			if _, exists := w.instances[booted.Name]; exists {
				booted.CreationTimestamp = metav1.Now()
				w.nodes[booted.Name], w.spreadChanged[""] = booted, time.Now()
			}
		})
	})
	return node
}

func (w *world) Terminate(_ context.Context, node string) error {
	return w.call("terminate "+node, func() error {
		for _, pod := range w.pods {
			if deadline, doomed := w.deadlines[node]; !cluster.Overdue(pod, time.Now()) && (!doomed || time.Now().Before(deadline)) {
				assert.NotEqual(w.t, node, pod.Spec.NodeName, "%s was still running", pod.Name)
			}
		}
		w.lose(node)
		return nil
	})
}

// lose removes an instance, its Node and its pods. It needs the lock.
func (w *world) lose(node string) {
	delete(w.instances, node)
	delete(w.nodes, node)
	maps.DeleteFunc(w.pods, func(_ string, pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
}

func (w *world) hold(_ context.Context, name string, held bool) error {
	return w.call(fmt.Sprint("hold ", name, " ", held), func() error {
		w.setTaint(name, hold, held)
		return nil
	})
}

func (w *world) taint(ctx context.Context, node string, taint corev1.Taint, on bool) error {
	if taint == hold {
		return w.hold(ctx, node, on)
	}
	return w.call("taint "+node, func() error {
		w.setTaint(node, taint, on)
		return nil
	})
}

func (w *world) setTaint(name string, taint corev1.Taint, on bool) {
	if w.nodes[name] == nil {
		return
	}
	node := w.editNode(name)
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
	if on {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}

func (w *world) bind(_ context.Context, pod *corev1.Pod, node string) error {
	return w.call("bind "+pod.Name, func() error {
		if current := w.pods[pod.Name]; current == nil || current.UID != pod.UID {
			return apierrors.NewNotFound(corev1.Resource("pods"), pod.Name)
		} else if current.Spec.NodeName != "" {
			return apierrors.NewConflict(corev1.Resource("pods"), pod.Name, errors.New("already bound"))
		}
		if w.nodes[node] == nil {
			return errors.New("the node is gone")
		}
		// The loop cannot know what has changed within the lag.
		if min(time.Since(w.spreadChanged[""]), time.Since(w.spreadChanged[pod.Labels["app"]])) > w.lag {
			assert.True(w.t, w.keepsRules(pod, node), "%s breaks a rule on %s at %s", pod.Name, node, time.Now().Format(time.TimeOnly))
		}
		assert.Contains(w.t, w.nodes[node].Spec.Taints, hold, "the scheduler could race for %s", node)
		assert.GreaterOrEqual(w.t, w.free(node), cpuOf(pod), "%s does not fit on %s", pod.Name, node)
		w.place(pod, node)
		return nil
	})
}

// evict ends the pod, and a second later its controller makes another.
func (w *world) evict(_ context.Context, pod *corev1.Pod) error {
	return w.call("evict "+pod.Name, func() error {
		delete(w.pods, pod.Name)
		time.AfterFunc(time.Second, func() {
			w.change(func() {
				again := pod.DeepCopy()
				again.Spec.NodeName, again.Status, again.UID = "", corev1.PodStatus{}, pod.UID+"+"
				if pod.OwnerReferences[0].Kind != "StatefulSet" {
					again.Name += "-again"
				}
				w.pods[again.Name] = again
			})
		})
		return nil
	})
}

// add makes pods app-0, app-1 and so on, after any that there are.
func (w *world) add(app string, count int, cpu string, edits ...func(*corev1.Pod)) {
	w.change(func() {
		for i := 0; count > 0; i++ {
			name := fmt.Sprint(app, "-", i)
			if w.pods[name] != nil {
				continue
			}
			w.addPod(app, name, cpu, edits...)
			count--
		}
	})
}

// addPod needs the lock.
func (w *world) addPod(app, name, cpu string, edits ...func(*corev1.Pod)) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: name, UID: types.UID(fmt.Sprint(name, w.serial)), Labels: map[string]string{"app": app},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
		}}},
	}
	for _, edit := range edits {
		edit(pod)
	}
	w.pods[name] = pod
}

// addNode gives the cluster a running node, and returns an edit that puts a pod on it.
func (w *world) addNode(name, instanceType string) func(*corev1.Pod) {
	return w.addNodeIn("a", name, instanceType)
}

func (w *world) addNodeIn(zone, name, instanceType string) func(*corev1.Pod) {
	offering := binpack.OfferingKey{InstanceType: instanceType, Zone: zone, CapacityType: instancetype.OnDemand}
	spec := binpack.NodeSpec{Pool: "default", OfferingKey: offering}
	node, err := w.packer.Template(name, spec)
	assert.NoError(w.t, err)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	w.change(func() { w.nodes[name], w.instances[name] = node, binpack.Launch{Name: name, NodeSpec: spec} })
	return func(pod *corev1.Pod) {
		pod.Spec.NodeName = name
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
}

func (w *world) pending() []string {
	w.Lock()
	defer w.Unlock()
	var names []string
	for _, pod := range sorted(w.pods) {
		if pod.Spec.NodeName == "" {
			names = append(names, pod.Name)
		}
	}
	return names
}

// launches returns when Launch was called.
func (w *world) launches() []time.Time {
	w.Lock()
	defer w.Unlock()
	return slices.Clone(w.launched)
}

// bill returns the types of the instances, sorted.
func (w *world) bill() []string {
	w.Lock()
	defer w.Unlock()
	var bill []string
	for _, instance := range w.instances {
		bill = append(bill, instance.InstanceType)
	}
	slices.Sort(bill)
	return bill
}

// called returns the rest of each call that starts so.
func (w *world) called(verb string) []string {
	w.Lock()
	defer w.Unlock()
	var objects []string
	for _, call := range w.calls {
		if object, ok := strings.CutPrefix(call, verb+" "); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// assertSettled checks that all pods run on these types, that no node is held and that the log is quiet.
func (w *world) assertSettled(bill ...string) {
	w.t.Helper()
	assert.Empty(w.t, w.pending())
	assert.Equal(w.t, bill, w.bill())
	w.change(func() {
		assert.Len(w.t, w.nodes, len(bill))
		for _, node := range w.nodes {
			assert.NotContains(w.t, node.Spec.Taints, hold, node.Name)
		}
	})
	w.assertQuiet()
}

func (w *world) assertQuiet() {
	w.t.Helper()
	before := w.log.messages()
	time.Sleep(5 * time.Minute)
	assert.Equal(w.t, before, w.log.messages(), "the log went on")
	assert.Empty(w.t, w.log.openRounds())
	if w.t.Failed() {
		w.t.Log(w.log)
	}
}

func cpuOf(pod *corev1.Pod) int64 {
	return pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
}

func sorted[T any](objects map[string]T) []T {
	var list []T
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		list = append(list, objects[name])
	}
	return list
}
