package autoscaler_test

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/autoscaler"
	"github.com/nodepack/nodepack/integrations/autoscaler/autoscalertest"
)

// podsPerNode is how many of web's pods fill a node.
const podsPerNode = 4

// shortDay fills ten nodes with one pod of train and two of web each. The rollout needs one more node, and the scale-in leaves work for six.
// The default costs of evicting and waiting are in core-hours, so on nodes this large they hold the loop up for only seconds.
func shortDay() (simulate.Day, *instancetype.Catalog) {
	workload := func(name, cpu string) simulate.Workload {
		w := simulate.Workload{Name: name, Start: 0.2, Stop: 0.2} // about what simcloud's machines take
		w.Template.Labels = map[string]string{"app": name}
		w.Template.Spec.Containers = []corev1.Container{{
			Name: "main", Image: "example.invalid/pause",
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
		}}
		w.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt(podsPerNode)), MaxUnavailable: new(intstr.FromInt(0))}
		return w
	}
	day := simulate.Day{
		Until: 44, Boot: 1,
		Workloads: []simulate.Workload{workload("train", "100"), workload("web", "45")},
		Events: []simulate.Event{
			{At: 0, Workload: "train", Replicas: new(10)},
			{At: 0, Workload: "web", Replicas: new(20)},
			{At: 6, Workload: "web", Roll: true},
			{At: 24, Workload: "train", Replicas: new(2)},
		},
	}
	return day, &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{{
		Name:      "huge",
		Capacity:  corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("192"), corev1.ResourceMemory: resource.MustParse("768Gi")},
		Offerings: []instancetype.Offering{{Zone: "a", Price: 9.6}},
	}}}
}

// An outcome is what a day came to.
type outcome struct {
	Launches, BoundByLoop, BoundByScheduler, Evictions int
	// Evicted names the workloads that had evictions. Nodes and Pods are those at the end, by type and by workload.
	Evicted     []string
	Nodes, Pods map[string]int
}

func TestADayGoesInTheSimulatorAsOnAControlPlane(t *testing.T) {
	day, catalog := shortDay()
	c := autoscalertest.Start(t, catalog)
	c.Autoscaler.Steered, c.Autoscaler.Consolidate = true, true
	simulated := simulateDay(t, day, c.Autoscaler)
	t.Logf("simulated: %+v", simulated)
	actual := playDay(t, c, day)
	t.Logf("actual:    %+v", actual)

	assert.Equal(t, simulated.Pods, actual.Pods)
	assert.Equal(t, simulated.Nodes, actual.Nodes)
	assert.Equal(t, []string{"web"}, simulated.Evicted)
	assert.Equal(t, simulated.Evicted, actual.Evicted)
	// On a slow machine the rollout can take one more node, or the scale-in can overtake the saving that follows it.
	assert.InDelta(t, simulated.Launches, actual.Launches, 1)
	assert.InDelta(t, simulated.Evictions, actual.Evictions, podsPerNode)
	assert.InDelta(t, simulated.BoundByLoop, actual.BoundByLoop, 2*podsPerNode)
	assert.InDelta(t, simulated.BoundByScheduler, actual.BoundByScheduler, 2*podsPerNode)
}

// A tally counts what befalls pods. It is safe for concurrent use.
type tally struct {
	mutex sync.Mutex
	// bound has the workload of each pod that was seen on a node, by the pod's name.
	bound           map[string]string
	byLoop, evicted []string
}

func (t *tally) see(pod *corev1.Pod) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if pod.Spec.NodeName != "" {
		t.bound[pod.Name] = pod.Labels["app"]
	}
}

// note takes a call that succeeded, by the pod's subresource.
func (t *tally) note(subresource, pod string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	switch subresource {
	case "binding":
		t.byLoop = append(t.byLoop, pod)
	case "eviction":
		t.evicted = append(t.evicted, pod)
	}
}

func (t *tally) outcome(launches int, nodes []*corev1.Node, pods []*corev1.Pod) outcome {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return outcome{
		Launches: launches, BoundByLoop: len(t.byLoop), BoundByScheduler: len(t.bound) - len(t.byLoop), Evictions: len(t.evicted),
		Evicted: slices.Sorted(slices.Values(lo.Uniq(lo.Map(t.evicted, func(pod string, _ int) string { return t.bound[pod] })))),
		Nodes:   lo.CountValuesBy(nodes, func(node *corev1.Node) string { return node.Labels[corev1.LabelInstanceTypeStable] }),
		Pods:    lo.CountValuesBy(pods, func(pod *corev1.Pod) string { return pod.Labels["app"] }),
	}
}

