package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/internal/report"
)

func planOf(t *testing.T, got outcome) *report.File {
	t.Helper()
	require.Contains(t, []int{exitOK, exitUnschedulable}, got.status, got.stderr)
	file, err := report.ReadFile(strings.NewReader(got.stdout))
	require.NoError(t, err)
	return file
}

func TestPack(t *testing.T) {
	web := deploymentYAML("web", 8, "1")
	got := onTwoTypes(t, web, "pack", "-o", "json")
	assert.Equal(t, exitOK, got.status)
	assert.Empty(t, got.stderr)
	plan := planOf(t, got)
	assert.Equal(t, 4.0, plan.Cost)
	assert.Contains(t, plan.Order, "shop/web-7")
	assert.Len(t, plan.Packings[0].Options, 2)

	assert.Equal(t, plan.Order, planOf(t, onTwoTypes(t, web, "pack", "-o", "yaml")).Order)
	assert.Equal(t, 5.0, planOf(t, onTwoTypes(t, web, "pack", "-o", "json", "--objective", "nodes")).Cost)
	assert.Equal(t, 4, planOf(t, onTwoTypes(t, web, "pack", "-o", "json", "--objective", "nodes", "--min-options", "2")).NodeCount())
	assert.Len(t, planOf(t, onTwoTypes(t, web, "pack", "-o", "json", "--max-options", "1")).Packings[0].Options, 1)
	assert.Contains(t, onTwoTypes(t, web, "pack").stdout, "small")
	assert.Contains(t, onTwoTypes(t, web, "pack", "-o", "html").stdout, "<html")

	autoscaler := "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}," +
		" spec: {scaleTargetRef: {kind: Deployment, name: web}, maxReplicas: 12}}"
	assert.Equal(t, 6.0, planOf(t, onTwoTypes(t, web+autoscaler, "pack", "-o", "json", "--hpa-max", "-n", "shop")).Cost)
}

func TestPackLeavesPodsOut(t *testing.T) {
	got := onTwoTypes(t, deploymentYAML("web", 1, "1")+deploymentYAML("huge", 1, "9"), "pack", "-o", "json")
	assert.Equal(t, exitUnschedulable, got.status)
	assert.Equal(t, []string{"shop/web-0"}, planOf(t, got).Order)
	assert.Contains(t, got.stderr, "Warning: Could not place 1 pod(s): ")
}

func TestPackOnTheBuiltinCatalog(t *testing.T) {
	plan := planOf(t, nodepackContext(t.Context(), deploymentYAML("web", 1, "100m"), "pack", "-f", "-", "-o", "json"))
	assert.NotEmpty(t, plan.Prices)
	require.Len(t, plan.Packings, 1)
	assert.NotRegexp(t, `^t|^.\dg`, plan.Packings[0].InstanceType, "neither burstable nor arm64")
}

func TestClaimsThatDoNotExistYetDoNotHoldPodsBack(t *testing.T) {
	got := onTwoTypes(t, `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], storageClassName: fast}}]
  template:
    spec:
      containers: [{name: db, resources: {requests: {cpu: 2}}}]
      volumes:
      - {name: shared, persistentVolumeClaim: {claimName: elsewhere}}
      - {name: scratch, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce]}}}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: disk.example.com}
`, "pack", "-o", "json")
	assert.Equal(t, exitOK, got.status, got.stderr)
	assert.Equal(t, 3.0, planOf(t, got).Cost)
}

func TestPackLog(t *testing.T) {
	input := deploymentYAML("web", 1, "1") + "---\n{apiVersion: example.com/v1, kind: Database, metadata: {name: db}}"
	timed, warnings := 0, 0
	for _, record := range logRecords(t, onTwoTypes(t, input, "pack", "--log-format", "json").stderr) {
		if record.Duration > 0 {
			timed++
		}
		if record.Level == "WARN" {
			warnings++
		}
	}
	assert.Equal(t, 2, timed)
	assert.Equal(t, 1, warnings)
	assert.Empty(t, onTwoTypes(t, input, "pack", "--log-level", "error").stderr)
	assert.Contains(t, onTwoTypes(t, input, "pack", "--log-format", "text").stderr, `level=INFO msg="Finished packing"`)
}

