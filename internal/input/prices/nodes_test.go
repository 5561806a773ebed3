package prices_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/internal/input/prices"
)

const nodeList = `# Two nodes of one type.
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: one
    labels: {node.kubernetes.io/instance-type: m5.large, topology.kubernetes.io/zone: us-east-1a, kubernetes.io/arch: amd64, team: shop}
  status:
    capacity: {cpu: "2", memory: 7700Mi, pods: "110"}
    allocatable: {cpu: 1900m, memory: 7000Mi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: two
    labels: {node.kubernetes.io/instance-type: m5.large, topology.kubernetes.io/zone: us-east-1c, kubernetes.io/arch: amd64, team: bank}
  spec:
    taints: [{key: team, effect: NoSchedule}]
  status:
    capacity: {cpu: "2", memory: 7600Mi, pods: "110"}
    allocatable: {cpu: 1930m, memory: 6800Mi, pods: "110"}
kind: List
---
`

func TestNodesGiveWhatHoldsForAllOfAType(t *testing.T) {
	types, warnings := imported(t, prices.Options{}, nodeList, "name,price\nm5.large,0.1")
	assert.Equal(t, "cpu=2-100m memory=7700Mi-900Mi pods=110", resources(types["m5.large"]))
	assert.Equal(t, map[string]string{"kubernetes.io/arch": "amd64"}, types["m5.large"].Labels)
	assert.Equal(t, []string{"us-east-1a on-demand 0.1", "us-east-1c on-demand 0.1"}, offerings(types["m5.large"]))
	assert.Contains(t, warnings, "holds no taints")
}

func TestANodesAllocatableBeatsTheFormula(t *testing.T) {
	node := `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one", "labels": {"node.kubernetes.io/instance-type": "m5.large"}},
		"status": {"capacity": {"cpu": "2", "memory": "7700Mi"}, "allocatable": {"cpu": "2", "memory": "7000Mi"}}}`
	types, _ := imported(t, prices.Options{}, node, awsTypes, awsZones, awsProducts)
	assert.Equal(t, "cpu=2 memory=7700Mi-700Mi", resources(types["m5.large"]))
	assert.Equal(t, []string{"us-east-1a on-demand 0.096", "us-east-1b on-demand 0.096"}, offerings(types["m5.large"]))
	assert.Equal(t, "m5", types["m5.large"].Labels["karpenter.k8s.aws/instance-family"])
}

func TestManifestsWithoutNodesAreRefused(t *testing.T) {
	_, _, err := tryImport(prices.Options{}, "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}")
	assert.ErrorContains(t, err, "file1: has no Node objects")
}
