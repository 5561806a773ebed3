package main

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/integrations/compare/internal/peer"
)

func TestMain(m *testing.M) {
	peer.ServeChild()
	os.Exit(m.Run())
}

func output(t *testing.T, args string) string {
	var stdout strings.Builder
	require.NoError(t, run(t.Context(), strings.Fields(args), &stdout, io.Discard))
	return stdout.String()
}

// cell returns the number in a column of the row that has a cell with this text.
func cell(t *testing.T, table, text string, column int) float64 {
	row, found := lo.Find(strings.Split(table, "\n"), func(line string) bool { return strings.Contains(line, "| "+text+" |") })
	require.True(t, found, "no row has %s:\n%s", text, table)
	number, err := strconv.ParseFloat(strings.TrimSpace(strings.Split(row, "|")[1+column]), 64)
	require.NoError(t, err)
	return number
}

func TestBatches(t *testing.T) {
	const karpenter, nodepack = 1, 2
	out := output(t, "-batches inflate-1,spot-1,pools-40 -seed 3")
	assert.Contains(t, out, "Seed 3")
	assert.Contains(t, out, "Both placed every pod.")
	assert.NotContains(t, out, "| Day |")
	// Both find the cheapest node for one pod with no rules, so any difference is one of inputs or of pricing.
	for _, name := range []string{"`inflate-1`", "`spot-1`"} {
		assert.Positive(t, cell(t, out, name, karpenter))
		assert.Equal(t, cell(t, out, name, nodepack), cell(t, out, name, karpenter))
	}
}

func TestPodsThatAreLeftOutAreShown(t *testing.T) {
	out := output(t, "-batches inflate-3 -max-cpu 1")
	assert.Contains(t, out, "nodes of up to 1 CPUs")
	assert.Contains(t, out, "`inflate-3` is not compared: of 3 pods, Karpenter left out 3 and nodepack 0.")
}

func TestDay(t *testing.T) {
	const floor, bill = 2, 4
	out := output(t, "-days web-8 -length 1h -policy Balanced")
	assert.Contains(t, out, "consolidationPolicy Balanced")
	assert.Contains(t, out, "No pod was killed or left waiting, and the simulator saw no fault.")
	// The floor puts all replicas on one node, which in so small a cluster is far cheaper than keeping them apart.
	for _, player := range players {
		assert.InDelta(t, 1.45, cell(t, out, player.name, bill)/cell(t, out, "`web-8`", floor), 0.55, player.name)
	}
}

func TestBadInputIsRefusedBeforeAnyRun(t *testing.T) {
	dayFile := filepath.Join(t.TempDir(), "day.json")
	require.NoError(t, os.WriteFile(dayFile, []byte(`{"until": 600}`), 0o600))
	for args, want := range map[string]string{
		"web-30":                     "is not a flag",
		"-batches web":               "-batches: ",
		"-batches web-1 -days gpu-1": "-days: ",
		"-length 1s":                 "ten minutes",
		"-policy Never":              "is none of",
		"-consolidate-after -1s":     "is negative",
		"-max-cpu -1":                "is negative",
		"-parallel 0":                "at least 1",
		"-catalog aws.json":          "only with -day-file",
		"-day-file " + dayFile:       "requirements: are missing",
	} {
		var stdout strings.Builder
		assert.ErrorContains(t, run(t.Context(), strings.Fields(args), &stdout, io.Discard), want, args)
		assert.Empty(t, stdout.String(), args)
	}
}