func TestFromScratchCommand(t *testing.T) {
	var objects strings.Builder
	for i, instanceType := range []string{"large", "large", "retired"} {
		fmt.Fprintf(&objects, `---
{kind: Node, metadata: {name: n%d, labels: {node.kubernetes.io/instance-type: %s, topology.kubernetes.io/zone: a}},
 status: {capacity: {cpu: 8, memory: 32Gi, pods: 110}}}
---
{kind: Pod, metadata: {name: p%[1]d}, spec: {nodeName: n%[1]d, containers: [{resources: {requests: {cpu: 1}}}]}}
`, i, instanceType)
	}
	dump := objects.String()
	asItIs := planOf(t, onTwoTypes(t, dump, "pack", "-o", "json"))
	assert.Zero(t, asItIs.Cost)
	assert.Nil(t, asItIs.Today)

	got := onTwoTypes(t, dump, "pack", "-o", "json", "--from-scratch")
	anew := planOf(t, got)
	assert.Equal(t, 2.0, anew.Cost)
	assert.Equal(t, &report.Today{Cost: 10, Nodes: 3, Unpriced: []string{"n2"}}, anew.Today)
	assert.Equal(t, exitOK, onTwoTypes(t, dump, "verify", tempFile(t, got.stdout), "--from-scratch").status)
}

func TestEndingBeforeAnyPlan(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	got := nodepackContext(ctx, deploymentYAML("web", 100, "1"), "pack", "-f", "-")
	assert.Equal(t, exitInterrupted, got.status)
	assert.Empty(t, got.stdout)

	got = onTwoTypes(t, deploymentYAML("web", 100, "1"), "pack", "--timeout", "1ns")
	assert.Equal(t, outcome{exitBadInput, "", "nodepack: no result within --timeout 1ns\n"}, got)
}

func TestHostileNamesStayText(t *testing.T) {
	const name = "<script>alert(\"x\")</script>\x1b[2J\u009b2J\u202e\a\r"
	input := deploymentYAML(name, 1, "1") + deploymentYAML(name+"big", 1, "99") + deploymentYAML(name+"idle", 1, "0")
	plan := tempFile(t, onTwoTypes(t, input, "pack", "-o", "json").stdout)
	runs := []outcome{
		onTwoTypes(t, input, "pack", "--log-level", "debug"),
		onTwoTypes(t, input, "pack", "--log-format", "text", "--log-level", "debug"),
		onTwoTypes(t, input, "pack", "--log-format", "json", "--log-level", "debug"),
		onTwoTypes(t, input, "explain", name+"big"),
		onTwoTypes(t, input, "explain", name+"big", "-o", "json"),
		onTwoTypes(t, input, "explain", "absent"),
		onTwoTypes(t, deploymentYAML(name, -1, "1"), "pack"),
		onTwoTypes(t, deploymentYAML("other", 1, "1"), "verify", plan),
		nodepackContext(t.Context(), onTwoTypes(t, deploymentYAML("other", 0, "1"), "pack", "-o", "json").stdout, "diff", "-", plan),
	}
	for i, got := range runs {
		text := got.stdout + got.stderr
		assert.Contains(t, text, "alert", "run %d", i)
		assert.False(t, strings.ContainsAny(text, "\x1b\u009b\u202e\a\r"), "run %d: %q", i, text)
	}
	logRecords(t, runs[2].stderr)
	assert.NotContains(t, onTwoTypes(t, input, "pack", "-o", "html").stdout, "<script>alert")
}

func TestAnUnsteeredPlanSaysIfLimitsKeepItTight(t *testing.T) {
	pods := deploymentYAML("small", 35, "1") + "---\n" + deploymentYAML("large", 9, "5")
	catalog := tempFile(t, "instanceTypes: [{name: only, capacity: {cpu: 8, memory: 64Gi}, offerings: [{price: 1}]}]")
	const limit = "---\n{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: capped}, spec: {limits: {cpu: 80}}}\n"
	pack := func(manifests string, args ...string) string {
		return nodepackContext(t.Context(), manifests, append([]string{"pack", "-f", "-", "--catalog", catalog}, args...)...).stdout
	}
	assert.NotContains(t, pack(pods, "--unsteered"), "likely to leave")
	assert.Regexp(t, `^kube-scheduler is likely to leave \d+\.\d% of these pods pending`, pack(pods+limit, "--unsteered"))
	assert.Contains(t, pack(pods+limit, "--unsteered", "-o", "json"), `"stranded": 0.`)
	assert.NotContains(t, pack(pods+limit), "costs no more")
}
