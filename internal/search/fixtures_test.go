package search

import (
	"fmt"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/pack/solver"
)

const zoneKey, typeKey = corev1.LabelTopologyZone, corev1.LabelInstanceTypeStable

// typeOf returns an instance type with 4 GiB a core, on offer in three zones.
func typeOf(name string, cpus int64, price float64) instancetype.InstanceType {
	return instancetype.InstanceType{
		Name:     name,
		Capacity: resources(1000*cpus, cpus<<32),
		Offerings: lo.Map([]string{"a", "b", "c"}, func(zone string, _ int) instancetype.Offering {
			return instancetype.Offering{Zone: zone, CapacityType: "on-demand", Price: price}
		}),
	}
}

func resources(milliCPU, bytes int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    units.Quantity(corev1.ResourceCPU, milliCPU),
		corev1.ResourceMemory: units.Quantity(corev1.ResourceMemory, bytes),
	}
}

// engineOf returns an engine for some instance types, or else for three sizes of which the larger are cheaper by the core.
func engineOf(t *testing.T, types ...instancetype.InstanceType) Engine {
	t.Helper()
	if len(types) == 0 {
		types = []instancetype.InstanceType{typeOf("small", 2, 0.10), typeOf("medium", 4, 0.19), typeOf("large", 8, 0.36)}
	}
	catalog, err := compile.NewCatalog(&instancetype.Catalog{InstanceTypes: types}, []constraints.Pool{{Name: "default"}}, nil, 0)
	require.NoError(t, err)
	return Engine{Catalog: catalog, Effort: solver.Default, Settings: compile.Settings{KeepPreferences: true, MaxOptions: 20}}
}

// replicas returns pending pods of one controller, with 1 GiB each.
func replicas(app string, n int, milliCPU int64) []*corev1.Pod {
	return lo.Times(n, func(i int) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: fmt.Sprint(app, "-", i), Labels: map[string]string{"app": app},
				OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: app, Controller: new(true)}},
			},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: resources(milliCPU, 1<<30)}}}},
		}
	})
}

func packed(t *testing.T, e Engine, s cluster.Snapshot) *model.Plan {
	t.Helper()
	plan, err := e.Pack(t.Context(), s)
	require.NoError(t, err)
	return plan
}

func keys(pods []*corev1.Pod) []string {
	return lo.Map(pods, func(pod *corev1.Pod, _ int) string { return cluster.Key(pod) })
}

// cpusBy sums the CPUs of a plan's nodes by something of their packings.
func cpusBy(plan *model.Plan, key func(model.Packing) string) map[string]int64 {
	cpus := map[string]int64{}
	for _, packing := range plan.Packings {
		cpus[key(packing)] += packing.Capacity.Cpu().Value()
	}
	return cpus
}

func byZone(p model.Packing) string { return p.Zone }

// A solves counts the calls of the solver.
type solves int

func (*solves) Compiled(*compile.Compiled) {}

func (s *solves) PhaseFinished(name string) {
	if name == "solve" {
		*s++
	}
}
