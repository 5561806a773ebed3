package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/internal/report"
)

const (
	unknownKind = "---\n{apiVersion: example.com/v1, kind: Farm, metadata: {name: a}, spec: {replicas: 3, template: {spec: {containers: [{name: a}]}}}}\n"
	nightlyJob  = `---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: shop}
spec: {schedule: "0 3 * * *", jobTemplate: {spec: {template: {spec: {containers: [{name: app, resources: {requests: {cpu: 8}}}]}}}}}
`
)

// diffOf packs two sets of manifests and compares the plans. A pod of 2 cores costs 730 a month.
func diffOf(t *testing.T, before, after string, flags ...string) outcome {
	t.Helper()
	plan := func(manifests string) string {
		return tempFile(t, onTwoTypes(t, manifests, "pack", "-o", "json").stdout)
	}
	return nodepackContext(t.Context(), "", append([]string{"diff", plan(before), plan(after)}, flags...)...)
}

func TestDiffClaimsNoSavingForPodsThatItCannotSee(t *testing.T) {
	web := deploymentYAML("web", 1, "2")
	for want, after := range map[string]string{
		"leaves out 2 more pods, of `Deployment shop/api`": deploymentYAML("api", 2, "99"),
		"1 object that may make pods (1 `Farm`)":           unknownKind,
		"`noRequests` (2)":                                 deploymentYAML("api", 2, "0"),
	} {
		before := web + deploymentYAML("api", 2, "2")
		got := diffOf(t, before, web+after).stdout
		first, _, _ := strings.Cut(got, "\n")
		assert.Contains(t, first, want)
		assert.Contains(t, got, "No saving is claimed")
		assert.NotContains(t, got, "falls")
		assert.Contains(t, diffOf(t, before, web+after, "-o", "json").stdout, `"perMonth": null`)
	}

	stuck := deploymentYAML("huge", 1, "99")
	assert.Contains(t, diffOf(t, stuck+deploymentYAML("web", 2, "2"), stuck+web).stdout, "Cost falls by 730.00", "the same pod is left out of both")
	assert.Contains(t, diffOf(t, stuck+deploymentYAML("web", 2, "2"), deploymentYAML("huge", 1, "1")+deploymentYAML("web", 1, "99")).stdout,
		"leaves out 1 more pod", "a pod that is now placed does not make up for another")
}

func TestFailAbove(t *testing.T) {
	four, five := deploymentYAML("web", 4, "2"), deploymentYAML("web", 5, "2")
	for _, tc := range []struct{ before, after, ceiling, refusal string }{
		{four, five, "730", ""},
		{four, five, "729.99", "rises by 730.00 a month"},
		{four, five, "25%", ""},
		{four, five, "24.9%", "rises by 25%"},
		{five, four, "0", ""},
		{four, four, "0%", ""},
		{deploymentYAML("web", 0, "2"), four, "900%", "rises from nothing"},
		{four, deploymentYAML("web", 4, "99"), "900", "leaves out 4 more pods"},
		{four, four + unknownKind, "900", "not read"},
		{four + unknownKind, five + unknownKind, "900", ""},
	} {
		got := diffOf(t, tc.before, tc.after, "--fail-above", tc.ceiling)
		assert.NotEmpty(t, got.stdout, "the comment is written either way")
		if tc.refusal == "" {
			assert.Equal(t, exitOK, got.status, got.stderr)
			continue
		}
		assert.Equal(t, exitRefused, got.status, tc.refusal)
		assert.Contains(t, got.stderr, tc.refusal)
	}
	for _, bad := range []string{"", "-1", "$5", "1,000", "NaN", "Inf%", "%"} {
		got := nodepackContext(t.Context(), "", "diff", "a", "b", "--fail-above="+bad)
		assert.Equal(t, exitBadUsage, got.status, bad)
		assert.Contains(t, got.stderr, "--fail-above", bad)
	}
}

func TestDiffAsJSON(t *testing.T) {
	got := leaves(t, []byte(diffOf(t, deploymentYAML("web", 4, "2"), deploymentYAML("web", 5, "2"), "-o", "json").stdout))
	assert.Subset(t, got, map[string]any{
		".perMonth": 730.0, ".percent": 25.0, ".before.perMonth": 2920.0, ".after.placed": 5.0, ".withinGaps": false,
		".workloads[0].name": "web", ".workloads[0].changes[0]": "pods 4 → 5", ".nodes[0].nodes[1]": 5.0,
	})
}

func TestStrict(t *testing.T) {
	web := deploymentYAML("web", 1, "2")
	assert.Equal(t, exitOK, onTwoTypes(t, web, "pack", "--strict").status)
	for _, got := range []outcome{
		onTwoTypes(t, web+unknownKind, "pack", "--strict"),
		onTwoTypes(t, twoIdleNodes+unknownKind, "consolidate", "--strict"),
		diffOf(t, web, web+unknownKind, "--strict"),
	} {
		assert.Equal(t, exitBadInput, got.status)
		assert.Regexp(t, `--strict: .*unknownKind`, got.stderr)
		assert.Empty(t, got.stdout)
	}
}

