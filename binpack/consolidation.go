package binpack

import (
	"errors"
	"fmt"
	"math"
	"time"

	policyv1 "k8s.io/api/policy/v1"
)

// A Disruption says what [Packer.Consolidate] may and must disturb. With the zero value, no step takes a service down or leaves it weaker.
type Disruption struct {
	// Budgets limit how many of their pods move at once.
	Budgets []*policyv1.PodDisruptionBudget
	// Protected names nodes that stay, even if MustGo names them too. They may still receive pods.
	Protected []string
	// MustGo names nodes to replace whatever it costs, such as unhealthy or reclaimed ones.
	// Only a pod that fits nowhere else keeps such a node. Names that are not in the request are passed over.
	MustGo []string
	// Outdated names nodes to replace gently and in this order, such as drifted or expired ones. No saving is asked for,
	// but annotations, budgets and the pools' budgets for drift all hold. A pool without budgets loses a tenth of its nodes at a time.
	Outdated []string
	// MaxNodesPerStep, above 0, caps the nodes that one step removes.
	MaxNodesPerStep int
	// MaxSteps, above 0, ends the search after that many steps.
	MaxSteps int
	// MinSaving is the least hourly saving for which a step may move pods.
	MinSaving float64
	// EvictionCost is what the caller would pay to spare a pod an eviction, in the catalog's currency. A step's saving in its first hour
	// must pay for its moves. Zero means the price of 0.2 core-hours, so use a tiny value to have every saving taken.
	EvictionCost float64
	// Autoscaled says that nodes are bought for any pod that is left pending, as under the provisioning loop.
	// With [WithUnsteered], steps then stay tight, and are charged for the pods that the scheduler would likely strand.
	// An empty node goes even if it is free, or has no price.
	Autoscaled bool
	// MinAge keeps nodes that were created less than this long before Now.
	MinAge time.Duration
	// Now is needed for MinAge, and tells when a karpenter.sh/do-not-disrupt duration has run out. If it is zero, none has,
	// and grace periods and the pools' waits and schedules go by the latest time that the nodes and pods show.
	Now time.Time
	// EvictEmptyDir lets pods with an emptyDir move, and lose what it holds.
	EvictEmptyDir bool
	// AllowDowntime is for clusters in which nobody minds. Replicas then move all at once unless a PodDisruptionBudget objects,
	// may be gathered on one node, and an only replica is evicted like any pod.
	AllowDowntime bool
	// NoRestarts is for a caller that cannot restart a Deployment. No saving then moves an only replica.
	NoRestarts bool
	// PartReplicas adds steps that move one replica of each service that is all on one node, or all on spot in one zone.
	// They remove no node, and may buy for up to a quarter of the cluster's cost. The provisioning loop sets it.
	PartReplicas bool
}

func (d *Disruption) validate() error {
	switch {
	case d.MaxNodesPerStep < 0:
		return fmt.Errorf("MaxNodesPerStep: %d is negative", d.MaxNodesPerStep)
	case d.MaxSteps < 0:
		return fmt.Errorf("MaxSteps: %d is negative", d.MaxSteps)
	case d.MinSaving < 0 || math.IsNaN(d.MinSaving):
		return fmt.Errorf("MinSaving: %v is not a price of 0 or more", d.MinSaving)
	case !(d.EvictionCost >= 0) || math.IsInf(d.EvictionCost, 1):
		return fmt.Errorf("EvictionCost: %v is not a price of 0 or more", d.EvictionCost)
	case d.MinAge < 0:
		return fmt.Errorf("MinAge: %v is negative", d.MinAge)
	case d.MinAge > 0 && d.Now.IsZero():
		return errors.New("MinAge: needs Now")
	}
	return nil
}

// A Consolidation is a list of steps that lower a cluster's cost.
type Consolidation struct {
	// CostBefore and CostAfter are the hourly price of the nodes that the catalog has a price for,
	// without those that are being deleted.
	CostBefore float64 `json:"costBefore"`
	CostAfter  float64 `json:"costAfter"`
	// Steps are taken in order, each once the pods of the last are ready. One may stop after any of them.
	Steps []Step `json:"steps"`
	// Kept says, by name, why each node of the request that no step removes stays.
	Kept []KeptNode `json:"kept"`
	// Interrupted is set when the context ended the search early. The steps are still valid.
	Interrupted bool `json:"interrupted,omitempty"`
	// Prices repeats the catalog's source.
	Prices string `json:"prices,omitempty"`
}

// String returns a line such as "Computed 2 step(s) that take the hourly cost from 12.5 to 8.25".
func (c *Consolidation) String() string {
	return fmt.Sprintf("Computed %d step(s) that take the hourly cost from %.6g to %.6g", len(c.Steps), c.CostBefore, c.CostAfter)
}

