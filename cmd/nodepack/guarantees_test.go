package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBadGuarantees(t *testing.T) {
	for flag, want := range map[string]string{
		"--survive=rack":                         `"rack"`,
		"--spread-replicas=2":                    "must be one of node, zone",
		"--max-share=0.4":                        "KEY[,KEY]=FRACTION",
		"--max-share=kubernetes.io/os=40":        `"40" is not a fraction`,
		"--max-share=kubernetes.io/os=0":         `"0" is not a fraction`,
		"--max-share=kubernetes.io/os=NaN":       `"NaN" is not a fraction`,
		"--max-share=kubernetes.io/os,=0.5":      `"" is not the key`,
		"--max-share=kubernetes.io/os,zone=50%":  `the label "zone"`,
		"--max-share=kubernetes.io/hostname=0.5": "differs for each node",
		"--headroom=-5":                          "--headroom",
		"--headroom=lots":                        `"lots"`,
		"--headroom=1e9":                         "from 0 to 1000",
	} {
		for _, command := range [][]string{{"pack"}, {"consolidate"}, {"verify", releasedFolder + "plan-v1.json"}} {
			got := onTwoTypes(t, twoIdleNodes, append(command, flag)...)
			assert.Equal(t, exitBadUsage, got.status, flag)
			assert.Contains(t, got.stderr, want)
		}
	}
}

func TestEachGuaranteeShowsItsPriceAndIsVerified(t *testing.T) {
	web := deploymentYAML("web", 2, "1")
	plain := tempFile(t, onTwoTypes(t, web, "pack", "-o", "json").stdout)
	const doubles, byType = "730.00 a month (100.0%)", "--max-share node.kubernetes.io/instance-type=0.9"
	for line, adds := range map[string]string{
		"--spread-replicas node": doubles, "--survive node": doubles, "--headroom 50": doubles, byType: "3,650.00 a month (500.0%)",
	} {
		run := func(args ...string) outcome { return onTwoTypes(t, web, append(args, strings.Fields(line)...)...) }
		refused := run("verify", plain)
		assert.Equal(t, exitGuarantee, refused.status, line)
		assert.Contains(t, refused.stderr, strings.Fields(line)[0][2:]+": ")

		assert.Contains(t, run("pack").stdout, "Plain     1.0000 an hour, 730.00 a month: "+line+" adds "+adds)
		assert.Contains(t, run("pack", "-o", "html").stdout, line+" adds "+adds)
		plan := run("pack", "-o", "json").stdout
		assert.Subset(t, leaves(t, []byte(plan)), map[string]any{".plainCost": 1.0, ".guarantees[0]": line})
		assert.Contains(t, run("verify", tempFile(t, plan)).stdout, "It keeps "+line)
	}
}

func TestConsolidateShowsThePriceOfAGuarantee(t *testing.T) {
	got := onTwoTypes(t, twoIdleNodes, "consolidate", "--spread-replicas", "node", "--allow-downtime").stdout
	assert.Contains(t, got, "After     2.0000 an hour")
	assert.Contains(t, got, "Plain     1.0000 an hour, 730.00 a month: --spread-replicas node adds 730.00 a month (100.0%)\n")
}

func TestConsolidateSaysWhenTheClusterLacksSpareRoom(t *testing.T) {
	const notice = "lacks spare room"
	assert.Contains(t, onTwoTypes(t, twoIdleNodes, "consolidate", "--headroom", "1000").stdout, notice)
	assert.Contains(t, onTwoTypes(t, twoIdleNodes, "consolidate", "--headroom", "1000", "-o", "json").stdout, `"lacksSpareRoom": true`)
	assert.NotContains(t, onTwoTypes(t, twoIdleNodes, "consolidate", "--survive", "node").stdout, notice)
	assert.NotContains(t, onTwoTypes(t, twoIdleNodes, "consolidate", "--spread-replicas", "node").stdout, notice)
}

func TestAGuaranteeThatHoldsForNoPodFails(t *testing.T) {
	web := deploymentYAML("web", 6, "1")
	inOneZone := func(args ...string) outcome {
		return nodepackContext(t.Context(), web, append(args, "-f", "-", "-l", "topology.kubernetes.io/zone=us-east-1a")...)
	}
	plainCost := leaves(t, []byte(inOneZone("pack", "-o", "json").stdout))[".cost"]
	for _, line := range []string{"--survive zone", "--spread-replicas zone", "--max-share topology.kubernetes.io/zone=0.5"} {
		run := func(args ...string) outcome { return inOneZone(append(args, strings.Fields(line)...)...) }
		failure := "The guarantee " + line[2:] + " does not hold: "

		table := run("pack")
		assert.Equal(t, exitGuarantee, table.status, line)
		assert.True(t, strings.HasPrefix(table.stdout, failure), table.stdout)
		assert.NotContains(t, table.stdout, " adds ")
		assert.Contains(t, table.stderr, "a guarantee does not hold: "+line[2:])

		page := run("pack", "-o", "html").stdout
		beforeFigures, _, _ := strings.Cut(page, "Cost per month")
		assert.Contains(t, beforeFigures, failure)
		assert.NotContains(t, page, line+" adds ")

		plan := run("pack", "-o", "json").stdout
		if line != "--spread-replicas zone" { // which still parts the pods by node
			assert.Equal(t, plainCost, leaves(t, []byte(plan))[".cost"], line)
		}
		verdict := run("verify", tempFile(t, plan))
		assert.Equal(t, exitGuarantee, verdict.status, line)
		assert.Contains(t, verdict.stdout, failure)
		assert.NotContains(t, verdict.stdout, "It keeps")
	}
}

func TestSomeExemptPodsAreNoFailure(t *testing.T) {
	tied := strings.Replace(deploymentYAML("db", 1, "1"), "{spec: {", "{spec: {nodeSelector: {topology.kubernetes.io/zone: us-east-1a}, ", 1)
	run := func(args ...string) outcome {
		return nodepackContext(t.Context(), tied+deploymentYAML("web", 3, "1"), append(args, "-f", "-", "--survive", "zone")...)
	}
	plan := run("pack", "-o", "json")
	assert.Equal(t, exitOK, plan.status)
	verdict := run("verify", tempFile(t, plan.stdout))
	assert.Equal(t, exitOK, verdict.status)
	assert.Contains(t, verdict.stdout, "It keeps --survive zone, with 1 exemption")
}