func TestWhatWasNotReadStandsBesideTheFigures(t *testing.T) {
	for _, command := range []string{"pack", "consolidate"} {
		assert.Contains(t, onTwoTypes(t, twoIdleNodes+unknownKind, command).stdout, "Not read  1 object that may make pods (1 Farm)")
		var doubts report.Doubts
		require.NoError(t, json.Unmarshal([]byte(onTwoTypes(t, twoIdleNodes+unknownKind, command, "-o", "json").stdout), &doubts))
		assert.Equal(t, []report.Unread{{Kind: "Farm", APIVersion: "example.com/v1", Objects: 1}}, doubts.Unread)
		assert.Contains(t, doubts.Warnings, report.Warning{Event: "unknownKind", Count: 1})
	}
}

func TestFromScratchClaimsNoSavingForPodsThatItLacks(t *testing.T) {
	assert.Contains(t, onTwoTypes(t, twoIdleNodes, "pack", "--from-scratch").stdout, "Saving    6,570.00 a month (90.0%)")
	for want, more := range map[string]string{"leaves out 1 of 3 pods": deploymentYAML("huge", 1, "99"), "lacks 1 object": unknownKind} {
		table := onTwoTypes(t, twoIdleNodes+more, "pack", "--from-scratch").stdout
		assert.True(t, strings.HasPrefix(table, "This plan "+want), table)
		assert.Contains(t, table, "Saving    unknown")
		assert.Contains(t, onTwoTypes(t, twoIdleNodes+more, "pack", "--from-scratch", "-o", "html").stdout, "unknown, ")
	}
}

func TestCronJobsStandApartFromTheMonthlyCost(t *testing.T) {
	web := deploymentYAML("web", 1, "2")
	got := onTwoTypes(t, web+nightlyJob, "pack", "--log-format", "json")
	assert.Contains(t, got.stdout, "Cost      1.0000 an hour, 730.00 a month")
	assert.Contains(t, got.stdout, "Peak      6.0000 an hour with 1 pod of hooks and CronJobs")
	assert.Regexp(t, `CronJob shop/nightly +CronJob +1 +8 cpu`, got.stdout)
	assert.NotContains(t, got.stdout, "3,650.00", "the large node has no monthly price")
	assert.Equal(t, 1, strings.Count(got.stderr, "packingFinished"), "only the plan to launch is logged")

	plan := onTwoTypes(t, web+nightlyJob, "pack", "-o", "json").stdout
	assert.Subset(t, leaves(t, []byte(plan)), map[string]any{
		".cost": 6.0, ".steady.cost": 1.0, ".workloads[0].occasional": "CronJob", ".workloads[1].steadyCost": 1.0,
	})
	assert.Equal(t, exitOK, onTwoTypes(t, web+nightlyJob, "verify", tempFile(t, plan)).status)

	diff := diffOf(t, web, web+nightlyJob).stdout
	assert.Contains(t, diff, "Cost stays at 730.00 a month")
	assert.Regexp(t, `with hooks and CronJobs \| 1.0000 \| 6.0000 \| \+5.0000`, diff)
}

func TestSelector(t *testing.T) {
	const notSmall = "node.kubernetes.io/instance-type!=small"
	assert.Contains(t, onTwoTypes(t, deploymentYAML("web", 1, "1"), "pack", "-l", notSmall).stdout, "Cost      5.0000")
	assert.Contains(t, onTwoTypes(t, twoIdleNodes, "consolidate", "-l", notSmall, "--allow-downtime").stdout, "After     5.0000")
	assert.Contains(t, onTwoTypes(t, twoIdleNodes, "consolidate", "-l", "node.kubernetes.io/instance-type=small").stdout,
		"Before    10.0000", "running nodes keep their price")
	for selector, want := range map[string]string{"a b": "--selector", "colour!=red": `"colour"`, "kubernetes.io/os=plan9": "no offering"} {
		got := onTwoTypes(t, twoIdleNodes, "pack", "-l", selector)
		assert.Equal(t, exitBadUsage, got.status, selector)
		assert.Contains(t, got.stderr, want)
	}

	const spread = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 4, template: {metadata: {labels: {app: web}}, spec: {
  containers: [{name: app, resources: {requests: {cpu: 1}}}], topologySpreadConstraints: [
  {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]}}}}`
	got := nodepackContext(t.Context(), spread, "pack", "-f", "-", "-o", "json", "-l", "topology.kubernetes.io/zone!=us-east-1a")
	assert.Equal(t, exitOK, got.status)
	assert.NotRegexp(t, "us-east-1a|relaxed", got.stdout, "a zone that is ruled out is no domain of a spread")
}
