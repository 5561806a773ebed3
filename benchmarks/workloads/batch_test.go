package workloads

import (
	"fmt"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
)

func newBatch(t *testing.T, name string, seed uint64) *Batch {
	batch, err := NewBatch(name, seed)
	require.NoError(t, err)
	return batch
}

func sizes(pods []*corev1.Pod) int {
	return len(lo.UniqBy(pods, func(pod *corev1.Pod) [2]int64 {
		requests := pod.Spec.Containers[0].Resources.Requests
		return [2]int64{requests.Cpu().MilliValue(), requests.Memory().Value()}
	}))
}

func spreads(pod *corev1.Pod) bool { return len(pod.Spec.TopologySpreadConstraints) > 0 }

func TestBatchesArePlaceableAndHaveTheirCharacter(t *testing.T) {
	const pods = 200
	cores := func(p binpack.Packing, _ int) int { return int(p.Resources.Capacity.Cpu().Value()) / p.NodeCount() }
	characters := map[string]func(*testing.T, []*corev1.Pod, *binpack.Plan){
		"web": func(t *testing.T, all []*corev1.Pod, _ *binpack.Plan) {
			replicas := lo.Values(lo.CountValuesBy(all, func(pod *corev1.Pod) string { return pod.Labels["app"] }))
			assert.Greater(t, lo.Max(replicas), 2*lo.Mean(replicas))
			assert.InDelta(t, pods/2, lo.CountBy(all, spreads), pods*0.4)
		},
		"small-nodes": func(t *testing.T, _ []*corev1.Pod, plan *binpack.Plan) {
			assert.LessOrEqual(t, lo.Max(lo.Map(plan.Packings, cores)), 32)
		},
		"spot": func(t *testing.T, _ []*corev1.Pod, plan *binpack.Plan) {
			assert.Equal(t, instancetype.Spot, plan.Packings[0].CapacityType)
		},
		"pools": func(t *testing.T, _ []*corev1.Pod, plan *binpack.Plan) {
			assert.ElementsMatch(t, []string{"general", "data", "gpu"}, lo.Uniq(lo.Map(plan.Packings, func(p binpack.Packing, _ int) string { return p.Pool })))
		},
		"batch": func(t *testing.T, all []*corev1.Pod, _ *binpack.Plan) {
			assert.Zero(t, lo.CountBy(all, func(pod *corev1.Pod) bool {
				return pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()%1000 > 0
			}))
		},
		"gpu": func(t *testing.T, _ []*corev1.Pod, plan *binpack.Plan) {
			assert.Greater(t, lo.SumBy(plan.Packings, func(p binpack.Packing) int { return int(p.Resources.Pods.Name(synth.GPU, "").Value()) }), pods/4)
		},
		"diverse": func(t *testing.T, all []*corev1.Pod, plan *binpack.Plan) {
			assert.Equal(t, pods*2/5, lo.CountBy(all, spreads))
			assert.GreaterOrEqual(t, plan.NodeCount(), pods/5)
		},
		"distinct": func(t *testing.T, all []*corev1.Pod, _ *binpack.Plan) { assert.Greater(t, sizes(all), pods*9/10) },
		"inflate":  func(t *testing.T, all []*corev1.Pod, _ *binpack.Plan) { assert.Equal(t, 1, sizes(all)) },
	}
	for kind := range batchKinds {
		t.Run(kind, func(t *testing.T) {
			name := fmt.Sprint(kind, "-", pods)
			batch := newBatch(t, name, 1)
			assert.Equal(t, batch, newBatch(t, name, 1))
			assert.NotEqual(t, batch.Request, newBatch(t, name, 2).Request)

			options := []binpack.Option{binpack.WithPools(batch.Pools...), binpack.WithEffort(binpack.EffortFast), binpack.WithMaxOptions(2)}
			packer, err := binpack.New(batch.Catalog, options...)
			require.NoError(t, err)
			plan, err := packer.Pack(t.Context(), batch.Request)
			require.NoError(t, err)
			require.Equal(t, pods, plan.PodCount(), plan.Unschedulable)
			assert.NoError(t, binpack.Verify(batch.Catalog, batch.Request, plan, options...))
			characters[kind](t, batch.Request.Pods, plan)
		})
	}
}

func TestBatchesHaveTheSizeOfTheirName(t *testing.T) {
	for kind := range batchKinds {
		for _, pods := range []int{1, 41, 997} {
			assert.Len(t, newBatch(t, fmt.Sprint(kind, "-", pods), 3).Request.Pods, pods, kind)
		}
	}
}

func TestBadNamesAreRefused(t *testing.T) {
	for _, name := range []string{"", "web", "30", "-30", "web-", "web-0", "web--1", "web-150001", "shop-30"} {
		_, err := NewBatch(name, 1)
		assert.ErrorContains(t, err, "the kinds are batch, distinct", name)
	}
}
