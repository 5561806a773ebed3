package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/nodepack/nodepack/binpack"
)

// idleNodeYAML is a node of 8 cores that runs one pod of 1 core.
func idleNodeYAML(name string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Node
metadata: {name: %[1]q, labels: {node.kubernetes.io/instance-type: large}}
status: {capacity: {cpu: 8, memory: 32Gi, pods: 110}, allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
---
apiVersion: v1
kind: Pod
metadata:
  name: %[2]q
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: "1", controller: true}]
spec: {nodeName: %[1]q, containers: [{name: app, resources: {requests: {cpu: 1}}}]}
`, name, "web-"+name)
}

var twoIdleNodes = idleNodeYAML("a") + idleNodeYAML("b")

func TestConsolidateTable(t *testing.T) {
	got := onTwoTypes(t, twoIdleNodes+idleNodeYAML("c"), "consolidate", "--protect", "c", "--allow-downtime")
	assert.Equal(t, outcome{stdout: `Step 1 (Underused) saves 10.0000 an hour
  move    default/web-a from a to c
  move    default/web-b from b to c
  risk    leaves all 3 pods of ReplicaSet default/web on one node; see --spread-replicas node
  remove  a, b

STAYS  CAUSE      REASON
c      Protected  the caller protects it

Before    15.0000 an hour, 10,950.00 a month
After     5.0000 an hour, 3,650.00 a month: 1 step to save 66.7%
          Only nodes are counted, and not the control plane, disks, load balancers or traffic
`}, got)
}

func TestConsolidateNamesWavesRestartsAndLosses(t *testing.T) {
	const others = `---
{apiVersion: v1, kind: Pod, metadata: {name: debug}, spec: {nodeName: a, containers: [{name: app}]}}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-5c7d9-x
  labels: {pod-template-hash: 5c7d9}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-5c7d9, uid: "2", controller: true}]
