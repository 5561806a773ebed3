package report

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/input/decode"
)

func read(t testing.TB, source string) *File {
	t.Helper()
	f, err := ReadFile(strings.NewReader(source))
	require.NoError(t, err)
	return f
}

func TestPlanFileDecodesIntoAPlan(t *testing.T) {
	r := shop()
	var plan binpack.Plan
	require.NoError(t, json.Unmarshal([]byte(written(t, r.WriteJSON)), &plan))
	assert.JSONEq(t, string(lo.Must(json.Marshal(r.Plan))), string(lo.Must(json.Marshal(plan))))
}

func TestOutputDoesNotDependOnTheRunOrTheRequestsOrder(t *testing.T) {
	all := func(reversed bool) string {
		r := shop()
		r.addDaemonSet("metrics", "cpu", "10m")
		r.Request.Pods[3].Spec.NodeSelector = map[string]string{"disk": "ssd"}
		if reversed {
			slices.Reverse(r.Request.Pods)
			slices.Reverse(r.Request.DaemonSets)
		}
		return written(t, r.WriteJSON) + written(t, r.WriteYAML) + written(t, r.WriteTable) + written(t, r.WriteHTML)
	}
	want := all(false)
	for range 20 {
		require.Equal(t, want, all(true))
	}
}

// plan-v1.json stands for the files that users have kept: never rewrite it.
func TestVersion1StaysReadable(t *testing.T) {
	f := read(t, string(lo.Must(os.ReadFile("testdata/plan-v1.json"))))
	assert.Equal(t, 1, f.Version)
	assert.InDelta(t, 0.484, f.Cost, 1e-12)
	assert.Equal(t, []int{3, 9, 1, 5}, []int{f.NodeCount(), f.PodCount(), len(f.Existing), len(f.Unschedulable)})
	assert.Equal(t, Workload{"Deployment", "shop", "web"}, f.Workloads[0].Workload)

	r := shop()
	r.Request.Pods[0].Spec.NodeSelector = map[string]string{"disk": "ssd"}
	assert.Contains(t, diff(t, f, fileOf(r)), "No change", "today's file for the same plan must compare equal, digest of rules included")
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	asJSON, asYAML := written(t, shop().WriteJSON), written(t, shop().WriteYAML)
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for name, source := range map[string]string{
		"YAML":          asYAML,
		"comment":       "# saved by CI\n---\n" + asYAML,
		"BOM":           "\ufeff" + asJSON,
		"CRLF":          strings.ReplaceAll(asYAML, "\n", "\r\n"),
		"UTF-16":        lo.Must(utf16.String(asJSON)),
		"no version":    strings.Replace(asJSON, `"version": 1,`, "", 1),
		"unknown field": strings.Replace(asJSON, `"version": 1,`, `"version": 1, "later": [1],`, 1),
	} {
		assert.Equal(t, read(t, asJSON), read(t, source), name)
	}
}

var badFiles = map[string]string{
	``:                                  "not a plan file",
	`[1]`:                               "not a plan file",
	`{"cost": null, "packings": []}`:    "not a plan file",
	"kind: Deployment":                  "not a plan file",
	"a: [":                              "not a plan file: yaml: line 1",
	"{\n\"cost\": 1,\n}":                "line 3",
	`{"version": 2, "packings": "new"}`: "has format 2, and this nodepack reads up to 1",
	`{"version": 0, "cost": 0, "packings": []}`:                                   "version: 0 is not",
	`{"version": "1", "cost": 0, "packings": []}`:                                 `version: "1" is not`,
	`{"cost": "a", "packings": []}`:                                               "cost: unexpected string",
	`{"cost": -1, "packings": []}`:                                                "cost: -1 is negative",
	`{"cost": 1, "packings": [{"price": -1}]}`:                                    "packings[0].price",
	`{"cost": 1, "packings": [{"nodeCount": 2}]}`:                                 "nodeCount 2",
	`{"cost": 1, "packings": [], "order": 3}`:                                     "order: unexpected number",
	`{"cost": 1, "packings": [], "workloads": [{}, {}]}`:                          "workloads[1]",
	`{"cost": 1, "packings": [{"resources": {"pods": {"cpu": "1e-999999999"}}}]}`: "packings.resources",
	`{"cost": 1, "packings": [], "workloads": [{"requests": {"cpu": "plenty"}}]}`: `"plenty" in place of a quantity`,
}

func TestBadFiles(t *testing.T) {
	for source, want := range badFiles {
		_, err := ReadFile(strings.NewReader(source))
		assert.ErrorContains(t, err, want, source)
	}
}

func TestOversizedFilesAreRefused(t *testing.T) {
	file := lo.Must(os.Create(filepath.Join(t.TempDir(), "plan.json")))
	defer file.Close()
	require.NoError(t, file.Truncate(maxFileSize+1))
	_, err := ReadFile(file)
	require.ErrorIs(t, err, decode.ErrTooLarge)
	assert.Zero(t, lo.Must(file.Seek(0, io.SeekCurrent)), "nothing is read")
}

func TestInvisibleCharactersAreEscapedAndReadBack(t *testing.T) {
	r := shop()
	r.Plan.Prices = "a\u009b\U000e0001é"
	for _, text := range []string{written(t, r.WriteJSON), written(t, r.WriteYAML)} {
		assert.False(t, strings.ContainsAny(text, "\u009b\U000e0001"))
		assert.Equal(t, r.Plan.Prices, read(t, text).Prices)
	}
}

func FuzzReadFile(f *testing.F) {
	for source := range badFiles {
		f.Add([]byte(source))
	}
	f.Add([]byte(written(f, shop().WriteJSON)))
	f.Add([]byte(written(f, shop().WriteYAML)))
	other := fileOf(shop())
	f.Fuzz(func(t *testing.T, source []byte) {
		if file, err := ReadFile(bytes.NewReader(source)); err == nil {
			require.NoError(t, Compare(file, other).WriteMarkdown(io.Discard))
			require.NoError(t, Compare(other, file).WriteMarkdown(io.Discard))
			require.Contains(t, diff(t, file, file), "No change")
		}
	})
}
