package manifest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

func TestDeviceRequestsTolerateTheirTaint(t *testing.T) {
	const spec = `spec: {initContainers: [{name: i, resources: {requests: {example.com/fpga: 1}}}],
		containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1, hugepages-2Mi: 2Mi, cpu: 1}}}]}`
	c := read(t, doc("v1", "Pod", "name: a", spec), doc("v1", "Pod", "name: live, uid: u", spec), pod("name: plain", ""))
	assert.Equal(t, []corev1.Toleration{
		{Key: "example.com/fpga", Operator: "Exists", Effect: "NoSchedule"}, {Key: "nvidia.com/gpu", Operator: "Exists", Effect: "NoSchedule"},
	}, c.Request.Pods[0].Spec.Tolerations)
	assert.Empty(t, c.Request.Pods[1].Spec.Tolerations, "a pod from a cluster has been admitted")
	assert.Empty(t, c.Request.Pods[2].Spec.Tolerations)
}

func TestPodsThatAskForArmTolerateGKEsTaint(t *testing.T) {
	pods := pod("name: a", "nodeSelector: {kubernetes.io/arch: arm64}") + pod("name: b", `affinity: {nodeAffinity: {
		requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
			{matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}]}]}}}`) + pod("name: c", "")
	tolerating := func(c *Cluster) (names []string) {
		for _, pod := range c.Request.Pods {
			if len(pod.Spec.Tolerations) > 0 {
				assert.Equal(t, []corev1.Toleration{{Key: "kubernetes.io/arch", Operator: "Equal", Value: "arm64", Effect: "NoSchedule"}}, pod.Spec.Tolerations)
				names = append(names, pod.Name)
			}
		}
		return names
	}
	google := &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{{Name: "t2a", Labels: map[string]string{nodelabel.GCP.FamilyKey(): "t2a"}}}}
	assert.Equal(t, []string{"a", "b"}, tolerating(readWith(t, Options{Catalog: google}, pods)))
	assert.Equal(t, []string{"a", "b"}, tolerating(read(t, pods, doc("v1", "Node", "name: n1, labels: {"+nodelabel.GCP.FamilyKey()+": t2a}", ""))))
	assert.Empty(t, tolerating(readWith(t, Options{Catalog: awsCatalog(t)}, pods)), "other clouds add none")
}

func TestAPodThatSelectsAComputeClassToleratesItsTaint(t *testing.T) {
	c := read(t, pod("name: a", "nodeSelector: {cloud.google.com/compute-class: batch}"), doc("v1", "Node", "name: n1, labels: {"+nodelabel.GCP.FamilyKey()+": n2}", ""))
	want := corev1.Toleration{Key: "cloud.google.com/compute-class", Operator: "Equal", Value: "batch", Effect: "NoSchedule"}
	assert.Equal(t, []corev1.Toleration{want}, c.Request.Pods[0].Spec.Tolerations)
}

func TestNamespaceSelectorAndTolerations(t *testing.T) {
	namespace := doc("v1", "Namespace", `name: pay, annotations: {scheduler.alpha.kubernetes.io/node-selector: "tier=safe, os=x",
		scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "safe", "operator": "Exists"}]'}`, "")
	c := read(t, namespace, pod("name: a, namespace: pay", "nodeSelector: {disk: ssd}"),
		pod("name: clash, namespace: pay", "nodeSelector: {tier: open}"), pod("name: other, namespace: shop", ""),
		workload("apps/v1", "DaemonSet", "name: agent, namespace: pay", ""))
	admitted, clash, other := c.Request.Pods[0], c.Request.Pods[1], c.Request.Pods[2]
	assert.Equal(t, map[string]string{"tier": "safe", "os": "x", "disk": "ssd"}, admitted.Spec.NodeSelector)
	assert.Equal(t, []corev1.Toleration{{Key: "safe", Operator: "Exists"}}, admitted.Spec.Tolerations)
	assert.Equal(t, "safe", c.Request.DaemonSets[0].Spec.Template.Spec.NodeSelector["tier"])
	assert.Empty(t, other.Spec.NodeSelector)

	assert.Equal(t, []string{"tier=open in pay, which needs safe"}, warned(c)["namespaceSelector"])
	for _, tier := range []string{"safe", "open"} {
		var node corev1.Node
		node.Labels = map[string]string{"tier": tier, "os": "x"}
		fits, err := nodeaffinity.GetRequiredNodeAffinity(clash).Match(&node)
		require.NoError(t, err)
		assert.False(t, fits, tier)
	}

	_, err := tryRead(Options{}, doc("v1", "Namespace", "name: ns, annotations: {openshift.io/node-selector: tier}", ""))
	assert.ErrorContains(t, err, "metadata.annotations.openshift.io/node-selector: must be labels")
}
