package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack"
)

// The sentences that the table and the page share.

// leftOut goes with every cost.
const leftOut = "Only nodes are counted, and not the control plane, disks, load balancers or traffic"

const interruptedNote = "The search was interrupted: this plan is valid, but a full run may find a cheaper one."

func assignedPods(nodes []binpack.Assignment) int {
	return lo.SumBy(nodes, func(a binpack.Assignment) int { return len(a.Pods) })
}

func (f *File) pendingPods() int {
	return f.PodCount() + assignedPods(f.Existing) + len(f.Unschedulable)
}

// placement says where the pods went.
func (f *File) placement() string {
	parts := []string{"no new nodes"}
	if len(f.Packings) > 0 {
		parts[0] = count(f.PodCount(), "pod") + " on " + count(f.NodeCount(), "new node")
	}
	if len(f.Existing) > 0 {
		parts = append(parts, count(assignedPods(f.Existing), "pod")+" on "+count(len(f.Existing), "existing node"))
	}
	if len(f.Unschedulable) > 0 {
		parts = append(parts, count(len(f.Unschedulable), "pod")+" not placed")
	}
	return strings.Join(parts, ", ")
}

// gap is rounded up, so that it never promises more than is proven.
func (f *File) gap() string {
	return percent(math.Ceil(round(f.Gap()*1e4, 5))/1e4, 2)
}

func (f *File) provenCheapest() bool { return round(f.Gap(), 9) == 0 }

func (f *File) gapSentence() string {
	switch {
	case f.provenCheapest():
		return "gap 0%: no valid plan is cheaper"
	case f.LowerBound <= 0:
		return "no lower bound is proven"
	}
	return fmt.Sprintf("gap %s: no valid plan costs under %s", f.gap(), f.bound())
}

// bound is rounded down for the same reason.
func (f *File) bound() string {
	scale := math.Pow10(hourDecimals)
	return perHour(math.Floor(round(f.LowerBound*scale, 4)) / scale)
}

// requested says what all pending pods ask for.
func (f *File) requested() amounts {
	total := amounts{}
	for _, w := range f.Workloads {
		total.add(amountsOf(w.Requests))
	}
	return total
}

func pricesPhrase(source, currency string) string {
	if currency == "" {
		return source
	}
	return strings.Join(lo.Compact([]string{source, "in " + currency}), ", ")
}

// missing says what today's cluster runs and the plan may not, or is empty.
func (f *File) missing() string {
	var parts []string
	if n := len(f.Unschedulable); n > 0 {
		parts = append(parts, fmt.Sprintf("leaves out %d of %s", n, count(f.pendingPods(), "pod")))
	}
	if len(f.Unread) > 0 {
		parts = append(parts, "lacks "+f.unreadPhrase(asIs))
	}
	return strings.Join(parts, " and ")
}

// caveat goes before all figures, where the plan falls short of what was asked or they must not be held against today's.
func (f *File) caveat() string {
	sentences := lo.Compact(append(f.failures(), f.tooFew(), f.stranding()))
	if f.Today != nil && f.missing() != "" {
		sentences = append(sentences, "This plan "+f.missing()+", so its cost cannot be compared with today's.")
	}
	return strings.Join(sentences, " ")
}

// Caveats returns what must be said beside output that has no place for it.
func (r *Report) Caveats() []string {
	f := r.file(newLedger(r))
	return lo.Compact([]string{f.caveat(), lo.Ternary(len(f.Unschedulable) > 0, "No group can take "+count(len(f.Unschedulable), "pod")+"; -o table says why.", "")})
}

// saving compares today's cost with the unsteered one, since kube-scheduler places today's pods.
// It says so where the two do not cover the same.
func (f *File) saving() string {
	saved := f.Today.Cost - f.costWithoutSteering()
	var sentence string
	switch {
	case f.missing() != "":
		return "unknown, as the plan " + f.missing()
	case f.Today.Nodes == 0 && len(f.Today.Staying) > 0:
		return "none, as every node stays"
	case len(f.Today.Unpriced) == f.Today.Nodes:
		return "unknown, as no node of today has a price"
	case round(saved*hoursPerMonth, monthDecimals) == 0:
		sentence = "none"
	case saved > 0:
		sentence = fmt.Sprintf("%s a month (%s)", perMonth(saved), percent(saved/f.Today.Cost, 1))
	default:
		sentence = fmt.Sprintf("none: the plan costs %s a month more", perMonth(-saved))
	}
	switch {
	case f.unsteeredCostsMore():
		sentence += ", unsteered"
	case f.mayNeedSteering() && f.UnsteeredCost == nil:
		sentence += ", if steered"
	}
	if n := len(f.Today.Unpriced); n > 0 {
		sentence += ", not counting " + count(n, "node") + " with no price"
	}
	if f.billed().Cost != f.Cost {
		sentence += ", at the peak"
	}
	return sentence
}

// A group is the pods that were left out for one reason, or gave up one rule.
type group struct {
	Cause  string   `json:"cause"`
	Reason string   `json:"reason"`
	Pods   []string `json:"pods"`
}

func (f *File) unplacedGroups() []group {
	return groupPods(f.Unschedulable, func(u binpack.Unschedulable) (cause, reason, pod string) { return string(u.Cause), u.Reason, u.Pod })
}

func (f *File) relaxedGroups() []group {
	return groupPods(f.Relaxed, relaxationFields)
}

// relaxationFields names no pod for a guarantee that cannot hold at all.
func relaxationFields(r binpack.Relaxation) (cause, reason, pod string) {
	return string(r.Kind), r.Rule, cmp.Or(r.Pod, "the whole plan")
}

// groupPods returns groups by cause, and within a cause the largest first.
func groupPods[T any](items []T, fields func(T) (cause, reason, pod string)) []group {
	pods := map[[2]string][]string{}
	for _, item := range items {
		cause, reason, pod := fields(item)
		key := [2]string{cause, reason}
		pods[key] = append(pods[key], pod)
	}
	groups := lo.MapToSlice(pods, func(key [2]string, names []string) group { return group{key[0], key[1], names} })
	slices.SortFunc(groups, func(a, b group) int {
		return cmp.Or(cmp.Compare(a.Cause, b.Cause), cmp.Compare(len(b.Pods), len(a.Pods)), cmp.Compare(a.Reason, b.Reason))
	})
	return groups
}

// countPods counts once a pod that gave up several rules.
func countPods(groups []group) int {
	return len(lo.Uniq(lo.FlatMap(groups, func(g group, _ int) []string { return g.Pods })))
}
