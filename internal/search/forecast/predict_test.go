package forecast

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	spreading := func(p *corev1.Pod) {
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selecting("web")},
		}
	}
	avoiding := func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms("web")}}
	}
	joining := func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms("web")}}
	}
	agent := &appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: replicas("agent", 1, "1")[0].Spec}}}
	small, big := replicas("web", 4, "1"), replicas("db", 1, "4")

	for name, tc := range map[string]struct {
		cluster  Cluster
		nodes    []*corev1.Node
		stranded int
	}{
		"small pods spread and leave a large one no room": {Cluster{Pending: slices.Concat(small, big)}, []*corev1.Node{a, b}, 1},
		"the large one first":                             {Cluster{Pending: slices.Concat(big, small)}, []*corev1.Node{a, b}, 0},
		"priority comes first":                            {Cluster{Pending: slices.Concat(small, replicas("db", 1, "4", urgent))}, []*corev1.Node{a, b}, 0},
		"a soft taint keeps the room":                     {Cluster{Pending: slices.Concat(small, big)}, []*corev1.Node{a, shunned}, 0},
		"bare pods take the emptiest node":                {Cluster{Pending: slices.Concat(small, replicas("db", 1, "4", inA))}, []*corev1.Node{a, large}, 0},
		"replicas spread by default": {
			Cluster{Pending: slices.Concat(replicas("web", 4, "1", owned), replicas("db", 1, "4", inA))}, []*corev1.Node{a, large}, 1,
		},
		"taints":                   {Cluster{Pending: replicas("web", 8, "1")}, []*corev1.Node{a, tainted}, 4},
		"tolerations":              {Cluster{Pending: replicas("web", 8, "1", tolerant)}, []*corev1.Node{a, tainted}, 0},
		"host ports":               {Cluster{Pending: replicas("web", 3, "1", port)}, []*corev1.Node{a, a}, 1},
		"daemons":                  {Cluster{Pending: replicas("web", 8, "1"), DaemonSets: []*appsv1.DaemonSet{agent}}, []*corev1.Node{a, b}, 2},
		"a full zone holds spread": {Cluster{Pending: replicas("web", 12, "1", spreading)}, []*corev1.Node{a, large}, 3},
		"anti-affinity":            {Cluster{Pending: replicas("web", 3, "1", avoiding)}, []*corev1.Node{a, a}, 1},
		"a bound pod repels": {
			Cluster{Pending: replicas("web", 5, "1"), Bound: replicas("db", 1, "1", avoiding, onA), Nodes: []*corev1.Node{a}}, []*corev1.Node{b}, 1,
		},
		"a group stays with its first pod": {Cluster{Pending: replicas("web", 6, "1", joining)}, []*corev1.Node{a, b}, 2},
		"a pod waits for its partner":      {Cluster{Pending: slices.Concat(replicas("cache", 1, "1", joining), small[:1])}, []*corev1.Node{a, b}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			for i, pod := range tc.cluster.Pending {
				pod.CreationTimestamp = metav1.Unix(int64(i), 0)
			}
			assert.Equal(t, tc.stranded, New(tc.cluster).Run(t.Context(), tc.nodes, 0).Pods)
		})
	}
}

func TestScenariosDifferAndRepeat(t *testing.T) {
	model := New(Cluster{Pending: slices.Concat(replicas("db", 1, "4"), replicas("web", 4, "1"))})
	nodes := []*corev1.Node{machine("a", "4"), machine("b", "4")}
	var shares []float64
	for scenario := range 12 {
		forecast := model.Run(t.Context(), nodes, scenario)
		assert.Equal(t, forecast, model.Run(t.Context(), nodes, scenario))
		shares = append(shares, forecast.Stranded)
	}
	assert.Equal(t, 0.5, shares[1], "the largest last")
	assert.Subset(t, shares[2:], []float64{0, 0.5})
}

// A new node is the emptiest, so it would draw the small pods if it were up from the start.
func TestRunningNodesFillBeforeOthersAreUp(t *testing.T) {
	urgent := func(p *corev1.Pod) { p.Spec.Priority = new(int32(1)) }
	pending := slices.Concat(replicas("web", 2, "1", urgent), replicas("db", 1, "8"))
	running, next := []*corev1.Node{machine("a", "2")}, []*corev1.Node{machine("b", "8")}
	assert.Zero(t, New(Cluster{Pending: pending, Nodes: running}).Run(t.Context(), next, 0).Pods)
	assert.Zero(t, New(Cluster{Pending: pending, Nodes: running, Starting: next}).Run(t.Context(), nil, 0).Pods)
	assert.Equal(t, 1, New(Cluster{Pending: pending, Nodes: slices.Concat(running, next)}).Run(t.Context(), nil, 0).Pods)
}
