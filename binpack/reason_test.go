package binpack_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
)

func TestEachCauseHasItsSentence(t *testing.T) {
	one := func(cpu string, edits ...podEdit) binpack.Request {
		return binpack.Request{Pods: podsOf("web", 1, cpu, edits...)}
	}
	for name, c := range map[string]struct {
		req    binpack.Request
		pool   constraints.Pool
		cause  binpack.Cause
		reason string
	}{
		"negative request": {req: one("-1"), cause: binpack.CauseInvalidSpec, reason: `spec.containers[0].resources.requests["cpu"]: -1 is negative`},
		"device claim": {
			req:   one("1", func(p *corev1.Pod) { p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} }),
			cause: binpack.CauseUnsupported, reason: "it has device claims (spec.resourceClaims), which are not modelled without a device matcher",
		},
		"gate": {
			req:   one("1", func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} }),
			cause: binpack.CauseGated, reason: `it waits for scheduling gate "quota"`,
		},
		"empty pool": {
			req: one("1"), pool: constraints.Pool{Requirements: oneOf(corev1.LabelTopologyZone, "z")},
			cause: binpack.CauseNoOffering, reason: `no pool has an available offering; in pool "p" none passes topology.kubernetes.io/zone In [z]`,
		},
		"unknown zone": {
			req: one("1", selecting(corev1.LabelTopologyZone, "z")), cause: binpack.CauseNodeSelector,
			reason: "no pool or node matches its node selector topology.kubernetes.io/zone=z (topology.kubernetes.io/zone is on offer as a, b, c)",
		},
		"unknown label": {
			req: one("1", requiring("disk", corev1.NodeSelectorOpExists)), cause: binpack.CauseNodeSelector,
			reason: "no pool or node matches its node affinity disk Exists (none has the label disk)",
		},
		"taint": {
			req: one("1"), pool: constraints.Pool{Taints: []corev1.Taint{{Key: "team", Value: "ml", Effect: corev1.TaintEffectNoSchedule}}},
			cause: binpack.CauseTaints, reason: "it does not tolerate the taint team=ml:NoSchedule",
		},
		"missing claim": {
			req: one("1", func(p *corev1.Pod) {
				p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
			}),
			cause: binpack.CauseVolumes, reason: "claim default/data does not exist",
		},
		"too large": {req: one("9"), cause: binpack.CauseResources, reason: `it asks for cpu 9, and the nearest, large in pool "p", has room for cpu 8`},
		"a daemon's port": {
			req:   binpack.Request{Pods: podsOf("web", 1, "1", holdingPort(80)), DaemonSets: []*appsv1.DaemonSet{daemonOf("proxy", "10m", holdingPort(80))}},
			cause: binpack.CauseHostPorts, reason: "on every node that it could use, a running or DaemonSet pod clashes with its host port 80/TCP",
		},
		"four apart in three zones": {
			req: binpack.Request{Pods: podsOf("web", 4, "1", apartBy(corev1.LabelTopologyZone))}, cause: binpack.CauseTopology,
			reason: "with the other pods in place, no node that it could use meets its anti-affinity to pods with {app=web} over topology.kubernetes.io/zone",
		},
		"too few types": {
			req:   one("5"),
			pool:  constraints.Pool{Requirements: []constraints.Requirement{{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpExists, MinValues: 2}}},
			cause: binpack.CauseMinValues, reason: `the instance types that hold it do not span 2 values of node.kubernetes.io/instance-type, as pool "p" needs`,
		},
		"limit": {
			req: binpack.Request{Pods: podsOf("web", 2, "3")}, pool: constraints.Pool{Limits: amounts("cpu", "5")},
			cause: binpack.CauseLimits, reason: `pool "p" allows cpu 5 and has cpu 1 left, but the cheapest node for it, medium in pool "p", takes cpu 4`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.pool.Name = "p"
			plan := validPlan(t, threeSizes(), c.req, binpack.WithPools(c.pool))
			require.Len(t, plan.Unschedulable, 1)
			left := plan.Unschedulable[0]
			assert.Equal(t, c.cause, left.Cause)
			assert.Equal(t, c.reason, left.Reason)
			assert.Equal(t, c.cause == binpack.CauseResources, len(left.Shortfalls) > 0)
		})
	}
}

func TestShortfallsAreNetOfDaemonSets(t *testing.T) {
	plan := validPlan(t, threeSizes(), binpack.Request{
		Pods:       slices.Concat(podsOf("big", 1, "8", asking("memory", "20Gi")), podsOf("gpu", 1, "1", asking("nvidia.com/gpu", "1"))),
		DaemonSets: []*appsv1.DaemonSet{daemonOf("logs", "250m", asking("memory", "1Gi"))},
	})
	require.Len(t, plan.Unschedulable, 2)
	assert.JSONEq(t, `[{"resource": "cpu", "requested": "8", "offered": "7750m"}, {"resource": "memory", "requested": "20Gi", "offered": "15Gi"}]`,
		jsonOf(t, plan.Unschedulable[0].Shortfalls))
	assert.JSONEq(t, `[{"resource": "nvidia.com/gpu", "requested": "1", "offered": "0"}]`, jsonOf(t, plan.Unschedulable[1].Shortfalls))
}

func TestAReasonHasOneUnitForAResource(t *testing.T) {
	catalog := catalogOf(typeOf("small", 2, 0.1))
	catalog.InstanceTypes[0].Overhead = amounts("cpu", "600m", "memory", "1500Mi")
	plan := validPlan(t, catalog, binpack.Request{Pods: podsOf("huge", 1, "4k", asking("memory", "1Ti"))})
	assert.Regexp(t, `asks for cpu 4000.* memory 1024Gi, .* room for cpu 1.4.* memory 2.535Gi$`, plan.Unschedulable[0].Reason)
}
