package binpack_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/celmatcher"
	"github.com/nodepack/nodepack/instancetype"
)

func ExampleWithDeviceMatcher() {
	packer, err := binpack.New(instancetype.Builtin(), binpack.WithDeviceMatcher(celmatcher.New()))
	if err != nil {
		log.Fatal(err)
	}
	class := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "large-gpu"}}
	class.Spec.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{
		Expression: `device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('24Gi')) >= 0`,
	}}}
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: class.Name}}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "serve"}}
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &claim.Name}}

	plan, err := packer.Pack(context.Background(), binpack.Request{
		Pods: []*corev1.Pod{pod}, DeviceClasses: []*resourcev1.DeviceClass{class}, ResourceClaims: []*resourcev1.ResourceClaim{claim},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Packings[0].InstanceType, plan.Devices[0].Count, plan.Devices[0].Resource)
	// Output: g6e.xlarge 1 nvidia.com/gpu
}
