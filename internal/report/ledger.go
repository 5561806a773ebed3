package report

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A ledger joins the pod names in a plan with their requests and workloads.
type ledger struct {
	pods map[string]entry
	// accounts stand dearest first.
	accounts []*account
}

type entry struct {
	account *account
	size    *size
}

// A size is what a pod requests. Replicas share one.
type size struct {
	requests corev1.ResourceList
	amounts  amounts
	pod      *corev1.Pod
}

// An account collects one workload's figures.
type account struct {
	WorkloadShare
	first string // the least pod name, whose rules stand for the workload's
	last  *size
}

func newLedger(r *Report) *ledger {
	pending := make(map[string]*corev1.Pod, len(r.Plan.Order)+len(r.Plan.Unschedulable))
	for _, pod := range r.Request.Pods {
		if pod.Spec.NodeName == "" {
			pending[cluster.Key(pod)] = pod
		}
	}
	l := &ledger{pods: make(map[string]entry, len(pending))}
	accounts := map[Workload]*account{}
	enter := func(name string) *account {
		owner, owned := r.Workloads[name]
		if !owned {
			owner.Kind = "Pod"
			owner.Namespace, owner.Name, _ = strings.Cut(name, "/")
		}
		a := accounts[owner]
		if a == nil {
			a = &account{WorkloadShare: WorkloadShare{Workload: owner, Requests: corev1.ResourceList{}}, first: name}
			accounts[owner] = a
			l.accounts = append(l.accounts, a)
		}
		a.first, a.Occasional = min(a.first, name), max(a.Occasional, r.Occasional[name])
		l.pods[name] = entry{a, a.add(pending[name])}
		return a
	}

	for _, name := range placedPods(r.Plan) {
		enter(name)
	}
	for _, left := range r.Plan.Unschedulable {
		if left.Cause == binpack.CauseInvalidSpec {
			delete(pending, left.Pod) // its quantities may be nonsense
		}
		enter(left.Pod).Unschedulable++
	}
	for _, a := range l.accounts {
		if pod := pending[a.first]; pod != nil {
			a.Rules = fingerprint(&pod.Spec)
		}
	}
	l.addDevices(r.Plan.Devices)
	l.shareCost(r.Plan)
	return l
}

// placedPods lists the pods on new nodes, then those on existing ones.
func placedPods(plan *binpack.Plan) []string {
	pods := make([]string, 0, len(plan.Order))
	for _, packing := range plan.Packings {
		for _, node := range packing.Nodes {
			pods = append(pods, node.Pods...)
		}
	}
	for _, node := range plan.Existing {
		pods = append(pods, node.Pods...)
	}
	return pods
}

// add counts a pod, which is nil if its requests are not known, and returns its size.
func (a *account) add(pod *corev1.Pod) *size {
	a.Pods++
	if pod == nil {
		return &size{}
	}
	if a.last == nil || !sameSize(&a.last.pod.Spec, &pod.Spec) {
		requests := constraints.PodRequests(pod)
		a.last = &size{requests: requests, amounts: amountsOf(requests), pod: pod}
	}
	for name, quantity := range a.last.requests {
		sum := a.Requests[name]
		sum.Add(quantity)
		a.Requests[name] = sum
	}
	return a.last
}

// sameSize is a cheap test that two pending pods request the same. It may say no where they do.
func sameSize(a, b *corev1.PodSpec) bool {
	sameList := func(a, b corev1.ResourceList) bool { return maps.EqualFunc(a, b, resource.Quantity.Equal) }
	sameContainer := func(a, b corev1.Container) bool {
		return (a.RestartPolicy == nil) == (b.RestartPolicy == nil) && (a.RestartPolicy == nil || *a.RestartPolicy == *b.RestartPolicy) &&
			sameList(a.Resources.Requests, b.Resources.Requests) && sameList(a.Resources.Limits, b.Resources.Limits)
	}
	return a.Resources == b.Resources && sameList(a.Overhead, b.Overhead) &&
		slices.EqualFunc(a.Containers, b.Containers, sameContainer) && slices.EqualFunc(a.InitContainers, b.InitContainers, sameContainer)
}

// fingerprint digests the rules on where a pod may run, and is empty where it has none.
// Plan files of different releases are compared by it, so a new field must be left out when it is not set.
func fingerprint(spec *corev1.PodSpec) string {
	rules := struct {
		NodeSelector map[string]string                 `json:"nodeSelector,omitempty"`
		Affinity     *corev1.Affinity                  `json:"affinity,omitempty"`
		Tolerations  []corev1.Toleration               `json:"tolerations,omitempty"`
		Spread       []corev1.TopologySpreadConstraint `json:"spread,omitempty"`
		Priority     int32                             `json:"priority,omitempty"`
		Gates        []corev1.PodSchedulingGate        `json:"gates,omitempty"`
		HostPorts    []int32                           `json:"hostPorts,omitempty"`
	}{
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		Spread: spec.TopologySpreadConstraints, Priority: lo.FromPtr(spec.Priority), Gates: spec.SchedulingGates,
	}
	for i := range spec.Containers {
		for _, port := range spec.Containers[i].Ports {
			if spec.HostNetwork || port.HostPort != 0 {
				rules.HostPorts = append(rules.HostPorts, cmp.Or(port.HostPort, port.ContainerPort))
			}
		}
	}
	data, _ := json.Marshal(rules) // strings and integers always encode
	if string(data) == "{}" {
		return ""
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:6])
}
