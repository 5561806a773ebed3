package manifest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/input/nodeclass"
)

var in = nodeclass.In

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
		Disruption:    constraints.PoolDisruption{Budgets: []constraints.NodeBudget{{Nodes: "10%"}}},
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
	want.Disruption = constraints.PoolDisruption{Policy: constraints.ConsolidateNever}
	want.Members = []constraints.Requirement{in("karpenter.sh/provisioner-name", "p")}
	want.Requirements = append(want.Requirements, in("kubernetes.io/os", "linux"), in("kubernetes.io/arch", "amd64"), in("karpenter.sh/capacity-type", "on-demand"))
	check(doc("karpenter.sh/v1alpha5", "Provisioner", "name: p",
		"spec: {weight: 5, limits: {resources: {cpu: 1k}}, labels: {team: a}, kubeletConfiguration: "+kubelet+", "+setup+"}"))
}

func TestStaticPool(t *testing.T) {
	c := read(t, doc("karpenter.sh/v1", "NodePool", "name: p", "spec: {replicas: 3}"), fullNode("karpenter.sh/nodepool: p"), deployment("web", 1))
	require.Len(t, c.Pools, 1)
	assert.True(t, c.Pools[0].Static)
	assert.EqualValues(t, 3, c.Pools[0].MinNodes)
	require.Len(t, c.Warnings, 1)
	assert.Contains(t, c.Warnings[0].Message, "2 node(s) that static pools have yet to launch: p")
}

func TestPoolsDisruption(t *testing.T) {
	nodePool := func(block string) string {
		return doc("karpenter.sh/v1", "NodePool", "name: p", "spec: {disruption: {"+block+"}}")
	}
	provisioner := func(spec string) string {
		return doc("karpenter.sh/v1alpha5", "Provisioner", "name: p", "spec: {"+spec+"}")
	}
	usual := []constraints.NodeBudget{{Nodes: "10%"}}
	for input, want := range map[string]constraints.PoolDisruption{
		nodePool("consolidationPolicy: WhenEmpty, consolidateAfter: 1h30m"): {Policy: constraints.ConsolidateWhenEmpty, After: 90 * time.Minute, Budgets: usual},
		nodePool("consolidationPolicy: WhenUnderutilized, expireAfter: 1h"): {Budgets: usual},
		nodePool("consolidateAfter: Never, budgets: []"):                    {Policy: constraints.ConsolidateNever},
		nodePool(`budgets: [{nodes: 0, reasons: [Empty], schedule: "0 9 * * mon-fri", duration: 8h}, {nodes: 20%}]`): {Budgets: []constraints.NodeBudget{
			{Nodes: "0", Reasons: []string{"Empty"}, Schedule: "0 9 * * mon-fri", Duration: 8 * time.Hour}, {Nodes: "20%"},
		}},
		provisioner(""): {Policy: constraints.ConsolidateNever},
		provisioner("consolidation: {enabled: true}"): {},
		provisioner("ttlSecondsAfterEmpty: 30"):       {Policy: constraints.ConsolidateWhenEmpty, After: 30 * time.Second},
	} {
		assert.Equal(t, want, read(t, input).Pools[0].Disruption, input)
	}
	for block, want := range map[string]string{
		"consolidationPolicy: Always": "spec.disruption.consolidationPolicy: ",
		"consolidateAfter: 1d":        "spec.disruption.consolidateAfter: ",
		"budgets: [{nodes: half}]":    "spec.disruption.budgets[0].nodes: ",
	} {
		_, err := tryRead(Options{}, nodePool(block))
		assert.ErrorContains(t, err, want)
	}
}

func TestAPoolThatHasOptedInIsReadWithoutItsZeros(t *testing.T) {
	braked := func(annotations string) string {
		return doc("karpenter.sh/v1", "NodePool", "name: p, annotations: {"+annotations+"}",
			`spec: {limits: {nodes: 0}, disruption: {budgets: [{nodes: "0"}, {nodes: 10%}]}}`)
	}
	assert.Equal(t, []constraints.NodeBudget{{Nodes: "0"}, {Nodes: "10%"}}, read(t, braked("")).Pools[0].Disruption.Budgets)
	opted := read(t, braked(`nodepack/managed: "true"`)).Pools[0]
	assert.Empty(t, opted.Limits)
	assert.Equal(t, []constraints.NodeBudget{{Nodes: "10%"}}, opted.Disruption.Budgets)
	limit := read(t, braked(`nodepack/managed: "true", nodepack/max-nodes: "7"`)).Pools[0].Limits[constraints.ResourceNodes]
	assert.EqualValues(t, 7, limit.Value())
	limit = read(t, braked(`nodepack/managed: "true", nodepack/max-nodes: 1k`)).Pools[0].Limits[constraints.ResourceNodes]
	assert.Equal(t, int64(1000), limit.Value(), "as the controller writes a thousand")
	_, err := tryRead(Options{}, braked(`nodepack/managed: "true", nodepack/max-nodes: ten`))
	assert.ErrorContains(t, err, `metadata.annotations.nodepack/max-nodes: "ten" is not a number`)
}
