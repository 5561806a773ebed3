package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

func TestPriceOfANode(t *testing.T) {
	const kind, zone, capacity = corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone, constraints.LabelCapacityType
	list := NewPrices(&instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{
		{Name: "cloud", Offerings: []instancetype.Offering{
			{Zone: "a", CapacityType: "spot", Price: 1}, {Zone: "b", CapacityType: "spot", Price: 2},
			{Zone: "a", CapacityType: "on-demand", Price: 5}, {Zone: "b", CapacityType: "on-demand", Price: 5},
		}},
		{Name: "metal", Offerings: []instancetype.Offering{{Price: 9}}},
	}})
	size := corev1.ResourceList{"cpu": resource.MustParse("2"), "memory": resource.MustParse("4Gi")}
	for name, test := range map[string]struct {
		labels map[string]string
		price  float64
	}{
		"exact":                   {map[string]string{kind: "cloud", zone: "b", capacity: "spot"}, 2},
		"on demand by default":    {map[string]string{kind: "cloud", zone: "a"}, 5},
		"a node group's spot":     {map[string]string{kind: "cloud", zone: "a", "eks.amazonaws.com/capacityType": "SPOT"}, 1},
		"other zone, one price":   {map[string]string{kind: "cloud", zone: "c"}, 5},
		"other zone, many prices": {map[string]string{kind: "cloud", zone: "c", capacity: "spot"}, 0},
		"offering without a zone": {map[string]string{kind: "metal", zone: "a"}, 9},
		"unknown type":            {map[string]string{kind: "other"}, 0},
		"no labels":               {nil, 0},
	} {
		price, found := list.Of(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: test.labels},
			Status:     corev1.NodeStatus{Capacity: size, Allocatable: size},
		})
		assert.Equal(t, test.price, price, name)
		assert.Equal(t, test.price > 0, found, name)
	}
}