// A Step is one change: launch these nodes, move these pods, remove those nodes.
type Step struct {
	Reason StepReason `json:"reason"`
	// Saving is per hour. It can be negative for [StepMustGo], [StepOutdated], [StepExposed] and [StepCrowded].
	Saving float64 `json:"saving"`
	// Launch lists the nodes to have ready before any pod moves.
	Launch []Packing `json:"launch"`
	// NewNodes names the nodes of Launch, in order. The names stand for the real ones in Moves and in later steps.
	NewNodes []string `json:"newNodes"`
	// Moves are in an order in which each pod passes kube-scheduler's filters.
	Moves []Move `json:"moves"`
	// Remove names the nodes to cordon before the first move and to delete after the last.
	Remove []string `json:"remove"`
	// Relaxed lists what moved pods give up.
	Relaxed []Relaxation `json:"relaxed,omitempty"`
	// Harms lists what is lost in a step for nodes that must go or are outdated. A saving has none.
	Harms []Harm `json:"harms,omitempty"`
	// Gathers lists the workloads that the step brings onto one node, or into one zone.
	// Services are among them only for [StepMustGo], or under [Disruption.AllowDowntime].
	Gathers []Exposure `json:"gathers,omitempty"`
}

// A Move is a pod to evict or restart, and the node for its replacement.
type Move struct {
	Pod  string `json:"pod"`
	From string `json:"from"`
	To   string `json:"to"`
	// Wave counts from 0. Each wave moves once the replacements of the last are ready. Waves may interleave in Moves.
	Wave int `json:"wave,omitempty"`
	// Restart is set for an only replica, which must not be evicted. Restart its Deployment, which is in the pod's namespace,
	// as "kubectl rollout restart" does: the new pod is then ready before the old one goes.
	Restart    bool   `json:"restart,omitempty"`
	Deployment string `json:"deployment,omitempty"`
}

// A Harm is a loss that a step cannot avoid.
type Harm struct {
	Pod  string   `json:"pod"`
	Kind HarmKind `json:"kind"`
	// Reason completes a sentence that starts with the pod's name. Its wording may change.
	Reason string `json:"reason"`
}

// A HarmKind says what a step loses. Later releases may add kinds.
type HarmKind string

// The kinds of [Harm].
const (
	HarmPod     HarmKind = "Pod"     // nothing makes the pod again
	HarmData    HarmKind = "Data"    // what it has on the node's disk
	HarmService HarmKind = "Service" // its workload has no ready pod until the replacement is
)

// A StepReason says why a step is proposed. Later releases may add reasons.
type StepReason string

// The reasons for a [Step].
const (
	StepMustGo    StepReason = "MustGo"    // the caller named the nodes
	StepOutdated  StepReason = "Outdated"  // the caller named the nodes, and nothing protects them
	StepExposed   StepReason = "Exposed"   // one failure would take all replicas of the pods' services
	StepCrowded   StepReason = "Crowded"   // a DaemonSet's pod needs the pods' room
	StepEmpty     StepReason = "Empty"     // no pod on the nodes needs another place
	StepUnderused StepReason = "Underused" // their pods fit on the nodes that stay
	StepCheaper   StepReason = "Cheaper"   // cheaper nodes can do their work
)

// A KeptNode is a node that stays.
type KeptNode struct {
	Node  string    `json:"node"`
	Cause KeptCause `json:"cause"`
	// Reason is a sentence for people. Its wording may change.
	Reason string `json:"reason"`
}

// A KeptCause is the kind of rule that keeps a node. Later releases may add causes.
type KeptCause string

// The causes of [KeptNode].
const (
	KeptProtected  KeptCause = "Protected"  // by the caller, its role, its age, an annotation on it, or its pool's policy
	KeptUnmanaged  KeptCause = "Unmanaged"  // it is in no pool, or the catalog has no price for it
	KeptInFlux     KeptCause = "InFlux"     // it is starting or draining, or a pod is arriving or ending on it
	KeptPod        KeptCause = "Pod"        // one of its pods must not be evicted
	KeptBudget     KeptCause = "Budget"     // a PodDisruptionBudget allows no eviction, or its pool's budget no node
	KeptMinNodes   KeptCause = "MinNodes"   // its pool is at its least size
	KeptNoRoom     KeptCause = "NoRoom"     // one of its pods has no other place that is as good
	KeptNoSaving   KeptCause = "NoSaving"   // moving its pods saves too little
	KeptUnexamined KeptCause = "Unexamined" // the search ended first
)
