package compile_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// estimatorOf has a node of 8 cores for each list of pods' cores, in the zones a, b, a and so on. Nodes of 2, 4 and 8 cores cost 1 a core.
func estimatorOf(t *testing.T, edit func(*corev1.Pod), nodes ...[]int64) *compile.Estimator {
	t.Helper()
	cores := func(n int64) corev1.ResourceList {
		return corev1.ResourceList{"cpu": *resource.NewQuantity(n, resource.DecimalSI), "memory": *resource.NewQuantity(n<<30, resource.BinarySI)}
	}
	types := lo.Map([]int64{2, 4, 8}, func(n int64, _ int) instancetype.InstanceType {
		offerings := []instancetype.Offering{{Zone: "a", Price: float64(n)}, {Zone: "b", Price: float64(n)}}
		return instancetype.InstanceType{Name: fmt.Sprint(n), Capacity: cores(n), Offerings: offerings}
	})
	catalog, err := compile.NewCatalog(&instancetype.Catalog{InstanceTypes: types}, []constraints.Pool{{Name: "default"}}, nil, 0)
	require.NoError(t, err)
	in := &compile.Input{}
	in.Pinned = map[string]string{}
	for i, sizes := range nodes {
		offering := model.Offering{InstanceType: "8", Zone: string("ab"[i%2])}
		node, err := catalog.Template(fmt.Sprint(i), model.Spec{Pool: "default", Offering: offering})
		require.NoError(t, err)
		in.Nodes = append(in.Nodes, node)
		for j, size := range sizes {
			pod := &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i, "-", j), Labels: map[string]string{"app": "web"}},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cores(size)}}}},
			}
			edit(pod)
			in.Pods, in.Pinned["default/"+pod.Name] = append(in.Pods, pod), node.Name
		}
	}
	compiled, err := catalog.Compile(in)
	require.NoError(t, err)
	return compiled.NewEstimator(func(string) float64 { return 1 })
}

func TestEstimates(t *testing.T) {
	all := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	plain := func(*corev1.Pod) {}
	apart := func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: all}},
		}}
	}
	spread := func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: all},
		}
	}
	tied := func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: pod.Name[:1]} }
	for name, c := range map[string]struct {
		edit   func(*corev1.Pod)
		nodes  [][]int64
		remove []int
		price  float64
	}{
		"free room":              {plain, [][]int64{{1, 2}, {5}}, []int{0}, 0},
		"the rest is bought for": {plain, [][]int64{{1, 2}, {7}}, []int{0}, 2},
		"two nodes beat one":     {plain, [][]int64{{3, 2}, {8}}, []int{0}, 6},
		"many nodes":             {plain, [][]int64{{5}, {5}, {5}}, []int{0, 1, 2}, 24},
		"one to a node":          {apart, [][]int64{{1}, {1}, {1}}, []int{0, 2}, 4},
		"a spread keeps a zone":  {spread, [][]int64{{1}, {1}}, []int{0}, 2},
		"a skewed one need not":  {spread, [][]int64{{1, 1, 1, 1}, {1}, {8}}, []int{0}, 2},
		"no other place":         {tied, [][]int64{{1}, {1}}, []int{0}, math.Inf(1)},
	} {
		e := estimatorOf(t, c.edit, c.nodes...)
		for range 2 {
			assert.Equal(t, c.price, e.Remove(c.remove, 0, math.Inf(1)), name)
			e.Undo()
		}
	}
}

func TestACommittedEstimateUsesUpItsRoom(t *testing.T) {
	e := estimatorOf(t, func(*corev1.Pod) {}, []int64{4}, []int64{4}, []int64{4})
	assert.Zero(t, e.Remove([]int{0}, 0, math.Inf(1)))
	e.Commit()
	prices := lo.Map([]int{1, 2}, func(node, _ int) float64 {
		defer e.Undo()
		return e.Remove([]int{node}, 0, math.Inf(1))
	})
	assert.ElementsMatch(t, []float64{4, math.Inf(1)}, prices, "the node that was given the pod stays")
}
