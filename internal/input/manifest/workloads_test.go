package manifest

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func hpa(version, target, bounds string) string {
	return doc("autoscaling/"+version, "HorizontalPodAutoscaler", "name: h", "spec: {scaleTargetRef: {kind: Deployment, name: "+target+"}, "+bounds+"}")
}

func cronJob(fields string) string {
	return doc("batch/v1", "CronJob", "name: c", "spec: {jobTemplate: {spec: {parallelism: 2, template: {spec: {"+podSpec+"}}}}, "+fields+"}")
}

func jobWithStatus(metadata, spec, status string) string {
	return doc("batch/v1", "Job", metadata, "spec: {template: {spec: {"+podSpec+"}}, "+spec+"}, status: {"+status+"}")
}

func TestPodsOfWorkloads(t *testing.T) {
	const complete = `conditions: [{type: Complete, status: "True"}]`
	replicaSet := workload("apps/v1", "ReplicaSet", "name: web-abc, "+ownedBy("Deployment", "web"), "replicas: 2")
	running := pod("name: web-abc-x, labels: {pod-template-hash: abc}, "+ownedBy("ReplicaSet", "web-abc"), "nodeName: n1")
	for name, test := range map[string]struct {
		input   string
		options Options
		want    []string
	}{
		"one replica by default": {input: workload("apps/v1", "Deployment", "name: web", ""), want: []string{"web-0"}},
		"no replicas":            {input: deployment("web", 0)},
		"an old group":           {input: workload("extensions/v1beta1", "Deployment", "name: web", ""), want: []string{"web-0"}},
		"ReplicationController":  {input: workload("v1", "ReplicationController", "name: rc", "replicas: 2"), want: []string{"rc-0", "rc-1"}},
		"first ordinal":          {input: workload("apps/v1", "StatefulSet", "name: db", "replicas: 2, ordinals: {start: 5}"), want: []string{"db-5", "db-6"}},
		"few completions":        {input: jobWithStatus("name: j", "parallelism: 5, completions: 4", "succeeded: 2"), want: []string{"j-0", "j-1"}},
		"drained work queue":     {input: jobWithStatus("name: j", "parallelism: 5", "succeeded: 1")},
		"finished Job":           {input: jobWithStatus("name: j", "", complete)},
		"suspended CronJob":      {input: cronJob("suspend: true")},
		"idle CronJob":           {input: cronJob("") + jobWithStatus("name: c-1, "+ownedBy("CronJob", "c"), "", complete), want: []string{"c-0", "c-1"}},
		"running CronJob":        {input: cronJob("") + jobWithStatus("name: c-9, "+ownedBy("CronJob", "c"), "", ""), want: []string{"c-9-0"}},
		"generateName twice": {
			input: workload("batch/v1", "Job", "generateName: j-", "") + workload("batch/v1", "Job", "generateName: j-", ""),
			want:  []string{"j-0", "j-2-0"},
		},
		"one name, two kinds": {
			input: deployment("a", 1) + workload("batch/v1", "Job", "name: a", ""), want: []string{"a-deployment-0", "a-job-0"},
		},
		"a pod has the name":    {input: deployment("a", 2) + pod("name: a-0", ""), want: []string{"a-0", "a-deployment-0", "a-1"}},
		"whole dump":            {input: deployment("web", 1) + replicaSet + running, want: []string{"web-abc-x"}},
		"dump without its sets": {input: deployment("web", 1) + running, want: []string{"web-abc-x"}},
		"dump short of a pod":   {input: deployment("web", 2) + replicaSet + running, want: []string{"web-abc-x", "web-0"}},
		"ReplicaSet alone":      {input: replicaSet + running, want: []string{"web-abc-x", "web-abc-0"}},
		"gap in a StatefulSet": {
			input: workload("apps/v1", "StatefulSet", "name: db", "replicas: 3") + pod("name: db-1, "+ownedBy("StatefulSet", "db"), ""),
			want:  []string{"db-1", "db-0", "db-2"},
		},
		"a deleting pod is replaced": {
			input: deployment("web", 1) + pod(`name: old, deletionTimestamp: "2025-01-01T00:00:00Z", `+ownedBy("Deployment", "web"), "nodeName: n1"),
			want:  []string{"old", "web-0"},
		},
		"owners in a circle": {
			input: workload("apps/v1", "ReplicaSet", "name: a, "+ownedBy("ReplicaSet", "a"), "") + pod("name: p, "+ownedBy("ReplicaSet", "a"), ""),
			want:  []string{"p"},
		},
		"autoscaler's minimum": {input: deployment("w", 1) + hpa("v2", "w", "minReplicas: 2, maxReplicas: 3"), want: []string{"w-0", "w-1"}},
		"above its range":      {input: deployment("w", 9) + hpa("v2", "w", "maxReplicas: 1"), want: []string{"w-0"}},
		"scaled to zero":       {input: deployment("w", 0) + hpa("v2", "w", "maxReplicas: 3")},
		"autoscaler's maximum": {
			input: deployment("w", 1) + hpa("v1", "w", "maxReplicas: 3"), options: Options{HPAMax: true}, want: []string{"w-0", "w-1", "w-2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, test.want, podNames(readWith(t, test.options, test.input)))
		})
	}
}

