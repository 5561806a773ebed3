package binpack

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Unschedulable is a pod that the plan leaves out.
type Unschedulable struct {
	Pod   string `json:"pod"`
	Cause Cause  `json:"cause"`
	// Reason is a sentence for people, with figures. Its wording may change.
	Reason string `json:"reason"`
	// Shortfalls are set for [CauseResources].
	Shortfalls []Shortfall `json:"shortfalls,omitempty"`
}

// A Shortfall compares a pod's request with the room on the nearest node that it could otherwise use.
type Shortfall struct {
	Resource  corev1.ResourceName `json:"resource"`
	Requested resource.Quantity   `json:"requested"`
	Offered   resource.Quantity   `json:"offered"`
}

// A Cause is the kind of rule that kept a pod out. Later releases may add causes.
type Cause string

// The causes of [Unschedulable].
const (
	CauseInvalidSpec  Cause = "InvalidSpec"  // the pod's spec is malformed
	CauseUnsupported  Cause = "Unsupported"  // it has a required rule that is not modelled, such as a partitionable device
	CauseGated        Cause = "Gated"        // it has scheduling gates
	CauseNoOffering   Cause = "NoOffering"   // no pool has an available offering, and no node has room
	CauseNodeSelector Cause = "NodeSelector" // its node selector or required node affinity
	CauseTaints       Cause = "Taints"       // a taint that it does not tolerate
	CauseVolumes      Cause = "Volumes"      // a claim, or where its volume can be attached
	CauseDevices      Cause = "Devices"      // a device claim, or the devices that it selects
	CauseResources    Cause = "Resources"    // it is larger than any node that it could use
	CauseHostPorts    Cause = "HostPorts"    // a host port is taken
	CauseTopology     Cause = "Topology"     // spread, pod affinity or anti-affinity
	CauseMinValues    Cause = "MinValues"    // too few instance types hold it
	CauseLimits       Cause = "Limits"       // a limit or a reservation is used up
	CauseGroup        Cause = "Group"        // its group falls short of its minimum, or runs in a domain that it cannot use
	CauseQuota        Cause = "Quota"        // a quota of its namespace or queue is used up
	CauseVirtual      Cause = "Virtual"      // it is meant for Fargate or a virtual node, and needs no machine
)

// A Relaxation is something that a placed pod asked for and does not get.
type Relaxation struct {
	Pod  string         `json:"pod"`
	Kind RelaxationKind `json:"kind"`
	// Rule describes what was given up. Its wording may change.
	Rule string `json:"rule"`
	// Guarantee is set for [RelaxedGuarantee].
	Guarantee Guarantee `json:"guarantee,omitzero"`
}

// A RelaxationKind tells preferences from required rules.
type RelaxationKind string

const (
	// RelaxedPreference is a preference that the plan does not meet.
	RelaxedPreference RelaxationKind = "Preference"
	// RelaxedSpread means that the pod's required spread holds as Kubernetes reads it,
	// at the pod's turn in [Plan.Order], but not in the strict reading.
	RelaxedSpread RelaxationKind = "StrictSpread"
	// RelaxedGuarantee exempts a pod, which may be a running one, from [Relaxation.Guarantee].
	// For spread replicas and headroom, the pod stands for all of its controller's.
	// Without a pod, the guarantee as a whole does not hold.
	RelaxedGuarantee RelaxationKind = "Guarantee"
)
