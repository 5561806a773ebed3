package compile

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/device"
	"github.com/nodepack/nodepack/internal/model/units"
)

// The forecast of the scheduler knows no devices, so this file restates them as resources that pods request and nodes have:
// one for each dimension, and one for each unit that only the nodes which can serve it have.

func dimResource(d int) corev1.ResourceName {
	return corev1.ResourceName(fmt.Sprint("devices/count-", d))
}

func unitResource(u *device.Unit) corev1.ResourceName {
	return corev1.ResourceName(fmt.Sprint("devices/unit-", u.ID))
}

// Counted returns the snapshot with its pending pods' claims and its nodes' free devices as resources.
func (c *Compiled) Counted(snapshot cluster.Snapshot) cluster.Snapshot {
	if c.market.targets.stocks == nil {
		return snapshot
	}
	demands := c.market.request.demands()
	snapshot.Pods, snapshot.Nodes = slices.Clone(snapshot.Pods), slices.Clone(snapshot.Nodes)
	for i, pod := range snapshot.Pods {
		d := demands[cluster.Key(pod)]
		if d == nil {
			continue
		}
		counted := corev1.ResourceList{}
		for _, u := range d.Units() {
			counted[unitResource(u)] = units.Quantity("", 1)
		}
		for dim := 0; d.Own != nil && dim < len(d.Own.Size); dim++ {
			counted[dimResource(dim)] = units.Quantity("", d.Own.Size[dim])
		}
		copied := *pod
		copied.Spec.Containers = append(slices.Clip(pod.Spec.Containers), corev1.Container{Resources: corev1.ResourceRequirements{Requests: counted}})
		snapshot.Pods[i] = &copied
	}
	for i, node := range snapshot.Nodes {
		if shape, known := c.shapeOf(node.Name); known && len(node.Status.Allocatable) > 0 {
			snapshot.Nodes[i] = c.CountedNode(node, c.targetOf[shape])
		}
	}
	return snapshot
}

// CountedNode returns a target's node with its free devices as resources.
func (c *Compiled) CountedNode(node *corev1.Node, target int) *corev1.Node {
	s := c.market.targets.stocks
	if s == nil || node == nil {
		return node
	}
	stock, copied := s.of(target), *node
	room := maps.Clone(node.Status.Allocatable)
	for dim, amount := range stock.Room {
		room[dimResource(dim)] = units.Quantity("", amount)
	}
	for name := range stock.Backed {
		room[name] = units.Quantity(name, unlimited)
	}
	for _, u := range s.request.devices.Units() {
		if stock.Fault(u) == nil {
			room[unitResource(u)] = units.Quantity("", unlimited)
		}
	}
	copied.Status.Allocatable = room
	return &copied
}
