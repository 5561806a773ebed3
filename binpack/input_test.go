package binpack_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

func TestNewRefusesABadCatalog(t *testing.T) {
	vast := typeOf("vast", 2, 0.1)
	vast.Capacity = amounts("cpu", "1e999999999", "memory", "1Gi")
	for want, catalog := range map[string]*instancetype.Catalog{
		`catalog: is nil`: nil,
		`instance type "small": name: is used twice`:  catalogOf(typeOf("small", 2, 0.1), typeOf("small", 4, 0.2)),
		`instance type "odd": offerings[0].price`:     catalogOf(typeOf("odd", 2, math.NaN())),
		`instance type "paying": offerings[0].price`:  catalogOf(typeOf("paying", 2, -1)),
		`instance type "hollow": capacity["cpu"]: -2`: catalogOf(typeOf("hollow", -2, 0.1)),
		`instance type "vast": capacity["cpu"]`:       catalogOf(vast),
	} {
		_, err := binpack.New(catalog)
		assert.ErrorContains(t, err, want)
	}
}

func TestNewRefusesBadOptions(t *testing.T) {
	near := []constraints.Requirement{{Key: "rack", Operator: "Near"}}
	for want, option := range map[string]binpack.Option{
		`pools[0]: name: is empty`:                              binpack.WithPools(constraints.Pool{}),
		`pool "p": name: is used twice`:                         binpack.WithPools(constraints.Pool{Name: "p"}, constraints.Pool{Name: "p"}),
		`pool "p": requirements[0].operator: "Near" is unknown`: binpack.WithPools(constraints.Pool{Name: "p", Requirements: near}),
		`pool "p": members[0].values: In needs at least one`:    binpack.WithPools(constraints.Pool{Name: "p", Members: oneOf("group")}),
		`pool "p": limits["cpu"]: -1 is negative`:               binpack.WithPools(constraints.Pool{Name: "p", Limits: amounts("cpu", "-1")}),
		`pool "p": taints[0].effect: "Never"`:                   binpack.WithPools(constraints.Pool{Name: "p", Taints: []corev1.Taint{{Key: "k", Effect: "Never"}}}),
		`pool "p": startupTaints[0].key: is empty`:              binpack.WithPools(constraints.Pool{Name: "p", StartupTaints: []corev1.Taint{{}}}),
		`pool "p": maxPods`:                                     binpack.WithPools(constraints.Pool{Name: "p", MaxPods: -1}),
		`kubernetes.io/hostname differs for each node`:          binpack.WithPools(constraints.Pool{Name: "p", Requirements: oneOf(corev1.LabelHostname, "n")}),
		`limits[0] "q": selector[0].operator: "Near"`:           binpack.WithLimits(constraints.Limit{Name: "q", Selector: near}),
		`limits[0] "q": resources["memory"]`:                    binpack.WithLimits(constraints.Limit{Name: "q", Resources: amounts("memory", "1e999999999")}),
		`limits[1] "q": name: is used twice`:                    binpack.WithLimits(constraints.Limit{Name: "q"}, constraints.Limit{Name: "q"}),
		`objective: "speed"`:                                    binpack.WithObjective("speed"),
		`effort: "heroic"`:                                      binpack.WithEffort("heroic"),
		`preferences: "some"`:                                   binpack.WithPreferences("some"),
		`min options: -1`:                                       binpack.WithMinOptions(-1),
		`max options: 0`:                                        binpack.WithMaxOptions(0),
	} {
		_, err := binpack.New(threeSizes(), option)
		assert.ErrorContains(t, err, want)
	}
}

