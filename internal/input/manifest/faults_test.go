package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type fault struct{ input, want string }

func withCPU(amount string) string {
	return `{"kind": "Pod", "spec": {"containers": [{}, {"resources": {"limits": {"cpu": ` + amount + `}}}]}, "metadata": {"name": "p"}}`
}

func faults() []fault {
	const cpu = "1: Pod default/p: spec.containers[1].resources.limits.cpu: "
	nodePool := func(spec string) string { return doc("karpenter.sh/v1", "NodePool", "name: p", "spec: {"+spec+"}") }
	return []fault{
		{withCPU(`"2 cores"`), cpu + `"2 cores" is not a quantity`},
		{withCPU(`{"a": 1}`), cpu + `a mapping is not a quantity`},
		{withCPU(`"1e-999999999"`), cpu + `"1e-999999999" is out of range`},
		{withCPU(`9E+999999999`), cpu + `"9E+999999999" is out of range`},
		{withCPU(`"` + strings.Repeat("7", 100) + `Ki"`), cpu + `"` + strings.Repeat("7", 40) + `" is out of range`},
		{withCPU(`"1e-999999999", "cpu": 1`), "1: Pod default/p: a key is given twice"},
		{pod("name: p, labels: {version: 1.5}", ""), "2: Pod default/p: metadata.labels.version: must be a string in quotes, not 1.5"},
		{pod("name: p", "tolerations: {key: a}"), "2: Pod default/p: spec.tolerations: must be a list, not a mapping"},
		{workload("apps/v1", "Deployment", "name: d", `replicas: "3"`), `2: Deployment default/d: spec.replicas: must be a whole number of at most 32 bits, not "3"`},
		{deployment("d", -1), "2: Deployment default/d: spec.replicas: -1 is negative"},
		{workload("batch/v1", "Job", "name: j", "parallelism: -1"), "2: Job default/j: spec.parallelism: -1 is negative"},
		{hpa("v2", "d", "minReplicas: 3, maxReplicas: 2"), "2: HorizontalPodAutoscaler default/h: spec.maxReplicas: must be at least 3, not 2"},
		{deployment("d", 1) + deployment("d", 2), "4: Deployment default/d: metadata.name: is already used at standard input:2"},
		{pod("name: p", "") + pod("name: p", ""), "4: Pod default/p: metadata.name: is already used at standard input:2"},
		{pod("", ""), "2: Pod: metadata.name: is missing"},
		{"apiVersion: v1\nmetadata: {name: p}\n", "1: kind: is missing"},
		{"kind: [Pod]\n", "1: kind: must be a string"},
		{yamlA + yamlB, `10: kind: is given twice: is a "---"`},
		{yamlA + "---\nkind: Pod\nspec:\n\tcontainers: []\n", "12: is not valid YAML: found character that cannot start any token; it is indented with tabs"},
		{"kind: List\nitems:\n" + asItem("", yamlA) + "- kind: Pod\n", "11: Pod: metadata.name: is missing"},
		{`{"kind": "List", "items": [` + jsonA + `, {"kind": "Pod"}]}`, "1: items[1]: Pod: metadata.name: is missing"},
		{"{\"kind\": \"List\", \"items\": [\n" + jsonA + ",\n{\"kind\":\n\"Pod\" \"x\"}]}", "4: is not valid JSON"},
		{"{\"kind\": \"List\", \"items\": [\n" + jsonA, "2: is not valid JSON: it ends too early"},
		{"kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n", "3: holds a template's"},
		{"Error: chart not found\n", "1: is not a Kubernetes manifest"},
		{doc("v1", "Node", "name: n1", "status: {allocatable: {cpu: -1}}"), "2: Node n1: status.allocatable.cpu: is negative"},
		{
			doc("apps/v1", "DaemonSet", "name: d", "spec: {template: {spec: {containers: [{resources: {requests: {cpu: -1}}}]}}}"),
			"2: DaemonSet default/d: spec.template.spec.containers[0].resources.requests.cpu: is negative",
		},
		{
			doc("policy/v1", "PodDisruptionBudget", "name: b", "spec: {selector: {matchExpressions: [{key: a, operator: Is}]}}"),
			"2: PodDisruptionBudget default/b: spec.selector: ",
		},
		{nodePool("limits: {cpu: -1}"), "2: NodePool p: spec.limits.cpu: is negative"},
		{nodePool("template: {spec: {requirements: [{key: a, operator: Is}]}}"), `2: NodePool p: spec.template.spec.requirements[0].operator: "Is" is unknown`},
		{nodePool("template: {spec: {taints: [{key: a}]}}"), "2: NodePool p: spec.template.spec.taints[0].effect: must be NoSchedule"},
		{
			pod("name: p", "runtimeClassName: kata, nodeSelector: {runtime: runc}") + kata,
			`2: Pod default/p: spec.nodeSelector.runtime: is "runc", but RuntimeClass kata needs "kata"`,
		},
	}
}

