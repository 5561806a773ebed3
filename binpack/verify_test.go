package binpack_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
)

func ExampleVerify() {
	catalog := &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{{
		Name:      "small",
		Capacity:  corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("4Gi")},
		Offerings: []instancetype.Offering{{Price: 0.1}},
	}}}
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	req := binpack.Request{Pods: []*corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}},
	}}}
	packer, err := binpack.New(catalog)
	if err != nil {
		log.Fatal(err)
	}
	plan, err := packer.Pack(context.Background(), req)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(binpack.Verify(catalog, req, plan))

	// The pod grows, and the plan no longer holds.
	requests[corev1.ResourceCPU] = resource.MustParse("3")
	fmt.Println(binpack.Verify(catalog, req, plan))
	// Output:
	// <nil>
	// resources: node "packings[0].nodes[0]" has 2 of "cpu", and its pods ask for 3
}
