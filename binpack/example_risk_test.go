package binpack_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nodepack/nodepack/binpack"
)

func ExamplePacker_Survival() {
	packer, err := binpack.New(threeSizes())
	if err != nil {
		log.Fatal(err)
	}
	// Three nodes of 4 CPUs, two of them in zone a, each with a pod of 2.
	req := binpack.Request{Nodes: zonedNodes("4", "a1", "a2", "b1"), Pods: replicasOn("web", "2", []string{"a1", "a2", "b1"})}
	risk, err := packer.Risk(req, &binpack.Plan{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Zone %s has %.0f%% of the CPUs\n", risk.Zone.Name, 100*risk.Zone.Fraction)

	survival, err := packer.Survival(context.Background(), req, binpack.DomainZone)
	if err != nil {
		log.Fatal(err)
	}
	for _, loss := range survival.Losses {
		fmt.Printf("Without zone %s, %d pod has no place\n", loss.Name, len(loss.Pods))
	}
	// Output:
	// Zone a has 67% of the CPUs
	// Without zone a, 1 pod has no place
}
