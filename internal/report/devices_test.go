package report

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
)

func TestClaimedDevicesCarryTheirPartOfTheCost(t *testing.T) {
	const gpu = "nvidia.com/gpu"
	size := list("cpu", "100", "memory", "100Gi", "pods", "1000", gpu, "4")
	names := []string{"ml/own", "ml/left", "ml/right"}
	r := &Report{Plan: &binpack.Plan{
		Cost: 4, Order: names,
		Packings: []binpack.Packing{{
			Price: 4, Nodes: []binpack.Node{{Pods: names}},
			Resources: binpack.Resources{Capacity: size, Allocatable: size, Pods: list("cpu", "3", gpu, "4")},
		}},
		Devices: []binpack.DeviceUse{
			{Pod: "ml/left", Resource: gpu, Count: 1, Claim: "ml/shared"},
			{Pod: "ml/own", Resource: gpu, Count: 3},
			{Pod: "ml/right", Resource: gpu, Count: 1, Claim: "ml/shared"},
		},
	}}
	for _, name := range []string{"own", "left", "right"} {
		r.Request.Pods = append(r.Request.Pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name}, Spec: podSpec(list("cpu", "1"))})
	}
	l := newLedger(r)
	costs, requested := map[string]float64{}, map[string]string{}
	for _, share := range r.file(l).Workloads {
		costs[share.Name], requested[share.Name] = share.Cost, share.Requests.Name(gpu, "").String()
	}
	assert.Equal(t, map[string]float64{"own": 3, "left": 0.5, "right": 0.5}, costs)
	assert.Equal(t, map[string]string{"own": "3", "left": "500m", "right": "500m"}, requested)
	assert.Contains(t, newPageData(r, r.file(l), l).Sizes[0].Text, gpu)
}

func TestAnExplanationListsDevices(t *testing.T) {
	e := &binpack.Explanation{Pod: "ml/a", Node: "rack", Devices: []binpack.DeviceUse{{Resource: "nvidia.com/gpu", Count: 2, Claim: "ml/shared"}}}
	assert.Contains(t, written(t, func(w io.Writer) error { return WriteExplanation(w, e) }), "2 of nvidia.com/gpu, shared through ml/shared")
}
