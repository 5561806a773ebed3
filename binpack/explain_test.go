package binpack_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
)

func explained(t *testing.T, req binpack.Request, pod string, options ...binpack.Option) *binpack.Explanation {
	t.Helper()
	explanation, err := fastPacker(t, threeSizes(), options...).Explain(t.Context(), req, validPlan(t, threeSizes(), req, options...), pod)
	require.NoError(t, err)
	return explanation
}

func TestExplainShowsEachRuleNarrowingTheChoice(t *testing.T) {
	req := binpack.Request{
		Pods:  podsOf("web", 1, "3", selecting(corev1.LabelTopologyZone, "b")),
		Nodes: []*corev1.Node{nodeOf("n1", "8", corev1.LabelTopologyZone, "a"), nodeOf("n2", "2", corev1.LabelTopologyZone, "b")},
	}
	assert.Equal(t, &binpack.Explanation{Pod: "default/web-0", NewNode: new(specOf("default", "medium", "b")), Steps: []binpack.Narrowing{
		{Rule: "available in a pool", Offerings: 9, Nodes: 2},
		{Rule: "node selector topology.kubernetes.io/zone=b", Offerings: 3, Nodes: 1},
		{Rule: "room for cpu 3", Offerings: 2},
	}}, explained(t, req, "default/web-0"))
}

func TestExplainNamesTheRunningNodeAndWhatWasGivenUp(t *testing.T) {
	req := binpack.Request{
		Pods:  slices.Concat(podsOf("web", 2, "1", preferring(1, "disk", "ssd")), podsOf("old", 1, "1", runningOn("n1"))),
		Nodes: []*corev1.Node{nodeOf("n1", "8")},
	}
	placed := explained(t, req, "default/web-1")
	assert.Equal(t, "n1", placed.Node)
	assert.Equal(t, []binpack.Relaxation{{Pod: "default/web-1", Kind: binpack.RelaxedPreference, Rule: "preferred node affinity disk In [ssd]"}}, placed.Relaxed)
	assert.Equal(t, "n1", explained(t, req, "default/old-0").Node)
}

func TestExplainSuggestsTheSmallestChange(t *testing.T) {
	for want, c := range map[string]struct {
		pods []*corev1.Pod
		pool constraints.Pool
	}{
		"Did you mean the label topology.kubernetes.io/zone in place of topology.kubernetes.io/zoen?": {pods: podsOf("web", 1, "1", selecting("topology.kubernetes.io/zoen", "a"))},
		"Did you mean the label topology.kubernetes.io/zone in place of zone?":                        {pods: podsOf("web", 1, "1", selecting("zone", "a"))},
		"Did you mean karpenter.sh/capacity-type=on-demand in place of ondemand?":                     {pods: podsOf("web", 1, "1", selecting(constraints.LabelCapacityType, "ondemand"))},
		`Lower its requests to cpu 8, which fits large in pool "p", or allow a larger instance type.`: {pods: podsOf("web", 1, "8500m")},

		`Raise the limit of pool "p" by cpu 1.`: {podsOf("web", 1, "3"), constraints.Pool{Limits: amounts("cpu", "3")}},
		"Add a toleration for gpu:NoSchedule.":  {podsOf("web", 1, "1"), constraints.Pool{Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}}},
	} {
		c.pool.Name = "p"
		explanation := explained(t, binpack.Request{Pods: c.pods}, "default/web-0", binpack.WithPools(c.pool))
		require.NotNil(t, explanation.Unschedulable)
		require.NotEmpty(t, explanation.Suggestions, want)
		assert.Equal(t, want, explanation.Suggestions[0])
		assert.Zero(t, explanation.Steps[len(explanation.Steps)-1].Offerings, want)
	}
}

func TestExplainRefusesWhatIsNotInThePlan(t *testing.T) {
	packer, req := fastPacker(t, threeSizes()), binpack.Request{Pods: podsOf("web", 1, "1")}
	_, err := packer.Explain(t.Context(), req, validPlan(t, threeSizes(), req), "default/other")
	assert.EqualError(t, err, `pod "default/other": is neither in the plan nor bound to a node`)
	_, err = packer.Explain(t.Context(), req, nil, "default/web-0")
	assert.EqualError(t, err, "plan: is nil")
}
