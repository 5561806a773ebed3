package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/nodepack/nodepack/cmd/nodepack/internal/sizing"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/report"
)

const historyStart = 1_800_000_000

// sampled returns a series with a sample each minute for two hours, but where the value is negative.
func sampled(labels string, value func(minute int) float64) string {
	var values []string
	for minute := range 121 {
		if value(minute) >= 0 {
			values = append(values, fmt.Sprintf(`[%d,"%f"]`, historyStart+60*minute, value(minute)))
		}
	}
	return fmt.Sprintf(`{"metric":%s,"values":[%s]}`, lo.Must(yaml.YAMLToJSON([]byte("{"+labels+"}"))), strings.Join(values, ","))
}

func during(from, until int, value float64) func(int) float64 {
	return func(minute int) float64 { return lo.Ternary(from <= minute && minute <= until, value, -1) }
}

func replyOf(series ...string) string {
	return `{"status":"success","data":{"resultType":"matrix","result":[` + strings.Join(series, ",") + `]}}`
}

// replayed plays files of history against a dump of the Deployment web, of pods of one CPU.
func replayed(t *testing.T, files []string, args ...string) outcome {
	t.Helper()
	dir := t.TempDir()
	for i, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".json")), []byte(text), 0o600))
	}
	return onTwoTypes(t, deploymentYAML("web", 2, "1"), append([]string{"replay", "--history", dir}, args...)...)
}

func figuresOf(t *testing.T, out outcome) (r report.Replay) {
	t.Helper()
	require.Zero(t, out.status, out.stderr)
	require.NoError(t, json.Unmarshal([]byte(out.stdout), &r))
	return r
}

const webReplicas = "__name__: kube_deployment_spec_replicas, namespace: shop, deployment: web"

func nodeSeries(name string, from int) []string {
	catalog := lo.Must(sizing.ReadCatalog("testdata/two-types.json"))
	small := lo.MinBy(catalog.InstanceTypes, func(a, b instancetype.InstanceType) bool { return a.Offerings[0].Price < b.Offerings[0].Price })
	return []string{
		sampled("__name__: kube_node_created, node: "+name, during(from, 120, float64(historyStart+60*from))),
		sampled("__name__: kube_node_labels, label_node_kubernetes_io_instance_type: "+small.Name+", node: "+name, during(from, 120, 1)),
	}
}

func TestAHistoryIsTheSameHoweverItWasSaved(t *testing.T) {
	nodes := replyOf(slices.Concat(nodeSeries("a", 0), nodeSeries("b", 61))...)
	grows := func(minute int) float64 { return lo.Ternary(minute < 60, 2.0, 4) }
	part := func(from, until int) func(int) float64 {
		return func(minute int) float64 { return during(from, until, grows(minute))(minute) }
	}
	want := figuresOf(t, replayed(t, []string{nodes, replyOf(sampled(webReplicas, grows))}, "-o", "json"))
	assert.InDelta(t, 3, *want.History.Cost, 0.01)
	assert.InDelta(t, 3, want.Bill, 0.05)
	for name, files := range map[string][]string{
		"in several files": {replyOf(sampled(webReplicas, part(50, 120))), replyOf(sampled(webReplicas, part(0, 50)))},
		"by two scrapers":  {replyOf(sampled(webReplicas+", instance: a", grows), sampled(webReplicas+", instance: b", part(10, 100)))},
		"by promtool":      {"[" + sampled(webReplicas, grows) + "]\n"},
		"with a short gap": {replyOf(sampled(webReplicas, part(0, 20))) + replyOf(sampled(webReplicas, part(26, 120)))},
		"with a byte mark": {"\ufeff" + replyOf(sampled(webReplicas, grows))},
	} {
		assert.Equal(t, want, figuresOf(t, replayed(t, append(files, nodes), "-o", "json")), name)
	}
}

func TestAGapInAHistoryEndsNothing(t *testing.T) {
	out := replayed(t, []string{replyOf(sampled(webReplicas, during(0, 30, 2)), sampled(webReplicas, during(90, 120, 2)))})
	assert.Contains(t, out.stdout, "For 59m0s there were none")
	assert.Regexp(t, `Bill +2\.00`, out.stdout)
	assert.Contains(t, out.stdout, "simulation, from samples 1m0s apart")
}

