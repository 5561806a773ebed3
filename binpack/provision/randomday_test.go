package provision_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

var (
	dayCount = flag.Int("days", 2, "how many random days to play")
	firstDay = flag.Uint64("first-day", 1, "the seed of the first random day")
)

const (
	dayLength = 2 * time.Hour
	stopTime  = 15 * time.Second
)

// TestRandomDays plays workloads that grow and shrink, on a cloud and a cluster that fail in every way the loop knows of.
// The world itself checks each binding, and that no node is terminated under its pods.
func TestRandomDays(t *testing.T) {
	for seed := *firstDay; seed < *firstDay+uint64(*dayCount); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			inWorld(t, func(_ *testing.T, w *world) { newDay(w, seed).play() })
		})
	}
}

// A day gives a world its ReplicaSets, budgets, limit and troubles. Its fields are under the world's lock.
type day struct {
	*world
	// events decides what happens to the cluster, and dice which of the loop's calls fail.
	events, dice *rand.Rand
	apps         []*app
	maxCPU       int64
	// maxLeaving is the pool's budget of nodes, and leaving counts those that steps are removing of their own accord.
	maxLeaving, leaving int
	calm                bool
	madePods            int
	// condemned holds the nodes whose pods must leave whatever protects them.
	condemned map[string]bool
	stop      func()
}

type app struct {
	name, cpu string
	replicas  int
	// maxDown is its budget, or 0 if it has none.
	maxDown int
	edits   []func(*corev1.Pod)
}

func newDay(w *world, seed uint64) *day {
	d := &day{world: w, events: rand.New(rand.NewPCG(seed, 1)), dice: rand.New(rand.NewPCG(seed, 2)), condemned: map[string]bool{}}
	w.steered, w.consolidating, w.startTime = seed%4 != 2, true, 20*time.Second
	w.lag = time.Duration(d.events.IntN(3)) * 400 * time.Millisecond
	d.maxCPU = 48 + 16*d.events.Int64N(6)
	d.maxLeaving = 1 + d.events.IntN(3)
	for i, rule := range []func(*corev1.Pod){spreadOverZones, spreadOverZones, onePerNode, doNotDisrupt, func(*corev1.Pod) {}} {
		d.apps = append(d.apps, &app{
			name: fmt.Sprint("app", i), cpu: fmt.Sprint(500*(1+d.events.IntN(5)), "m"), maxDown: d.events.IntN(3), edits: []func(*corev1.Pod){rule},
		})
	}
	w.react, w.onLaunch, w.onBoot, w.refuse = d.reconcile, d.launch, d.boot, d.flake
	removeFirst := d.events.IntN(2) == 0
	w.configure = func(loop *provision.Loop) {
		limit := constraints.Limit{Name: "quota", Resources: corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(d.maxCPU, resource.DecimalSI)}}
		pool := constraints.Pool{Name: "default"}
		pool.Disruption.Budgets = []constraints.NodeBudget{{Nodes: fmt.Sprint(d.maxLeaving)}}
		loop.Options = []binpack.Option{binpack.WithPools(pool), binpack.WithLimits(limit), binpack.WithEffort(binpack.EffortFast)}
		loop.Evict, loop.Disruption, loop.Taint, loop.RemoveFirst = d.evict, d.rules, d.taint, removeFirst
		loop.OnStep, loop.SetDeletionCost = d.checkBudgets, d.setDeletionCost
		d.change(func() { d.leaving = 0 })
	}
	return d
}

func onePerNode(pod *corev1.Pod) {
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		}},
	}}
}

func doNotDisrupt(pod *corev1.Pod) {
	pod.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
}

func (d *day) play() {
	d.stop = d.start()
	troubles := []func(node string){d.crash, d.loseInstance, d.giveNotice, d.condemn, d.outdate}
	for end := time.Now().Add(dayLength); time.Now().Before(end); {
		switch roll := d.events.IntN(10); {
		case roll < 6:
			d.change(func() { d.apps[d.events.IntN(len(d.apps))].replicas = d.events.IntN(9) })
		case roll < 9:
			trouble, pick := troubles[d.events.IntN(len(troubles))], d.events.Int()
			d.change(func() {
				if instances := sorted(d.instances); len(instances) > 0 {
					trouble(instances[pick%len(instances)].Name)
				}
			})
		default:
			d.stop()
			time.Sleep(d.lag + time.Millisecond)
			d.stop = d.start()
		}
		time.Sleep(time.Duration(d.events.ExpFloat64() * float64(2*time.Minute)))
	}

	// What is left must fit under the limit however badly it is packed.
	d.change(func() {
		d.calm = true
		for _, a := range d.apps {
			a.replicas = min(a.replicas, 2)
		}
	})
	time.Sleep(3 * time.Hour)
	d.assertAtRest()
}

