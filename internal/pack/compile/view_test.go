package compile_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

// viewOf compiles pods, without their preferences, for a pool that defaults to the dearer of two architectures.
func viewOf(t *testing.T, pods ...*corev1.Pod) (*compile.Compiled, *compile.View) {
	machine := func(arch string, price float64) instancetype.InstanceType {
		return instancetype.InstanceType{
			Name: arch, Labels: map[string]string{corev1.LabelArchStable: arch}, Capacity: amounts("4"), Offerings: []instancetype.Offering{{Price: price}},
		}
	}
	types := &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{machine("arm64", 1), machine("amd64", 2)}}
	catalog, err := compile.NewCatalog(types, []constraints.Pool{{Name: "default", Defaults: map[string]string{corev1.LabelArchStable: "amd64"}}}, nil, 0)
	require.NoError(t, err)
	compiled, err := catalog.Compile(&compile.Input{Snapshot: cluster.Snapshot{Pods: pods}})
	require.NoError(t, err)
	view, err := compiled.View(func(name string) bool { return name != "default/unplaced" })
	require.NoError(t, err)
	return compiled, view
}

func TestAViewHasPreferencesAndNoPoolDefaults(t *testing.T) {
	compiled, view := viewOf(t, pod("a", func(p *corev1.Pod) {
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 2, TopologyKey: hostname, WhenUnsatisfiable: corev1.ScheduleAnyway}}
	}))
	assert.Equal(t, 1, compiled.Problem().Classes[0].Allowed.Count())
	assert.Equal(t, 2, view.Workloads[0].Allowed.Count())
	assert.Empty(t, compiled.Problem().Counters)
	assert.Equal(t, []solver.Counter{{Rule: solver.Spread, Max: 2, Siblings: []int{0}, Soft: true}}, view.Counters)
}

func TestAViewSplitsAClassByController(t *testing.T) {
	of := func(kind string) edit {
		return func(p *corev1.Pod) {
			p.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: "app", Controller: new(true)}}
		}
	}
	compiled, view := viewOf(t, pod("a1", of("ReplicaSet")), pod("a2", of("ReplicaSet")), pod("b", of("Job")), pod("unplaced"))
	assert.Len(t, compiled.Problem().Classes, 1)
	podsAndSpreads := lo.Map(view.Workloads, func(w compile.Workload, _ int) [2]int { return [2]int{w.Count, len(w.PreferredCounters)} })
	assert.Equal(t, [][2]int{{2, 2}, {1, 0}}, podsAndSpreads, "only the ReplicaSet is spread by default")
}

func TestAViewAssumesEachContainersMissingRequests(t *testing.T) {
	_, view := viewOf(t, pod("a", func(p *corev1.Pod) { p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "silent"}) }))
	assert.Equal(t, compile.Load{Requested: compile.Compute{MilliCPU: 1000}, Assumed: compile.Compute{MilliCPU: 100, Bytes: 400 << 20}}, view.Workloads[0].Load)
}
