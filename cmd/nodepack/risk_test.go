package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPlanSaysWhatItRisks(t *testing.T) {
	manifests := deploymentYAML("web", 2, "500m") + deploymentYAML("db", 1, "500m")
	assert.Contains(t, onTwoTypes(t, manifests, "pack").stdout, `
LOSING            TAKES                                   REMEDY
their node        all pods of 1 of 1 replicated workload  --spread-replicas node
                    shop/web
their node        1 workload of one pod                   more replicas
the largest node  100.0% of the CPUs (node 1.1)           --survive node
`)
	assert.Subset(t, leaves(t, []byte(onTwoTypes(t, manifests, "pack", "-o", "json").stdout)), map[string]any{
		".risk.exposed[0].name": "web", ".risk.exposed[0].remedy": "--spread-replicas node", ".risk.node.fraction": 1.0,
	})
}

func TestDiffReportsAddedRisks(t *testing.T) {
	apart, together, alone := deploymentYAML("web", 2, "2"), deploymentYAML("web", 2, "1"), deploymentYAML("web", 1, "1")
	assert.Contains(t, diffOf(t, apart, together).stdout, "**The change adds 2 risks:**\n\n"+
		"- `Deployment shop/web` has all its 2 pods on one node. Remedy: `--spread-replicas node`.\n"+
		"- The largest node holds 100% of the CPUs, up from 50%. Remedy: `--survive node`.\n")
	assert.Contains(t, diffOf(t, apart, alone).stdout, "`Deployment shop/web` is down to one pod.")
	for _, pair := range [][2]string{{together, apart}, {together, together}, {alone, together}, {together, alone}} {
		assert.NotContains(t, diffOf(t, pair[0], pair[1]).stdout, "risk")
	}
}

func TestRiskOfARunningCluster(t *testing.T) {
	got := onTwoTypes(t, twoIdleNodes, "risk", "--survive", "node")
	assert.Equal(t, exitOK, got.status, got.stderr)
	assert.Contains(t, got.stdout, "Node      every pod has a place without any one of 2 nodes\n")

	full := strings.ReplaceAll(twoIdleNodes, "{cpu: 1}", "{cpu: 5}")
	got = onTwoTypes(t, full, "risk")
	assert.Equal(t, exitUnschedulable, got.status)
	assert.Contains(t, got.stdout, `
WITHOUT NODE  PODS  WITH NO PLACE
a                1  default/web-a
b                1  default/web-b

Zone      pods would have no place without 1 of 1 zone
Node      pods would have no place without 2 of 2 nodes
`)
	assert.Subset(t, leaves(t, []byte(onTwoTypes(t, full, "risk", "--survive", "node", "-o", "json").stdout)), map[string]any{
		".survival[0].domain": "node", ".survival[0].losses[1].pods[0]": "default/web-b", ".risk.replicated": 1.0,
	})
	assert.Contains(t, onTwoTypes(t, deploymentYAML("web", 1, "1"), "risk").stderr, "has no nodes")
}
