package manifest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLaunchedClaimsAreCapacity(t *testing.T) {
	options := Options{Catalog: awsCatalog(t)}
	claim := func(instanceType, minute, status string) string {
		return doc("karpenter.sh/v1", "NodeClaim", fmt.Sprintf(`name: claim, creationTimestamp: "2026-01-01T10:%s:00Z", labels: {
			karpenter.sh/nodepool: p, karpenter.sh/capacity-type: on-demand, topology.kubernetes.io/zone: us-east-1a,
			node.kubernetes.io/instance-type: %s}`, minute, instanceType), "status: {"+status+"}")
	}
	const launched = "providerID: i-1, allocatable: {cpu: 2, memory: 4Gi, pods: 9}"
	waiting := ec2Pool("") + pod(`name: a, creationTimestamp: "2026-01-01T10:30:00Z"`, "")
	for name, tc := range map[string]struct {
		input       string
		buys, warns bool
	}{
		"launched":                  {claim("m5.large", "29", launched), false, false},
		"of a type with no price":   {claim("z9.large", "29", launched), false, false},
		"with a taint of its own":   {claim("m5.large", "29", launched+"}, spec: {taints: [{key: gpu, effect: NoSchedule}]"), true, false},
		"with a passing taint":      {claim("m5.large", "29", launched+"}, spec: {taints: [{key: karpenter.sh/unregistered, effect: NoExecute}]"), false, false},
		"not launched":              {claim("m5.large", "29", ""), true, true},
		"never joined":              {claim("m5.large", "05", launched), true, true},
		"joined, and its node full": {claim("m5.large", "29", launched+", nodeName: full") + fullNode(""), true, false},
	} {
		c := readWith(t, options, waiting, tc.input)
		plan := packed(t, c)
		require.Empty(t, plan.Unschedulable, name)
		assert.Equal(t, tc.buys, len(plan.Packings) > 0, name)
		assert.Equal(t, tc.warns, warned(c)["missingClaimNode"] != nil, name)
	}
	options.FromScratch = true
	assert.Empty(t, readWith(t, options, waiting, claim("m5.large", "29", launched)).Request.Launching)
}

func TestOwnersTemplatesArePassedOn(t *testing.T) {
	running := func(name, set, hash string) string {
		return pod("name: "+name+", labels: {pod-template-hash: "+hash+"}, "+ownedBy("ReplicaSet", set+"-"+hash), "nodeName: n1")
	}
	c := read(t, node("n1"), workload("apps/v1", "StatefulSet", "name: db", ""), workload("apps/v1", "ReplicaSet", "name: given", ""),
		deployment("web", 1), running("a", "web", "h"), deployment("rolling", 2), running("b", "rolling", "old"), running("c", "rolling", "new"))
	assert.Len(t, c.Request.StatefulSets, 1)
	require.Len(t, c.Request.ReplicaSets, 2)
	assert.Equal(t, "web-h", c.Request.ReplicaSets[1].Name)
	assert.Len(t, c.Request.ReplicaSets[1].Spec.Template.Spec.Containers, 1)
}
