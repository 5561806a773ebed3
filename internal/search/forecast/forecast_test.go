package forecast

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

func replicas(app string, n int, cores string, changes ...func(*corev1.Pod)) []*corev1.Pod {
	var pods []*corev1.Pod
	for i := range n {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(app, i), Labels: map[string]string{"app": app}},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cores)}},
			}}},
		}
		for _, change := range changes {
			change(pod)
		}
		pods = append(pods, pod)
	}
	return pods
}

func machine(zone, cores string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: zone, Labels: map[string]string{corev1.LabelTopologyZone: zone}},
		Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse(cores), corev1.ResourceMemory: resource.MustParse("8Gi"), corev1.ResourcePods: resource.MustParse("110"),
		}},
	}
}

func selecting(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func terms(app string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{LabelSelector: selecting(app), TopologyKey: corev1.LabelHostname}}
}

func spreading(p *corev1.Pod) {
	p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
		{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selecting("web")},
	}
}

func avoiding(p *corev1.Pod) {
	p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms("web")}}
}

// A given is a cluster before new nodes arrive.
type given struct {
	Pending, Bound []*corev1.Pod
	DaemonSets     []*appsv1.DaemonSet
	Nodes          []*corev1.Node
}

// forecaster takes the later nodes as starting ones.
func (g given) forecaster(t *testing.T, later ...*corev1.Node) *Forecaster {
	snapshot := cluster.Snapshot{Pods: slices.Concat(g.Pending, g.Bound), DaemonSets: g.DaemonSets, Nodes: slices.Clone(g.Nodes)}
	for i, node := range later {
		node = node.DeepCopy()
		node.Name = fmt.Sprint("later-", i)
		snapshot.Nodes = append(snapshot.Nodes, node)
	}
	view, err := compile.ViewAsIs(snapshot)
	require.NoError(t, err)
	for _, host := range view.Nodes {
		host.Starting = strings.HasPrefix(host.Name, "later-")
	}
	return New(view)
}

func TestRun(t *testing.T) {
	a, b, large := machine("a", "4"), machine("b", "4"), machine("c", "40")
	tainted, shunned := machine("b", "4"), machine("b", "4")
	tainted.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	shunned.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectPreferNoSchedule}}
	tolerant := func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} }
	inA := func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "a"} }
	onA := func(p *corev1.Pod) { p.Spec.NodeName = "a" }
	port := func(p *corev1.Pod) { p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }
	urgent := func(p *corev1.Pod) { p.Spec.Priority = new(int32(1)) }
	owned := func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: p.Labels["app"], Controller: new(true)}}
	}
	joining := func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms("web")}}
	}
	agent := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "agent"}, Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: replicas("agent", 1, "1")[0].Spec}}}
	small, big := replicas("web", 4, "1"), replicas("db", 1, "4")

	for name, tc := range map[string]struct {
		cluster  given
		nodes    []*corev1.Node
		stranded int
	}{
		"small pods spread and leave a large one no room": {given{Pending: slices.Concat(small, big)}, []*corev1.Node{a, b}, 1},
		"the large one first":                             {given{Pending: slices.Concat(big, small)}, []*corev1.Node{a, b}, 0},
		"priority comes first":                            {given{Pending: slices.Concat(small, replicas("db", 1, "4", urgent))}, []*corev1.Node{a, b}, 0},
		"a soft taint keeps the room":                     {given{Pending: slices.Concat(small, big)}, []*corev1.Node{a, shunned}, 0},
		"bare pods take the emptiest node":                {given{Pending: slices.Concat(small, replicas("db", 1, "4", inA))}, []*corev1.Node{a, large}, 0},
		"replicas spread by default": {
			given{Pending: slices.Concat(replicas("web", 4, "1", owned), replicas("db", 1, "4", inA))}, []*corev1.Node{a, large}, 1,
		},
		"taints":                   {given{Pending: replicas("web", 8, "1")}, []*corev1.Node{a, tainted}, 4},
		"tolerations":              {given{Pending: replicas("web", 8, "1", tolerant)}, []*corev1.Node{a, tainted}, 0},
		"host ports":               {given{Pending: replicas("web", 3, "1", port)}, []*corev1.Node{a, a}, 1},
		"daemons":                  {given{Pending: replicas("web", 8, "1"), DaemonSets: []*appsv1.DaemonSet{agent}}, []*corev1.Node{a, b}, 2},
		"a full zone holds spread": {given{Pending: replicas("web", 12, "1", spreading)}, []*corev1.Node{a, large}, 3},
		"anti-affinity":            {given{Pending: replicas("web", 3, "1", avoiding)}, []*corev1.Node{a, a}, 1},
		"a bound pod repels": {
			given{Pending: replicas("web", 5, "1"), Bound: replicas("db", 1, "1", avoiding, onA), Nodes: []*corev1.Node{a}}, []*corev1.Node{b}, 1,
		},
		"a pending pod repels": {
			given{Pending: slices.Concat(replicas("db", 1, "1", avoiding), replicas("web", 5, "1"))}, []*corev1.Node{a, b}, 1,
		},
		"spread counts only the zones that have nodes": {given{Pending: replicas("web", 4, "1", spreading)}, []*corev1.Node{a}, 0},
		"many replicas keep apart":                     {given{Pending: replicas("web", 50, "1", avoiding)}, slices.Repeat([]*corev1.Node{a}, 45), 5},
		"a large cluster is searched to the end":       {given{Pending: replicas("web", 1001, "1")}, slices.Repeat([]*corev1.Node{a}, 250), 1},
		"a group stays with its first pod":             {given{Pending: replicas("web", 6, "1", joining)}, []*corev1.Node{a, b}, 2},
		"a pod waits for its partner":                  {given{Pending: slices.Concat(replicas("cache", 1, "1", joining), small[:1])}, []*corev1.Node{a, b}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			for i, pod := range tc.cluster.Pending {
				pod.CreationTimestamp = metav1.Unix(int64(i), 0)
			}
			assert.Len(t, tc.cluster.forecaster(t, tc.nodes...).Run(t.Context(), nil, 0).Pending, tc.stranded)
		})
	}
}

