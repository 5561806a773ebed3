package manifest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/constraints"
)

func TestPools(t *testing.T) {
	const setup = `requirements: [{key: node.kubernetes.io/instance-type, operator: Exists, minValues: 2}],
		taints: [{key: t, effect: NoSchedule}], startupTaints: [{key: s, effect: NoExecute}]`
	const kubelet = `{maxPods: 40, podsPerCore: 8}`
	nodePool := func(version, extra string) string {
		return doc("karpenter.sh/"+version, "NodePool", "name: p",
			"spec: {weight: 5, limits: {cpu: 1k}, template: {metadata: {labels: {team: a}}, spec: {"+setup+", "+extra+"}}}")
	}
	want := constraints.Pool{
		Name: "p", Weight: 5, Labels: map[string]string{"team": "a"}, MaxPods: 40, PodsPerCore: 8,
		Requirements:  []constraints.Requirement{{Key: corev1.LabelInstanceTypeStable, Operator: "Exists", MinValues: 2}},
		Taints:        []corev1.Taint{{Key: "t", Effect: "NoSchedule"}},
		StartupTaints: []corev1.Taint{{Key: "s", Effect: "NoExecute"}},
		Limits:        corev1.ResourceList{"cpu": resource.MustParse("1k")},
	}
	check := func(docs ...string) {
		t.Helper()
		c := read(t, append(docs, deployment("web", 1))...)
		assert.Equal(t, []constraints.Pool{want}, c.Pools)
		assert.Empty(t, c.Warnings)
	}
	check(nodePool("v1beta1", "kubelet: "+kubelet))
	check(nodePool("v1", "nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: c}"),
		doc("karpenter.k8s.aws/v1", "EC2NodeClass", "name: c", "spec: {role: r, kubelet: "+kubelet+"}"))

	want.Labels["karpenter.sh/provisioner-name"] = "p"
	want.Members = []constraints.Requirement{in("karpenter.sh/provisioner-name", "p")}
	want.Requirements = append(want.Requirements, in("kubernetes.io/os", "linux"), in("kubernetes.io/arch", "amd64"), in("karpenter.sh/capacity-type", "on-demand"))
	check(doc("karpenter.sh/v1alpha5", "Provisioner", "name: p",
		"spec: {weight: 5, limits: {resources: {cpu: 1k}}, labels: {team: a}, kubeletConfiguration: "+kubelet+", "+setup+"}"))
}

func TestStaticPool(t *testing.T) {
	c := read(t, doc("karpenter.sh/v1beta1", "NodePool", "name: p", "spec: {replicas: 3, template: {spec: {kubelet: {kubeReserved: {cpu: 1}}}}}"))
	require.Len(t, c.Pools, 1)
	limit := c.Pools[0].Limits[constraints.ResourceNodes]
	assert.EqualValues(t, 3, limit.Value())
	assert.EqualValues(t, 3, c.Pools[0].MinNodes)
	assert.Equal(t, []string{"p"}, warned(c)["kubeletReserve"])
}
