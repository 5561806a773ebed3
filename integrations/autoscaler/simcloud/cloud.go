// Package simcloud simulates a cloud beside a real control plane.
//
// An instance is a ConfigMap in kube-system, so that it outlives the autoscaler as a real one would.
// A [Cloud] makes and deletes those, and [Machines] brings them to life.
package simcloud

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/integrations/kubeact"
)

const (
	namespace      = metav1.NamespaceSystem
	instanceLabel  = "nodepack/simulated-instance"
	instanceKey    = "instance.json"
	providerPrefix = "simulated://"
)

// A Cloud implements the autoscaler's Cloud. It serves one caller at a time.
type Cloud struct {
	Client kubernetes.Interface
	// Packer describes the nodes that the cloud sells.
	Packer *binpack.Packer
	// Stock, above 0, is how many instances of each offering there are.
	Stock int
	// FailEvery, above 0, fails every so-manyth instance, and with it the rest of its packing.
	// By turns the cloud is out of capacity, refuses the call, or makes the instance and loses its reply.
	FailEvery int

	launches int
}

type instance struct {
	Launch binpack.Launch
	Node   *corev1.Node
}

// Launch makes an instance for each node of the packing, as far as the stock goes.
func (c *Cloud) Launch(ctx context.Context, packing binpack.Packing, taints []corev1.Taint) ([]*corev1.Node, error) {
	left, err := c.left(ctx, packing)
	if err != nil {
		return nil, err
	}
	var nodes []*corev1.Node
	for i, planned := range packing.Nodes {
		if i >= left {
			return nodes, fmt.Errorf("the stock of %d is used up: %w", c.Stock, provision.ErrNoCapacity)
		}
		failure := c.nextFailure()
		if failure != nil && !errors.Is(failure, errReplyLost) {
			return nodes, failure
		}
		id := rand.String(8)
		node, err := c.Packer.Template("node-"+id, packing.NodeSpec)
		if err != nil {
			return nodes, err
		}
		node.Spec.ProviderID = providerPrefix + "i-" + id
		node.Spec.Taints = append(node.Spec.Taints, taints...)
		launch := binpack.Launch{Name: node.Name, NodeSpec: packing.NodeSpec, Pods: planned.Pods, Launched: time.Now()}
		record, err := json.Marshal(instance{launch, node})
		if err != nil {
			return nodes, err
		}
		_, err = c.Client.CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: map[string]string{instanceLabel: "true"}},
			Data:       map[string]string{instanceKey: string(record)},
		}, metav1.CreateOptions{})
		if err := errors.Join(err, failure); err != nil {
			return nodes, err
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

var errReplyLost = errors.New("simulated loss of the reply")

func (c *Cloud) nextFailure() error {
	if c.launches++; c.FailEvery <= 0 || c.launches%c.FailEvery != 0 {
		return nil
	}
	failures := []error{errReplyLost, fmt.Errorf("simulated shortage: %w", provision.ErrNoCapacity), errors.New("simulated rate limit")}
	return failures[c.launches/c.FailEvery%len(failures)]
}

// left returns how many nodes the packing can have.
func (c *Cloud) left(ctx context.Context, packing binpack.Packing) (int, error) {
	if c.Stock <= 0 {
		return len(packing.Nodes), nil
	}
	instances, err := c.Instances(ctx)
	left := c.Stock
	for _, sold := range instances {
		if sold.OfferingKey == packing.OfferingKey {
			left--
		}
	}
	return left, err
}

// Instances lists the instances that exist.
func (c *Cloud) Instances(ctx context.Context) ([]binpack.Launch, error) {
	list, err := c.Client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: instanceLabel})
	if err != nil {
		return nil, err
	}
	var launches []binpack.Launch
	for i := range list.Items {
		found, err := decode(&list.Items[i])
		if err != nil {
			return nil, err
		}
		launches = append(launches, found.Launch)
	}
	return launches, nil
}

// Terminate ends the node's instance.
func (c *Cloud) Terminate(ctx context.Context, node string) error {
	return kubeact.UnlessGone(c.Client.CoreV1().ConfigMaps(namespace).Delete(ctx, node, metav1.DeleteOptions{}))
}

func decode(record *corev1.ConfigMap) (instance, error) {
	found := instance{Node: &corev1.Node{}}
	if err := json.Unmarshal([]byte(record.Data[instanceKey]), &found); err != nil {
		return found, fmt.Errorf("instance %s: %w", record.Name, err)
	}
	return found, nil
}
