package report

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/samber/lo"
)

// diffRowsShown keeps a diff short enough to read as a comment.
const diffRowsShown = 20

// WriteMarkdown writes the difference for a comment on a pull request. It also reads well in a terminal.
func (d *Diff) WriteMarkdown(w io.Writer) error {
	t := newText(w)
	say := func(tone tone, sentence string) {
		t.paragraph()
		t.line(tone, "%s", sentence)
	}
	if len(d.Missing) > 0 {
		say(red, "**The cost may be incomplete.** "+strings.Join(d.Missing, " "))
	}
	if len(d.Workloads) == 0 && len(d.Nodes) == 0 && d.Before.PerMonth == d.After.PerMonth && len(d.AddedRisks) == 0 {
		say(bold, fmt.Sprintf("**No change:** %s at %s a month.", count(d.After.Nodes, "new node"), perMonth(d.After.Cost)))
	} else {
		say(bold, d.headline())
		t.markdownTable(d.totalsGrid())
		if len(d.Workloads) > 0 {
			t.markdownTable(causeGrid(d.Workloads, d.unchanged, d.Before.Cost, d.After.Cost))
		} else {
			say(plain, "No workload changed. Look at the catalog, the pools, the existing nodes, the volumes and the flags.")
		}
		if len(d.Nodes) > 0 {
			t.markdownTable(d.nodeGrid())
		}
	}
	if len(d.AddedRisks) > 0 {
		say(yellow, "**The change adds "+count(len(d.AddedRisks), "risk")+":**")
		t.paragraph()
		for _, risk := range lo.Slice(d.AddedRisks, 0, diffRowsShown) {
			t.line(plain, "- %s", risk)
		}
		if more := len(d.AddedRisks) - diffRowsShown; more > 0 {
			t.line(plain, "- and %d more", more)
		}
	}
	for _, note := range d.Notes {
		say(yellow, note)
	}
	return t.flush(w)
}

// code makes users' text a code span, where Markdown, HTML and mentions do nothing.
// The two characters that could end the span or the cell are spelt out.
func code(s string) string {
	if s = strings.TrimSpace(s); s == "" {
		return ""
	}
	return "`" + strings.NewReplacer("`", `\x60`, "|", `\x7c`).Replace(s) + "`"
}

func signed(change float64, decimals int) string {
	if change = round(change, decimals); change == 0 {
		return "0"
	}
	return lo.Ternary(change > 0, "+", "-") + money(math.Abs(change), decimals)
}

// figures returns the cells "before", "after" and "change".
func figures(before, after float64, decimals int) []string {
	return []string{money(before, decimals), money(after, decimals), signed(round(after, decimals)-round(before, decimals), decimals)}
}

func (d *Diff) headline() string {
	switch {
	case d.PerMonth == nil:
		return "**No saving is claimed:** the two costs cannot be compared."
	case *d.PerMonth == 0:
		return fmt.Sprintf("**Cost stays at %s a month.**", perMonth(d.After.Cost))
	}
	line := fmt.Sprintf("**Cost %s by %s a month", lo.Ternary(*d.PerMonth > 0, "rises", "falls"), money(math.Abs(*d.PerMonth), monthDecimals))
	if d.Percent != nil {
		line += fmt.Sprintf(" (%+.1f%%)", *d.Percent)
	}
	line += ".**"
	if d.WithinGaps {
		line += fmt.Sprintf(" That is within the plans' gaps (%s and %s), so it may come from the search alone.", d.before.gap(), d.after.gap())
	}
	return line
}

func (d *Diff) hasPeak() bool { return d.Before.Peak != d.Before.Cost || d.After.Peak != d.After.Cost }

func (d *Diff) totalsGrid() *grid {
	g := newGrid("lrrr", "", "Before", "After", "Change")
	price := func(name string, before, after float64, decimals int) {
		cells := figures(before, after, decimals)
		if d.PerMonth == nil {
			cells[2] = "not known"
		}
		g.add(append([]string{name}, cells...)...)
	}
	number := func(name string, before, after int) {
		g.add(append([]string{name}, figures(float64(before), float64(after), 0)...)...)
	}
	price("Per month", d.Before.PerMonth, d.After.PerMonth, monthDecimals)
	price("Per hour", d.Before.Cost, d.After.Cost, hourDecimals)
	if d.hasPeak() {
		price("Per hour, with hooks and CronJobs", d.Before.Peak, d.After.Peak, hourDecimals)
	}
	number("New nodes", d.Before.Nodes, d.After.Nodes)
	number("Pods placed", d.Before.Placed, d.After.Placed)
	if d.Before.Unschedulable+d.After.Unschedulable > 0 {
		number("Pods not placed", d.Before.Unschedulable, d.After.Unschedulable)
	}
	return g
}

// causeGrid ends with a row for all that is not listed, so that its columns add up to the totals.
func causeGrid(causes []cause, unchanged int, before, after float64) *grid {
	g := newGrid("llrrr", "Workload", "What changed", "Share before", "Share after", "Per month")
	restBefore, restAfter := cents(before), cents(after)
	for _, c := range lo.Slice(causes, 0, diffRowsShown) {
		cells := figures(cents(c.Before), cents(c.After), monthDecimals)
		if c.isDaemonSet() {
			cells = []string{"", "", ""}
		}
		g.add(append([]string{code(c.String()), strings.Join(c.Changes, ", ")}, cells...)...)
		restBefore -= cents(c.Before)
		restAfter -= cents(c.After)
	}
	hidden := max(0, len(causes)-diffRowsShown)
	if hidden+unchanged > 0 {
		what := lo.Ternary(hidden > 0, fmt.Sprintf("smaller changes in %d", hidden), "nothing")
		g.add(append([]string{count(hidden+unchanged, "other"), what}, figures(max(0, restBefore), max(0, restAfter), monthDecimals)...)...)
	}
	return g
}

// nodeGrid prices the nodes by the hour where some of them do not run all month.
func (d *Diff) nodeGrid() *grid {
	period := lo.Ternary(d.hasPeak(), "Per hour", "Per month")
	g := newGrid("llllrrr", "Instance type", "Pool", "Zone", "Capacity", "Nodes before", "Nodes after", period)
	add := func(name string, c nodeChange) {
		change := lo.Ternary(d.hasPeak(), signed(c.Cost[1]-c.Cost[0], hourDecimals), signed(c.perMonth(), monthDecimals))
		g.add(name, code(c.Pool), code(c.Zone), code(c.CapacityType), strconv.Itoa(c.Nodes[0]), strconv.Itoa(c.Nodes[1]), change)
	}
	for _, c := range lo.Slice(d.Nodes, 0, diffRowsShown) {
		add(code(c.InstanceType), c)
	}
	if hidden := lo.Drop(d.Nodes, diffRowsShown); len(hidden) > 0 {
		var rest nodeChange
		for _, c := range hidden {
			for side := range rest.Nodes {
				rest.Nodes[side] += c.Nodes[side]
				rest.Cost[side] += c.Cost[side]
			}
		}
		add(count(len(hidden), "other"), rest)
	}
	return g
}
