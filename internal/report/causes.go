package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// A cause is a workload that asks for something else than before. A workload whose share moved
// only because its neighbours did is not one.
type cause struct {
	Workload
	// Changes are Markdown.
	Changes []string `json:"changes"`
	// Before and After are its hourly shares of the cost.
	Before float64 `json:"before"`
	After  float64 `json:"after"`
	// lost is how many more of its pods are not placed.
	lost int
}

// findCauses returns the workloads that changed, the largest change of share first, and counts those that did not.
func findCauses(before, after *File) (causes []cause, unchanged int) {
	causes = []cause{}
	exact := before.hasShares() && after.hasShares()
	was, is := before.demands(exact), after.demands(exact)
	for workload := range lo.Assign(was, is) {
		a, b := was[workload], is[workload]
		c := cause{Workload: workload, Changes: changesBetween(a, b), Before: lo.FromPtr(a).Cost, After: lo.FromPtr(b).Cost}
		c.lost = lo.FromPtr(b).Unschedulable - lo.FromPtr(a).Unschedulable
		if len(c.Changes) > 0 {
			causes = append(causes, c)
		} else if !a.perNode {
			unchanged++
		}
	}
	// A DaemonSet has no share to rank it by, but it weighs on every node.
	rank := func(c cause) float64 { return lo.Ternary(c.isDaemonSet(), math.Inf(1), math.Abs(c.After-c.Before)) }
	slices.SortFunc(causes, func(a, b cause) int { return cmp.Or(cmp.Compare(rank(b), rank(a)), a.compare(b.Workload)) })
	return causes, unchanged
}

func (c cause) isDaemonSet() bool { return c.Kind == "DaemonSet" && c.Before == 0 && c.After == 0 }

// hasShares is false for a plan that a program encoded straight from the library.
func (f *File) hasShares() bool { return len(f.Workloads) > 0 || f.pendingPods() == 0 }

type demand struct {
	WorkloadShare
	perNode bool
}

func (f *File) demands(exact bool) map[Workload]*demand {
	if !exact {
		return f.guessDemands()
	}
	demands := map[Workload]*demand{}
	for _, set := range f.DaemonSets {
		demands[set.workload()] = &demand{WorkloadShare{Pods: 1, Requests: set.Requests, Rules: set.Rules}, true}
	}
	for _, share := range f.Workloads {
		demands[share.Workload] = &demand{WorkloadShare: share}
	}
	return demands
}

// guessDemands takes "shop/web-0" for a pod of "shop/web", and splits each node's price evenly.
func (f *File) guessDemands() map[Workload]*demand {
	demands := map[Workload]*demand{}
	of := func(pod string) *demand {
		var w Workload
		w.Namespace, w.Name, _ = strings.Cut(pod, "/")
		if stem, numbered := strings.CutSuffix(strings.TrimRight(w.Name, "0123456789"), "-"); numbered {
			w.Name = stem
		}
		if demands[w] == nil {
			demands[w] = &demand{}
		}
		return demands[w]
	}
	for _, pod := range placedPods(&f.Plan) {
		of(pod).Pods++
	}
	for _, left := range f.Unschedulable {
		of(left.Pod).Pods++
		of(left.Pod).Unschedulable++
	}
	for _, packing := range f.Packings {
		for _, node := range packing.Nodes {
			for _, pod := range node.Pods {
				of(pod).Cost += packing.Price / float64(len(node.Pods))
			}
		}
	}
	return demands
}

// changesBetween describes how a workload's demand changed. It is nil on the side where the workload is absent.
func changesBetween(a, b *demand) []string {
	var changes []string
	switch {
	case a == nil:
		changes = []string{"added, " + b.extent()}
	case b == nil:
		return []string{"removed, " + a.extent()}
	default:
		if a.Pods != b.Pods {
			changes = append(changes, fmt.Sprintf("pods %d → %d", a.Pods, b.Pods))
		}
		was, is := amountsOf(a.Requests).per(a.Pods), amountsOf(b.Requests).per(b.Pods)
		for _, name := range lo.Assign(was, is).names() {
			if math.Abs(was[name]-is[name]) > 1e-9*was[name] {
				label := lo.Ternary(name == corev1.ResourceCPU || name == corev1.ResourceMemory, string(name), code(string(name)))
				changes = append(changes, fmt.Sprintf("%s per pod %s → %s", label, amount(name, was[name]), amount(name, is[name])))
			}
		}
		if a.Rules != b.Rules {
			changes = append(changes, "scheduling rules")
		}
	}
	if was := lo.FromPtr(a).Unschedulable; was != b.Unschedulable {
		changes = append(changes, fmt.Sprintf("not placed %d → %d", was, b.Unschedulable))
	}
	return changes
}

func (d *demand) extent() string {
	if d.perNode {
		return "a pod on each node that it selects"
	}
	return count(d.Pods, "pod")
}