func TestPackRefusesAMalformedRequest(t *testing.T) {
	web, node := podsOf("web", 1, "1"), nodeOf("n", "2")
	noNamespace := podsOf("web", 1, "1", func(p *corev1.Pod) { p.Namespace = "" })
	launch := binpack.Launch{Name: "n", NodeSpec: specOf("default", "small", "a")}
	for want, req := range map[string]binpack.Request{
		`pods[1]: is nil`:                                   {Pods: []*corev1.Pod{web[0], nil}},
		`pods[0]: is nil or has no metadata.name`:           {Pods: []*corev1.Pod{{}}},
		`pod "default/web-0": metadata.name: is used twice`: {Pods: slices.Concat(web, noNamespace)},
		`nodes[0]: is nil`:                                  {Nodes: []*corev1.Node{nil}},
		`node "n": metadata.name: is used twice`:            {Nodes: []*corev1.Node{node, node}},
		`node "n": status.allocatable["cpu"]: -2`:           {Nodes: []*corev1.Node{nodeOf("n", "-2")}},
		`node "vast": status.allocatable["cpu"]`:            {Nodes: []*corev1.Node{nodeOf("vast", "1e999999999")}},
		`daemonSets[0]: is nil`:                             {DaemonSets: []*appsv1.DaemonSet{nil}},
		`claims[0]: is nil`:                                 {Claims: []*corev1.PersistentVolumeClaim{nil}},
		`launching[1] "n": name: is empty or used twice`:    {Launching: []binpack.Launch{launch, launch}},
		`launching[0] "n": pool: "other" is unknown`:        {Launching: []binpack.Launch{{Name: "n", NodeSpec: specOf("other", "small", "a")}}},
		`launching[0] "n": instanceType: "huge"`:            {Launching: []binpack.Launch{{Name: "n", NodeSpec: specOf("default", "huge", "a")}}},

		`DaemonSet "default/logs": spec.template.spec.containers[0].resources.requests["cpu"]: -1`: {DaemonSets: []*appsv1.DaemonSet{daemonOf("logs", "-1")}},
		`pod "default/old-0": spec.containers[0].resources.requests["cpu"]: -1`: {
			Pods: slices.Concat(web, podsOf("old", 1, "-1", runningOn("n"))), Nodes: []*corev1.Node{node}},
	} {
		plan, err := fastPacker(t, threeSizes()).Pack(t.Context(), req)
		assert.ErrorContains(t, err, want)
		assert.Nil(t, plan)
	}
}

func TestAMalformedPodHoldsUpNoOther(t *testing.T) {
	for want, edit := range map[string]podEdit{
		`spec.containers[0].resources.requests["cpu"]: -1 is negative`:       asking("cpu", "-1"),
		`spec.containers[0].resources.requests["cpu"]: 1e+17 is too large`:   asking("cpu", "1e17"),
		`spec.containers[0].resources.requests["memory"]: +Inf is too large`: asking("memory", "1e999999999"),
		`spec.initContainers[0].resources.limits["cpu"]: -1 is negative`: func(p *corev1.Pod) {
			p.Spec.InitContainers = []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: amounts("cpu", "-1")}}}
		},
		`the sum of requests["memory"]`: func(p *corev1.Pod) {
			asking("memory", "1Ei")(p)
			p.Spec.Containers = slices.Repeat(p.Spec.Containers, 16)
		},
		`spec.overhead["cpu"]`:                                         func(p *corev1.Pod) { p.Spec.Overhead = amounts("cpu", "-1") },
		`spec.tolerations[0].operator: "Maybe" is unknown`:             func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Key: "k", Operator: "Maybe"}} },
		`matchExpressions[0].operator: "Near" is unknown`:              requiring("rack", "Near", "r1"),
		`operator: "Gte" is for pools only`:                            requiring("rack", constraints.OpGte, "1"),
		`spec.topologySpreadConstraints[0].topologyKey`:                spreadOver("", corev1.DoNotSchedule),
		`spec.topologySpreadConstraints[0].whenUnsatisfiable: "Shrug"`: spreadOver(corev1.LabelHostname, "Shrug"),
	} {
		t.Run(want, func(t *testing.T) {
			plan, err := fastPacker(t, threeSizes()).Pack(t.Context(), binpack.Request{Pods: slices.Concat(podsOf("bad", 1, "1", edit), podsOf("web", 1, "1"))})
			require.NoError(t, err)
			assert.Equal(t, []string{"default/web-0"}, plan.Order)
			require.Len(t, plan.Unschedulable, 1)
			assert.Equal(t, binpack.CauseInvalidSpec, plan.Unschedulable[0].Cause)
			assert.Contains(t, plan.Unschedulable[0].Reason, want)
		})
	}
}

func TestZeroWithAVastExponentIsZero(t *testing.T) {
	pods := podsOf("web", 1, "2", func(p *corev1.Pod) {
		p.Spec.InitContainers = []corev1.Container{{Name: "init", Resources: corev1.ResourceRequirements{Requests: amounts("cpu", "0e999999999")}}}
	})
	plan, err := fastPacker(t, threeSizes()).Pack(t.Context(), binpack.Request{Pods: pods})
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"small": 1}, nodesBy(plan, byType))
}

func TestNoPendingPodsGivesAnEmptyPlan(t *testing.T) {
	passedOver := slices.Concat(
		podsOf("done", 1, "1", func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }),
		podsOf("deleted", 1, "1", func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }),
		podsOf("elsewhere", 1, "1", runningOn("unknown")),
	)
	for _, pods := range [][]*corev1.Pod{nil, passedOver} {
		plan := validPlan(t, threeSizes(), binpack.Request{Pods: pods, DaemonSets: []*appsv1.DaemonSet{daemonOf("logs", "100m")}})
		assert.JSONEq(t, `{"cost": 0, "lowerBound": 0, "packings": [], "existing": [], "unschedulable": [], "order": []}`, jsonOf(t, plan))
	}
}
