package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// A Diff is what changed between two plans. Its JSON form is the output of "nodepack diff -o json".
type Diff struct {
	Version int    `json:"version"`
	Before  Totals `json:"before"`
	After   Totals `json:"after"`
	// PerMonth is After less Before, and Percent the same as a part of Before. Both are null where the cost
	// is lower while something is Missing, and Percent also where there was no cost.
	PerMonth *float64 `json:"perMonth"`
	Percent  *float64 `json:"percent"`
	// Missing says, in Markdown, what the new plan's cost may lack that the old one's has.
	Missing []string `json:"missing"`
	// LostPods counts, workload by workload, the pods that are not placed beyond those that were not before.
	LostPods int `json:"lostPods"`
	// WithinGaps is set if the cheapest possible plans of both sides may cost the same.
	WithinGaps bool         `json:"withinGaps"`
	Workloads  []cause      `json:"workloads"`
	Nodes      []nodeChange `json:"nodes"`
	// AddedRisks say, in Markdown, what one failure takes from the new plan and did not take from the old.
	AddedRisks []string `json:"addedRisks"`
	// Notes say, in Markdown, what else makes the comparison less than fair.
	Notes []string `json:"notes"`

	before, after *File // as billed
	unchanged     int
}

// Totals are the figures of one side of a [Diff].
type Totals struct {
	// Cost and LowerBound are hourly, without hooks and CronJobs. Peak is with them.
	Cost          float64 `json:"cost"`
	LowerBound    float64 `json:"lowerBound"`
	Peak          float64 `json:"peak"`
	PerMonth      float64 `json:"perMonth"`
	Nodes         int     `json:"nodes"`
	Placed        int     `json:"placed"`
	Unschedulable int     `json:"unschedulable"`
	Doubts
}

// Compare returns what changed between two plans.
func Compare(before, after *File) *Diff {
	d := &Diff{Version: fileVersion, before: before, after: after, Missing: []string{}, Notes: diffNotes(before, after)}
	if billsAsSteady(before, after) || billsAsSteady(after, before) {
		d.Notes = append(d.Notes, "Only one plan sets hooks and CronJobs apart, so both are counted as if those always ran.")
	} else {
		d.before, d.after = before.billed(), after.billed()
	}
	d.Before, d.After = totalsOf(d.before, before.Cost), totalsOf(d.after, after.Cost)
	d.Workloads, d.unchanged = findCauses(d.before, d.after)
	d.Nodes, d.AddedRisks = changedNodes(before, after), addedRisks(before, after)
	d.findMissing()

	change := round(d.After.PerMonth-d.Before.PerMonth, monthDecimals)
	if change < 0 && len(d.Missing) > 0 {
		return d
	}
	d.PerMonth = &change
	if d.Before.Cost > 0 {
		d.Percent = new(round(100*(d.After.Cost/d.Before.Cost-1), 6))
	}
	dearer, cheaper := lo.Ternary(change > 0, d.After, d.Before), lo.Ternary(change > 0, d.Before, d.After)
	d.WithinGaps = change != 0 && dearer.LowerBound > 0 && dearer.LowerBound <= cheaper.Cost
	return d
}

// billsAsSteady reports whether f's monthly cost holds a workload that the other's leaves out as occasional.
func billsAsSteady(f, other *File) bool {
	if other.Steady == nil {
		return false
	}
	apart := lo.SliceToMap(other.occasional(), func(w WorkloadShare) (Workload, bool) { return w.Workload, true })
	return !f.hasShares() || lo.SomeBy(f.Workloads, func(w WorkloadShare) bool {
		return apart[w.Workload] && (w.Occasional == "" || f.Steady == nil)
	})
}

func totalsOf(f *File, peak float64) Totals {
	return Totals{
		Cost: f.Cost, LowerBound: f.LowerBound, Peak: peak, PerMonth: cents(f.Cost), Doubts: f.Doubts,
		Nodes: f.NodeCount(), Placed: f.pendingPods() - len(f.Unschedulable), Unschedulable: len(f.Unschedulable),
	}
}

func (d *Diff) findMissing() {
	var losers []string
	for _, c := range d.Workloads {
		if c.lost > 0 {
			d.LostPods, losers = d.LostPods+c.lost, append(losers, code(c.String()))
		}
	}
	if d.LostPods > 0 {
		d.Missing = append(d.Missing, fmt.Sprintf("The new plan leaves out %s, of %s.", count(d.LostPods, "more pod"), some(losers)))
	}
	// Even objects that were unread before may have taken over pods since.
	if len(d.After.Unread) > 0 {
		d.Missing = append(d.Missing, fmt.Sprintf("Not read for the new plan: %s.", d.After.unreadPhrase(code)))
	}
	if more := d.After.beyond(d.Before.Doubts); len(more.Warnings) > 0 {
		d.Missing = append(d.Missing, fmt.Sprintf("New warnings could change its cost: %s.", more.warningsPhrase(code)))
	}
}

