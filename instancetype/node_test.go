package instancetype_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/instancetype"
)

func node(labels map[string]string, capacity, allocatable corev1.ResourceList) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "worker-1", Labels: labels},
		Status:     corev1.NodeStatus{Capacity: capacity, Allocatable: allocatable},
	}
}

func TestFromNode(t *testing.T) {
	small := resources("cpu", "2", "memory", "4Gi")
	for name, tc := range map[string]struct {
		node *corev1.Node
		want string
	}{
		"a cloud's node": {
			node(map[string]string{
				"kubernetes.io/hostname": "worker-1", "kubernetes.io/arch": "amd64", "node.kubernetes.io/instance-type": "m5.large",
				"topology.kubernetes.io/zone": "a", "topology.ebs.csi.aws.com/zone": "a", "eks.amazonaws.com/capacityType": "SPOT",
				"karpenter.sh/nodepool": "default", "team": "shop",
			},
				resources("cpu", "2", "memory", "7.5Gi", "pods", "29", "hugepages-1Gi", "0", "attachable-volumes-aws-ebs", "25", "example.com/gpu", "1"),
				resources("cpu", "1930m", "memory", "6.5Gi", "pods", "29", "hugepages-1Gi", "0", "attachable-volumes-aws-ebs", "25")),
			`{"name": "m5.large", "labels": {"kubernetes.io/arch": "amd64", "team": "shop"},
			  "capacity": {"cpu": "2", "memory": "7680Mi", "pods": "29", "example.com/gpu": "1"},
			  "overhead": {"cpu": "70m", "memory": "1Gi", "example.com/gpu": "1"},
			  "offerings": [{"zone": "a", "capacityType": "spot", "price": 0.5,
			    "labels": {"topology.ebs.csi.aws.com/zone": "a", "eks.amazonaws.com/capacityType": "SPOT"}}]}`,
		},
		"only capacity":    {node(nil, small, nil), `{"name": "worker-1", "capacity": {"cpu": "2", "memory": "4Gi"}, "offerings": [{"price": 0.5}]}`},
		"only allocatable": {node(nil, nil, small), `{"name": "worker-1", "capacity": {"cpu": "2", "memory": "4Gi"}, "offerings": [{"price": 0.5}]}`},
		"old labels": {
			node(map[string]string{"beta.kubernetes.io/instance-type": "old", "failure-domain.beta.kubernetes.io/zone": "b"}, small, small),
			`{"name": "old", "labels": {"beta.kubernetes.io/instance-type": "old"}, "capacity": {"cpu": "2", "memory": "4Gi"},
			  "offerings": [{"zone": "b", "price": 0.5, "labels": {"failure-domain.beta.kubernetes.io/zone": "b"}}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			before := tc.node.DeepCopy()
			converted, err := instancetype.FromNode(tc.node, 0.5)
			require.NoError(t, err)
			assert.Equal(t, before, tc.node)
			got, err := json.Marshal(converted)
			require.NoError(t, err)
			assert.JSONEq(t, tc.want, string(got))
		})
	}
}

func TestFromNodeKnowsEachServicesCapacityType(t *testing.T) {
	for label, want := range map[[2]string]string{
		{"karpenter.sh/capacity-type", "reserved"}:        instancetype.Reserved,
		{"eks.amazonaws.com/capacityType", "ON_DEMAND"}:   instancetype.OnDemand,
		{"cloud.google.com/gke-spot", "true"}:             instancetype.Spot,
		{"cloud.google.com/gke-nodepool", "main"}:         instancetype.OnDemand,
		{"kubernetes.azure.com/scalesetpriority", "spot"}: instancetype.Spot,
	} {
		got, err := instancetype.FromNode(node(map[string]string{label[0]: label[1]}, resources("cpu", "1", "memory", "1Gi"), nil), 1)
		require.NoError(t, err)
		assert.Equal(t, want, got.Offerings[0].CapacityType, label)
	}
}

func TestFromNodeNamesTheFault(t *testing.T) {
	for want, n := range map[string]*corev1.Node{
		"node: is nil": nil,
		`node "worker-1": capacity["cpu"]: is missing`: node(nil, nil, nil),
		`status.allocatable["cpu"]: -1 is negative`:    node(nil, nil, resources("cpu", "-1")),
		`status.capacity["memory"]: +Inf is too large`: node(nil, resources("memory", "1e999999999"), nil),
	} {
		_, err := instancetype.FromNode(n, 1)
		assert.ErrorContains(t, err, want)
	}
}
