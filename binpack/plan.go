package binpack

import (
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// A Plan says which nodes to launch and where each pending pod goes. Its JSON form is the plan file.
type Plan struct {
	// Cost is the hourly price of the new nodes.
	Cost float64 `json:"cost"`
	// LowerBound is never above the cost of a valid plan that places the same pods
	// and honours the same weights and preferences.
	LowerBound float64 `json:"lowerBound"`
	// Packings are the new nodes, those with the most pods first.
	Packings []Packing `json:"packings"`
	// Existing lists the pods placed on running and launching nodes.
	Existing      []Assignment    `json:"existing"`
	Unschedulable []Unschedulable `json:"unschedulable"`
	// Relaxed lists what placed pods had to give up.
	Relaxed []Relaxation `json:"relaxed,omitempty"`
	// Devices lists what placed pods' device claims take, by pod. A claim that has its devices already takes none.
	Devices []DeviceUse `json:"devices,omitempty"`
	// Order lists the placed pods so that each passes kube-scheduler's filters at its turn.
	Order []string `json:"order"`
	// Interrupted is set when the context ended the search early. The plan is still valid.
	Interrupted bool `json:"interrupted,omitempty"`
	// Stranded is set if [WithUnsteered] found no nodes that the scheduler would fill, as where limits forbid more.
	// It is the share of the placed pods that is then likely to stay pending.
	Stranded float64 `json:"stranded,omitempty"`
	// Prices repeats the catalog's source.
	Prices string `json:"prices,omitempty"`
}

// A Packing is the set of new nodes that share a pool, an offering, labels and options.
type Packing struct {
	NodeSpec
	// Price is per node and hour.
	Price float64
	// Options start with the chosen type; the rest follow cheapest first.
	// The plan stays valid if all nodes of this packing take any one of them.
	Options   []InstanceTypeOption
	Resources Resources
	// DaemonSets names those that are charged to each node, as "namespace/name", sorted.
	DaemonSets []string
	Nodes      []Node
}

// An InstanceTypeOption is a type that holds a packing's nodes, in the same zone and capacity type.
type InstanceTypeOption struct {
	InstanceType string
	Price        float64
}

// Resources says where a packing's capacity goes. Each list is summed over its nodes.
type Resources struct {
	Capacity corev1.ResourceList `json:"capacity"`
	// Allocatable is Capacity less the system's reserve.
	Allocatable corev1.ResourceList `json:"allocatable"`
	// DaemonSets and Pods are requests, pod slots included.
	DaemonSets corev1.ResourceList `json:"daemonSets"`
	Pods       corev1.ResourceList `json:"pods"`
}

// A Node is one node to launch.
type Node struct {
	Pods []string `json:"pods"`
}

// An Assignment is the pods placed on one running or launching node.
type Assignment struct {
	Node string   `json:"node"`
	Pods []string `json:"pods"`
}

// NodeCount returns the number of nodes to launch.
func (p *Plan) NodeCount() int { return lo.SumBy(p.Packings, Packing.NodeCount) }

// PodCount returns the number of pods on new nodes.
func (p *Plan) PodCount() int { return lo.SumBy(p.Packings, Packing.PodCount) }

// Gap returns the share of Cost that a cheaper plan could at most save, from 0 to 1.
func (p *Plan) Gap() float64 {
	if p.Cost <= p.LowerBound {
		return 0
	}
	return 1 - p.LowerBound/p.Cost
}

// String returns a line such as "Computed packing of 16 nodes for 2000 pods".
func (p *Plan) String() string {
	return fmt.Sprintf("Computed packing of %d nodes for %d pods", p.NodeCount(), p.PodCount())
}

// NodeCount returns the number of nodes in the packing.
func (p Packing) NodeCount() int { return len(p.Nodes) }

// PodCount returns the number of pods on the packing's nodes.
func (p Packing) PodCount() int {
	return lo.SumBy(p.Nodes, func(node Node) int { return len(node.Pods) })
}

func (p Packing) optionNames() []string {
	return each(p.Options, func(o InstanceTypeOption) string { return o.InstanceType })
}
