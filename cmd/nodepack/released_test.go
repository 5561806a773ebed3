package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/manifests"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/report"
)

const releasedFolder = "testdata/released/"

// The files were written by the release. They stand for those that users keep: never rewrite one.
func TestReleasedFilesOpenWhole(t *testing.T) {
	rewriters := map[string]func(io.Reader) []byte{
		"plan": func(r io.Reader) []byte { return lo.Must(json.Marshal(lo.Must(report.ReadFile(r)))) },
		"catalog": func(r io.Reader) []byte {
			var out bytes.Buffer
			require.NoError(t, lo.Must(instancetype.Read(r)).Write(&out))
			return out.Bytes()
		},
	}
	for kind, rewrite := range rewriters {
		paths := lo.Must(filepath.Glob(releasedFolder + kind + "-v*"))
		require.NotEmpty(t, paths, kind)
		for _, path := range paths {
			data := lo.Must(os.ReadFile(path))
			assert.Subset(t, leaves(t, rewrite(bytes.NewReader(data))), leaves(t, lo.Must(yaml.YAMLToJSON(data))), path)
		}
	}
}

// kinds-v1-pods.json is what the release made of the objects, as they are and at their peak.
func TestReleasedKindsMakeTheSamePods(t *testing.T) {
	type made struct {
		Pods       []*corev1.Pod
		Groups     []binpack.Group
		Occasional map[string]string
		Warnings   []string
	}
	var want map[string]made
	require.NoError(t, json.Unmarshal(lo.Must(os.ReadFile(releasedFolder+"kinds-v1-pods.json")), &want))
	for name, peak := range map[string]bool{"now": false, "peak": true} {
		options := manifests.Options{KindFiles: []string{releasedFolder + "kinds-v1.yaml"}, HPAMax: peak}
		c, err := manifests.Read([]string{releasedFolder + "kinds-objects.yaml"}, options)
		require.NoError(t, err)
		got := made{c.Request.Pods, c.Request.Groups, c.Occasional, lo.Map(c.Warnings, func(w manifests.Warning, _ int) string { return w.Event })}
		assert.JSONEq(t, string(lo.Must(json.Marshal(want[name]))), string(lo.Must(json.Marshal(got))), name)
	}
}

// leaves returns the strings, numbers and booleans in a JSON text, by paths such as .packings[0].pool.
func leaves(t *testing.T, data []byte) map[string]any {
	t.Helper()
	found := map[string]any{}
	var walk func(string, any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				walk(path+"."+key, child)
			}
		case []any:
			for i, child := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), child)
			}
		default:
			found[path] = value
		}
	}
	var root any
	require.NoError(t, json.Unmarshal(data, &root))
	walk("", root)
	return found
}

func TestAReleasedPlanKeepsItsExemptions(t *testing.T) {
	file, err := report.ReadFile(bytes.NewReader(lo.Must(os.ReadFile(releasedFolder + "plan-v1-exemptions.json"))))
	require.NoError(t, err)
	survive := binpack.Guarantee{Kind: binpack.GuaranteeSurvive, Domain: binpack.DomainZone}
	share := binpack.Guarantee{Kind: binpack.GuaranteeMaxShare, Keys: "karpenter.sh/nodepool,topology.kubernetes.io/zone", Fraction: 0.1}
	assert.Equal(t, []binpack.Guarantee{share, survive, survive},
		lo.Map(file.Relaxed, func(r binpack.Relaxation, _ int) binpack.Guarantee { return r.Guarantee }))
	assert.Equal(t, binpack.Guarantee{Kind: binpack.GuaranteeSpreadReplicas, Domain: binpack.DomainNode}, file.Risk.Exposed[0].Remedy)
}
