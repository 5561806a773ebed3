package binpack_test

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/input/manifest"
	"github.com/nodepack/nodepack/internal/testing/corpus"
)

func corpusJSON[T any](t *testing.T, path string) (value T) {
	t.Helper()
	data, err := os.ReadFile(corpus.Path(t, path))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &value))
	return value
}

// corpusPlan packs the files on a catalog or, for the empty path, on the built-in one.
func corpusPlan(t *testing.T, catalog string, files []string, options ...binpack.Option) *binpack.Plan {
	t.Helper()
	var paths []string
	for _, file := range files {
		paths = append(paths, corpus.Path(t, file))
	}
	in, err := manifest.Read(paths, manifest.Options{Catalog: corpus.Catalog(t, catalog)})
	require.NoError(t, err)
	return validPlan(t, in.Catalog, in.Request, append(options, binpack.WithPools(in.Pools...))...)
}

func TestCorpusInflateLogsItsTwoPackings(t *testing.T) {
	log := newRecorder(slog.LevelInfo)
	plan := corpusPlan(t, "catalogs/aws-2021.json", []string{"cases/inflate-2000.json"}, binpack.WithObjective(binpack.ObjectiveNodes), binpack.WithLogHandler(log))
	packings := log.of("packingComputed")
	require.Len(t, packings, 2)
	assert.Equal(t, "Computed packing of 15 nodes for 1905 pod(s) with instance type option(s) [c6i.32xlarge m6i.32xlarge]", packings[0].message)
	assert.Contains(t, packings[1].message, "Computed packing of 1 nodes for 95 pod(s)")
	assert.Len(t, packings[1].attrs["instanceTypeOptions"].Any(), 20)
	assert.Equal(t, "Computed packing of 16 nodes for 2000 pods", plan.String())
}

func TestCorpusOnePodGetsTwentyOptionsCheapestFirst(t *testing.T) {
	plan := corpusPlan(t, "catalogs/aws-2021.json", []string{"cases/inflate-1.json"}, binpack.WithObjective(binpack.ObjectiveNodes))
	require.Equal(t, 1, plan.NodeCount())
	options := plan.Packings[0].Options
	assert.Len(t, options, 20)
	assert.True(t, slices.IsSortedFunc(options, func(a, b binpack.InstanceTypeOption) int { return cmp.Compare(a.Price, b.Price) }), options)
}

func TestCorpusArgoCDTakesThreeNodes(t *testing.T) {
	plan := corpusPlan(t, "", []string{"samples/manifests/argocd-ha.yaml"}, binpack.WithPreferences(binpack.PreferencesIgnore))
	assert.Empty(t, plan.Unschedulable)
	assert.Equal(t, 3, plan.NodeCount())
}

func TestCorpusSpreadOverAPoolsOwnLabel(t *testing.T) {
	plan := corpusPlan(t, "catalogs/aws-spot.json", []string{"samples/manifests/workload-split.yaml", "samples/pools/v1-on-demand-spot-split.yaml"})
	pods := map[string]int{}
	for _, packing := range plan.Packings {
		pods[packing.CapacityType+" "+packing.Labels["capacity-spread"]] += packing.PodCount()
	}
	assert.Equal(t, map[string]int{"on-demand 1": 2, "spot 2": 2, "spot 3": 2, "spot 4": 2, "spot 5": 2}, pods)
}

func TestCorpusReportsReachTheirOptimum(t *testing.T) {
	folders, err := os.ReadDir(corpus.Path(t, "reports"))
	require.NoError(t, err)
	require.NotEmpty(t, folders)
	for _, folder := range folders {
		t.Run(folder.Name(), func(t *testing.T) {
			dir := "reports/" + folder.Name()
			want := corpusJSON[struct {
				What   string
				Placed int
				Cost   float64
			}](t, dir+"/expect.json")
			for _, effort := range []binpack.Effort{binpack.EffortFast, binpack.EffortDefault} {
				plan := corpusPlan(t, dir+"/catalog.json", []string{dir + "/case.json"}, binpack.WithEffort(effort))
				assert.Len(t, plan.Order, want.Placed, "%s: %s", effort, want.What)
				assert.InDelta(t, want.Cost, plan.Cost, 1e-4, "%s: %s", effort, want.What)
			}
		})
	}
}

func TestCorpusCasesMeetTheirFastTargets(t *testing.T) {
	targets := corpusJSON[map[string]struct {
		Catalog string
		Best    float64
		Target  struct{ Fast float64 }
	}](t, "cases/targets.json")
	// Verify is too slow for the larger ones.
	for _, name := range []string{
		"inflate-1", "inflate-2000", "web-30", "web-300", "web-3000", "web-3000-small-nodes", "pools-3000", "spot-3000", "distinct-2000", "diverse-1000",
	} {
		t.Run(name, func(t *testing.T) {
			known := targets[name]
			plan := corpusPlan(t, "catalogs/"+known.Catalog, []string{"cases/" + name + ".json"})
			assert.Empty(t, plan.Unschedulable)
			assert.LessOrEqual(t, plan.Cost, known.Target.Fast+1e-4)
			assert.LessOrEqual(t, plan.LowerBound, known.Best+1e-4)
			assert.Positive(t, plan.LowerBound)
		})
	}
}