func TestScenariosDifferAndRepeat(t *testing.T) {
	f := given{Pending: slices.Concat(replicas("db", 1, "4"), replicas("web", 4, "1"))}.forecaster(t, machine("a", "4"), machine("b", "4"))
	var shares []float64
	for scenario := range Round {
		stranded := f.Run(t.Context(), nil, scenario).Stranded
		assert.Equal(t, stranded, f.Run(t.Context(), nil, scenario).Stranded)
		shares = append(shares, stranded)
	}
	assert.ElementsMatch(t, []float64{0, 0.5}, lo.Uniq(shares))
}

func TestEachWorkloadComesLateOnceInARound(t *testing.T) {
	m := &model{workloads: slices.Repeat([]*workload{{Workload: &compile.Workload{}}}, 50)}
	late := make([]int, len(m.workloads))
	for scenario := Round; scenario < 2*Round; scenario++ {
		for i, start := range m.starts(scenario, rand.New(rand.NewPCG(1, 1))) {
			if start >= 1-1.0/Round {
				late[i]++
			}
		}
	}
	assert.Equal(t, slices.Repeat([]int{1}, len(late)), late)
}

func TestPodsThatKeepApartComeLastOnceInARound(t *testing.T) {
	pods := slices.Concat(replicas("large", 1, "2", avoiding), replicas("small", 1, "1", avoiding), replicas("plain", 1, "3"))
	queue := given{Pending: pods}.forecaster(t).run.queue(Round+1, rand.New(rand.NewPCG(1, 1)))
	assert.Equal(t, []string{"plain0", "small0", "large0"}, lo.Map(queue, func(a arrival, _ int) string { return a.pod.Name }))
}

// A new node is the emptiest, so it would draw the small pods if it were up from the start.
func TestRunningNodesFillBeforeOthersAreUp(t *testing.T) {
	urgent := func(p *corev1.Pod) { p.Spec.Priority = new(int32(1)) }
	pending := slices.Concat(replicas("web", 2, "1", urgent), replicas("db", 1, "8"))
	running, next := machine("a", "2"), machine("b", "8")
	assert.Empty(t, given{Pending: pending, Nodes: []*corev1.Node{running}}.forecaster(t, next).Run(t.Context(), nil, 0).Pending)
	assert.Len(t, given{Pending: pending, Nodes: []*corev1.Node{running, next}}.forecaster(t).Run(t.Context(), nil, 0).Pending, 1)
}
