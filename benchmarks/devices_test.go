package benchmarks

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/celmatcher"
	"github.com/nodepack/nodepack/instancetype"
)

const gpuDriver = "gpu.nvidia.com"

// withGPUDevices lists each type's GPUs as devices, so that claims have the same choice as requests.
func withGPUDevices(catalog *instancetype.Catalog) *instancetype.Catalog {
	catalog = catalog.Select(nil)
	for i := range catalog.InstanceTypes {
		t := &catalog.InstanceTypes[i]
		if gpus := t.Capacity[synth.GPU]; !gpus.IsZero() {
			if t.Devices = instancetype.NVIDIADevices(t); t.Devices == nil {
				t.Devices = []instancetype.Device{{Driver: gpuDriver, Count: int32(gpus.Value()), Resource: synth.GPU,
					Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"type": {StringValue: new("gpu")}}}}
			}
		}
	}
	return catalog
}

// asClaims has each pod ask for its GPUs as in a live cluster: by a ResourceClaim of its own, made from a template.
func asClaims(req binpack.Request) binpack.Request {
	req.DeviceClasses = []*resourcev1.DeviceClass{{ObjectMeta: metav1.ObjectMeta{Name: gpuDriver}, Spec: resourcev1.DeviceClassSpec{
		Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{
			Expression: fmt.Sprintf("device.driver == %q && device.attributes[%[1]q].type == 'gpu'", gpuDriver),
		}}},
	}}}
	req.Pods = slices.Clone(req.Pods)
	for i := range req.Pods {
		pod := req.Pods[i].DeepCopy()
		resources := &pod.Spec.Containers[0].Resources
		gpus := max(resources.Requests.Name(synth.GPU, "").Value(), resources.Limits.Name(synth.GPU, "").Value())
		if gpus == 0 {
			continue
		}
		delete(resources.Requests, synth.GPU)
		delete(resources.Limits, synth.GPU)
		claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name + "-gpu"}}
		claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{
			{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: gpuDriver, Count: gpus}},
		}
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new(fmt.Sprint("gpus-", gpus))}}
		pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "gpu", ResourceClaimName: &claim.Name}}
		req.Pods[i], req.ResourceClaims = pod, append(req.ResourceClaims, claim)
	}
	return req
}

// BenchmarkDeviceClaims packs GPU jobs with claims, against the same pods asking for nvidia.com/gpu.
func BenchmarkDeviceClaims(b *testing.B) {
	onRequest(b)
	name := fmt.Sprint("gpu-", scaled(5000))
	b.Run(name, func(b *testing.B) { measureClaims(b, newBatch(b, name), 0.02) })
	b.Run("corpus-alibaba-gpu", func(b *testing.B) { measureClaims(b, corpusBatch(b, "alibaba-gpu", "aws"), 0.005) })
}

// measureClaims fails if the costs differ by more than the tolerance, which allows for the luck of the search.
func measureClaims(b *testing.B, batch *workloads.Batch, tolerance float64) {
	claiming := &workloads.Batch{Catalog: withGPUDevices(batch.Catalog), Pools: batch.Pools, Request: asClaims(batch.Request)}
	require.NotEmpty(b, claiming.Request.ResourceClaims)
	for _, effort := range []binpack.Effort{binpack.EffortFast, binpack.EffortDefault} {
		b.Run(string(effort), func(b *testing.B) {
			planFor := func(batch *workloads.Batch) *binpack.Plan {
				return pack(b, batch, binpack.WithEffort(effort), binpack.WithDeviceMatcher(celmatcher.New()))
			}
			var plain, claimed *binpack.Plan
			compare(b, "x-time", afterGC(func() { claimed = planFor(claiming) }), afterGC(func() { plain = planFor(batch) }))
			b.ReportMetric(claimed.Cost/plain.Cost, "x-cost")
			require.Len(b, claimed.Devices, len(claiming.Request.ResourceClaims))
			require.InEpsilon(b, plain.Cost, claimed.Cost, tolerance)
		})
	}
}
