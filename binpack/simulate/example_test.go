package simulate_test

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
)

var (
	fourCPUs = corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi")}
	oneType  = &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{
		{Name: "small", Capacity: fourCPUs, Offerings: []instancetype.Offering{{Price: 1}}},
	}}
)

// A service needs two nodes for an hour, and then one.
func Example() {
	oneCPU := corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}}
	day := simulate.Day{
		Until: 2 * 3600,
		Workloads: []simulate.Workload{
			{Name: "web", Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: oneCPU}}}}},
		},
		Events: []simulate.Event{{Workload: "web", Replicas: new(8)}, {At: 3600, Workload: "web", Replicas: new(1)}},
	}
	cluster, err := simulate.New(simulate.Config{Catalog: oneType, Day: day})
	if err != nil {
		log.Fatal(err)
	}
	report, err := cluster.Play(context.Background(), cluster.Loop(simulate.Steered))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("bill %.0f, floor %.0f, %d launches, %d evictions\n", report.Bill, report.Floor, report.Launches, report.Evictions)
	// Output: bill 3, floor 3, 2 launches, 0 evictions
}

func ExampleConform() {
	// Put your own provision.Cluster here, and leave Sleep out.
	cluster, err := simulate.New(simulate.Config{Catalog: oneType})
	if err != nil {
		log.Fatal(err)
	}
	spec := binpack.NodeSpec{Pool: "default", OfferingKey: binpack.OfferingKey{InstanceType: "small"}}
	fmt.Println(simulate.Conform(context.Background(), cluster, simulate.Conformance{
		Packing: binpack.Packing{NodeSpec: spec, Nodes: make([]binpack.Node, 2)},
		Sleep:   func(d time.Duration) { _ = cluster.Run(context.Background(), nil, d) },
	}))
	// Output: <nil>
}
