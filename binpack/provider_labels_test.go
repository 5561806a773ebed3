package binpack_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// threeFamilies has a cheap type with no family, and the dearer families g4dn and g6e.
func threeFamilies() *instancetype.Catalog {
	catalog := threeSizes()
	catalog.InstanceTypes[1].Labels = map[string]string{"karpenter.k8s.aws/instance-family": "g4dn"}
	catalog.InstanceTypes[2].Labels = map[string]string{"karpenter.k8s.aws/instance-family": "g6e"}
	return catalog
}

func TestAProvidersLabelSelectsTheTypesThatItIsTrueOf(t *testing.T) {
	for _, key := range []string{"karpenter.k8s.aws/instance-family", "eks.amazonaws.com/instance-family"} {
		for name, tc := range map[string]struct {
			pool constraints.Pool
			pods []*corev1.Pod
		}{
			"requirement": {constraints.Pool{Name: "p", Requirements: oneOf(key, "g6e")}, podsOf("web", 1, "1")},
			"pool label":  {constraints.Pool{Name: "p", Labels: map[string]string{key: "g6e"}}, podsOf("web", 1, "1")},
			"selector":    {constraints.Pool{Name: "p"}, podsOf("web", 1, "1", selecting(key, "g6e"))},
		} {
			plan := validPlan(t, threeFamilies(), binpack.Request{Pods: tc.pods}, binpack.WithPools(tc.pool))
			require.Len(t, plan.Packings, 1, key, name)
			assert.Equal(t, []string{"large"}, optionsOf(plan.Packings[0]), key, name)
		}
	}
}

func TestAProvidersLabelIsNeverInvented(t *testing.T) {
	pack := func(key string) *binpack.Plan {
		pool := constraints.Pool{Name: "p", Requirements: oneOf(key, "x")}
		return validPlan(t, threeSizes(), binpack.Request{Pods: podsOf("web", 1, "1")}, binpack.WithPools(pool))
	}
	for _, key := range []string{
		"karpenter.azure.com/sku-family", "kubernetes.azure.com/os-sku", "cloud.google.com/machine-family", "topology.gke.io/zone",
		"eks.amazonaws.com/instance-gpu-name", "topology.k8s.aws/zone-id", "karpenter.k8s.gcp/instance-family",
		corev1.LabelArchStable, corev1.LabelTopologyRegion, corev1.LabelWindowsBuild,
	} {
		plan := pack(key)
		require.Len(t, plan.Unschedulable, 1, key)
		assert.Contains(t, plan.Unschedulable[0].Reason, "a label that no type in the catalog has", key)
	}
	for _, key := range []string{"team", "node-restriction.kubernetes.io/team", "kubernetes.azure.com/mode", "notazure.com/tier"} {
		plan := pack(key)
		require.Len(t, plan.Packings, 1, key)
		assert.Equal(t, map[string]string{key: "x"}, plan.Packings[0].Labels)
	}
}

func TestNewRefusesTypos(t *testing.T) {
	catalog := threeSizes()
	catalog.InstanceTypes[2].Capacity = amounts("cpu", "8", "memory", "16Gi", "nvidia.com/gpu", "1", "slots", "4")
	limiting := func(name string) binpack.Option {
		return binpack.WithPools(constraints.Pool{Name: "p", Limits: amounts(name, "1")})
	}
	for want, option := range map[string]binpack.Option{
		`"node" limits nothing; did you mean "nodes"?`:                     limiting("node"),
		`"CPU" limits nothing; did you mean "cpu"?`:                        limiting("CPU"),
		`"requests.memory" limits nothing; did you mean "memory"?`:         limiting("requests.memory"),
		`"nvidia.com/gpus" limits nothing; did you mean "nvidia.com/gpu"?`: limiting("nvidia.com/gpus"),
		`resources: "gpu" limits nothing`:                                  binpack.WithLimits(constraints.Limit{Name: "quota", Resources: amounts("gpu", "1")}),
		`pool "Bad Name": name: becomes`:                                   binpack.WithPools(constraints.Pool{Name: "Bad Name"}),
		`labels: the value "a b" of team`:                                  binpack.WithPools(constraints.Pool{Name: "p", Labels: map[string]string{"team": "a b"}}),
		`requirements[0]: "team " is not`:                                  binpack.WithPools(constraints.Pool{Name: "p", Requirements: oneOf("team ", "a")}),
		`taints[0]: "gpu=true" is not`: binpack.WithPools(constraints.Pool{
			Name: "p", Taints: []corev1.Taint{{Key: "gpu=true", Effect: corev1.TaintEffectNoSchedule}},
		}),
	} {
		_, err := binpack.New(catalog, option)
		assert.ErrorContains(t, err, want)
	}
	for _, name := range []string{"nodes", "slots", "amd.com/gpu", "hugepages-2Mi"} {
		_, err := binpack.New(catalog, limiting(name))
		assert.NoError(t, err, name)
	}
}
