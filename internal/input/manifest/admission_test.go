package manifest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
)

func requested(pod *corev1.Pod) string {
	requests := constraints.PodRequests(pod)
	return requests.Cpu().String() + " " + requests.Memory().String()
}

func TestLimitRange(t *testing.T) {
	const defaults = "defaultRequest: {cpu: 200m}, default: {cpu: 1, memory: 1Gi}"
	for name, test := range map[string]struct{ limits, metadata, spec, want string }{
		"default stands in for defaultRequest": {defaults, "", "containers: [{}]", "200m 1Gi"},
		"max stands in for default":            {"max: {cpu: 2}, min: {cpu: 1, memory: 1Mi}", "", "containers: [{}]", "2 1Mi"},
		"own request and limit come first":     {defaults, "", "containers: [{resources: {requests: {memory: 0}, limits: {cpu: 3}}}]", "3 0"},
		"sidecars too":                         {defaults, "", "containers: [{}], initContainers: [{restartPolicy: Always}]", "400m 2Gi"},
		"another namespace":                    {defaults, "namespace: other", "containers: [{}]", "0 0"},
		"a live pod was admitted already":      {defaults, "uid: u", "containers: [{}]", "0 0"},
	} {
		c := read(t, doc("v1", "Pod", "name: p, "+test.metadata, "spec: {"+test.spec+"}"),
			doc("v1", "LimitRange", "name: l", "spec: {limits: [{type: Pod, max: {cpu: 9}}, {type: Container, "+test.limits+"}]}"))
		assert.Equal(t, test.want, requested(c.Request.Pods[0]), name)
	}
}

const kata = `---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, handler: kata, overhead: {podFixed: {cpu: 250m}},
 scheduling: {nodeSelector: {runtime: kata}, tolerations: [{key: sandbox, operator: Exists}]}}
`

func TestRuntimeClass(t *testing.T) {
	template := "spec: {template: {spec: {runtimeClassName: kata, nodeSelector: {team: a}, " + podSpec + "}}}"
	c := read(t, kata, doc("apps/v1", "Deployment", "name: web", template), doc("apps/v1", "DaemonSet", "name: agent", template))
	pod := c.Request.Pods[0]
	assert.Equal(t, "350m 0", requested(pod))
	assert.Equal(t, map[string]string{"team": "a", "runtime": "kata"}, pod.Spec.NodeSelector)
	require.Len(t, pod.Spec.Tolerations, 1)
	assert.Equal(t, pod.Spec, c.Request.DaemonSets[0].Spec.Template.Spec)
}

func TestPriorityClass(t *testing.T) {
	class := func(name, fields string) string {
		return doc("scheduling.k8s.io/v1", "PriorityClass", "name: "+name, fields)
	}
	c := read(t, class("high", "value: 100"), class("base", "value: 7, globalDefault: true"), class("low", "value: 3, globalDefault: true"),
		pod("name: a", "priorityClassName: high"), pod("name: b", ""), pod("name: c", "priorityClassName: system-node-critical"), pod("name: d", "priority: 5"))
	var got []int32
	for _, pod := range c.Request.Pods {
		got = append(got, *pod.Spec.Priority)
	}
	assert.Equal(t, []int32{100, 3, 2_000_001_000, 5}, got)
}