spec: {nodeName: b, containers: [{name: app}]}
`
	got := onTwoTypes(t, twoIdleNodes+others, "consolidate", "--must-go", "a,b").stdout
	assert.Regexp(t, "^Loss in step 1: pod default/debug has no controller to make it again\n", got)
	assert.Regexp(t, `restart default/api-5c7d9-x from b to new-\d in wave 0: kubectl rollout restart -n default deployment/api\n`, got)
	assert.Regexp(t, `default/web-. from . to new-\d in wave 1\n`, got)

	hostile := strings.ReplaceAll(others, "name: api-5c7d9,", `name: "a;rm -5c7d9",`)
	assert.Contains(t, onTwoTypes(t, twoIdleNodes+hostile, "consolidate", "--must-go", "b").stdout, "deployment/'a;rm '\n")
}

func TestTheControlPlaneIsInNeitherSumOfASaving(t *testing.T) {
	controlPlane := strings.Replace(idleNodeYAML("c"), "labels: {", `labels: {node-role.kubernetes.io/control-plane: "", `, 1)
	with := leaves(t, []byte(onTwoTypes(t, twoIdleNodes+controlPlane, "pack", "--from-scratch", "-o", "json").stdout))
	assert.Subset(t, with, map[string]any{".today.cost": 10.0, ".cost": 1.0})
	assert.Contains(t, onTwoTypes(t, twoIdleNodes+controlPlane, "consolidate", "--must-go", "c").stdout, "it is part of the control plane")
}

func TestASelectorBuysWhatTheDefaultPoolWouldNot(t *testing.T) {
	for selector, want := range map[string]string{
		"kubernetes.io/arch=arm64": "g.", "karpenter.k8s.aws/instance-family=m7g": "m7g.", "node.kubernetes.io/instance-type=t3.large": "t3.large",
	} {
		got := nodepackContext(t.Context(), deploymentYAML("web", 1, "1"), "pack", "-f", "-", "-l", selector)
		assert.Equal(t, exitOK, got.status, selector)
		assert.Contains(t, got.stdout, want)
	}
}

func TestConsolidateFiles(t *testing.T) {
	var fromJSON, fromYAML binpack.Consolidation
	require.NoError(t, json.Unmarshal([]byte(onTwoTypes(t, twoIdleNodes, "consolidate", "-o", "json").stdout), &fromJSON))
	require.NoError(t, yaml.Unmarshal([]byte(onTwoTypes(t, twoIdleNodes, "consolidate", "-o", "yaml").stdout), &fromYAML))
	assert.Equal(t, fromJSON, fromYAML)
	assert.Equal(t, []float64{10, 2}, []float64{fromJSON.CostBefore, fromJSON.CostAfter})
	assert.Len(t, fromJSON.Steps, 1)

	assert.Contains(t, onTwoTypes(t, twoIdleNodes, "consolidate", "-o", "json", "--min-saving", "20").stdout, `"steps": []`)
}

func TestConsolidateReadsItsLimits(t *testing.T) {
	const budget = "---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}}"
	assert.Contains(t, onTwoTypes(t, twoIdleNodes+budget, "consolidate").stdout, "default/web, which allows no eviction")
	assert.Contains(t, onTwoTypes(t, twoIdleNodes, "consolidate", "--min-nodes", "default=2", "--allow-downtime").stdout, "keeps at least 2")
	assert.Contains(t, onTwoTypes(t, twoIdleNodes, "consolidate", "--max-nodes-per-step", "1", "--max-steps", "1").stdout, "After     6.0000", "one node is replaced, and the replicas stay apart")
	assert.Contains(t, onTwoTypes(t, twoIdleNodes, "consolidate", "--must-go", "b").stdout, "Step 1 (MustGo)")

	const tied = "---\n{apiVersion: v1, kind: Pod, metadata: {name: tied}, spec: {nodeName: b, nodeSelector: {disk: b}, containers: [{name: app}]}}"
	assert.Equal(t, exitUnschedulable, onTwoTypes(t, twoIdleNodes+tied, "consolidate", "--must-go", "b").status)
}

func TestConsolidateRefusals(t *testing.T) {
	for _, tc := range []struct {
		flag, want string
		status     int
	}{
		{"--protect=z", `no node named "z"`, exitBadInput},
		{"--must-go=z", `no node named "z"`, exitBadInput},
		{"--min-nodes=z=1", `no pool named "z"`, exitBadInput},
		{"--min-nodes=default=-1", "--min-nodes", exitBadUsage},
		{"--min-saving=NaN", "--min-saving", exitBadUsage},
		{"--max-steps=-1", "--max-steps", exitBadUsage},
	} {
		got := onTwoTypes(t, twoIdleNodes, "consolidate", tc.flag)
		assert.Equal(t, tc.status, got.status, tc.flag)
		assert.Contains(t, got.stderr, tc.want)
	}
	assert.Contains(t, onTwoTypes(t, deploymentYAML("web", 1, "1"), "consolidate").stderr, "has no nodes")
}

func TestConsolidateKeepsNamesAsText(t *testing.T) {
	for _, format := range []string{"table", "json", "yaml"} {
		got := onTwoTypes(t, idleNodeYAML("a\x1b[2J\u009b"), "consolidate", "-o", format)
		assert.Contains(t, got.stdout, "[2J", got.stderr)
		assert.NotContains(t, got.stdout, "\x1b")
		assert.NotContains(t, got.stdout, "\u009b")
	}
}

func TestADumpIsJudgedAsOfItsOwnTime(t *testing.T) {
	const stopping = `---
{apiVersion: v1, kind: Node, metadata: {name: a, labels: {node.kubernetes.io/instance-type: large}}, status: {capacity: {cpu: 8, memory: 32Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: old, deletionTimestamp: "2020-01-01T00:00:30Z", deletionGracePeriodSeconds: 30}
spec: {nodeName: a, containers: [{name: app}]}
`
	assert.Contains(t, onTwoTypes(t, stopping, "consolidate").stdout, "pod default/old has until 2020-01-01T00:00:30Z to end")
}
