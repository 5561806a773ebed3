package manifest

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// groupsOf lists groups as "name: min of members key".
func groupsOf(c *Cluster) string {
	var groups []string
	for _, g := range c.Request.Groups {
		text := fmt.Sprintf("%s: %d of %d %s", strings.TrimPrefix(g.Name, "default/"), cmp.Or(g.Min, len(g.Pods)), len(g.Pods), g.TopologyKey)
		if g.Undefined {
			text += "undefined"
		}
		groups = append(groups, strings.TrimSpace(text))
	}
	return strings.Join(groups, ", ")
}

func TestGroupsAreFoundByTheirMarks(t *testing.T) {
	job := func(name, metadata, podMetadata, spec string) string {
		return doc("batch/v1", "Job", "name: "+name+", "+metadata,
			fmt.Sprintf("spec: {parallelism: 4, template: {metadata: {%s}, spec: {%s, %s}}}", podMetadata, podSpec, spec))
	}
	marked := func(podMetadata string) string { return job("j", "", podMetadata, "") }
	ray := func(spec string) string {
		return doc("ray.io/v1", "RayCluster", "name: x, labels: {ray.io/scheduler-name: volcano}", fmt.Sprintf(
			"spec: {%sheadGroupSpec: {template: %s}, workerGroupSpecs: [{replicas: 4, minReplicas: 2, template: %[2]s}]}", spec, template(1)))
	}
	const queued = "labels: {kueue.x-k8s.io/queue-name: q}"
	for name, tc := range map[string]struct{ input, want, warning string }{
		"upstream 1.35": {
			job("a", "", "", "workloadRef: {name: x, podGroup: g, podGroupReplicaKey: one}") +
				job("b", "", "", "workloadRef: {name: x, podGroup: g, podGroupReplicaKey: two}") + job("c", "", "", "workloadRef: {name: x, podGroup: loose}") +
				custom("scheduling.k8s.io/v1alpha1", "Workload", "podGroups: [{name: g, policy: {gang: {minCount: 3}}}, {name: loose, policy: {basic: {}}}]"),
			"x/g#one: 3 of 4, x/g#two: 3 of 4", "",
		},
		"upstream 1.36": {
			pod("name: p", "schedulingGroup: {podGroupName: x}") + job("j", "", "", "schedulingGroup: {podGroupName: x}") +
				custom("scheduling.k8s.io/v1alpha2", "PodGroup", "schedulingPolicy: {gang: {minCount: 5}}, schedulingConstraints: {topology: [{key: rack}]}"),
			"x: 5 of 5 rack", "",
		},
		"coscheduling": {marked("labels: {scheduling.x-k8s.io/pod-group: x}") + custom("scheduling.x-k8s.io/v1alpha1", "PodGroup", "minMember: 3"), "x: 3 of 4", ""},
		"some have succeeded": {
			marked("labels: {scheduling.x-k8s.io/pod-group: x}") + custom("scheduling.x-k8s.io/v1alpha1", "PodGroup", "minMember: 5") +
				doc("v1", "Pod", "name: done, labels: {scheduling.x-k8s.io/pod-group: x}", "status: {phase: Succeeded}"),
			"x: 4 of 4", "",
		},
		"Volcano": {
			marked("annotations: {scheduling.k8s.io/group-name: x}") + custom("scheduling.volcano.sh/v1beta1", "PodGroup", "minMember: 2, minTaskMember: {a: 1, b: 2}"),
			"x: 3 of 4", "",
		},
		"Volcano's tiers": {
			marked("annotations: {scheduling.k8s.io/group-name: x}") + custom("scheduling.volcano.sh/v1beta1", "PodGroup", "minMember: 2, networkTopology: {mode: hard}"),
			"x: 2 of 4", "notModelled",
		},
		"Volcano's Job":        {custom("batch.volcano.sh/v1alpha1", "Job", "minAvailable: 2, tasks: [{name: a, replicas: 3, template: "+template(5)+"}]"), "x: 2 of 3", ""},
		"Volcano's annotation": {workload("apps/v1", "Deployment", `name: d, annotations: {scheduling.volcano.sh/group-min-member: "2"}`, "replicas: 3"), "d: 2 of 3", ""},
		"KAI": {
			marked("annotations: {pod-group-name: x}") + custom("scheduling.run.ai/v2alpha2", "PodGroup", "minMember: 4, topologyConstraint: {requiredTopologyLevel: rack}"),
			"x: 4 of 4 rack", "",
		},
		"Kueue's pods": {
			marked(`labels: {kueue.x-k8s.io/pod-group-name: x}, annotations: {kueue.x-k8s.io/pod-group-total-count: "6", kueue.x-k8s.io/podset-required-topology: rack}`),
			"x: 6 of 4 rack", "",
		},
		"Kueue's Job": {job("j", queued+`, annotations: {kueue.x-k8s.io/job-min-parallelism: "2"}`, "", ""), "j: 2 of 4", ""},
		"Kueue's PyTorchJob": {
			doc("kubeflow.org/v1", "PyTorchJob", "name: x, "+queued, "spec: {pytorchReplicaSpecs: {Master: {template: "+template(1)+"}, Worker: {replicas: 2, template: "+template(1)+"}}}"),
			"x: 3 of 3", "",
		},
		"Kueue's Job, suspended as its manual has it": {workload("batch/v1", "Job", "name: j, "+queued, "suspend: true, parallelism: 3"), "j: 3 of 3", ""},
		"a Job that Kueue has not admitted": {
			deployment("web", 1) + workload("batch/v1", "Job", "name: j, uid: j, "+queued, "suspend: true, parallelism: 3"), "", "suspended",
		},
		"Volcano's tasks": {
			custom("batch.volcano.sh/v1alpha1", "Job",
				"tasks: [{name: a, replicas: 3, minAvailable: 1, template: "+template(5)+"}, {name: b, replicas: 2, template: "+template(5)+"}]"),
			"x: 3 of 5", "",
		},
		"Kubeflow's policy": {
			custom("kubeflow.org/v1", "TFJob",
				"runPolicy: {schedulingPolicy: {minAvailable: 3}}, tfReplicaSpecs: {Worker: {replicas: 4, template: "+template(1)+"}}"),
			"x: 3 of 4", "",
		},
		"Ray on Volcano":            {ray(""), "x: 5 of 5", ""},
		"autoscaled Ray on Volcano": {ray("enableInTreeAutoscaling: true, "), "x: 3 of 5", ""},
		"coscheduling's old labels": {marked("labels: {pod-group.scheduling.sigs.k8s.io/name: x}"), "", "notModelled"},
		"a Deployment in a queue":   {workload("apps/v1", "Deployment", "name: d, "+queued, "replicas: 3"), "", ""},
		"a JobSet alone":            {custom("jobset.x-k8s.io/v1alpha2", "JobSet", "replicatedJobs: [{name: a, replicas: 3, template: {spec: {template: "+template(1)+"}}}]"), "", ""},
		"another API's PodGroup": {
			marked("labels: {scheduling.x-k8s.io/pod-group: x}") + custom("scheduling.volcano.sh/v1beta1", "PodGroup", "minMember: 2"), "x: 4 of 4 undefined", "missingPodGroup",
		},
		"YuniKorn": {marked(`annotations: {yunikorn.apache.org/task-groups: "[]"}`), "", "notModelled"},
	} {
		c := read(t, tc.input)
		assert.Equal(t, tc.want, groupsOf(c), name)
		var events []string
		for _, w := range c.Warnings {
			events = append(events, w.Event)
		}
		assert.Equal(t, tc.warning, strings.Join(events, " "), name)
	}

	_, err := tryRead(Options{}, marked("labels: {kueue.x-k8s.io/pod-group-name: x}, annotations: {kueue.x-k8s.io/pod-group-total-count: six}"))
	assert.ErrorContains(t, err, `Job default/j: metadata.annotations.kueue.x-k8s.io/pod-group-total-count: "six" is not a count`)
}