func (d *day) assertAtRest() {
	assert.Empty(d.t, d.pending())
	var calls int
	d.change(func() {
		calls = len(d.calls)
		used := map[string]bool{}
		for _, pod := range d.pods {
			used[pod.Spec.NodeName] = true
		}
		for name := range d.instances {
			if assert.True(d.t, used[name], "%s has leaked", name) {
				assert.NotContains(d.t, d.nodes[name].Spec.Taints, hold, name)
				assert.False(d.t, d.condemned[name], "%s had to go", name)
			}
		}
	})
	time.Sleep(30 * time.Minute)
	d.change(func() { assert.Empty(d.t, d.calls[calls:], "the loop has not come to rest") })
	d.assertQuiet()
}

// reconcile is the ReplicaSet controller. It also sees every state of the cloud, so it checks the limit.
func (d *day) reconcile() {
	cpus := int64(0)
	for _, instance := range d.instances {
		cpus += map[string]int64{"small": 4, "large": 16}[instance.InstanceType]
	}
	assert.LessOrEqual(d.t, cpus, d.maxCPU, "the limit is broken at %s", time.Now().Format(time.TimeOnly))
	for _, a := range d.apps {
		live := d.live(a)
		for range a.replicas - len(live) {
			d.madePods++
			d.addPod(a.name, fmt.Sprintf("%s-%04d", a.name, d.madePods), a.cpu, a.edits...)
		}
		for _, pod := range live[min(a.replicas, len(live)):] {
			d.delete(pod)
			d.spreadChanged[a.name] = time.Now()
		}
	}
}

func (d *day) live(a *app) []*corev1.Pod {
	return slices.DeleteFunc(sorted(d.pods), func(pod *corev1.Pod) bool { return pod.Labels["app"] != a.name || pod.DeletionTimestamp != nil })
}

// delete gives a bound pod its grace period. On a dead node it then stays for good.
func (d *day) delete(pod *corev1.Pod) {
	if pod.Spec.NodeName == "" {
		delete(d.pods, pod.Name)
		return
	}
	d.editPod(pod.Name).DeletionTimestamp = &metav1.Time{Time: time.Now().Add(stopTime)}
	d.later(stopTime, func() {
		if node := d.nodes[pod.Spec.NodeName]; node == nil || cluster.NodeReady(node) {
			delete(d.pods, pod.Name)
		}
	})
}

func (d *day) later(delay time.Duration, edit func()) {
	time.AfterFunc(delay, func() { d.change(edit) })
}

func (d *day) budget(a *app) *policyv1.PodDisruptionBudget {
	healthy, desired := lo.CountBy(d.live(a), cluster.PodReady), max(0, a.replicas-a.maxDown)
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: a.name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": a.name}}, MaxUnavailable: new(intstr.FromInt(a.maxDown)),
		},
		Status: policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: 1, ExpectedPods: int32(a.replicas), CurrentHealthy: int32(healthy), DesiredHealthy: int32(desired),
			DisruptionsAllowed: int32(max(0, healthy-desired)),
		},
	}
}

func (d *day) rules(context.Context) (binpack.Disruption, error) {
	d.Lock()
	defer d.Unlock()
	rules := d.disruption
	for _, a := range d.apps {
		if a.maxDown > 0 {
			rules.Budgets = append(rules.Budgets, d.budget(a))
		}
	}
	return rules, d.refuse("disruption")
}

// evict is the Eviction API.
func (d *day) evict(_ context.Context, victim *corev1.Pod) error {
	return d.call("evict "+victim.Name, func() error {
		pod := d.pods[victim.Name]
		if pod == nil {
			return apierrors.NewNotFound(corev1.Resource("pods"), victim.Name)
		}
		a, _ := lo.Find(d.apps, func(a *app) bool { return a.name == pod.Labels["app"] })
		switch status := d.budget(a).Status; {
		case pod.DeletionTimestamp != nil:
			return nil
		case a.maxDown > 0 && status.DisruptionsAllowed == 0 && (cluster.PodReady(pod) || status.CurrentHealthy < status.DesiredHealthy):
			return errors.New("the budget allows none")
		}
		assert.True(d.t, pod.Annotations["karpenter.sh/do-not-disrupt"] == "" || d.condemned[pod.Spec.NodeName], "%s was disrupted", pod.Name)
		d.delete(pod)
		return nil
	})
}

