package instancetype_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/instancetype"
)

func TestMergeKeepsWhatHoldsForBoth(t *testing.T) {
	most := everyField().InstanceTypes[1]
	other := instancetype.InstanceType{
		Name: "most", Labels: map[string]string{"kubernetes.io/arch": "arm64", "team": "shop"},
		Capacity: resources("cpu", "8", "memory", "31Gi"), Overhead: resources("cpu", "200m"),
		VolumeLimits: map[string]int32{"disk.example.com": 20, "other.example.com": 4},
		Offerings: []instancetype.Offering{
			{Zone: "a", CapacityType: instancetype.Spot, Price: 0.3},
			{Zone: "a", CapacityType: instancetype.Reserved, Count: new(int32(2))},
			{Zone: "b", Price: 1},
		},
	}
	for _, merged := range []instancetype.InstanceType{instancetype.Merge(most, other), instancetype.Merge(other, most)} {
		got, err := json.Marshal(merged)
		require.NoError(t, err)
		assert.JSONEq(t, `{"name": "most", "labels": {"kubernetes.io/arch": "arm64"},
			"capacity": {"cpu": "8", "memory": "32Gi", "nvidia.com/gpu": "1", "pods": "110"},
			"overhead": {"cpu": "200m", "memory": "1500Mi", "nvidia.com/gpu": "1", "pods": "52"},
			"volumeLimits": {"disk.example.com": 16, "other.example.com": 4},
			"offerings": [{"zone": "a", "capacityType": "spot", "price": 0.3, "unavailable": true},
				{"zone": "a", "capacityType": "reserved", "price": 0.01, "count": 2}, {"zone": "b", "price": 1}]}`, string(got))
	}
	assert.Equal(t, everyField().InstanceTypes[1], most)
}
