package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/recommend"
	"github.com/nodepack/nodepack/internal/report"
)

type recommendation struct {
	Cost   float64
	Groups []recommend.Group
	Levers []report.Lever
}

func recommended(t *testing.T, manifests string, args ...string) (answer recommendation) {
	t.Helper()
	out := nodepackContext(t.Context(), manifests, append([]string{"recommend", "-f", "-", "-o", "json", "-l", fewFamilies}, args...)...)
	require.Zero(t, out.status, out.stderr)
	require.NoError(t, json.Unmarshal([]byte(out.stdout), &answer))
	return answer
}

const fewFamilies = "karpenter.k8s.aws/instance-family in (c6a, m6a, r6a, m6g, g5)"

func deploymentWith(name string, replicas int, requests, spec string) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}},
 template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, resources: {limits: {%[3]s}}}], %[4]s}}}}
`, name, replicas, requests, spec)
}

var (
	webPods = deploymentWith("web", 30, "cpu: 1, memory: 3Gi", "")
	ownPods = deploymentWith("train", 2, "cpu: 2, memory: 8Gi, nvidia.com/gpu: 1", "") +
		deploymentWith("bank", 3, "cpu: 1, memory: 1Gi", "nodeSelector: {team: bank}, tolerations: [{key: team, value: bank, effect: NoSchedule}]") +
		deploymentWith("legacy", 2, "cpu: 1, memory: 2Gi", "nodeSelector: {kubernetes.io/os: windows}")
)

func TestPodsThatNeedAGroupGetOne(t *testing.T) {
	t.Parallel()
	groups := lo.KeyBy(recommended(t, webPods+ownPods, "--groups", "1").Groups, func(g recommend.Group) string { return g.Pool + " " + g.InstanceType[:1] })
	require.Len(t, groups, 4)
	assert.Equal(t, 2, groups["default-gpu g"].DesiredSize, "no other pods are bought GPUs")
	bank, _ := lo.Find(lo.Values(groups), func(g recommend.Group) bool { return g.Pool == "bank" })
	assert.Equal(t, map[string]string{"team": "bank"}, bank.Labels)
	assert.Equal(t, []corev1.Taint{{Key: "team", Value: "bank", Effect: corev1.TaintEffectNoSchedule}}, bank.Taints)
	for _, format := range []string{"table", "html", "eksctl"} {
		out := nodepackContext(t.Context(), webPods+ownPods, "recommend", "-f", "-", "--groups", "1", "-l", fewFamilies, "-o", format)
		assert.Contains(t, out.stdout+out.stderr, "--groups 1 is too few: these pods need 4", format)
	}
}

func TestOtherPodsAreKeptOffAccelerators(t *testing.T) {
	t.Parallel()
	train := deploymentWith("train", 2, "cpu: 2, memory: 8Gi, nvidia.com/gpu: 1", "")
	taintsOf := func(answer recommendation) []corev1.Taint {
		return lo.FlatMap(answer.Groups, func(g recommend.Group, _ int) []corev1.Taint { return g.Taints })
	}
	alone, both := recommended(t, train, "--groups", "1"), recommended(t, webPods+train, "--groups", "2")
	assert.InDelta(t, recommended(t, webPods, "--groups", "1").Cost+alone.Cost, both.Cost, 1e-6)
	assert.Equal(t, []corev1.Taint{{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}}, taintsOf(both))
	assert.Empty(t, taintsOf(alone), "there is nobody to keep off")

	guest := deploymentWith("guest", 1, "cpu: 1", "nodeSelector: {karpenter.k8s.aws/instance-family: g5}")
	assert.Empty(t, taintsOf(recommended(t, train+guest)), "a taint would leave the guest no place")
}

func TestGroupsAreReadBackToTheSameCost(t *testing.T) {
	t.Parallel()
	shop := string(lo.Must(os.ReadFile("../../examples/shop/storefront.yaml"))) + "\n"
	for name, manifests := range map[string]string{"plain": webPods, "own groups": webPods + ownPods, "shop": shop} {
		want := recommended(t, manifests).Cost
		for _, format := range []string{"eksctl", "nodepool"} {
			written := nodepackContext(t.Context(), manifests, "recommend", "-f", "-", "-l", fewFamilies, "-o", format)
			back := nodepackContext(t.Context(), manifests+written.stdout, "pack", "-f", "-", "--unsteered", "-o", "json")
			require.Zero(t, back.status, "%s as %s: %s", name, format, back.stderr)
			var plan recommendation
			require.NoError(t, json.Unmarshal([]byte(back.stdout), &plan))
			assert.InDelta(t, want, plan.Cost, 1e-6, "%s as %s", name, format)
		}
	}
}

func TestSizesComeFromTheAutoscalers(t *testing.T) {
	t.Parallel()
	const hpa = `---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
 spec: {scaleTargetRef: {kind: Deployment, name: web}, minReplicas: 2, maxReplicas: 120}}`
	group := recommended(t, webPods+hpa, "--groups", "1").Groups[0]
	assert.Equal(t, 1, group.MinSize)
	assert.GreaterOrEqual(t, group.MaxSize, 3*group.DesiredSize)
}

func TestAGroupWithDisksIsSplitByZone(t *testing.T) {
	t.Parallel()
	const db = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 3, volumeClaimTemplates: [{metadata: {name: data}}],
 template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}}}}`
	assert.Equal(t, [][]string{{"us-east-1a"}, {"us-east-1b"}, {"us-east-1c"}},
		lo.Map(recommended(t, "---\n"+db, "--groups", "1").Groups, func(g recommend.Group, _ int) []string { return g.Zones }))
}

func TestEachLeverSavesWhatItsFlagDoes(t *testing.T) {
	t.Parallel()
	const vpa = `---
{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: web}, spec: {targetRef: {kind: Deployment, name: web}, updatePolicy: {updateMode: "Off"}},
 status: {recommendation: {containerRecommendations: [{containerName: main, target: {cpu: 250m, memory: 1Gi}}]}}}`
	answer := recommended(t, webPods+vpa)
	require.Len(t, answer.Levers, 2, "the built-in catalog has no spot prices")
	for _, lever := range answer.Levers {
		args := strings.Fields(lever.Flag)
		if args[0] == "-l" {
			args[1] += "," + fewFamilies
		}
		assert.Less(t, *lever.Cost, answer.Cost, lever.Name)
		assert.InDelta(t, *lever.Cost, recommended(t, webPods+vpa, args...).Cost, 1e-9, lever.Name)
	}
}

func TestRecommendedGroupsKeepTheGuarantees(t *testing.T) {
	t.Parallel()
	plan := nodepackContext(t.Context(), webPods, "recommend", "-f", "-", "-l", fewFamilies, "--survive", "zone", "--groups", "2", "-o", "json")
	require.Zero(t, plan.status, plan.stderr)
	file := filepath.Join(t.TempDir(), "plan.json")
	require.NoError(t, os.WriteFile(file, []byte(plan.stdout), 0o600))
	assert.Contains(t, nodepackContext(t.Context(), webPods, "verify", file, "-f", "-", "--survive", "zone").stdout, "It keeps --survive zone")
}
