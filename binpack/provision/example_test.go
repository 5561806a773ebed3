package provision_test

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/instancetype"
)

// A cloud has run out of small nodes. A real one would read informers and call a cloud's API.
type cloud struct {
	pods []*corev1.Pod
	done func()
}

func (c *cloud) State(context.Context) (binpack.Request, error) {
	return binpack.Request{Pods: c.pods}, nil
}

func (c *cloud) Launch(_ context.Context, packing binpack.Packing) ([]*corev1.Node, error) {
	fmt.Println("Asked for", packing.NodeCount(), packing.InstanceType)
	if packing.InstanceType == "small" {
		return nil, provision.ErrNoCapacity
	}
	c.done()
	return []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "node-1"}}}, nil
}

func (c *cloud) Terminate(context.Context, string) error { return nil }

func ExampleLoop() {
	size := func(cpu string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(cpu + "Gi")}
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: size("1")}}}},
	}
	ctx, cancel := context.WithCancel(context.Background())
	loop := provision.Loop{
		Cluster: &cloud{pods: []*corev1.Pod{pod}, done: cancel},
		Catalog: &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{
			{Name: "small", Capacity: size("2"), Offerings: []instancetype.Offering{{Price: 0.1}}},
			{Name: "large", Capacity: size("8"), Offerings: []instancetype.Offering{{Price: 0.4}}},
		}},
		IdleWindow: 10 * time.Millisecond,
	}
	if err := loop.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// Asked for 1 small
	// Asked for 1 large
}
