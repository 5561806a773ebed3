package karpenter_test

import (
	"context"
	"fmt"
	"log"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/fake"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/integrations/karpenter"
)

func ExampleSchedule() {
	ctx, provider, pool := context.Background(), fake.NewCloudProvider(), nodePool("main")
	types, err := provider.GetInstanceTypes(ctx, pool)
	if err != nil {
		log.Fatal(err)
	}
	claims, _, err := karpenter.Schedule(ctx, karpenter.Input{
		NodePools:     []*v1.NodePool{pool},
		InstanceTypes: map[string][]*cloudprovider.InstanceType{pool.Name: types},
		Request:       binpack.Request{Pods: pods("web", 3, nil)},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, claim := range claims { // A controller creates each in the cluster.
		fmt.Println(claim.GenerateName, claim.Annotations[karpenter.PodsAnnotation])
	}
	// Output: main- default/web-0,default/web-1,default/web-2
}
