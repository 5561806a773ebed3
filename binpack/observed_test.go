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

func TestNewNodesAreAsSmallAsRunningOnesOfTheirType(t *testing.T) {
	pools := binpack.WithPools(constraints.Pool{Name: "p"})
	// The catalog gives a medium node 4 CPUs, and the pending pod needs 3.5.
	running := func(pool string, edit func(*corev1.Node)) *corev1.Node {
		node := nodeOf("n", "3", corev1.LabelInstanceTypeStable, "medium", constraints.LabelPool, pool)
		edit(node)
		return node
	}
	asItIs := func(*corev1.Node) {}
	for name, c := range map[string]struct {
		node    *corev1.Node
		options []binpack.Option
		want    string
	}{
		"in the pool":       {running("p", asItIs), []binpack.Option{pools}, "large"},
		"with no pools":     {running("absent", asItIs), nil, "large"},
		"in another pool":   {running("absent", asItIs), []binpack.Option{pools}, "medium"},
		"reporting nothing": {running("p", func(n *corev1.Node) { n.Status = corev1.NodeStatus{} }), []binpack.Option{pools}, "medium"},
	} {
		t.Run(name, func(t *testing.T) {
			req := binpack.Request{Pods: podsOf("big", 1, "3500m"), Nodes: []*corev1.Node{c.node}}
			plan := validPlan(t, threeSizes(), req, c.options...)
			require.Len(t, plan.Packings, 1)
			assert.Equal(t, c.want, plan.Packings[0].InstanceType)
			assert.Equal(t, c.want == "medium", slices.Contains(optionsOf(plan.Packings[0]), "medium"))

			trusting := validPlan(t, threeSizes(), binpack.Request{Pods: req.Pods}, c.options...)
			assert.Equal(t, c.want == "medium", binpack.Verify(threeSizes(), req, trusting, c.options...) == nil)
		})
	}
	t.Run("on its way", func(t *testing.T) {
		req := binpack.Request{
			Pods: podsOf("big", 1, "3500m"), Nodes: []*corev1.Node{running("p", asItIs)},
			Launching: []binpack.Launch{{Name: "next", NodeSpec: specOf("p", "medium", "a")}},
		}
		assert.Empty(t, validPlan(t, threeSizes(), req, pools).Existing)
	})
}

func TestAReplacementIsAsSmallAsTheNodeOfItsTypeThatGoes(t *testing.T) {
	nodes := []*corev1.Node{
		nodeOf("doomed", "3", corev1.LabelInstanceTypeStable, "medium", constraints.LabelPool, "default", corev1.LabelTopologyZone, "a"),
	}
	// The pods overdraw their node, so that only the catalog's figure would hold them all.
	req := binpack.Request{Nodes: nodes, Pods: replicasOf("web", 1, "3500m", runningOn("doomed"))}
	result, err := fastPacker(t, threeSizes()).Consolidate(t.Context(), req, binpack.Disruption{MustGo: []string{"doomed"}})
	require.NoError(t, err)
	require.NotEmpty(t, result.Steps)
	assert.Equal(t, "large", result.Steps[0].Launch[0].InstanceType)
}

func TestDaemonSetsThatWaitForAnInitializedNodeAreCharged(t *testing.T) {
	for _, key := range []string{"karpenter.sh/initialized", "karpenter.sh/registered"} {
		req := binpack.Request{Pods: podsOf("web", 1, "1500m"), DaemonSets: []*appsv1.DaemonSet{daemonOf("late", "1", selecting(key, "true"))}}
		plan := validPlan(t, threeSizes(), req)
		assert.Equal(t, "medium", plan.Packings[0].InstanceType, key)
		assert.Equal(t, []string{"default/late"}, plan.Packings[0].DaemonSets)

		uncharged := validPlan(t, threeSizes(), binpack.Request{Pods: req.Pods})
		assert.Error(t, binpack.Verify(threeSizes(), req, uncharged))

		group := constraints.Pool{Name: "group", Members: oneOf("group", "one")}
		assert.Empty(t, validPlan(t, threeSizes(), req, binpack.WithPools(group)).Packings[0].DaemonSets, "Karpenter does not run this pool")

		req.Launching = []binpack.Launch{{Name: "next", NodeSpec: specOf("default", "small", "a")}}
		assert.Empty(t, validPlan(t, threeSizes(), req).Existing, "a node on its way will get the label too")
	}
}
