package constraints_test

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

// Spot nodes come first, up to 8 cores. The rest is bought on demand, within a quota that both pools share.
func Example() {
	only := func(capacityType string) []constraints.Requirement {
		return []constraints.Requirement{{Key: constraints.LabelCapacityType, Operator: corev1.NodeSelectorOpIn, Values: []string{capacityType}}}
	}
	spot := constraints.Pool{Name: "spot", Weight: 10, Requirements: only(instancetype.Spot), Limits: corev1.ResourceList{"cpu": resource.MustParse("8")}}
	fallback := constraints.Pool{Name: "fallback", Requirements: only(instancetype.OnDemand)}
	quota := constraints.Limit{Name: "quota", Resources: corev1.ResourceList{constraints.ResourceNodes: resource.MustParse("3")}}

	packer, err := binpack.New(&instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{{
		Name:      "medium",
		Capacity:  corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi")},
		Offerings: []instancetype.Offering{{CapacityType: instancetype.Spot, Price: 0.07}, {CapacityType: instancetype.OnDemand, Price: 0.2}},
	}}}, binpack.WithPools(spot, fallback), binpack.WithLimits(quota))
	if err != nil {
		log.Fatal(err)
	}
	var req binpack.Request
	for i := range 7 {
		req.Pods = append(req.Pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", i)}, Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("2")}}}},
		}})
	}
	plan, err := packer.Pack(context.Background(), req)
	if err != nil {
		log.Fatal(err)
	}
	for _, packing := range plan.Packings {
		fmt.Println(packing.Pool, packing.NodeCount())
	}
	fmt.Println(len(plan.Unschedulable), "left out:", plan.Unschedulable[0].Cause)
	// Output:
	// spot 2
	// fallback 1
	// 1 left out: Limits
}

func ExampleRequirement_Matches() {
	recent := constraints.Requirement{Key: "generation", Operator: constraints.OpGte, Values: []string{"6"}}
	fmt.Println(recent)
	fmt.Println(recent.Matches("7", true), recent.Matches("5", true), recent.Matches("", false))
	// Output:
	// generation Gte [6]
	// true false false
}

func ExamplePodRequests() {
	requests := constraints.PodRequests(&corev1.Pod{Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "migrate", Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": resource.MustParse("2")},
		}}},
		Containers: []corev1.Container{{Name: "web", Resources: corev1.ResourceRequirements{
			Limits: corev1.ResourceList{"cpu": resource.MustParse("500m"), "memory": resource.MustParse("1Gi")},
		}}},
	}})
	fmt.Println(requests.Cpu(), requests.Memory())
	// Output: 2 1Gi
}
