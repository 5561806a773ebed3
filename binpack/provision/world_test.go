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
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/instancetype"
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

	sync.Mutex
	loop      *provision.Loop
	pods      map[string]*corev1.Pod
	nodes     map[string]*corev1.Node
	instances map[string]binpack.Launch
	storage   binpack.Request
	seen      binpack.Request
	calls     []string
	launched  []time.Time
	// serial counts changes, shown is the last that State has, and made counts instances.
	serial, shown, made int
}

// newWorld sells nodes of 4 and 16 CPUs in two zones. The large one is cheaper for each CPU.
func newWorld(t *testing.T) *world {
	w := &world{
		t: t, catalog: &instancetype.Catalog{}, log: &journal{},
		pods: map[string]*corev1.Pod{}, nodes: map[string]*corev1.Node{}, instances: map[string]binpack.Launch{},
		onLaunch: func(_ int, packing binpack.Packing) (int, error) { return len(packing.Nodes), nil },
		onBoot:   func(*corev1.Node) time.Duration { return bootTime },
		refuse:   func(string) error { return nil },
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
	loop := &provision.Loop{Cluster: w, Catalog: w.catalog, LogHandler: w.log, Hold: w.hold}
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
	}
	return w.run(loop)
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
			if free := w.free(node.Name); len(node.Spec.Taints) == 0 && free > most {
				best, most = node.Name, free
			}
		}
		if best != "" {
			w.place(pod, best)
		}
	}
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
		w.instances[node.Name] = binpack.Launch{Name: node.Name, NodeSpec: spec, Pods: pods}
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
				w.nodes[booted.Name] = booted
			}
		})
	})
	return node
}

func (w *world) Terminate(_ context.Context, node string) error {
	return w.call("terminate "+node, func() error {
		for _, pod := range w.pods {
			assert.NotEqual(w.t, node, pod.Spec.NodeName, "%s was still running", pod.Name)
		}
		delete(w.instances, node)
		delete(w.nodes, node)
		return nil
	})
}

func (w *world) hold(_ context.Context, name string, held bool) error {
	return w.call(fmt.Sprint("hold ", name, " ", held), func() error {
		node := w.nodes[name].DeepCopy()
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint == hold })
		if held {
			node.Spec.Taints = append(node.Spec.Taints, hold)
		}
		w.nodes[name] = node
		return nil
	})
}

func (w *world) bind(_ context.Context, pod *corev1.Pod, node string) error {
	return w.call("bind "+pod.Name, func() error {
		if current := w.pods[pod.Name]; current == nil || current.UID != pod.UID {
			return apierrors.NewNotFound(corev1.Resource("pods"), pod.Name)
		} else if current.Spec.NodeName != "" {
			return apierrors.NewConflict(corev1.Resource("pods"), pod.Name, errors.New("already bound"))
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
			count--
		}
	})
}

// addNode gives the cluster a running node, and returns an edit that puts a pod on it.
func (w *world) addNode(name, instanceType string) func(*corev1.Pod) {
	spec := binpack.NodeSpec{Pool: "default", OfferingKey: binpack.OfferingKey{InstanceType: instanceType, Zone: "a", CapacityType: instancetype.OnDemand}}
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
