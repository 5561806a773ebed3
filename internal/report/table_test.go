package report

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/binpack"
)

func TestTable(t *testing.T) {
	r := shop()
	r.Plan.Interrupted = true
	r.Today = &Today{Cost: 0.768, Nodes: 6, Unpriced: []string{"metal-1", "metal-2"}}
	golden(t, "table.txt", written(t, r.WriteTable))
}

func TestTableOfNothing(t *testing.T) {
	assert.Equal(t, "Pods      none pending\nCost      0.0000 an hour, 0.00 a month (gap 0%: no valid plan is cheaper)\n          "+leftOut+"\n", written(t, emptyReport().WriteTable))
}

func TestShareColumnsAddUpWhenCut(t *testing.T) {
	r := emptyReport()
	var pods []string
	for i := range 29 {
		pods = append(pods, r.deploy("shop", fmt.Sprint("app", i), 1, "cpu", "10m")...)
	}
	r.launch("m.xlarge", 0.1, pods)
	table := written(t, r.WriteTable)
	assert.Contains(t, table, "14 other workloads")

	var sums [3]float64
	for _, row := range regexp.MustCompile(`(?m)^(?:Deployment|14 other).* ([\d.]+)% +([\d.]+) +([\d.]+)$`).FindAllStringSubmatch(table, -1) {
		for i, cell := range row[1:] {
			figure, err := strconv.ParseFloat(cell, 64)
			require.NoError(t, err)
			sums[i] += figure
		}
	}
	assert.InDeltaSlice(t, []float64{100, 0.1, 73}, sums[:], 1e-9)
}

func TestManyReasonsAreCounted(t *testing.T) {
	r := emptyReport()
	for i, pod := range r.deploy("shop", "web", 25, "cpu", "1") {
		r.Plan.Unschedulable = append(r.Plan.Unschedulable, binpack.Unschedulable{Pod: pod, Cause: binpack.CauseVolumes, Reason: fmt.Sprint("no claim ", i)})
	}
	table := written(t, r.WriteTable)
	assert.Contains(t, table, "Volumes (25 pods)")
	assert.Contains(t, table, "and 15 pods for 15 other reasons")
}

func TestGapNeverOverstatesTheProof(t *testing.T) {
	for bound, want := range map[float64]string{
		0:         "no lower bound is proven",
		0.99:      "gap 1.00%: no valid plan costs under 0.9900",
		0.999999:  "gap 0.01%: no valid plan costs under 0.9999",
		1 - 1e-15: "gap 0%: no valid plan is cheaper",
	} {
		f := File{Plan: binpack.Plan{Cost: 1, LowerBound: bound}}
		assert.Equal(t, want, f.gapSentence())
	}
}

func TestSaving(t *testing.T) {
	for want, today := range map[string]Today{
		"730.00 a month (50.0%)": {Cost: 2, Nodes: 2},
		"none":                   {Cost: 1, Nodes: 1},
		"none: the plan costs 365.00 a month more": {Cost: 0.5, Nodes: 1},
		"unknown, as no node of today has a price": {Nodes: 1, Unpriced: []string{"a"}},
	} {
		f := File{Plan: binpack.Plan{Cost: 1}, Today: &today}
		assert.Equal(t, want, f.saving())
	}
}

func TestAmounts(t *testing.T) {
	assert.Equal(t, "1570m cpu, 1368Mi memory", amountsOf(list("cpu", "1570m", "memory", "1368Mi")).String())
	assert.Equal(t, "115.35 cpu, 10.5Gi memory, 2Gi ephemeral-storage, 8 nvidia.com/gpu",
		amountsOf(list("cpu", "115350m", "memory", "10752Mi", "ephemeral-storage", "2Gi", "nvidia.com/gpu", "8")).String())
}

func TestColour(t *testing.T) {
	out := text{colour: true}
	shop().file(newLedger(shop())).writeTable(&out)
	coloured := out.buffer.String()
	assert.Contains(t, coloured, "\x1b[1;31mCould not place 5 pods:\x1b[0m")
	assert.Equal(t, written(t, shop().WriteTable), regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(coloured, ""))

	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	assert.True(t, colourWanted())
	t.Setenv("NO_COLOR", "1")
	assert.False(t, colourWanted())
}

func TestExplanation(t *testing.T) {
	var out strings.Builder
	for _, e := range []*binpack.Explanation{
		{
			Pod:           "shop/web-0",
			Unschedulable: &binpack.Unschedulable{Cause: binpack.CauseNodeSelector, Reason: "no pool offers dsik=ssd"},
			Steps:         []binpack.Narrowing{{Rule: "all pools", Offerings: 120, Nodes: 3}, {Rule: "node selector dsik=ssd"}},
			Suggestions:   []string{`did you mean "disk"?`},
		},
		{
			Pod:     "shop/web-1",
			NewNode: &binpack.NodeSpec{Pool: "default", OfferingKey: binpack.OfferingKey{InstanceType: "m.large"}, Labels: map[string]string{"team": "a"}},
			Steps:   []binpack.Narrowing{{Rule: "all pools", Offerings: 120}},
			Relaxed: []binpack.Relaxation{{Rule: "preferred zone-b"}},
		},
		{Pod: "shop/web-2", Node: "worker-1"},
	} {
		out.WriteString(written(t, func(w io.Writer) error { return WriteExplanation(w, e) }) + "---\n")
	}
	golden(t, "explanations.txt", out.String())
}
