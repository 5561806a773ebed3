package simulate

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// Edit changes the cluster in ways that no [Event] does. The function gets a copy of what [Cluster.Snapshot] returns, may change,
// add and remove objects, and must not call the cluster.
//
// A pod that is given a node is ready there at once, and nobody judges that. A pod that is removed has no grace period.
// A machine ends, with its pods, once it is in neither Nodes nor Launching. It is billed while it is in Launching.
func (c *Cluster) Edit(edit func(cluster *binpack.Request)) {
	defer c.lock()()
	next := c.truth().request
	next.Pods = lo.Map(next.Pods, func(pod *corev1.Pod, _ int) *corev1.Pod { return pod.DeepCopy() })
	next.Nodes = lo.Map(next.Nodes, func(node *corev1.Node, _ int) *corev1.Node { return node.DeepCopy() })
	next.Launching = slices.Clone(next.Launching)
	edit(&next)

	c.editNodes(next.Nodes)
	c.editInstances(next.Launching)
	c.editPods(next.Pods)
	for _, m := range slices.Clone(c.machines) {
		m.daemonsFor = nil
		if m.node == nil && m.instance == nil {
			c.removeMachine(m)
		}
	}
	c.others = next
	c.others.Pods, c.others.Nodes, c.others.Launching = nil, nil, nil
	c.changed()
}

func (c *Cluster) machine(name string) *machine {
	if m := c.byName.machines[name]; m != nil {
		return m
	}
	return c.addMachine(name)
}

func (c *Cluster) editNodes(nodes []*corev1.Node) {
	edited := map[*machine]*corev1.Node{}
	for _, node := range nodes {
		edited[c.machine(node.Name)] = node
	}
	for _, m := range c.machines {
		if !equality.Semantic.DeepEqual(m.node, edited[m]) {
			m.node, c.nodesChanged = edited[m], c.now
		}
	}
}

func (c *Cluster) editInstances(instances []binpack.Launch) {
	listed := map[*machine]*binpack.Launch{}
	for _, instance := range instances {
		m := c.machine(instance.Name)
		listed[m] = &instance
		if m.instance != nil {
			continue
		}
		node, err := c.packer.Template(m.name, instance.NodeSpec)
		if err != nil {
			node = &corev1.Node{} // the catalog has no price for it
		}
		c.startInstance(m, instance, node)
	}
	for _, m := range c.machines {
		m.instance = listed[m]
	}
}

func (c *Cluster) editPods(objects []*corev1.Pod) {
	edited := lo.KeyBy(objects, func(object *corev1.Pod) string { return cluster.Key(object) })
	for _, p := range slices.Clone(c.pods) {
		if object := edited[p.key]; object == nil || object.UID != p.UID {
			c.removePod(p)
		}
	}
	for _, object := range objects {
		p := c.byName.pods[cluster.Key(object)]
		if p == nil {
			p = c.addPod(object, nil)
		}
		p.Pod = object
		if m := c.byName.machines[object.Spec.NodeName]; m != nil && p.machine == nil && !cluster.Finished(object) {
			c.bind(p, m)
			c.start(p)
		}
	}
}
