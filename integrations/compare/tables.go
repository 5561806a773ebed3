package main

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack/simulate"
)

const (
	// largeBatch is the fewest pods of a batch that counts in the means.
	largeBatch = 1000
	// longWait is more than any boot, so a pod that waits so long was left out.
	longWait = 10 * time.Minute
)

func writeSettings(w io.Writer, o *options) {
	fmt.Fprintf(w, "Seed %d, on %d cores with %s. nodepack has its defaults.\n", o.seed, runtime.GOMAXPROCS(0), runtime.Version())
	fmt.Fprintf(w, "%s has %v.\n", karpenterRelease(), o.karpenter)
}

func karpenterRelease() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		if module, found := lo.Find(build.Deps, func(m *debug.Module) bool { return m.Path == "sigs.k8s.io/karpenter" }); found {
			return "Karpenter " + module.Version
		}
	}
	return "Karpenter"
}

func writeBatches(w io.Writer, batches []*batch) {
	writeHead(w, "Batch", "Karpenter's cost", "nodepack's", "Difference", "Gap to the bound", "Karpenter's nodes", "nodepack's", "Karpenter's ms", "nodepack's", "Times as fast")
	var notes []string
	for _, b := range batches {
		k, n := b.karpenter, b.nodepack
		cost, speed := "", ""
		if b.isComparable() {
			cost, speed = change(b.costRatio()), times(b.speedRatio())
		} else {
			notes = append(notes, fmt.Sprintf("`%s` is not compared: of %d pods, Karpenter left out %d and nodepack %d.", b.name, b.pods, k.LeftOut, n.LeftOut))
		}
		writeRow(w, "`"+b.name+"`", figure(k.Cost), figure(n.Cost), cost, fmt.Sprintf("%.2f%%", 100*b.gap),
			fmt.Sprint(k.Nodes), fmt.Sprint(n.Nodes), milliseconds(k.Took), milliseconds(n.Took), speed)
	}
	if large := lo.Filter(batches, func(b *batch, _ int) bool { return b.pods >= largeBatch && b.isComparable() }); len(large) > 0 {
		writeRow(w, fmt.Sprintf("Geometric mean of the %d with %d pods or more", len(large), largeBatch),
			"", "", change(geometricMean(large, (*batch).costRatio)), "", "", "", "", "", times(geometricMean(large, (*batch).speedRatio)))
	}
	writeNotes(w, "Costs are per hour.", notes, "Both placed every pod.")
}

// isComparable is false if a side left pods out, which would make it look cheap.
func (b *batch) isComparable() bool  { return b.karpenter.LeftOut == 0 && b.nodepack.LeftOut == 0 }
func (b *batch) costRatio() float64  { return b.nodepack.Cost / b.karpenter.Cost }
func (b *batch) speedRatio() float64 { return b.karpenter.Took.Seconds() / b.nodepack.Took.Seconds() }

func geometricMean(batches []*batch, ratio func(*batch) float64) float64 {
	return math.Exp(lo.MeanBy(batches, func(b *batch) float64 { return math.Log(ratio(b)) }))
}

func writeDays(w io.Writer, days []*day) {
	writeHead(w, "Day", "Hours", "Floor", "Under", "Bill", "Against Karpenter's", "Evictions", "Minutes waited", "Minutes down")
	var notes []string
	for _, d := range days {
		karpenter := d.reports[0]
		for i, r := range d.reports {
			name, hours, floor, against := "", "", "", change(r.Bill/karpenter.Bill)
			if r == karpenter {
				length := (d.input.Day.Until - d.input.Day.From).Duration()
				name, hours, floor, against = "`"+d.name+"`", fmt.Sprintf("%.3g", length.Hours()), figure(r.Floor), ""
			}
			writeRow(w, name, hours, floor, d.players[i].name, figure(r.Bill), against,
				fmt.Sprint(r.Evictions), fmt.Sprintf("%.0f", r.PendingPodMinutes), fmt.Sprintf("%.1f", r.DownMinutes))
			for _, mishap := range mishaps(r) {
				notes = append(notes, fmt.Sprintf("`%s` under %s: %s.", d.name, d.players[i].name, mishap))
			}
		}
	}
	writeNotes(w, "Karpenter's figures vary from run to run.", notes, "No pod was killed or left waiting, and the simulator saw no fault.")
}

func mishaps(r *simulate.Report) []string {
	var found []string
	if wait := r.LongestWait.Duration(); wait > longWait {
		found = append(found, fmt.Sprintf("a pod was left without a node for %.0f minutes", wait.Minutes()))
	}
	if r.Killed > 0 {
		found = append(found, fmt.Sprintf("lost nodes killed %d of its pods", r.Killed))
	}
	if r.Faults > 0 {
		found = append(found, fmt.Sprintf("%d faults, the first %s", r.Faults, r.FirstFaults[0]))
	}
	return found
}