func TestWorkloadsThatAreGoneFromTheDumpArePlayedOrCounted(t *testing.T) {
	const owned = "__name__: nodepack_pod_requests, namespace: shop, resource: cpu, owner_kind: "
	r := figuresOf(t, replayed(t, []string{replyOf(
		sampled(webReplicas, during(0, 120, 2)),
		sampled(strings.Replace(webReplicas, "web", "gone", 1), during(0, 59, 2)), sampled(owned+"ReplicaSet, owner_name: gone-5d4f", during(0, 59, 1)),
		sampled(strings.Replace(webReplicas, "web", "unsized", 1), during(0, 120, 1)),
		sampled("__name__: kube_job_status_start_time, namespace: shop, job_name: once", during(90, 120, historyStart+90*60)),
		sampled("__name__: kube_job_status_completion_time, namespace: shop, job_name: once", during(105, 120, historyStart+105*60)),
		sampled(owned+"Job, owner_name: once", during(90, 105, 2)),
		sampled("__name__: nodepack_cpu_requests, owner_kind: ReplicaSet", during(0, 120, 6.5)),
	)}, "-o", "json"))
	assert.InDelta(t, 0.5, *r.History.Understood, 0.01)
	assert.InDelta(t, 3.25, r.Floor, 0.1)
	assert.Contains(t, strings.Join(r.History.Warnings, "\n"), "Left out 1 workload(s) whose size neither the dump nor the history tells: Deployment shop/unsized")
}

func TestASavingsPlanCoversWhatRunsForLongEnough(t *testing.T) {
	files := []string{replyOf(slices.Concat(nodeSeries("a", 0), nodeSeries("b", 61), []string{sampled(webReplicas, during(0, 120, 2))})...)}
	for args, want := range map[string]report.Commitment{
		"--discount 30%":                {Discount: 0.3, Hourly: 0.7, IsBest: true, Used: 1, Saving: 0.6},
		"--discount 0.6":                {Discount: 0.6, Hourly: 0.8, IsBest: true, Used: 0.75, Saving: 1.4},
		"--discount 50% --commitment 2": {Discount: 0.5, Hourly: 2, Used: 0.375, Saving: -1},
	} {
		want.Of = "real"
		assert.Equal(t, want, figuresOf(t, replayed(t, files, append(strings.Fields(args), "-o", "json")...)).Commitments[0], args)
	}
	assert.Contains(t, replayed(t, files, "--discount", "30%", "-o", "html").stdout, "real cost")
}

func TestABadHistoryIsRefused(t *testing.T) {
	valued := func(values string) string {
		return replyOf(`{"metric":{"__name__":"kube_deployment_spec_replicas","namespace":"shop","deployment":"web"},"values":[` + values + `]}`)
	}
	for want, file := range map[string]string{
		"0.json: is empty":                  "",
		"exceeded maximum resolution":       `{"status":"error","error":"exceeded maximum resolution of 11,000 points per timeseries"}`,
		"is not the reply to a range query": `{"status":"success","data":{"resultType":"vector","result":[]}}`,
		"0.json: is not the reply":          "<html>Sign in</html>",
		"no samples of":                     replyOf(),
		"less than ten minutes":             valued(`[1800000000,"1"],[1800000060,"1"]`),
		"limit of 30 days":                  valued(`[1700000000,"1"],[1800000000,"1"]`),
		"NaN is no count":                   valued(`[1800000000,"NaN"]`),
		"not a time in seconds":             valued(`[1800000000000,"1"]`),
		"the history: events":               replyOf(sampled(webReplicas, during(0, 120, 1e9))),
	} {
		out := replayed(t, []string{file})
		assert.Equal(t, 1, out.status, want)
		assert.Contains(t, out.stderr, want)
	}
}

func TestTheQueriesStayUnderPrometheussCap(t *testing.T) {
	for tool, command := range map[string]string{"--queries": "curl ", "--queries=promtool": "promtool query"} {
		script := nodepackContext(t.Context(), "", "replay", tool, "--since", "720h").stdout
		assert.Contains(t, script, command)
		assert.Len(t, regexp.MustCompile(`(?m)^day \d+ \d+$`).FindAllString(script, -1), 30)
	}
}
