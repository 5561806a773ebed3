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

func ExamplePacker_Consolidate() {
	size := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory)}
	}
	packer, err := binpack.New(&instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{
		{Name: "small", Capacity: size("4", "16Gi"), Offerings: []instancetype.Offering{{Price: 0.2}}},
		{Name: "large", Capacity: size("16", "64Gi"), Offerings: []instancetype.Offering{{Price: 0.7}}},
	}})
	if err != nil {
		log.Fatal(err)
	}

	// Two large nodes are left with one replica each. One small node would hold both, but replicas are not gathered.
	var req binpack.Request
	for _, name := range []string{"a", "b"} {
		node, err := packer.Template("worker-"+name, binpack.NodeSpec{Pool: "default", OfferingKey: binpack.OfferingKey{InstanceType: "large"}})
		if err != nil {
			log.Fatal(err)
		}
		req.Nodes = append(req.Nodes, node)
		req.Pods = append(req.Pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "web-" + name, OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web", Controller: new(true)}}},
			Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: size("2", "4Gi")}}}},
		})
	}

	result, err := packer.Consolidate(context.Background(), req, binpack.Disruption{MaxNodesPerStep: 5})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result)
	for _, step := range result.Steps {
		for _, packing := range step.Launch {
			fmt.Println("launch", packing.NodeCount(), packing.InstanceType)
		}
		for _, move := range step.Moves {
			fmt.Println("move", move.Pod, "to", move.To)
		}
		fmt.Println("remove", step.Remove)
	}
	// Output:
	// Computed 1 step(s) that take the hourly cost from 1.4 to 0.4
	// launch 2 small
	// move default/web-a to new-1
	// move default/web-b to new-2
	// remove [worker-a worker-b]
}
