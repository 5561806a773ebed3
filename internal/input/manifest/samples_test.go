package manifest

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
)

const mebibyte = 1 << 20

// samples returns the folder of real manifests and pools, which are not part of the repository.
func samples(t *testing.T) string {
	t.Helper()
	corpus := os.Getenv("NODEPACK_CORPUS")
	if corpus == "" {
		t.Skip("NODEPACK_CORPUS does not name the folder of sample files")
	}
	return filepath.Join(corpus, "samples")
}

func sample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(samples(t), name))
	require.NoError(t, err)
	return string(text)
}

type totals struct{ pods, milliCPU, memory int64 }

func totalOf(pods ...*corev1.Pod) (sum totals) {
	for _, pod := range pods {
		requests := constraints.PodRequests(pod)
		sum = totals{sum.pods + 1, sum.milliCPU + requests.Cpu().MilliValue(), sum.memory + requests.Memory().Value()}
	}
	return sum
}

func TestSampleManifests(t *testing.T) {
	for name, want := range map[string]struct {
		objects int
		pending totals
		warning string
	}{
		"online-boutique.yaml":       {35, totals{12, 1570, 1368 * mebibyte}, ""},
		"argocd-ha.yaml":             {57, totals{14, 0, 0}, "noRequests"},
		"kube-prometheus.yaml":       {8, totals{6 + 2 + 3, 484 + 2*10 + 3*(4+10), (870 + 2*(400+50) + 3*(100+50)) * mebibyte}, ""},
		"cassandra-statefulset.yaml": {2, totals{3, 1500, 3072 * mebibyte}, ""},
		"kueue-job-cronjob.yaml":     {2, totals{6, 6000, 1200 * mebibyte}, ""},
		"workload-split.yaml":        {1, totals{10, 5120, 5120 * mebibyte}, ""},
		"podlist-pending.json":       {1, totals{1, 3000, 5120 * mebibyte}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := read(t, sample(t, "manifests/"+name))
			assert.Equal(t, want.objects, c.Objects)
			assert.Equal(t, want.pending, totalOf(pending(c)...))
			assert.ElementsMatch(t, strings.Fields(want.warning), slices.Collect(maps.Keys(warned(c))))
		})
	}
}

func TestSampleDaemonSet(t *testing.T) {
	c := read(t, sample(t, "manifests/kube-prometheus.yaml"))
	require.Len(t, c.Request.DaemonSets, 1)
	assert.Equal(t, totals{1, 112, 200 * mebibyte}, totalOf(&corev1.Pod{Spec: c.Request.DaemonSets[0].Spec.Template.Spec}))
}

func TestSampleDump(t *testing.T) {
	text := sample(t, "manifests/kubectl-get-pods.yaml") + "---\n" + sample(t, "manifests/kubectl-get-nodes.yaml")
	c := read(t, text)
	assert.Equal(t, 25+1, c.Objects)
	assert.Equal(t, totals{18 + 1, 1375, 534_530_880}, totalOf(c.Request.Pods...))
	assert.Equal(t, totals{1, 0, 0}, totalOf(pending(c)...))
	assert.Len(t, c.Request.DaemonSets, 3)
	require.Len(t, c.Request.Nodes, 1)
	room := c.Request.Nodes[0].Status.Allocatable
	assert.Equal(t, totals{110, 14_000, 8024304 << 10}, totals{room.Pods().Value(), room.Cpu().MilliValue(), room.Memory().Value()})

	assert.Len(t, pending(readWith(t, Options{FromScratch: true}, text)), 1, "its one node is the control plane, which keeps its pods")
	const mirrors, daemons = 4, 3
	onAWorker := strings.ReplaceAll(text, "node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/worker")
	assert.Len(t, pending(readWith(t, Options{FromScratch: true}, onAWorker)), 18+1-mirrors-daemons)
}

func TestSamplePools(t *testing.T) {
	pools := func(name string) []constraints.Pool {
		c := read(t, sample(t, "pools/"+name), "\n", deployment("web", 1))
		assert.Subset(t, []string{"missingNodeClass", "unknownSubnets"}, slices.Collect(maps.Keys(warned(c))), name)
		require.NotEmpty(t, c.Pools, name)
		return c.Pools
	}
	var minValues []int
	for _, r := range pools("v1-spot-min-values.yaml")[0].Requirements {
		minValues = append(minValues, r.MinValues)
	}
	assert.Equal(t, []int{0, 0, 0, 2, 5, 2, 0}, minValues)

	weighted := pools("v1-weight-limits.yaml")[0]
	assert.EqualValues(t, 100, weighted.Weight)
	assert.Equal(t, "16", weighted.Limits.Cpu().String())
	assert.Equal(t, map[string]string{"intent": "reserved-apps"}, weighted.Labels)

	split := pools("v1-on-demand-spot-split.yaml")
	require.Len(t, split, 2)
	assert.EqualValues(t, 1000, split[1].Limits.Cpu().Value())
	assert.Equal(t, "500Gi", split[1].Limits.Memory().String())
	assert.Len(t, split[1].Taints, 1)
	assert.Equal(t, in("capacity-spread", "2", "3", "4", "5"), split[1].Requirements[0])

	assert.Equal(t, "100", pools("v1beta1-cpu-limit.yaml")[0].Limits.Cpu().String())
	assert.Equal(t, "karpenter.k8s.aws/instance-memory Gt [8191]", pools("v1alpha5-provisioner.yaml")[0].Requirements[1].String())
}

func TestSamplesHoweverSaved(t *testing.T) {
	for _, folder := range []string{"manifests", "pools"} {
		files, err := os.ReadDir(filepath.Join(samples(t), folder))
		require.NoError(t, err)
		for _, file := range files {
			text := sample(t, filepath.Join(folder, file.Name()))
			want := read(t, text)
			for form, saved := range savedForms(t, text) {
				assert.Equal(t, want, read(t, saved), "%s, %s", file.Name(), form)
			}
		}
	}
}
