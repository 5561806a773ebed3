package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/samber/lo"
)

// A plan holds every pod, so it shows the peak. Hooks and CronJobs do not run all month:
// the monthly figures come from a second plan, which lacks them.

// Steady is the cost of a plan without its occasional workloads.
type Steady struct {
	Cost       float64 `json:"cost"`
	LowerBound float64 `json:"lowerBound"`
}

// addSteady takes the steady plan's figures, unless it is cheap for having lost a pod that the whole plan places.
func (f *File) addSteady(r *Report) {
	if r.Steady == nil {
		return
	}
	steady := &File{Plan: *r.Steady}
	left := lo.Keyify(lo.FlatMap(f.unplacedGroups(), func(g group, _ int) []string { return g.Pods }))
	for _, u := range steady.Unschedulable {
		if !lo.HasKey(left, u.Pod) {
			return
		}
	}
	// The peak's nodes hold the steady pods too, should the search have done better there.
	f.Steady = &Steady{Cost: min(steady.Cost, f.Cost), LowerBound: min(steady.LowerBound, f.Cost)}
	accounts := newLedger(&Report{Plan: r.Steady, Request: r.Request, Workloads: r.Workloads}).accounts
	costs := lo.SliceToMap(accounts, func(a *account) (Workload, float64) { return a.Workload, a.Cost })
	weights := lo.Map(f.Workloads, func(w WorkloadShare, _ int) float64 { return costs[w.Workload] })
	for i, cost := range apportion(weights, f.Steady.Cost, shareDecimals) {
		f.Workloads[i].SteadyCost = cost
	}
}

// billed returns the file with the costs that run all month. Its nodes are still those of the peak.
func (f *File) billed() *File {
	if f.Steady == nil {
		return f
	}
	b := *f
	b.Cost, b.LowerBound, b.Workloads = f.Steady.Cost, f.Steady.LowerBound, slices.Clone(f.Workloads)
	for i, w := range b.Workloads {
		b.Workloads[i].Cost = w.SteadyCost
	}
	slices.SortFunc(b.Workloads, func(a, b WorkloadShare) int { return cmp.Or(cmp.Compare(b.Cost, a.Cost), a.compare(b.Workload)) })
	b.Namespaces = namespaceShares(b.Workloads)
	return &b
}

func (f *File) occasional() []WorkloadShare {
	return lo.Filter(f.Workloads, func(w WorkloadShare, _ int) bool { return w.Occasional != "" })
}

// peakSentence is empty for a plan with no occasional pods.
func (f *File) peakSentence() string {
	pods := lo.SumBy(f.occasional(), func(w WorkloadShare) int { return w.Pods })
	switch {
	case pods == 0:
		return ""
	case f.Steady == nil:
		return fmt.Sprintf("the monthly cost counts %s of hooks and CronJobs as if always running", count(pods, "pod"))
	}
	return fmt.Sprintf("%s an hour with %s of hooks and CronJobs, which the monthly cost leaves out", perHour(f.Cost), count(pods, "pod"))
}

func occasionalGrid(workloads []WorkloadShare) *grid {
	g := newGrid("llrl", "NOT A STEADY LOAD", "RUNS AS", "PODS", "REQUESTS")
	for _, w := range lo.Slice(workloads, 0, sharesShown) {
		g.add(w.String(), w.Occasional, strconv.Itoa(w.Pods), amountsOf(w.Requests).String())
	}
	if rest := lo.Drop(workloads, sharesShown); len(rest) > 0 {
		g.add(count(len(rest), "other workload"), "", strconv.Itoa(lo.SumBy(rest, func(w WorkloadShare) int { return w.Pods })), "")
	}
	return g
}