func TestReplicasLookLikeTheirControllers(t *testing.T) {
	c := readWith(t, Options{Namespace: "shop"}, deployment("web", 2), deployment("api", 1),
		workload("apps/v1", "StatefulSet", "name: db, namespace: data", "replicas: 2"),
		workload("batch/v1", "Job", "name: j", "parallelism: 2, completions: 2, completionMode: Indexed"))
	require.Equal(t, []string{"api-0", "web-0", "web-1", "j-0", "j-1", "db-0", "db-1"}, podNames(c))
	api, web0, web1, job1, db1 := c.Request.Pods[0], c.Request.Pods[1], c.Request.Pods[2], c.Request.Pods[4], c.Request.Pods[6]

	assert.Same(t, &web0.Spec.Containers[0], &web1.Spec.Containers[0])
	assert.Equal(t, reflect.ValueOf(web0.Labels).Pointer(), reflect.ValueOf(web1.Labels).Pointer())
	assert.NotEqual(t, api.Labels["pod-template-hash"], web0.Labels["pod-template-hash"])
	assert.Equal(t, "web", metav1.GetControllerOf(web1).Name)
	assert.Subset(t, db1.Labels, map[string]string{"app": "a", "statefulset.kubernetes.io/pod-name": "db-1", "apps.kubernetes.io/pod-index": "1"})
	assert.Subset(t, job1.Labels, map[string]string{"job-name": "j", "batch.kubernetes.io/job-completion-index": "1"})
	assert.Equal(t, Workload{"Deployment", "shop", "web"}, c.Workloads["shop/web-1"])
	assert.Equal(t, Workload{"StatefulSet", "data", "db"}, c.Workloads["data/db-0"])
	require.Len(t, c.Request.Namespaces, 2)
	assert.Equal(t, "data", c.Request.Namespaces[0].Labels["kubernetes.io/metadata.name"])
}

func dump() []string {
	const waitsForN2 = `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
		{matchFields: [{key: metadata.name, operator: In, values: [n2]}]}]}}}`
	return []string{
		node("n1"), node("n2"), node("n3"), deployment("web", 2),
		pod("name: web-abc-x, labels: {pod-template-hash: abc}, "+ownedBy("ReplicaSet", "web-abc"), "nodeName: n1"),
		pod("name: etcd, annotations: {kubernetes.io/config.mirror: x}", "nodeName: n1"),
		pod("name: cni-1, "+ownedBy("DaemonSet", "cni"), "nodeName: n1"),
		pod("name: cni-2, "+ownedBy("DaemonSet", "cni"), waitsForN2),
		doc("v1", "Pod", "name: done", "spec: {nodeName: n1}, status: {phase: Succeeded}"),
	}
}

func TestDump(t *testing.T) {
	c := read(t, dump()...)
	assert.Equal(t, []string{"cni-1", "cni-2", "etcd", "web-abc-x", "web-0"}, podNames(c))
	assert.Equal(t, Workload{"Deployment", "default", "web"}, c.Workloads["default/web-abc-x"])
	assert.Equal(t, "abc", pending(c)[1].Labels["pod-template-hash"], "a new replica joins the running revision")
	assert.Equal(t, c.Nodes[0].Status.Capacity, c.Request.Nodes[0].Status.Allocatable)
	assert.Equal(t, map[string][]string{"missingDaemonSet": {"default/cni"}}, warned(c))

	require.Len(t, c.Request.DaemonSets, 1)
	inferred := c.Request.DaemonSets[0].Spec.Template.Spec
	assert.Empty(t, inferred.NodeName)
	assert.Equal(t, []string{"n3"}, inferred.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions[0].Values)

	given := read(t, append(dump(), workload("apps/v1", "DaemonSet", "name: cni", ""))...)
	assert.Len(t, given.Request.DaemonSets, 1)
	assert.Empty(t, given.Warnings)
}

