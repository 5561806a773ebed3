package instancetype_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"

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
	assert.GreaterOrEqual(t, len(catalog.InstanceTypes), 150)
	assert.Equal(t, "built-in prices (AWS us-east-1, on-demand, 2026-07-06)", catalog.Source)

	types := byName(catalog)
	for name, want := range map[string]int32{"m5.large": 24, "m5.24xlarge": 12, "m7i.large": 31, "m7a.48xlarge": 127, "g5.xlarge": 21} {
		assert.Equal(t, map[string]int32{"ebs.csi.aws.com": want}, types[name].VolumeLimits, name)
	}

	catalog.InstanceTypes[0].Offerings[0].Labels["changed"] = "yes"
	assert.NotEqual(t, catalog, instancetype.Builtin(), "each call gives a catalog of its own")
}

func TestBuiltinAgreesWithTheReferenceCatalog(t *testing.T) {
	reference := byName(corpusCatalog(t, "aws.json"))
	for _, got := range instancetype.Builtin().InstanceTypes {
		want, ok := reference[got.Name]
		require.True(t, ok, got.Name)
		want.Labels["topology.kubernetes.io/region"] = "us-east-1"
		for i := range want.Offerings {
			want.Offerings[i].Labels = map[string]string{"topology.ebs.csi.aws.com/zone": want.Offerings[i].Zone}
		}
		assert.Equal(t, want.Labels, got.Labels, got.Name)
		assert.Equal(t, want.Offerings, got.Offerings, got.Name)
		assert.True(t, equality.Semantic.DeepEqual(want.Capacity, got.Capacity), "%s: capacity %v", got.Name, got.Capacity)
		assert.True(t, equality.Semantic.DeepEqual(want.Overhead, got.Overhead), "%s: overhead %v", got.Name, got.Overhead)
	}
}
