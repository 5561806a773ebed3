package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
)

const bootTime = 500 * time.Millisecond

// A cloud implements provision.Cluster in memory. Its nodes boot quickly and take the pods that they were bought for.
type cloud struct {
	packer  *binpack.Packer
	changed func()

	mutex    sync.Mutex
	state    binpack.Request
	launched int
	outage   bool
}

func (c *cloud) State(context.Context) (binpack.Request, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return binpack.Request{Pods: slices.Clone(c.state.Pods), Nodes: slices.Clone(c.state.Nodes), Launching: slices.Clone(c.state.Launching)}, nil
}

func (c *cloud) Launch(_ context.Context, packing binpack.Packing) ([]*corev1.Node, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.outage {
		return nil, errors.New("request limit exceeded")
	}
	var nodes []*corev1.Node
	for _, planned := range packing.Nodes {
		c.launched++
		node, err := c.packer.Template(fmt.Sprint("node-", c.launched), packing.NodeSpec)
		if err != nil {
			return nodes, err
		}
		node.Spec.ProviderID = fmt.Sprintf("i-%08x", c.launched)
		c.state.Launching = append(c.state.Launching, binpack.Launch{Name: node.Name, NodeSpec: packing.NodeSpec, Pods: planned.Pods})
		time.AfterFunc(bootTime, func() { c.boot(node.DeepCopy(), planned.Pods) })
		nodes = append(nodes, node)
	}
	return nodes, nil
}

func (c *cloud) Terminate(_ context.Context, name string) error {
	c.change(func() {
		c.state.Launching = slices.DeleteFunc(c.state.Launching, func(launch binpack.Launch) bool { return launch.Name == name })
		c.state.Nodes = slices.DeleteFunc(c.state.Nodes, func(node *corev1.Node) bool { return node.Name == name })
	})
	return nil
}

func (c *cloud) boot(node *corev1.Node, pods []string) {
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	c.change(func() {
		c.state.Nodes = append(c.state.Nodes, node)
		for i, pod := range c.state.Pods {
			if slices.Contains(pods, pod.Namespace+"/"+pod.Name) {
				c.state.Pods[i] = pod.DeepCopy()
				c.state.Pods[i].Spec.NodeName = node.Name
			}
		}
	})
}

func (c *cloud) addPods(count int, cpu string) {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse("1Gi")}
	c.change(func() {
		for range count {
			c.state.Pods = append(c.state.Pods, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint("web-", len(c.state.Pods))},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Resources: corev1.ResourceRequirements{Requests: requests}}}},
			})
		}
	})
}

func (c *cloud) setOutage(outage bool) {
	c.change(func() { c.outage = outage })
}

func (c *cloud) change(edit func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	edit()
	c.changed()
}
