package provision_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
)

const (
	gpuDriver   = "gpu.example.com"
	gpuResource = "example.com/gpu"
)

// noSelectors is the matcher of a cluster whose classes select every device.
type noSelectors struct{}

func (noSelectors) Matches(string, string, *resourcev1.Device) (bool, error) { return true, nil }

// sellingGPUs gives every type two GPUs.
func sellingGPUs(w *world) {
	for i := range w.config.Catalog.InstanceTypes {
		t := &w.config.Catalog.InstanceTypes[i]
		t.Capacity[gpuResource] = resource.MustParse("2")
		t.Devices = []instancetype.Device{{Driver: gpuDriver, Count: 2, Resource: gpuResource}}
	}
	w.config.Options = append(w.config.Options, binpack.WithDeviceMatcher(noSelectors{}))
}

// addGPUClass lets pods claim GPUs. Nodes also report them as a resource only if they run a device plugin.
func (w *world) addGPUClass(plugin bool) {
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu"}}}
	class := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: new(gpuResource)}}
	w.Edit(func(c *binpack.Request) {
		c.ResourceClaimTemplates, c.DeviceClasses = []*resourcev1.ResourceClaimTemplate{template}, []*resourcev1.DeviceClass{class}
	})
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
	w.Edit(func(c *binpack.Request) { c.ResourceSlices = []*resourcev1.ResourceSlice{slice} })
}

func claimingGPU(w *simulate.Workload) {
	w.Template.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("gpu")}}
}

func requestingGPU(w *simulate.Workload) {
	w.Template.Spec.Containers[0].Resources.Requests[gpuResource] = resource.MustParse("1")
}

func TestANodeIsAwaitedUntilItsSlicesAppear(t *testing.T) {
	for i, asking := range []trait{claimingGPU, requestingGPU} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			eachMode(t, func(t *testing.T, mode option) {
				w := newWorld(t, mode, sellingGPUs)
				w.addGPUClass(false)
				w.start()
				w.add("train", 2, "1", asking, w.overlooked()) // the simulator allocates no devices
				w.pass(bootTime + 5*time.Minute)
				assert.Len(t, w.launches, 1, "the node was bought twice")

				w.publishGPUs("node-1")
				w.pass(5 * time.Second)
				assert.Len(t, w.log.find("Node is ready"), 1)
				w.place("node-1", "train")
				w.pass(15 * time.Minute)
				w.assertSettled("small")
				assert.Len(t, w.launches, 1)
				assert.Empty(t, w.called("bind"), "only the scheduler allocates devices")
			})
		})
	}
}

func TestANodeWhoseSlicesNeverAppearIsReplaced(t *testing.T) {
	w := newWorld(t, sellingGPUs)
	w.addGPUClass(false)
	w.start()
	w.add("train", 1, "1", claimingGPU, w.overlooked())
	w.pass(11 * time.Minute)
	assert.Len(t, w.called("terminate"), 1)
	assert.Contains(t, w.log.String(), "published no devices of "+gpuDriver)
}

func TestAPodIsBoundWhereADevicePluginServesIt(t *testing.T) {
	w := newWorld(t, steered, sellingGPUs)
	w.addGPUClass(true)
	w.start()
	w.add("train", 2, "1", requestingGPU)
	w.pass(bootTime + time.Minute)
	w.assertSettled("small")
	assert.Len(t, w.called("bind"), 2)
}
