package report

import (
	"fmt"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/nodepack/nodepack/binpack"
)

func fileOf(r *Report) *File { return r.file(newLedger(r)) }

func TestPodsPayByTheirLargestFraction(t *testing.T) {
	r := emptyReport()
	r.launch("m.xlarge", 1, lo.Flatten([][]string{
		r.deploy("a", "cpu", 1, "cpu", "1900m", "memory", "1Gi"),  // half of the CPU
		r.deploy("b", "memory", 1, "cpu", "10m", "memory", "7Gi"), // half of the memory
		r.deploy("b", "nothing", 10),                              // a third of the pod slots
	}))
	f := fileOf(r)
	assert.Equal(t, map[string]float64{"cpu": 0.375, "memory": 0.375, "nothing": 0.25},
		lo.SliceToMap(f.Workloads, func(w WorkloadShare) (string, float64) { return w.Name, w.Cost }))
	assert.Equal(t, []NamespaceShare{{"b", 11, 0.625}, {"a", 1, 0.375}}, f.Namespaces)
}

func TestSharesAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := emptyReport()
		var pods []string
		for i := range rapid.IntRange(1, 20).Draw(t, "workloads") {
			cpu := fmt.Sprint(rapid.IntRange(0, 900).Draw(t, "cpu"), "m")
			pods = append(pods, r.deploy(fmt.Sprint("team", i%3), fmt.Sprint("app", i), rapid.IntRange(1, 5).Draw(t, "replicas"), "cpu", cpu)...)
		}
		for _, node := range lo.Chunk(rapid.Permutation(pods).Draw(t, "order"), 4) {
			r.launch("m.xlarge", rapid.Float64Range(0, 100).Draw(t, "price"), node)
		}
		f := fileOf(r)
		require.InDelta(t, f.Cost, lo.SumBy(f.Workloads, func(w WorkloadShare) float64 { return w.Cost }), 1e-9)
		require.InDelta(t, f.Cost, lo.SumBy(f.Namespaces, func(n NamespaceShare) float64 { return n.Cost }), 1e-9)
		for _, usage := range f.Usage {
			for _, s := range usage.Resources {
				require.InDelta(t, 1, s.Pods+s.DaemonSets+s.Reserve+s.Waste, 1e-12)
			}
		}
	})
}

func TestReplicasOfDifferentSizes(t *testing.T) {
	r := emptyReport()
	pods := r.deploy("shop", "web", 3, "cpu", "1")
	r.Request.Pods[1].Spec = podSpec(list("cpu", "250m"))
	r.launch("m.xlarge", 1, pods)
	assert.Equal(t, amounts{"cpu": 2.25}, amountsOf(fileOf(r).Workloads[0].Requests))
}

func TestBarePodsAndInvalidOnes(t *testing.T) {
	r := emptyReport()
	r.deploy("", "bare", 2, "cpu", "-1")
	r.Request.Pods[0].Spec = podSpec(list("cpu", "1"))
	r.Workloads = nil
	r.launch("m.xlarge", 1, []string{"default/bare-0"})
	r.Plan.Unschedulable = []binpack.Unschedulable{{Pod: "default/bare-1", Cause: binpack.CauseInvalidSpec}}
	f := fileOf(r)
	assert.Equal(t, Workload{"Pod", "default", "bare-0"}, f.Workloads[0].Workload)
	assert.Equal(t, "1 cpu, 0 memory", f.requested().String())
}

func TestUsage(t *testing.T) {
	usage := usageOf(binpack.Resources{
		Capacity:    list("cpu", "8", "memory", "32Gi", "pods", "100", "nvidia.com/gpu", "1", "ephemeral-storage", "20Gi"),
		Allocatable: list("cpu", "7", "memory", "30Gi", "pods", "100", "nvidia.com/gpu", "1", "ephemeral-storage", "18Gi"),
		DaemonSets:  list("cpu", "1", "pods", "1"),
		Pods:        list("cpu", "4", "pods", "1", "nvidia.com/gpu", "1"),
	})
	assert.Equal(t, Split{Pods: 0.5, DaemonSets: 0.125, Reserve: 0.125, Waste: 0.25}, usage.Resources["cpu"])
	assert.Equal(t, []corev1.ResourceName{"cpu", "memory", "nvidia.com/gpu"}, usage.notable())
	assert.Equal(t, "full", usage.mark("nvidia.com/gpu"))
}