func TestErrorsGiveTheLineAndTheField(t *testing.T) {
	for _, f := range faults() {
		_, err := tryRead(Options{}, f.input)
		assert.ErrorContains(t, err, "standard input:"+f.want)
	}
}

// bomb returns YAML in which each of 12 levels refers nine times to the one before.
func bomb(first, level string) string {
	var text strings.Builder
	text.WriteString("kind: ConfigMap\nl0: &l0 " + first + "\n")
	for i := 1; i <= 12; i++ {
		fmt.Fprintf(&text, "l%d: &l%[1]d "+level+"\n", i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 9))
	}
	return text.String()
}

func TestLimits(t *testing.T) {
	const allowedAllocation = 1 << 30
	var manyLabels strings.Builder
	for i := range 100 {
		fmt.Fprintf(&manyLabels, "l%d: v, ", i)
	}
	for name, test := range map[string]struct {
		input string
		want  error
	}{
		"replicas":         {deployment("d", 2_000_000_000), errTooManyPods},
		"replicas in sum":  {deployment("a", 600_000) + deployment("b", 600_000), errTooManyPods},
		"autoscaler":       {deployment("d", 1) + hpa("v2", "d", "maxReplicas: 2000000000"), errTooManyPods},
		"unshared labels":  {doc("apps/v1", "StatefulSet", "name: s", "spec: {replicas: 500000, template: {metadata: {labels: {"+manyLabels.String()+"}}}}"), errTooManyEntries},
		"alias bomb":       {bomb("lol", "[%s]"), errAliasBomb},
		"merge bomb":       {bomb("{}", "{<<: [%s]}"), errAliasBomb},
		"one long alias":   {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 10_000) + "]", errAliasBomb},
		"many small bombs": {strings.Repeat("---\na: &a "+strings.Repeat("x", 10_000)+"\nb: ["+strings.Repeat("*a,", 100)+"]\n", 30), errAliasBomb},
		"alias of itself":  {"a: &a [*a]", errYAMLTooDeep},
		"nested lists":     {strings.Repeat(`{"kind": "List", "items": [`, 100) + strings.Repeat("]}", 100), errListsTooDeep},
		"large object":     {`{"kind": "Pod", "spec": {"containers": [` + strings.Repeat("{},", 2<<20) + `{}]}}`, errObjectTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := tryRead(Options{HPAMax: true}, test.input)
			runtime.ReadMemStats(&after)
			assert.ErrorIs(t, err, test.want)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(allowedAllocation))
		})
	}
}

func TestLargeFileIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sparse.json")
	require.NoError(t, os.WriteFile(path, nil, 0o644))
	require.NoError(t, os.Truncate(path, maxInputBytes+1))
	_, err := Read([]string{path}, Options{})
	assert.ErrorIs(t, err, errInputTooLarge)
}

func TestEmptyInputIsAnError(t *testing.T) {
	for input, want := range map[string]string{
		"":                        "standard input: is empty",
		" \r\n":                   "standard input: is empty",
		"---\n# Source: a\n":      "the input: holds no Kubernetes object",
		"{kind: List, items: []}": "the input: holds no Kubernetes object",
	} {
		_, err := tryRead(Options{}, input)
		assert.ErrorContains(t, err, want)
	}
}
