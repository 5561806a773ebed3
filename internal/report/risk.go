package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack"
)

// A finding is one row of what a plan risks, as the table and the page show it.
type finding struct {
	Loss, Takes, Remedy string
	// Workloads are those that would stop.
	Workloads []string
}

func findings(r *Risk) (rows []finding) {
	if r == nil {
		return nil
	}
	whole := func(loss string, exposed []binpack.Exposure) {
		if len(exposed) == 0 {
			return
		}
		rows = append(rows, finding{
			Loss: loss, Takes: fmt.Sprintf("all pods of %d of %s", len(exposed), count(r.Replicated, "replicated workload")),
			Remedy:    slices.Max(lo.Map(exposed, func(e binpack.Exposure, _ int) string { return flagFor(e.Remedy) })),
			Workloads: lo.Map(exposed, func(e binpack.Exposure, _ int) string { return e.Namespace + "/" + e.Name }),
		})
	}
	onNode, inZone := lo.FilterReject(r.Exposed, func(e binpack.Exposure, _ int) bool { return e.Node != "" })
	whole("their node", onNode)
	whole("their zone", inZone)
	if r.Single > 0 {
		rows = append(rows, finding{Loss: "their node", Takes: count(r.Single, "workload") + " of one pod", Remedy: "more replicas"})
	}
	for _, s := range sharesOf(r) {
		if s.Name != "" {
			rows = append(rows, finding{Loss: "the largest " + s.of, Takes: percent(s.Fraction, 1) + " of the CPUs (" + s.Name + ")", Remedy: flagFor(s.Remedy)})
		}
	}
	return rows
}

type namedShare struct {
	of string
	binpack.Share
}

func sharesOf(r *Risk) []namedShare {
	return []namedShare{{"node", r.Node}, {"zone", r.Zone}, {"spot market", r.SpotMarket}}
}

func writeRisk(t *text, r *Risk) {
	g := newGrid("lll", "LOSING", "TAKES", "REMEDY")
	for _, f := range findings(r) {
		g.add(f.Loss, f.Takes, f.Remedy)
		if len(f.Workloads) > 0 {
			g.add("", "  "+some(f.Workloads), "")
		}
	}
	if len(g.rows) > 1 {
		t.table(g)
	}
}

// place returns "on one node" or "in one zone", whichever is worse.
func place(e binpack.Exposure) string { return lo.Ternary(e.Node != "", "on one node", "in one zone") }

func exposedWorkload(e binpack.Exposure) Workload { return Workload{e.Kind, e.Namespace, e.Name} }

// notableGrowth is how much of the CPUs a node, zone or market must gain before a diff tells. Less is the search's doing.
const notableGrowth = 0.1

// addedRisks returns, in Markdown, what one failure takes from the new plan and did not take from the old.
func addedRisks(before, after *File) []string {
	added := []string{}
	add := func(remedy, format string, args ...any) {
		added = append(added, fmt.Sprintf(format, args...)+lo.Ternary(remedy == "", "", " Remedy: "+code(remedy)+"."))
	}
	if before.Risk == nil || after.Risk == nil {
		return added
	}
	was := lo.KeyBy(before.Risk.Exposed, exposedWorkload)
	pods := lo.SliceToMap(before.Workloads, func(w WorkloadShare) (Workload, int) { return w.Workload, w.Pods })
	for _, e := range after.Risk.Exposed {
		// A workload that had one pod was worse off.
		if old, known := was[exposedWorkload(e)]; (!known || e.Node != "" && old.Node == "") && pods[exposedWorkload(e)] != 1 {
			add(flagFor(e.Remedy), "%s has all its %d pods %s.", code(exposedWorkload(e).String()), e.Pods, place(e))
		}
	}
	for _, w := range after.Workloads {
		if w.Pods == 1 && pods[w.Workload] > 1 && after.Risk.Single > 0 && was[w.Workload].Node == "" {
			add("", "%s is down to one pod.", code(w.String()))
		}
	}
	for i, s := range sharesOf(after.Risk) {
		if old := sharesOf(before.Risk)[i]; before.Risk.Node.Name != "" && s.Fraction-old.Fraction >= notableGrowth {
			add(flagFor(s.Remedy), "The largest %s holds %s of the CPUs, up from %s.", s.of, percent(s.Fraction, 0), percent(old.Fraction, 0))
		}
	}
	return added
}

// An Assessment presents what a running cluster risks, and whether it would survive.
type Assessment struct {
	Risk     *Risk               `json:"risk"`
	Survival []*binpack.Survival `json:"survival"`
	Doubts
}

// WriteJSON writes the assessment for a program.
func (a Assessment) WriteJSON(w io.Writer) error {
	return WriteJSON(w, struct {
		Version int `json:"version"`
		Assessment
	}{fileVersion, a})
}

// WriteTable writes the assessment for a terminal.
func (a Assessment) WriteTable(w io.Writer) error {
	t := newText(w)
	writeRisk(t, a.Risk)
	for _, s := range a.Survival {
		if len(s.Losses) == 0 {
			continue
		}
		g := newGrid("lrl", "WITHOUT "+lo.Ternary(s.Domain == binpack.DomainNode, "NODE", "ZONE"), "PODS", "WITH NO PLACE")
		worst := slices.SortedStableFunc(slices.Values(s.Losses), func(a, b binpack.Loss) int { return cmp.Compare(len(b.Pods), len(a.Pods)) })
		for _, loss := range lo.Slice(worst, 0, sharesShown) {
			g.add(cmp.Or(loss.Name, "(none)"), strconv.Itoa(len(loss.Pods)), some(loss.Pods))
		}
		if rest := len(worst) - sharesShown; rest > 0 {
			g.add(count(rest, "other"), "", "-o json lists them")
		}
		t.table(g)
	}
	t.paragraph()
	for _, s := range a.Survival {
		label, tried := lo.Capitalize(string(s.Domain)), count(s.Tried, string(s.Domain))
		if s.Interrupted {
			tried += " tried before the search was interrupted"
		}
		if len(s.Losses) > 0 {
			t.fact(red, label, "pods would have no place without %d of %s", len(s.Losses), tried)
		} else {
			t.fact(bold, label, "every pod has a place without any one of %s", tried)
		}
	}
	a.writeFacts(t)
	return t.flush(w)
}
