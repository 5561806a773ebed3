package report

import (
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
	if caveat := f.caveat(); caveat != "" {
		t.line(red, "%s", caveat)
	}
	if len(f.Packings) > 0 && f.Recommendation == nil {
		t.table(f.packingGrid())
		t.table(f.usageGrid())
		workloads, namespaces := f.billed().shareRows()
		t.table(shareGrid("workload", workloads))
		t.table(shareGrid("namespace", namespaces))
	}
	if occasional := f.occasional(); len(occasional) > 0 {
		t.table(occasionalGrid(occasional))
	}
	if len(f.Existing) > 0 {
		t.table(f.existingGrid())
	}
	f.NodeGroups.write(t)
	f.Today.writeStaying(t)
	writeRisk(t, f.Risk)
	writeGroups(t, yellow, "Relaxed rules for", f.relaxedGroups())
	writeGroups(t, red, "Could not place", f.unplacedGroups())
	for _, g := range f.recommendationGrids() {
		t.table(g)
	}
	f.writeSummary(t)
}

// packingCosts returns each packing's cost by the hour and the month, rounded so that the columns add up.
// The nodes of a peak have no monthly cost.
func (f *File) packingCosts() (hour, month []string) {
	column := func(total float64, decimals int) []string {
		parts := apportion(lo.Map(f.Packings, packingCost), total, decimals)
		return lo.Map(parts, func(part float64, _ int) string { return money(part, decimals) })
	}
	if f.billed().Cost != f.Cost {
		return column(f.Cost, hourDecimals), make([]string, len(f.Packings))
	}
	return column(f.Cost, hourDecimals), column(f.Cost*hoursPerMonth, monthDecimals)
}

func packingCost(p binpack.Packing, _ int) float64 { return p.Price * float64(p.NodeCount()) }

func (f *File) packingGrid() *grid {
	g := newGrid("rrllllrrrrr", "#", "NODES", "INSTANCE TYPE", "POOL", "ZONE", "CAPACITY", "PODS", "CPU", "MEMORY", "PER HOUR", "PER MONTH")
	hour, month := f.packingCosts()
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

func shareGrid(noun string, rows []shareRow) *grid {
	if len(rows) > sharesShown+1 {
		rest := shareRow{name: count(len(rows)-sharesShown, "other "+noun), instead: rows[sharesShown].instead}
		for _, row := range rows[sharesShown:] {
			rest.pods, rest.share, rest.hour, rest.month = rest.pods+row.pods, rest.share+row.share, rest.hour+row.hour, rest.month+row.month
			if row.instead != rest.instead {
				rest.instead = ""
			}
		}
		rows = append(rows[:sharesShown], rest)
	}
	g := newGrid("lrrrr", strings.ToUpper(noun), "PODS", "SHARE", "PER HOUR", "PER MONTH")
	for _, row := range rows {
		if row.instead != "" {
			g.add(row.name, strconv.Itoa(row.pods), "", "", row.instead)
			continue
		}
		g.add(row.name, strconv.Itoa(row.pods), percent(row.share, 1), money(row.hour, hourDecimals), money(row.month, monthDecimals))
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
	if pending := f.pendingPods(); pending == 0 {
		t.fact(plain, "Pods", "none pending")
	} else {
		t.fact(plain, "Pods", "%d%s, requesting %s", pending, lo.Ternary(f.Today == nil, " pending", ""), f.requested())
		t.fact(plain, "Plan", "%s", f.placement())
	}
	billed := f.billed()
	t.fact(bold, "Cost", "%s an hour, %s a month (%s)", perHour(billed.Cost), perMonth(billed.Cost), billed.gapSentence())
	if f.mayNeedSteering() {
		t.fact(plain, "Steering", "%s", f.steeringSentence())
	}
	f.writePrice(t, billed.Cost)
	if peak := f.peakSentence(); peak != "" {
		t.fact(plain, "Peak", "%s", peak)
	}
	f.writeFacts(t)
	if today := f.Today; today != nil {
		t.fact(plain, "Today", "%s an hour, %s a month for %s", perHour(today.Cost), perMonth(today.Cost), count(today.Nodes-len(today.Unpriced), "node"))
		t.fact(bold, "Saving", "%s", f.saving())
		for i, name := range today.Unpriced {
			t.fact(yellow, lo.Ternary(i == 0, "No price", ""), "%s", name)
		}
	}
	if prices := pricesPhrase(f.Prices, f.Currency); prices != "" {
		t.fact(plain, "Prices", "%s", prices)
	}
	t.fact(faint, "", leftOut)
	if f.Interrupted {
		t.line(yellow, "%s", interruptedNote)
	}
}
