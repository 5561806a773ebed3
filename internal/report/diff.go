package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
)

// diffRowsShown keeps a diff short enough to read as a comment.
const diffRowsShown = 20

// WriteDiff writes what changed between two plans, as Markdown that also reads well in a terminal.
func WriteDiff(w io.Writer, before, after *File) error {
	t := newText(w)
	causes, unchanged := findCauses(before, after)
	nodes := changedNodes(before, after)
	if len(causes) == 0 && len(nodes) == 0 && cents(before.Cost) == cents(after.Cost) {
		t.line(bold, "**No change:** %s at %s a month.", count(after.NodeCount(), "new node"), perMonth(after.Cost))
	} else {
		t.line(bold, "%s", headline(before.Cost, after.Cost))
		t.markdownTable(totalsGrid(before, after))
		if len(causes) > 0 {
			t.markdownTable(causeGrid(causes, unchanged, before.Cost, after.Cost))
		} else {
			t.paragraph()
			t.line(plain, "No workload changed. Look at the catalog, the pools, the existing nodes, the volumes and the flags.")
		}
		if len(nodes) > 0 {
			t.markdownTable(nodeGrid(nodes))
		}
	}
	for _, note := range diffNotes(before, after) {
		t.paragraph()
		t.line(yellow, "%s", note)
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

// cents is the monthly cost as it is shown. Changes are taken between such figures, so that a row adds up.
func cents(hourly float64) float64 { return round(hourly*hoursPerMonth, monthDecimals) }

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

func headline(before, after float64) string {
	change := cents(after) - cents(before)
	if change == 0 {
		return fmt.Sprintf("**Cost stays at %s a month.**", perMonth(after))
	}
	line := fmt.Sprintf("**Cost %s by %s a month", lo.Ternary(change > 0, "rises", "falls"), money(math.Abs(change), monthDecimals))
	if before > 0 {
		line += fmt.Sprintf(" (%+.1f%%)", 100*(after/before-1))
	}
	return line + ".**"
}

func totalsGrid(before, after *File) *grid {
	g := newGrid("lrrr", "", "Before", "After", "Change")
	row := func(name string, decimals int, of func(*File) float64) {
		g.add(append([]string{name}, figures(of(before), of(after), decimals)...)...)
	}
	row("Per month", monthDecimals, func(f *File) float64 { return cents(f.Cost) })
	row("Per hour", hourDecimals, func(f *File) float64 { return f.Cost })
	row("New nodes", 0, func(f *File) float64 { return float64(f.NodeCount()) })
	row("Pods placed", 0, func(f *File) float64 { return float64(f.pendingPods() - len(f.Unschedulable)) })
	if len(before.Unschedulable)+len(after.Unschedulable) > 0 {
		row("Pods not placed", 0, func(f *File) float64 { return float64(len(f.Unschedulable)) })
	}
	return g
}

// causeGrid ends with a row for all that is not listed, so that its columns add up to the totals.
func causeGrid(causes []cause, unchanged int, before, after float64) *grid {
	g := newGrid("llrrr", "Workload", "What changed", "Share before", "Share after", "Per month")
	restBefore, restAfter := cents(before), cents(after)
	for _, c := range lo.Slice(causes, 0, diffRowsShown) {
		cells := figures(cents(c.before), cents(c.after), monthDecimals)
		if c.isDaemonSet() {
			cells = []string{"", "", ""}
		}
		g.add(append([]string{code(c.String()), strings.Join(c.changes, ", ")}, cells...)...)
		restBefore -= cents(c.before)
		restAfter -= cents(c.after)
	}
	hidden := max(0, len(causes)-diffRowsShown)
	if hidden+unchanged > 0 {
		what := lo.Ternary(hidden > 0, fmt.Sprintf("smaller changes in %d", hidden), "nothing")
		g.add(append([]string{count(hidden+unchanged, "other"), what}, figures(max(0, restBefore), max(0, restAfter), monthDecimals)...)...)
	}
	return g
}

// A nodeChange compares the nodes of one pool and offering. Index 0 is before, and 1 is after.
type nodeChange struct {
	key   [4]string // instance type, pool, zone, capacity type
	nodes [2]int
	cost  [2]float64
}

func (c *nodeChange) perMonth() float64 { return cents(c.cost[1]) - cents(c.cost[0]) }

func changedNodes(before, after *File) []*nodeChange {
	byKey := map[[4]string]*nodeChange{}
	for side, f := range []*File{before, after} {
		for i, p := range f.Packings {
			key := [4]string{p.InstanceType, p.Pool, p.Zone, p.CapacityType}
			if byKey[key] == nil {
				byKey[key] = &nodeChange{key: key}
			}
			byKey[key].nodes[side] += p.NodeCount()
			byKey[key].cost[side] += packingCost(p, i)
		}
	}
	changes := lo.Filter(lo.Values(byKey), func(c *nodeChange, _ int) bool { return c.nodes[0] != c.nodes[1] || c.perMonth() != 0 })
	slices.SortFunc(changes, func(a, b *nodeChange) int {
		return cmp.Or(cmp.Compare(math.Abs(b.perMonth()), math.Abs(a.perMonth())), slices.Compare(a.key[:], b.key[:]))
	})
	return changes
}

func nodeGrid(changes []*nodeChange) *grid {
	g := newGrid("llllrrr", "Instance type", "Pool", "Zone", "Capacity", "Nodes before", "Nodes after", "Per month")
	var rest nodeChange
	for i, c := range changes {
		if i < diffRowsShown {
			g.add(code(c.key[0]), code(c.key[1]), code(c.key[2]), code(c.key[3]),
				strconv.Itoa(c.nodes[0]), strconv.Itoa(c.nodes[1]), signed(c.perMonth(), monthDecimals))
			continue
		}
		for side := range rest.nodes {
			rest.nodes[side] += c.nodes[side]
			rest.cost[side] += c.cost[side]
		}
	}
	if hidden := len(changes) - diffRowsShown; hidden > 0 {
		g.add(count(hidden, "other"), "", "", "", strconv.Itoa(rest.nodes[0]), strconv.Itoa(rest.nodes[1]), signed(rest.perMonth(), monthDecimals))
	}
	return g
}

// diffNotes lists what makes the comparison less than fair.
func diffNotes(before, after *File) []string {
	var notes []string
	if before.Prices != after.Prices {
		source := func(f *File) string { return cmp.Or(code(f.Prices), "a catalog with no source") }
		notes = append(notes, fmt.Sprintf("The prices come from %s before, and from %s after.", source(before), source(after)))
	}
	for side, f := range []*File{before, after} {
		which := [...]string{"old", "new"}[side]
		if f.Interrupted {
			notes = append(notes, "The search for the "+which+" plan was interrupted, so it may cost more than it has to.")
		}
		if !f.hasShares() {
			notes = append(notes, "The "+which+" plan lists no workloads, so they are guessed from pod names, and changes to requests or rules are not seen.")
		}
	}
	return notes
}
