package manifest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/celmatcher"
	"github.com/nodepack/nodepack/instancetype"
)

const deviceAPI = "resource.k8s.io/v1"

func gpuDump(more ...string) []string {
	return append([]string{
		doc(deviceAPI, "DeviceClass", "name: gpu", `spec: {selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com'"}}]}`),
		doc("v1", "Node", "name: rack", "status: {capacity: {cpu: 8, memory: 32Gi, pods: 10}}"),
		doc(deviceAPI, "ResourceSlice", "name: rack", `spec: {driver: gpu.nvidia.com, nodeName: rack,
  pool: {name: rack, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu-0}, {name: gpu-1}]}`),
		doc(deviceAPI, "ResourceClaim", "name: old-gpu", `spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}},
status: {
  reservedFor: [{resource: pods, name: old, uid: old}],
  allocation: {
    devices: {results: [{request: gpu, driver: gpu.nvidia.com, pool: rack, device: gpu-0}]},
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [rack]}]}]}}}`),
		doc("v1", "Pod", "name: old", `spec: {nodeName: rack, containers: [{name: main}], resourceClaims: [{name: gpu, resourceClaimTemplateName: gone}]},
status: {resourceClaimStatuses: [{name: gpu, resourceClaimName: old-gpu}]}`),
	}, more...)
}

func claimingPod(request string) []string {
	return []string{
		doc(deviceAPI, "ResourceClaimTemplate", "name: gpu", "spec: {spec: {devices: {requests: [{name: gpu, "+request+"}]}}}"),
		doc("v1", "Pod", "name: new", "spec: {containers: [{name: main}], resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]}"),
	}
}

func packDevices(t *testing.T, c *Cluster) *binpack.Plan {
	t.Helper()
	packer, err := binpack.New(instancetype.Builtin(), binpack.WithDeviceMatcher(celmatcher.New()))
	require.NoError(t, err)
	plan, err := packer.Pack(t.Context(), c.Request)
	require.NoError(t, err)
	return plan
}

func TestADumpsFreeDevicesAreUsedUnlessARuleTaintsThem(t *testing.T) {
	docs := gpuDump(claimingPod("exactly: {deviceClassName: gpu}")...)
	assert.Len(t, packDevices(t, read(t, docs...)).Existing, 1)

	rule := doc("resource.k8s.io/v1alpha3", "DeviceTaintRule", "name: ailing", "spec: {deviceSelector: {pool: rack}, taint: {key: ailing, effect: NoSchedule}}")
	plan := packDevices(t, read(t, append(docs, rule)...))
	assert.Empty(t, plan.Existing)
	assert.Equal(t, 1, plan.NodeCount())
}

func TestFromScratchARunningPodTakesItsClaimAlong(t *testing.T) {
	plan := packDevices(t, readWith(t, Options{FromScratch: true}, gpuDump()...))
	assert.Equal(t, []binpack.DeviceUse{{Pod: "default/old", Resource: "nvidia.com/gpu", Count: 1}}, plan.Devices)
}

func TestAClaimWithAnUnknownFieldIsRefusedByName(t *testing.T) {
	plan := packDevices(t, read(t, gpuDump(claimingPod("exactly: {deviceClassName: gpu, derivedAttributes: [{name: a}]}")...)...))
	require.Len(t, plan.Unschedulable, 1)
	assert.Equal(t, binpack.CauseUnsupported, plan.Unschedulable[0].Cause)
	assert.Contains(t, plan.Unschedulable[0].Reason, "exactly.derivedAttributes")
}

func TestAHugeDeviceCapacityIsRefused(t *testing.T) {
	_, err := tryRead(Options{}, doc(deviceAPI, "ResourceSlice", "name: a", `spec: {devices: [{name: a, capacity: {memory: {value: "1e-999999999"}}}]}`))
	require.ErrorContains(t, err, "capacity.memory.value")
}
