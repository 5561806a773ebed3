package kubeact_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/integrations/kubeact"
)

func ExampleHooks() {
	ctx, client := context.Background(), fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}})
	hooks := kubeact.Hooks{Client: client}
	loop := &provision.Loop{Taint: hooks.Taint, Bind: hooks.Bind, Evict: hooks.Evict, Restart: hooks.Restart, SetDeletionCost: hooks.SetDeletionCost}

	// The loop holds a node in this way.
	if err := loop.Taint(ctx, "worker", corev1.Taint{Key: provision.HoldTaint, Effect: corev1.TaintEffectNoSchedule}, true); err != nil {
		log.Fatal(err)
	}
	node, err := client.CoreV1().Nodes().Get(ctx, "worker", metav1.GetOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(node.Spec.Taints[0].ToString())
	// Output: nodepack/held:NoSchedule
}
