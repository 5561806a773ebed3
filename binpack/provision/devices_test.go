package provision_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/instancetype"
)

const (
	gpuDriver   = "gpu.example.com"
	gpuResource = "example.com/gpu"
)

// noSelectors is the matcher of a cluster whose classes select every device.
type noSelectors struct{}

func (noSelectors) Matches(string, string, *resourcev1.Device) (bool, error) { return true, nil }

// sellGPUs gives every type two GPUs. Its nodes report them only if they run a device plugin.
func (w *world) sellGPUs(plugin bool) {
	for i := range w.catalog.InstanceTypes {
		t := &w.catalog.InstanceTypes[i]
		t.Capacity[gpuResource] = resource.MustParse("2")
		t.Devices = []instancetype.Device{{Driver: gpuDriver, Count: 2, Resource: gpuResource}}
	}
	w.packer, _ = binpack.New(w.catalog)
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu"}}}
	w.storage.ResourceClaimTemplates = []*resourcev1.ResourceClaimTemplate{template}
	w.storage.DeviceClasses = []*resourcev1.DeviceClass{{
		ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: new(gpuResource)},
	}}
	w.configure = func(loop *provision.Loop) { loop.Options = []binpack.Option{binpack.WithDeviceMatcher(noSelectors{})} }
	w.onBoot = func(node *corev1.Node) time.Duration {
		if !plugin {
			delete(node.Status.Allocatable, gpuResource)
		}
		return bootTime
	}
}

func (w *world) publishGPUs(node string) {
	slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: resourcev1.ResourceSliceSpec{
		Driver: gpuDriver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1},
		Devices: []resourcev1.Device{{Name: "gpu-0"}, {Name: "gpu-1"}},
	}}
	w.change(func() {
		w.storage.ResourceSlices, w.noScheduler = append(slices.Clip(w.storage.ResourceSlices), slice), false
	})
}

func claimingGPU(pod *corev1.Pod) {
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("gpu")}}
}

func requestingGPU(pod *corev1.Pod) {
	pod.Spec.Containers[0].Resources.Requests[gpuResource] = resource.MustParse("1")
}

func TestANodeIsAwaitedUntilItsSlicesAppear(t *testing.T) {
	for i, asking := range []func(*corev1.Pod){claimingGPU, requestingGPU} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			inEachWorld(t, func(t *testing.T, w *world) {
				w.sellGPUs(false)
				w.noScheduler = true // it has no devices to give yet
				w.start()
				w.add("train", 2, "1", asking)
				time.Sleep(bootTime + 5*time.Minute)
				assert.Len(t, w.launches(), 1, "the node was bought twice")

				w.publishGPUs("node-1")
				time.Sleep(15 * time.Minute)
				w.assertSettled("small")
				assert.Len(t, w.launches(), 1)
				assert.Empty(t, w.called("bind"), "only the scheduler allocates devices")
			})
		})
	}
}

func TestANodeWhoseSlicesNeverAppearIsReplaced(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.sellGPUs(false)
		w.noScheduler = true
		w.start()
		w.add("train", 1, "1", claimingGPU)
		time.Sleep(11 * time.Minute)
		assert.Len(t, w.called("terminate"), 1)
		assert.Contains(t, w.log.String(), "published no devices of "+gpuDriver)
	})
}

func TestAPodIsBoundWhereADevicePluginServesIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.sellGPUs(true)
		w.steered, w.noScheduler = true, true
		w.start()
		w.add("train", 2, "1", requestingGPU)
		time.Sleep(bootTime + time.Minute)
		w.assertSettled("small")
		assert.Len(t, w.called("bind"), 2)
	})
}
