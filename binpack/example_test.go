package binpack_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

func Example() {
	size := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory)}
	}
	packer, err := binpack.New(&instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{
		{Name: "small", Capacity: size("2", "4Gi"), Offerings: []instancetype.Offering{{Price: 0.05}}},
		{Name: "medium", Capacity: size("4", "16Gi"), Offerings: []instancetype.Offering{{Price: 0.09}}},
		{Name: "large", Capacity: size("8", "32Gi"), Offerings: []instancetype.Offering{{Price: 0.20}}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	var pods []*corev1.Pod
	for i := range 6 {
		pods = append(pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", i)},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: size("1", "2Gi")}}}},
		})
	}
	plan, err := packer.Pack(context.Background(), binpack.Request{Pods: pods})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v at %.2f an hour\n", plan, plan.Cost)
	for _, packing := range plan.Packings {
		fmt.Println(packing.NodeCount(), packing.InstanceType, "for", packing.PodCount(), "pods")
	}
	// Output:
	// Computed packing of 2 nodes for 6 pods at 0.14 an hour
	// 1 medium for 4 pods
	// 1 small for 2 pods
}

// A commitment that is paid for anyway is a heavy pool with a limit: it fills first, whatever its list price.
func ExampleWithPools() {
	committed := constraints.Pool{
		Name: "committed", Weight: 10,
		Requirements: []constraints.Requirement{{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"m6i.2xlarge"}}},
		Limits:       corev1.ResourceList{constraints.ResourceNodes: resource.MustParse("2")},
	}
	packer, err := binpack.New(instancetype.Builtin(), binpack.WithPools(committed, constraints.DefaultAWSPool()))
	if err != nil {
		log.Fatal(err)
	}
	plan, err := packer.Pack(context.Background(), binpack.Request{Pods: examplePods("web", 20, "1")})
	if err != nil {
		log.Fatal(err)
	}
	nodes := 0
	for _, packing := range plan.Packings {
		if packing.Pool == "committed" {
			nodes += packing.NodeCount()
		}
	}
	fmt.Println(nodes, "committed nodes,", plan.PodCount(), "pods placed")
	// Output: 2 committed nodes, 20 pods placed
}

// A pod that fits nowhere is listed with its cause, and does not hold up the others.
func ExampleUnschedulable() {
	packer, err := binpack.New(instancetype.Builtin())
	if err != nil {
		log.Fatal(err)
	}
	plan, err := packer.Pack(context.Background(), binpack.Request{Pods: append(examplePods("web", 3, "1"), examplePods("huge", 1, "1000")...)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.PodCount(), "pods placed")
	for _, left := range plan.Unschedulable {
		fmt.Println(left.Pod, left.Cause, left.Shortfalls[0].Resource)
	}
	// Output:
	// 3 pods placed
	// default/huge-0 Resources cpu
}

// After a launch fails for lack of capacity, pack again without that offering. The Packer stays as it is.
func ExamplePacker_Pack_unavailable() {
	packer, err := binpack.New(instancetype.Builtin())
	if err != nil {
		log.Fatal(err)
	}
	plan, err := packer.Pack(context.Background(), binpack.Request{
		Pods:        examplePods("web", 1, "1"),
		Unavailable: []binpack.OfferingKey{{Zone: "us-east-1a"}, {Zone: "us-east-1b"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Packings[0].Zone)
	// Output: us-east-1c
}

func examplePods(name string, n int, cpu string) []*corev1.Pod {
	pods := make([]*corev1.Pod, n)
	for i := range pods {
		pods[i] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(name, "-", i)},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu)}},
			}}},
		}
	}
	return pods
}
