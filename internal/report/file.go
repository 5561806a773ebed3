package report

import (
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// fileVersion rises only with a change that an older reader would misread. New fields do not raise it.
const fileVersion = 1

// A File is the plan file: a plan's own fields, and beside them who pays for it.
type File struct {
	Version int `json:"version"`
	binpack.Plan
	Currency string `json:"currency,omitempty"`
	Doubts
	Guaranteed
	Steering
	*Recommendation
	Today      *Today     `json:"today,omitempty"`
	Steady     *Steady    `json:"steady,omitempty"`
	Risk       *Risk      `json:"risk,omitempty"`
	NodeGroups NodeGroups `json:"nodeGroups,omitempty"`
	// Usage has one item for each packing, in the same order.
	Usage []Usage `json:"usage"`
	// Workloads and Namespaces stand dearest first. The costs in each add up to the plan's.
	Workloads  []WorkloadShare  `json:"workloads"`
	Namespaces []NamespaceShare `json:"namespaces"`
	// DaemonSets have no share, but a diff must be able to name them.
	DaemonSets []DaemonSet `json:"daemonSets,omitempty"`
}

// A DaemonSet is what one asks of each node that it runs on.
type DaemonSet struct {
	Namespace string              `json:"namespace"`
	Name      string              `json:"name"`
	Requests  corev1.ResourceList `json:"requests,omitempty"`
	Rules     string              `json:"rules,omitempty"`
}

func (d DaemonSet) workload() Workload {
	return Workload{Kind: "DaemonSet", Namespace: d.Namespace, Name: d.Name}
}

func (r *Report) file(l *ledger) *File {
	f := &File{Version: fileVersion, Plan: *r.Plan, Currency: r.Currency, Today: r.Today, Risk: (*Risk)(r.Risk)}
	f.Doubts, f.Guaranteed, f.Steering = r.Doubts, r.Guaranteed, r.Steering
	f.NodeGroups, f.Recommendation = r.NodeGroups, r.Recommendation
	f.Usage, f.Workloads = []Usage{}, []WorkloadShare{}
	for _, packing := range f.Packings {
		f.Usage = append(f.Usage, usageOf(packing.Resources))
	}
	for _, a := range l.accounts {
		f.Workloads = append(f.Workloads, a.WorkloadShare)
	}
	f.addSteady(r)
	f.Namespaces = namespaceShares(f.Workloads)
	for _, set := range r.Request.DaemonSets {
		pod := &corev1.Pod{Spec: set.Spec.Template.Spec}
		f.DaemonSets = append(f.DaemonSets, DaemonSet{
			Namespace: cluster.Namespace(set), Name: set.Name,
			Requests: constraints.PodRequests(pod), Rules: fingerprint(&pod.Spec),
		})
	}
	slices.SortFunc(f.DaemonSets, func(a, b DaemonSet) int { return a.workload().compare(b.workload()) })
	return f
}

// WriteJSON writes the plan file.
func (r *Report) WriteJSON(w io.Writer) error { return WriteJSON(w, r.file(newLedger(r))) }

// WriteYAML writes the plan file as YAML.
func (r *Report) WriteYAML(w io.Writer) error { return writeYAML(w, r.file(newLedger(r))) }