// checkBudgets holds the steps that nothing forces to the pool's budget, and each of their waves to the pods' budgets.
func (d *day) checkBudgets(_ context.Context, report provision.StepReport) {
	d.Lock()
	defer d.Unlock()
	step := report.Step
	if step.Reason == binpack.StepMustGo || step.Reason == provision.StepDeadline {
		return
	}
	if report.Ended {
		d.leaving -= len(step.Remove)
		return
	}
	d.leaving += len(step.Remove)
	assert.LessOrEqual(d.t, d.leaving, d.maxLeaving, "the pool's budget is broken")
	// A pod that is not ready draws on no budget, and the loop knows only what State has shown.
	seen := lo.KeyBy(d.seen.Pods, func(pod *corev1.Pod) string { return cluster.Key(pod) })
	for _, a := range d.apps {
		down := map[int]int{}
		for _, move := range step.Moves {
			if pod := seen[move.Pod]; pod != nil && pod.Labels["app"] == a.name && cluster.PodReady(pod) {
				down[move.Wave]++
				assert.True(d.t, a.maxDown == 0 || down[move.Wave] <= a.maxDown, "wave %d breaks the budget of %s", move.Wave, a.name)
			}
		}
	}
}

func (d *day) setDeletionCost(_ context.Context, pod *corev1.Pod, cost int32) error {
	return d.call("cost "+pod.Name, func() error {
		if d.pods[pod.Name] != nil {
			metav1.SetMetaDataAnnotation(&d.editPod(pod.Name).ObjectMeta, corev1.PodDeletionCost, fmt.Sprint(cost))
		}
		return nil
	})
}

// unlucky needs the lock.
func (d *day) unlucky(oneIn int) bool { return !d.calm && d.dice.IntN(oneIn) == 0 }

func (d *day) flake(string) error {
	if d.unlucky(60) {
		return errors.New("connection refused")
	}
	return nil
}

func (d *day) launch(_ int, packing binpack.Packing) (int, error) {
	d.Lock()
	defer d.Unlock()
	if d.calm {
		return len(packing.Nodes), nil
	}
	switch d.dice.IntN(14) {
	case 0:
		return d.dice.IntN(len(packing.Nodes)), provision.ErrNoCapacity
	case 1:
		return 0, &provision.CapacityError{Out: []binpack.OfferingKey{{Zone: packing.Zone}}, For: 8 * time.Minute}
	case 2:
		return 0, errors.New("request limit exceeded")
	case 3:
		return len(packing.Nodes), errReplyLost
	}
	return len(packing.Nodes), nil
}

func (d *day) boot(*corev1.Node) time.Duration {
	d.Lock()
	defer d.Unlock()
	if d.unlucky(15) {
		return 1000 * time.Hour
	}
	return time.Duration(20+d.dice.IntN(100)) * time.Second
}

// crash silences a node's kubelet. Five minutes later its pods are deleted, as the taint manager would.
func (d *day) crash(name string) {
	if d.nodes[name] == nil {
		return
	}
	d.editNode(name).Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.Now()},
	}
	d.setTaint(name, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule}, true)
	d.later(5*time.Minute, func() {
		for _, pod := range sorted(d.pods) {
			if pod.Spec.NodeName == name && pod.DeletionTimestamp == nil {
				d.delete(pod)
			}
		}
		d.spreadChanged[""] = time.Now()
	})
}

func (d *day) loseInstance(name string) {
	d.lose(name)
	d.spreadChanged[""] = time.Now()
}

func (d *day) giveNotice(name string) {
	if _, given := d.deadlines[name]; !given {
		d.deadlines[name], d.condemned[name] = time.Now().Add(2*time.Minute), true
		d.later(2*time.Minute, func() { d.loseInstance(name) })
	}
}

func (d *day) condemn(name string) {
	d.disruption.MustGo, d.condemned[name] = append(slices.Clip(d.disruption.MustGo), name), true
}

func (d *day) outdate(name string) {
	d.disruption.Outdated = append(slices.Clip(d.disruption.Outdated), name)
}
