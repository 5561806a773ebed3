package binpack_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
)

func preferring(weight int32, key, value string) podEdit {
	return func(p *corev1.Pod) {
		if p.Spec.Affinity == nil {
			p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}}
		}
		terms := &p.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, corev1.PreferredSchedulingTerm{Weight: weight, Preference: corev1.NodeSelectorTerm{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
		}})
	}
}

func preferablyApart(p *corev1.Pod) {
	p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
		{Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: ownApp(p)}},
	}}}
}

func TestPreferencePolicies(t *testing.T) {
	for name, c := range map[string]struct {
		pods                     []*corev1.Pod
		strict, balanced, ignore float64
	}{
		"3 replicas apart by host":   {podsOf("web", 3, "10m", preferablyApart), 0.3, 0.3, 0.1},
		"100 replicas apart by host": {podsOf("web", 100, "10m", preferablyApart), 10, 0.3, 0.1},
		"soft spread over hosts":     {podsOf("web", 12, "10m", spreadOver(corev1.LabelHostname, corev1.ScheduleAnyway)), 1.2, 0.3, 0.1},
		"soft spread over zones":     {podsOf("web", 12, "10m", spreadOver(corev1.LabelTopologyZone, corev1.ScheduleAnyway)), 0.3, 0.3, 0.1},
		"a dearer type":              {podsOf("web", 2, "10m", preferring(1, corev1.LabelInstanceTypeStable, "large")), 0.36, 0.36, 0.1},
	} {
		t.Run(name, func(t *testing.T) {
			for policy, cost := range map[binpack.Preferences]float64{
				binpack.PreferencesStrict: c.strict, binpack.PreferencesBalanced: c.balanced, binpack.PreferencesIgnore: c.ignore,
			} {
				plan := validPlan(t, threeSizes(), binpack.Request{Pods: c.pods}, binpack.WithPreferences(policy))
				assert.Equal(t, cost, plan.Cost, policy)
				assert.Empty(t, plan.Relaxed, policy)
			}
		})
	}
}

func TestTheLighterOfTwoClashingPreferencesIsDropped(t *testing.T) {
	pods := podsOf("web", 1, "1", preferring(10, corev1.LabelTopologyZone, "b"), preferring(90, corev1.LabelTopologyZone, "c"),
		preferring(5, corev1.LabelInstanceTypeStable, "medium"))
	plan := validPlan(t, threeSizes(), binpack.Request{Pods: pods})
	assert.Equal(t, specOf("default", "medium", "c"), plan.Packings[0].NodeSpec)
	assert.Equal(t, []binpack.Relaxation{
		{Pod: "default/web-0", Kind: binpack.RelaxedPreference, Rule: "preferred node affinity topology.kubernetes.io/zone In [b]"},
	}, plan.Relaxed)
}

func TestOnlyPodsThatWouldStayPendingDropAPreference(t *testing.T) {
	quota := constraints.Limit{Name: "zone c", Selector: oneOf(corev1.LabelTopologyZone, "c"), Resources: amounts("cpu", "8")}
	plan := validPlan(t, threeSizes(), binpack.Request{Pods: podsOf("web", 10, "1", preferring(1, corev1.LabelTopologyZone, "c"))}, binpack.WithLimits(quota))
	assert.Empty(t, plan.Unschedulable)
	require.Len(t, plan.Packings, 2)
	assert.Equal(t, specOf("default", "large", "c"), plan.Packings[0].NodeSpec)
	var relaxed []string
	for _, r := range plan.Relaxed {
		relaxed = append(relaxed, r.Pod)
	}
	assert.ElementsMatch(t, plan.Packings[1].Nodes[0].Pods, relaxed)
}

func TestPreferNoScheduleIsALastResort(t *testing.T) {
	shy := constraints.Pool{Name: "shy", Taints: []corev1.Taint{{Key: "spare", Effect: corev1.TaintEffectPreferNoSchedule}}}
	plain := constraints.Pool{Name: "plain", Requirements: oneOf(corev1.LabelInstanceTypeStable, "medium")}
	req := binpack.Request{Pods: podsOf("web", 1, "1")}
	assert.Equal(t, map[string]int{"plain": 1}, nodesBy(validPlan(t, threeSizes(), req, binpack.WithPools(shy, plain)), byPool))

	plan := validPlan(t, threeSizes(), req, binpack.WithPools(shy))
	assert.Equal(t, []binpack.Relaxation{{Pod: "default/web-0", Kind: binpack.RelaxedPreference, Rule: "avoiding taint spare:PreferNoSchedule"}}, plan.Relaxed)
}

func TestSixReplicasSpreadByHostname(t *testing.T) {
	req := binpack.Request{
		Pods:  podsOf("web", 6, "100m", spreadOver(corev1.LabelHostname, corev1.DoNotSchedule)),
		Nodes: []*corev1.Node{nodeOf("n1", "8"), nodeOf("n2", "8"), nodeOf("n3", "8")},
	}
	t.Run("get a node each where nodes can be bought", func(t *testing.T) {
		plan := validPlan(t, threeSizes(), req)
		assert.Equal(t, map[string]int{"n1": 1, "n2": 1, "n3": 1}, podsOnExisting(plan))
		assert.Equal(t, map[string]int{"small": 3}, nodesBy(plan, byType))
		assert.Empty(t, plan.Relaxed)
	})
	t.Run("fit on three fixed nodes", func(t *testing.T) {
		plan := validPlan(t, threeSizes(), req, binpack.WithPools(constraints.Pool{Name: "full", Limits: amounts("nodes", "0")}))
		assert.Equal(t, map[string]int{"n1": 2, "n2": 2, "n3": 2}, podsOnExisting(plan))
		require.NotEmpty(t, plan.Relaxed)
		for _, r := range plan.Relaxed {
			assert.Equal(t, binpack.RelaxedSpread, r.Kind)
		}
	})
}