func TestFromScratch(t *testing.T) {
	c := readWith(t, Options{FromScratch: true}, dump()...)
	assert.Equal(t, []string{"cni-1", "etcd", "web-abc-x", "web-0"}, podNames(c))
	assert.Equal(t, c.Nodes, c.Request.Samples)
	assert.Len(t, pending(c), 2)
	assert.Empty(t, c.Request.Nodes)
	assert.Len(t, c.Nodes, 3)
	require.Len(t, c.Request.DaemonSets, 1)
	assert.Nil(t, c.Request.DaemonSets[0].Spec.Template.Spec.Affinity.NodeAffinity)
}

func TestOrderOfDocumentsDoesNotMatter(t *testing.T) {
	reversed := dump()
	slices.Reverse(reversed)
	assert.Equal(t, read(t, dump()...), read(t, reversed...))
}

func TestWarnings(t *testing.T) {
	misspelt := func(name string) string { return workload("apps/v1", "Deployment", "name: "+name, "replica: 3") }
	for name, test := range map[string]struct {
		input string
		want  map[string][]string
	}{
		"nothing amiss": {doc("v1", "Service", "name: s", "") + doc("rbac.authorization.k8s.io/v1", "Role", "name: r", ""), map[string][]string{}},
		"operators' and misspelt kinds": {
			doc("db.example.com/v1", "Job", "name: a", "") + doc("db.example.com/v1", "Job", "name: b", "") + doc("apps/v1", "Deploymnet", "name: c", ""),
			map[string][]string{"unknownKind": {"Deploymnet (apps/v1)", "Job (db.example.com/v1)"}},
		},
		"a field, once": {
			misspelt("a") + misspelt("b"), map[string][]string{"unknownField": {"spec.replica in Deployment default/a (standard input:2)"}},
		},
		"wrong case":   {pod("name: p", "NodeSelector: {}"), map[string][]string{"unknownField": {"spec.NodeSelector in Pod default/p (standard input:2)"}}},
		"newer status": {doc("v1", "Node", "name: n1", "status: {novelty: 1}"), map[string][]string{}},
		"no requests":  {doc("v1", "Pod", "name: p", "spec: {containers: [{name: c}]}"), map[string][]string{"noRequests": {"Pod default/p"}}},
		"absent node":  {pod("name: p", "nodeName: gone"), map[string][]string{"missingNode": {"gone"}}},
		"absent classes": {
			pod("name: p", "runtimeClassName: kata, priorityClassName: high"),
			map[string][]string{"missingRuntimeClass": {"kata"}, "missingPriorityClass": {"high"}},
		},
		"suspended":      {cronJob("suspend: true"), map[string][]string{"suspended": {"CronJob default/c"}}},
		"absent target":  {hpa("v2", "gone", "maxReplicas: 2"), map[string][]string{"missingScaleTarget": {"Deployment default/gone"}}},
		"an equal twin":  {deployment("a", 1) + deployment("a", 1), map[string][]string{"repeatedObject": {"Deployment default/a"}}},
		"dumps overlap":  {pod("name: p, uid: u", "") + pod("name: p, uid: u", ""), map[string][]string{}},
		"a key twice":    {pod("name: p, name: q", ""), map[string][]string{"repeatedKey": {"name (standard input:2)"}}},
		"helm's chatter": {"Pulled: example.com/chart:1\nDigest: sha256:0\n", map[string][]string{"notAManifest": {"standard input:1"}}},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, test.want, warned(readWith(t, Options{HPAMax: true}, test.input, deployment("web", 1))))
		})
	}
	assert.Contains(t, warned(read(t, deployment("web", 0))), "noPods")
	idle := read(t, doc("apps/v1", "Deployment", "name: a", "spec: {replicas: 7}"))
	assert.Equal(t, 7, idle.Warnings[0].Count)
}
