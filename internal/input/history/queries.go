// Package history reads what a Prometheus with kube-state-metrics has seen of a cluster, and makes a day for the simulator of it.
// It takes saved replies, and contacts nothing.
package history

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
)

// The metrics that are read. The last two are made by the queries.
const (
	deploymentReplicas  = "kube_deployment_spec_replicas"
	statefulSetReplicas = "kube_statefulset_replicas"
	replicaSetReplicas  = "kube_replicaset_spec_replicas"
	statefulSetRevision = "kube_statefulset_status_update_revision"
	jobStart            = "kube_job_status_start_time"
	jobCompletion       = "kube_job_status_completion_time"
	jobActive           = "kube_job_status_active"
	nodeCreated         = "kube_node_created"
	nodeLabels          = "kube_node_labels"
	podSize             = "nodepack_pod_requests"
	load                = "nodepack_cpu_requests"
)

// priceLabels are those of a node that its price depends on.
var priceLabels = []string{
	corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone, corev1.LabelOSStable, constraints.LabelCapacityType, "eks.amazonaws.com/capacityType",
	"cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible", "kubernetes.azure.com/scalesetpriority",
}

var notInAMetric, hump = regexp.MustCompile(`[^a-zA-Z0-9_]`), regexp.MustCompile(`([a-z0-9])([A-Z])`)

// metricLabel returns the name that kube-state-metrics gives a label of an object.
func metricLabel(key string) string {
	return "label_" + strings.ToLower(hump.ReplaceAllString(notInAMetric.ReplaceAllString(key, "_"), "${1}_${2}"))
}

// identities lists the labels that tell a metric's series apart. Any others, such as a scraper's own, are passed over.
var identities = map[string][]string{
	deploymentReplicas:  {"namespace", "deployment"},
	statefulSetReplicas: {"namespace", "statefulset"},
	replicaSetReplicas:  {"namespace", "replicaset"},
	statefulSetRevision: {"namespace", "statefulset", "revision"},
	jobStart:            {"namespace", "job_name"},
	jobCompletion:       {"namespace", "job_name"},
	jobActive:           {"namespace", "job_name"},
	nodeCreated:         {"node"},
	nodeLabels:          append([]string{"node"}, lo.Map(priceLabels, func(key string, _ int) string { return metricLabel(key) })...),
	podSize:             {"namespace", "owner_kind", "owner_name", "resource"},
	load:                {"owner_kind"},
}

// deduplicated takes the highest of the series that several scrapers have for one object.
func deduplicated(filter string, metrics ...string) string {
	by := lo.Uniq(lo.FlatMap(metrics, func(metric string, _ int) []string { return identities[metric] }))
	return fmt.Sprintf(`max by (__name__, %s) ({__name__=~"%s"}%s)`, strings.Join(by, ", "), strings.Join(metrics, "|"), filter)
}

const (
	requestsByPod = `sum by (namespace, pod, resource) (max by (namespace, pod, container, resource) (kube_pod_container_resource_requests%s))`
	ownersOfPods  = ` * on (namespace, pod) group_left (owner_kind, owner_name) topk by (namespace, pod) (1, kube_pod_owner)`
	whileRunning  = ` and on (namespace, pod) (kube_pod_status_phase{phase="Running"} == 1)`
)

func named(metric, aggregation, expression string) string {
	return fmt.Sprintf(`label_replace(%s by (%s) (%s), "__name__", "%s", "", "")`, aggregation, strings.Join(identities[metric], ", "), expression, metric)
}

var queries = []struct{ name, text string }{
	{"replicas", deduplicated("", deploymentReplicas, statefulSetReplicas)},
	{"rollouts", deduplicated(" > 0", replicaSetReplicas, statefulSetRevision)},
	{"jobs", deduplicated("", jobStart, jobCompletion, jobActive)},
	{"nodes", deduplicated("", nodeCreated, nodeLabels)},
	{"sizes", named(podSize, "max", fmt.Sprintf(requestsByPod, "")+ownersOfPods)},
	{"load", named(load, "sum", fmt.Sprintf(requestsByPod, `{resource="cpu"}`)+ownersOfPods+whileRunning)},
}

// A Tool fetches the replies.
type Tool string

// The tools that [WriteScript] knows.
const (
	Curl     Tool = "curl"
	Promtool Tool = "promtool"
)

const (
	// step is the time between samples. A day at a time stays far below Prometheus's cap of 11,000 points in a series.
	step, window = time.Minute, 24 * time.Hour
	// Longest is the longest history that can be played.
	Longest = 30 * 24 * time.Hour
)

// WriteScript writes the shell commands that save the history up to a time in the folder "history".
func WriteScript(w io.Writer, tool Tool, end time.Time, length time.Duration) error {
	var script strings.Builder
	fmt.Fprintf(&script, `#!/bin/sh
# Saves a cluster's history for "nodepack replay". Set PROMETHEUS to the address of one that scrapes only this cluster.
# Nodes that are gone have a price only if kube-state-metrics runs with
#   --metric-labels-allowlist=nodes=[%s]
set -eu
: "${PROMETHEUS:?set it to an address such as http://localhost:9090}"
mkdir -p history
`, strings.Join(priceLabels, ","))
	command := `curl -sS --compressed "$PROMETHEUS/api/v1/query_range" -d "start=$1&end=$2&step=%d" --data-urlencode "query=$4"`
	if tool == Promtool {
		command = `promtool query -o json range --start "$1" --end "$2" --step %ds "$PROMETHEUS" "$4"`
	}
	fmt.Fprintf(&script, "save() { "+command+" >\"history/$3-$1.json\"; }\nday() {\n", int(step.Seconds()))
	for _, q := range queries {
		fmt.Fprintf(&script, "  save \"$1\" \"$2\" %s '%s'\n", q.name, q.text)
	}
	script.WriteString("}\n")
	end = end.Truncate(step)
	for from := end.Add(-length); from.Before(end); from = from.Add(window) {
		fmt.Fprintf(&script, "day %d %d\n", from.Unix(), lo.Earliest(from.Add(window), end).Unix())
	}
	_, err := io.WriteString(w, script.String())
	return err
}
