// Package report presents plans: as a plan file, a table, a web page, or the difference between two.
//
// Its writers buffer their output. They use colour only if the writer is itself a terminal and NO_COLOR is not set.
package report

import (
	"cmp"

	"github.com/nodepack/nodepack/binpack"
)

// A Report is a plan with what is needed to account for it.
type Report struct {
	Plan *binpack.Plan
	// Request is the one that Plan was made for.
	Request binpack.Request
	// Workloads gives the owner of each pod, by "namespace/name". A pod that is not listed is a workload of its own.
	Workloads map[string]Workload
	// Today is set if Plan packs a running cluster anew.
	Today      *Today
	NodeGroups NodeGroups
	// Occasional says what each pod that is no steady load runs as, such as "CronJob". Steady is a plan without those pods.
	Occasional map[string]string
	Steady     *binpack.Plan
	Risk       *binpack.Risk
	// Currency is the catalog's, if it names one.
	Currency string
	// Recommendation is set if the plan's nodes are node groups.
	Recommendation *Recommendation
	Doubts
	Guaranteed
	Steering
}

// A Workload is what people manage pods by: a Deployment, a Job, or a bare Pod.
type Workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

func (w Workload) compare(other Workload) int {
	return cmp.Or(cmp.Compare(w.Namespace, other.Namespace), cmp.Compare(w.Name, other.Name), cmp.Compare(w.Kind, other.Kind))
}

// Today is what a cluster costs as it runs.
type Today struct {
	// Cost is the hourly price of the nodes that have one.
	Cost float64 `json:"cost"`
	// Nodes counts the nodes that the plan replaces, priced or not.
	Nodes int `json:"nodes"`
	// Unpriced names the nodes that the catalog has no price for.
	Unpriced []string `json:"unpriced,omitempty"`
	Staying  []Stay   `json:"staying,omitempty"`
}
