package instancetype_test

import (
	"bytes"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

func byName(catalog *instancetype.Catalog) map[string]instancetype.InstanceType {
	types := map[string]instancetype.InstanceType{}
	for _, t := range catalog.InstanceTypes {
		types[t.Name] = t
	}
	return types
}

func TestBuiltin(t *testing.T) {
	catalog := instancetype.Builtin()
	require.NoError(t, catalog.Validate())
	assert.GreaterOrEqual(t, len(catalog.InstanceTypes), 1300)
	assert.Equal(t, "built-in prices (AWS us-east-1, on-demand, 2026-07-06)", catalog.Source)

	types := byName(catalog)
	for name, want := range map[string]int32{"m5.large": 24, "m5.24xlarge": 12, "m7i.large": 31, "m7a.48xlarge": 127, "g5.xlarge": 21} {
		assert.Equal(t, map[string]int32{"ebs.csi.aws.com": want}, types[name].VolumeLimits, name)
	}

	catalog.InstanceTypes[0].Offerings[0].Labels["changed"] = "yes"
	assert.NotEqual(t, catalog, instancetype.Builtin(), "each call gives a catalog of its own")
}

func TestBuiltinTypesHaveTheirDevicesAndLabels(t *testing.T) {
	types := byName(instancetype.Builtin())
	for _, want := range []struct {
		name     string
		resource corev1.ResourceName
		count    int64
	}{
		{"m6i.large", "vpc.amazonaws.com/pod-eni", 9},
		{"t3.large", "vpc.amazonaws.com/pod-eni", 0},
		{"p5.48xlarge", "vpc.amazonaws.com/efa", 32},
		{"g4ad.8xlarge", "amd.com/gpu", 2},
		{"trn1.32xlarge", "aws.amazon.com/neuroncore", 32},
	} {
		got := types[want.name].Capacity[want.resource]
		assert.Equal(t, want.count, got.Value(), want)
	}
	for name, want := range map[string][2]string{
		"g6e.12xlarge": {"gpu-memory", "45776"},
		"inf2.xlarge":  {"accelerator-name", "inferentia2"},
		"i4i.large":    {"local-nvme", "468"},
		"r5.large":     {"network-bandwidth", "750"},
		"r5.xlarge":    {"ebs-bandwidth", "4750"},
		"r4.16xlarge":  {"hypervisor", "xen"},
	} {
		assert.Equal(t, want[1], types[name].Labels["karpenter.k8s.aws/instance-"+want[0]], name)
	}
}

func TestCopiesKeepTheDefaultPool(t *testing.T) {
	adjusted, err := instancetype.Builtin().Select(labels.SelectorFromSet(labels.Set{"karpenter.k8s.aws/instance-cpu": "2"})).Adjust()
	require.NoError(t, err)
	var file bytes.Buffer
	require.NoError(t, adjusted.Write(&file))
	read, err := instancetype.Read(&file)
	require.NoError(t, err)
	assert.Equal(t, []constraints.Pool{constraints.DefaultAWSPool()}, read.Pools())
	assert.Equal(t, "USD", read.Currency)

	pool := read.Select(labels.SelectorFromSet(labels.Set{"karpenter.k8s.aws/instance-family": "t4g"})).Pools()[0]
	assert.Empty(t, pool.Defaults, "only arm64 is left")
	assert.Equal(t, constraints.DefaultAWSPool().Requirements[1:], pool.Requirements, "only burstable types are left")
}

// The reference comes from another source, the provider's page of instance types.
func TestBuiltinAgreesWithTheReferenceCatalog(t *testing.T) {
	reference, compared := byName(corpusCatalog(t, "aws.json")), 0
	for _, got := range instancetype.Builtin().InstanceTypes {
		want, ok := reference[got.Name]
		if !ok {
			continue
		}
		compared++
		maps.DeleteFunc(want.Labels, func(_, value string) bool { return value == "0" })
		assert.Subset(t, got.Labels, want.Labels, got.Name)
		assert.InDelta(t, want.Offerings[0].Price, got.Offerings[0].Price, 1e-9, got.Name)
		for name, amount := range want.Capacity {
			assert.True(t, amount.Equal(got.Capacity[name]), "%s: capacity of %s", got.Name, name)
		}
		assert.True(t, equality.Semantic.DeepEqual(want.Overhead, got.Overhead), "%s: overhead %v", got.Name, got.Overhead)
	}
	assert.Greater(t, compared, 1300)
}