func simulateDay(t *testing.T, day simulate.Day, config autoscaler.Config) outcome {
	t.Helper()
	cluster, err := simulate.New(simulate.Config{Catalog: config.Catalog, Day: day})
	require.NoError(t, err)
	counts := &tally{bound: map[string]string{}}
	noting := func(subresource string, pod *corev1.Pod, err error) error {
		if err == nil {
			counts.note(subresource, pod.Name)
		}
		return err
	}
	loop := cluster.Loop(simulate.Steered)
	loop.IdleWindow, loop.ConsolidateEvery = config.IdleWindow, config.ConsolidateEvery
	loop.Bind = func(ctx context.Context, pod *corev1.Pod, node string) error {
		return noting("binding", pod, cluster.Bind(ctx, pod, node))
	}
	loop.Evict = func(ctx context.Context, pod *corev1.Pod) error {
		return noting("eviction", pod, cluster.Evict(ctx, pod))
	}

	for end := cluster.Now().Add(day.Until.Duration()); cluster.Now().Before(end); {
		require.NoError(t, cluster.Run(t.Context(), loop, 100*time.Millisecond)) // less than any pod stays
		for _, pod := range cluster.Snapshot().Pods {
			counts.see(pod)
		}
	}
	report, err := cluster.Report(t.Context())
	require.NoError(t, err)
	assert.Zero(t, report.Faults, report.FirstFaults)
	return counts.outcome(report.Launches, cluster.Snapshot().Nodes, cluster.Snapshot().Pods)
}

// playDay stops the day's clock until each event has taken effect, so that on a slow machine they do not run into each other.
func playDay(t *testing.T, c *autoscalertest.Cluster, day simulate.Day) outcome {
	t.Helper()
	counts := &tally{bound: map[string]string{}}
	see := func(object any) { counts.see(object.(*corev1.Pod)) }
	_, err := c.Informers.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: see, UpdateFunc: func(_, object any) { see(object) },
	})
	require.NoError(t, err)
	connection := rest.CopyConfig(c.Config)
	connection.Wrap(func(next http.RoundTripper) http.RoundTripper { return notingTransport{next, counts} })
	c.Autoscaler.Client, err = kubernetes.NewForConfig(connection)
	require.NoError(t, err)
	c.SetBoot(day.Boot.Duration)
	c.Create(lo.Map(day.Workloads, func(w simulate.Workload, _ int) *appsv1.Deployment { return deploymentOf(w) }), nil)

	start := sync.OnceFunc(func() { c.RunAutoscaler(c.Autoscaler) })
	replicas := map[string]int{}
	for i, event := range day.Events {
		if event.Replicas != nil {
			replicas[event.Workload] = *event.Replicas
		}
		patch := patchFor(t, event)
		_, err := c.Client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(t.Context(), event.Workload, types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(t, err)
		next := day.Until
		if i+1 < len(day.Events) {
			next = day.Events[i+1].At
		}
		if next == event.At {
			continue
		}
		pods := lo.Sum(lo.Values(replicas))
		c.Await("the pods to exist", func() bool { return len(c.Pods()) >= pods })
		start() // as in the simulator, its first batch has all of the first pods
		c.Await("the Deployments to be complete", func() bool { return areComplete(t, c) })
		time.Sleep((next - event.At).Duration())
		c.AwaitRunning(pods)
	}
	c.AwaitStill(still)
	c.AssertRulesHold()
	c.AssertNothingLeaked()
	return counts.outcome(len(c.Log.Find("Launched instance")), c.Nodes(), c.Pods())
}

func deploymentOf(w simulate.Workload) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: w.Name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: w.Template.Labels}, Template: w.Template, Strategy: w.Strategy,
		},
	}
}

func patchFor(t *testing.T, event simulate.Event) []byte {
	t.Helper()
	if event.Replicas != nil {
		return fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, *event.Replicas)
	}
	require.True(t, event.Roll, "only scaling and rolling can be played")
	return fmt.Appendf(nil, `{"spec": {"template": {"metadata": {"annotations": {"rolled": "%v"}}}}}`, event.At)
}

func areComplete(t *testing.T, c *autoscalertest.Cluster) bool {
	t.Helper()
	list, err := c.Client.AppsV1().Deployments(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	return lo.EveryBy(list.Items, func(d appsv1.Deployment) bool {
		want, s := *d.Spec.Replicas, d.Status
		return s.ObservedGeneration == d.Generation && s.Replicas == want && s.UpdatedReplicas == want && s.ReadyReplicas == want
	})
}

// A notingTransport tells a tally of the calls that succeed.
type notingTransport struct {
	next   http.RoundTripper
	counts *tally
}

func (n notingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := n.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusCreated {
		object, subresource := path.Split(request.URL.Path)
		n.counts.note(subresource, path.Base(object))
	}
	return response, err
}
