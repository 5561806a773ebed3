package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
)

// The table lists every packing, but only so many shares, and reasons of one cause. The plan file has all.
const (
	sharesShown  = 15
	reasonsShown = 10
)

// WriteTable writes the report for a terminal. The summary comes last, where it does not scroll away.
func (r *Report) WriteTable(w io.Writer) error {
	t := newText(w)
	r.file(newLedger(r)).writeTable(t)
	return t.flush(w)
}

func (f *File) writeTable(t *text) {
	if len(f.Packings) > 0 {
		t.table(f.packingGrid())
		t.table(f.usageGrid())
		t.table(shareGrid("workload", f.Cost, lo.Map(f.Workloads, func(w WorkloadShare, _ int) shareRow { return shareRow{w.String(), w.Pods, w.Cost} })))
		t.table(shareGrid("namespace", f.Cost, lo.Map(f.Namespaces, func(n NamespaceShare, _ int) shareRow { return shareRow{n.Namespace, n.Pods, n.Cost} })))
	}
	if len(f.Existing) > 0 {
		t.table(f.existingGrid())
	}
	writeGroups(t, yellow, "Relaxed rules for", f.relaxedGroups())
	writeGroups(t, red, "Could not place", f.unplacedGroups())
	f.writeSummary(t)
}

// costColumns returns each part's cost by the hour and the month, rounded so that the columns add up.
func costColumns(parts []float64, total float64) (hour, month []string) {
	column := func(total float64, decimals int) []string {
		return lo.Map(apportion(parts, total, decimals), func(part float64, _ int) string { return money(part, decimals) })
	}
	return column(total, hourDecimals), column(total*hoursPerMonth, monthDecimals)
}

func packingCost(p binpack.Packing, _ int) float64 { return p.Price * float64(p.NodeCount()) }

func (f *File) packingGrid() *grid {
	g := newGrid("rrllllrrrrr", "#", "NODES", "INSTANCE TYPE", "POOL", "ZONE", "CAPACITY", "PODS", "CPU", "MEMORY", "PER HOUR", "PER MONTH")
	hour, month := costColumns(lo.Map(f.Packings, packingCost), f.Cost)
	for i, p := range f.Packings {
		used := f.Usage[i].Resources
		g.add(strconv.Itoa(i+1), strconv.Itoa(p.NodeCount()), p.InstanceType, p.Pool, p.Zone, p.CapacityType, strconv.Itoa(p.PodCount()),
			percent(used[corev1.ResourceCPU].utilisation(), 0), percent(used[corev1.ResourceMemory].utilisation(), 0), hour[i], month[i])
	}
	return g
}

func (f *File) usageGrid() *grid {
	g := newGrid("rllrrrrrl", "#", "INSTANCE TYPE", "RESOURCE", "TOTAL", "PODS", "DAEMONSETS", "RESERVE", "WASTE", "")
	for i, p := range f.Packings {
		usage, capacity := f.Usage[i], amountsOf(p.Resources.Capacity)
		number, instanceType := strconv.Itoa(i+1), p.InstanceType
		for _, name := range usage.notable() {
			parts := usage.Resources[name].parts(1, 2)
			g.add(number, instanceType, string(name), amount(name, capacity[name]),
				percent(parts[0], 0), percent(parts[1], 0), percent(parts[2], 0), percent(parts[3], 0), usage.mark(name))
			number, instanceType = "", ""
		}
	}
	return g
}

// mark points out the fullest resource. A node that is kept small by a rule, such as anti-affinity, has no full one.
func (u Usage) mark(name corev1.ResourceName) string {
	const full = 0.9
	switch {
	case name != u.Fullest:
		return ""
	case u.Resources[name].utilisation() >= full:
		return "full"
	}
	return "fullest"
}

type shareRow struct {
	name string
	pods int
	cost float64
}

func shareGrid(noun string, total float64, rows []shareRow) *grid {
	if len(rows) > sharesShown+1 {
		rest := shareRow{name: count(len(rows)-sharesShown, "other "+noun)}
		for _, row := range rows[sharesShown:] {
			rest.pods += row.pods
			rest.cost += row.cost
		}
		rows = append(rows[:sharesShown], rest)
	}
	costs := lo.Map(rows, func(row shareRow, _ int) float64 { return row.cost })
	hour, month := costColumns(costs, total)
	g := newGrid("lrrrr", strings.ToUpper(noun), "PODS", "SHARE", "PER HOUR", "PER MONTH")
	for i, share := range apportion(costs, 1, 3) {
		g.add(rows[i].name, strconv.Itoa(rows[i].pods), percent(share, 1), hour[i], month[i])
	}
	return g
}

func (f *File) existingGrid() *grid {
	g := newGrid("lrl", "EXISTING NODE", "NEW PODS", "")
	for _, node := range lo.Slice(f.Existing, 0, sharesShown) {
		g.add(node.Node, strconv.Itoa(len(node.Pods)), some(node.Pods))
	}
	if rest := lo.Drop(f.Existing, sharesShown); len(rest) > 0 {
		g.add(count(len(rest), "other node"), strconv.Itoa(assignedPods(rest)), "")
	}
	return g
}

func writeGroups(t *text, tone tone, title string, groups []group) {
	if len(groups) == 0 {
		return
	}
	t.paragraph()
	t.line(tone, "%s %s:", title, count(countPods(groups), "pod"))
	for _, reasons := range lo.PartitionBy(groups, func(g group) string { return g.Cause }) {
		t.line(bold, "  %s (%s)", reasons[0].Cause, count(countPods(reasons), "pod"))
		for _, g := range lo.Slice(reasons, 0, reasonsShown) {
			t.line(plain, "    %s", some(g.Pods))
			t.line(plain, "      %s", g.Reason)
		}
		if rest := lo.Drop(reasons, reasonsShown); len(rest) > 0 {
			t.line(plain, "    and %s for %s; -o json lists them", count(countPods(rest), "pod"), count(len(rest), "other reason"))
		}
	}
}

func (f *File) writeSummary(t *text) {
	t.paragraph()
	fact := func(tone tone, label, format string, args ...any) {
		t.line(tone, "%-9s %s", label, fmt.Sprintf(format, args...))
	}
	if pending := f.pendingPods(); pending == 0 {
		fact(plain, "Pods", "none pending")
	} else {
		fact(plain, "Pods", "%d pending, requesting %s", pending, f.requested())
		fact(plain, "Plan", "%s", f.placement())
	}
	fact(bold, "Cost", "%s an hour, %s a month (%s)", perHour(f.Cost), perMonth(f.Cost), f.gapSentence())
	if today := f.Today; today != nil {
		fact(plain, "Today", "%s an hour, %s a month for %s", perHour(today.Cost), perMonth(today.Cost), count(today.Nodes-len(today.Unpriced), "node"))
		fact(bold, "Saving", "%s", f.saving())
		for i, name := range today.Unpriced {
			fact(yellow, lo.Ternary(i == 0, "No price", ""), "%s", name)
		}
	}
	if f.Prices != "" {
		fact(plain, "Prices", "%s", f.Prices)
	}
	if f.Interrupted {
		t.line(yellow, "%s", interruptedNote)
	}
}
