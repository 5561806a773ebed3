package binpack_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
)

// Four workers get nodes in one zone, or none does.
func ExampleGroup() {
	packer, err := binpack.New(instancetype.Builtin())
	if err != nil {
		log.Fatal(err)
	}
	req := binpack.Request{Pods: podsOf("worker", 4, "60")}
	req.Groups = []binpack.Group{{
		Name: "train", Min: 4, TopologyKey: corev1.LabelTopologyZone,
		Pods: []string{"default/worker-0", "default/worker-1", "default/worker-2", "default/worker-3"},
	}}
	plan, err := packer.Pack(context.Background(), req)
	if err != nil {
		log.Fatal(err)
	}
	zones := map[string]bool{}
	for _, packing := range plan.Packings {
		zones[packing.Zone] = true
	}
	fmt.Println(len(plan.Order), "pods in", len(zones), "zone")

	req.Pods = req.Pods[:3]
	if plan, err = packer.Pack(context.Background(), req); err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Unschedulable[0].Reason)
	// Output:
	// 4 pods in 1 zone
	// its group train needs 4 pods, and only 3 exist
}
