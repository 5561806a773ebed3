package model

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// A Plan says what to launch and where each pending pod goes. Pods are named "namespace/name".
type Plan struct {
	Cost, LowerBound float64
	Packings         []Packing
	Existing         []Assignment
	Left             []Exclusion
	Relaxed          []Relaxation
	Order            []string
	Grants           []Grant
	Interrupted      bool
	Stranded         float64
	// Unprotected counts the pods that would find no room after a loss, or in growth.
	Unprotected int
}

// A Packing is the new nodes that share an offer and options.
type Packing struct {
	Spec
	// Price is that of one node.
	Price                                   float64
	Options                                 []Option
	Capacity, Allocatable, DaemonSets, Pods corev1.ResourceList
	// Daemons names the DaemonSets that are charged to each node.
	Daemons []string
	// Nodes lists the pods of each node.
	Nodes [][]string
}

// An Option is an instance type and its price, which a plan file may leave at 0. A packing's own stands first.
type Option struct {
	InstanceType string
	Price        float64
}

// An Assignment is the pods placed on a running or launching node.
type Assignment struct {
	Node string
	Pods []string
}

// An Exclusion is a pod that stays out, and why.
type Exclusion struct {
	Pod        string
	Cause      Cause
	Reason     string
	Shortfalls []Shortfall
}

// A Shortfall compares a request with the room on the nearest node.
type Shortfall struct {
	Resource           corev1.ResourceName
	Requested, Offered resource.Quantity
}

// A Cause is the kind of rule that keeps a pod out.
type Cause string

// The causes.
const (
	CauseInvalidSpec  Cause = "InvalidSpec"
	CauseUnsupported  Cause = "Unsupported"
	CauseGated        Cause = "Gated"
	CauseNoOffering   Cause = "NoOffering"
	CauseNodeSelector Cause = "NodeSelector"
	CauseTaints       Cause = "Taints"
	CauseVolumes      Cause = "Volumes"
	CauseDevices      Cause = "Devices"
	CauseResources    Cause = "Resources"
	CauseHostPorts    Cause = "HostPorts"
	CauseTopology     Cause = "Topology"
	CauseMinValues    Cause = "MinValues"
	CauseLimits       Cause = "Limits"
	CauseGroup        Cause = "Group"
	CauseQuota        Cause = "Quota"
	CauseVirtual      Cause = "Virtual"
)

// A Relaxation is a preference that a pod does not get, the strict reading of its spread, or a guarantee.
type Relaxation struct {
	Pod, Rule string
	Spread    bool
	// Guarantee, if set, is the one that the pod is exempt from. Without a pod, it holds for none.
	Guarantee Guarantee
}

// IsExemption reports whether it is from a guarantee.
func (r Relaxation) IsExemption() bool { return r.Guarantee != Guarantee{} }

// A Grant is the devices of one kind that a placed pod's claims take.
type Grant struct {
	Pod      string
	Resource corev1.ResourceName
	Count    int64
	// Claim is set if other pods of the plan share these devices.
	Claim string
}