// WriteJSON writes the difference for a program.
func (d *Diff) WriteJSON(w io.Writer) error { return WriteJSON(w, d) }

// A Ceiling is the most that a change may add to the cost: a sum a month, or a percentage.
type Ceiling struct {
	Amount  float64
	Percent bool
}

// Exceeds says why the change may not pass, or returns "". A change that hides pods does not pass, since its cost is not known.
func (d *Diff) Exceeds(c Ceiling) string {
	rise := lo.FromPtr(d.PerMonth)
	switch {
	case d.LostPods > 0:
		return "the new plan leaves out " + count(d.LostPods, "more pod") + ", so the change in cost is not known"
	case len(d.After.beyond(d.Before.Doubts).Unread) > 0:
		return "more objects were not read than before, so the change in cost is not known"
	case rise <= 0:
		return ""
	case !c.Percent && rise > c.Amount:
		return fmt.Sprintf("the cost rises by %s a month, which is above %v", money(rise, monthDecimals), c.Amount)
	case c.Percent && d.Percent == nil:
		return fmt.Sprintf("the cost rises from nothing to %s a month, which is above %v%%", money(rise, monthDecimals), c.Amount)
	case c.Percent && *d.Percent > c.Amount:
		return fmt.Sprintf("the cost rises by %.4g%%, which is above %v%%", *d.Percent, c.Amount)
	}
	return ""
}

// cents is the monthly cost as it is shown. Changes are taken between such figures, so that a row adds up.
func cents(hourly float64) float64 { return round(hourly*hoursPerMonth, monthDecimals) }

// A nodeChange compares the nodes of one pool and offering. Index 0 is before, and 1 is after.
type nodeChange struct {
	InstanceType string     `json:"instanceType"`
	Pool         string     `json:"pool"`
	Zone         string     `json:"zone"`
	CapacityType string     `json:"capacityType"`
	Nodes        [2]int     `json:"nodes"`
	Cost         [2]float64 `json:"cost"`
}

func (c nodeChange) key() [4]string    { return [4]string{c.InstanceType, c.Pool, c.Zone, c.CapacityType} }
func (c nodeChange) perMonth() float64 { return cents(c.Cost[1]) - cents(c.Cost[0]) }

func changedNodes(before, after *File) []nodeChange {
	byKey := map[[4]string]nodeChange{}
	for side, f := range []*File{before, after} {
		for i, p := range f.Packings {
			c := nodeChange{InstanceType: p.InstanceType, Pool: p.Pool, Zone: p.Zone, CapacityType: p.CapacityType}
			c = lo.ValueOr(byKey, c.key(), c)
			c.Nodes[side] += p.NodeCount()
			c.Cost[side] = round(c.Cost[side]+packingCost(p, i), shareDecimals)
			byKey[c.key()] = c
		}
	}
	changes := lo.Filter(lo.Values(byKey), func(c nodeChange, _ int) bool { return c.Nodes[0] != c.Nodes[1] || c.perMonth() != 0 })
	slices.SortFunc(changes, func(a, b nodeChange) int {
		first, second := a.key(), b.key()
		return cmp.Or(cmp.Compare(math.Abs(b.perMonth()), math.Abs(a.perMonth())), slices.Compare(first[:], second[:]))
	})
	return changes
}

func diffNotes(before, after *File) []string {
	notes := []string{}
	note := func(parts ...string) { notes = append(notes, strings.Join(parts, " ")) }
	if before.Prices != after.Prices {
		source := func(f *File) string { return cmp.Or(code(f.Prices), "a catalog with no source") }
		note("The prices come from", source(before), "before, and from", source(after), "after.")
	}
	if before.flags() != after.flags() {
		note("The guarantees are", cmp.Or(code(before.flags()), "none"), "before, and", cmp.Or(code(after.flags()), "none"), "after.")
	}
	if before.Risk == nil && after.Risk != nil {
		note("The old plan does not say what it risks, so no risks are compared.")
	}
	if len(before.Unread) > 0 {
		note("Not read for the old plan:", before.unreadPhrase(code)+".")
	}
	for side, f := range []*File{before, after} {
		which := [...]string{"old", "new"}[side]
		if len(f.Warnings) > 0 {
			note("Warnings could change the", which, "plan's figures:", f.warningsPhrase(code)+".")
		}
		if f.Interrupted {
			note("The search for the", which, "plan was interrupted, so it may cost more than it has to.")
		}
		if !f.hasShares() {
			note("The", which, "plan lists no workloads, so they are guessed from pod names, and changes to requests or rules are not seen.")
		}
	}
	return notes
}
