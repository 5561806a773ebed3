package simulate

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/constraints"
)

// Seconds is a length of time, or a time of the day counted from its start.
type Seconds float64

// Duration returns the same length.
func (s Seconds) Duration() time.Duration { return time.Duration(s * Seconds(time.Second)) }

// A Day is what happens to a cluster, whatever its autoscaler does. It may be of any length up to 31 days.
// Its JSON form is the day file.
type Day struct {
	// The report covers the time from From to Until. What comes before lets the cluster settle.
	From  Seconds `json:"from,omitempty"`
	Until Seconds `json:"until"`
	// A node takes Boot (default 60) to become ready, and up to BootSpread more.
	Boot       Seconds `json:"boot,omitempty"`
	BootSpread Seconds `json:"bootSpread,omitempty"`
	// BillingPeriod, if set, is what the cloud rounds an instance's life up to.
	BillingPeriod Seconds `json:"billingPeriod,omitempty"`
	// CacheLag is how far what the autoscaler reads trails the truth.
	CacheLag Seconds `json:"cacheLag,omitempty"`
	// Requirements, if there are any, are those of a pool named "default".
	Requirements []constraints.Requirement `json:"requirements,omitempty"`
	DaemonSets   []*appsv1.DaemonSet       `json:"daemonSets,omitempty"`
	Workloads    []Workload                `json:"workloads"`
	Events       []Event                   `json:"events"`
}

// A Workload is a Deployment, a StatefulSet, or the template of Jobs of one pod each. It has no pods until an [Event] asks for some.
// Its pods are named "name-0", "name-1" and so on.
type Workload struct {
	Name        string                 `json:"name"`
	Job         bool                   `json:"job,omitempty"`
	StatefulSet bool                   `json:"statefulSet,omitempty"`
	Template    corev1.PodTemplateSpec `json:"template"`
	// Strategy is how a Deployment rolls.
	Strategy appsv1.DeploymentStrategy `json:"strategy,omitzero"`
	// MaxUnavailable, if set, gives it a PodDisruptionBudget, which selects the template's labels.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// Start (default 20) is from a pod's binding until it is ready.
	Start Seconds `json:"start,omitempty"`
	// Stop (default 15) is from its deletion until its room is free. Its grace period cuts that short.
	Stop Seconds `json:"stop,omitempty"`
}

// An Event is one thing that happens. It has At and one other field, and Workload beside the first three.
type Event struct {
	At       Seconds `json:"at"`
	Workload string  `json:"workload,omitempty"`
	// Replicas scales a Deployment or a StatefulSet, and Roll gives it a new revision.
	Replicas *int `json:"replicas,omitempty"`
	Roll     bool `json:"roll,omitempty"`
	// Run starts a Job that must run for so long without a break.
	Run Seconds `json:"run,omitempty"`

	// Drift is a new image, which outdates every instance.
	Drift    bool      `json:"drift,omitempty"`
	Shortage *Shortage `json:"shortage,omitempty"`
	Failure  *Failure  `json:"failure,omitempty"`
	Trouble  *Trouble  `json:"trouble,omitempty"`
}

// A Shortage stops the sale of offerings until a time of the day, and gives their spot nodes two minutes' notice.
type Shortage struct {
	// Family is an instance type's name, or its part before the dot. An empty Family or Zone means all.
	Family string `json:"family,omitempty"`
	Zone   string `json:"zone,omitempty"`
	// CapacityType defaults to spot.
	CapacityType string  `json:"capacityType,omitempty"`
	Until        Seconds `json:"until"`
}

// A Failure befalls the named node, or all in a zone. With neither, the seed picks one node.
type Failure struct {
	Kind FailureKind `json:"kind"`
	Node string      `json:"node,omitempty"`
	Zone string      `json:"zone,omitempty"`
	// Until is the time of the day up to which launches in Zone fail, with an error that does not say why.
	Until Seconds `json:"until,omitempty"`
}

// A FailureKind is what becomes of a node.
type FailureKind string

const (
	// FailureLost ends the instance at once, with its Node and its pods.
	FailureLost FailureKind = "lost"
	// FailureNotice does the same after two minutes' notice.
	FailureNotice FailureKind = "notice"
	// FailureSilent stops the kubelet. The node is billed and not ready, and after five minutes its pods are deleted and never stop.
	FailureSilent FailureKind = "silent"
	// FailureUnhealthy leaves the node running, and has [Cluster.Disruption] say that it must go.
	FailureUnhealthy FailureKind = "unhealthy"
)

// Trouble befalls the autoscaler's calls until a time of the day.
type Trouble struct {
	// Delay is how long each launch and termination takes.
	Delay Seconds `json:"delay,omitempty"`
	// Errors is the share of all calls that fail. Half of the failed launches make their instances all the same.
	Errors float64 `json:"errors,omitempty"`
	// Duds is the share of the instances that never register.
	Duds  float64 `json:"duds,omitempty"`
	Until Seconds `json:"until"`
}

const (
	defaultBoot, defaultStart, defaultStop Seconds = 60, 20, 15

	noticePeriod = 2 * time.Minute
	// unreachableFor is the toleration that admission gives each pod for a node that is not ready.
	unreachableFor = 5 * time.Minute
)
