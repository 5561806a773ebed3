package prices_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/input/prices"
)

func TestATableGetsWhatATypesNameTells(t *testing.T) {
	const heading = "name,cpu,memory,gpus,price\n"
	for row, want := range map[string]struct {
		provider   prices.Provider
		key, value string
	}{
		"g2-standard-8,8,32,1,0.85":              {prices.GCP, "cloud.google.com/gke-accelerator", "nvidia-l4"},
		"a2-ultragpu-1g,12,170,1,5":              {prices.GCP, "cloud.google.com/gke-accelerator", "nvidia-a100-80gb"},
		"g6e.xlarge,4,32,1,1.9":                  {prices.AWS, "karpenter.k8s.aws/instance-gpu-name", "l40s"},
		"Standard_NC24ads_A100_v4,24,220,1,3.67": {prices.Azure, "karpenter.azure.com/sku-gpu-name", "A100"},
		"Standard_NV8as_v4,8,28,1,0.47":          {prices.Azure, "karpenter.azure.com/sku-gpu-manufacturer", "amd"},
	} {
		catalog, warnings, err := tryImport(prices.Options{Provider: want.provider, Zones: []string{"a"}}, heading+row)
		require.NoError(t, err)
		assert.Empty(t, warnings)
		assert.Equal(t, want.value, catalog.InstanceTypes[0].Labels[want.key], row)
	}
	_, warnings := imported(t, prices.Options{Provider: prices.GCP, Zones: []string{"a"}}, heading+"n1-standard-4,4,15,1,0.5")
	assert.Contains(t, warnings, "their GPU's model is not known")
}

func TestSizesTooSmallForAKSAreLeftOut(t *testing.T) {
	types, warnings := imported(t, prices.Options{Provider: prices.Azure},
		"name,cpu,memory,price\nStandard_DS1_v2,1,3.5,0.05\nStandard_B2ts_v2,2,1,0.01\nStandard_B2s,2,4,0.04")
	assert.Equal(t, "left out, as they are too small for AKS: Standard_B2ts_v2, Standard_DS1_v2", warnings)
	assert.Len(t, types, 1)
}

func TestAnAzureNodeOutsideZonesHasTheDiskDriversEmptyZone(t *testing.T) {
	types, _ := imported(t, prices.Options{}, azureSKUs, azurePrices)
	assert.Subset(t, types["Standard_NV8as_v4"].Offerings[0].Labels, map[string]string{"topology.disk.csi.azure.com/zone": ""})
}

func TestANodesLabelsSurviveTheJoin(t *testing.T) {
	node := `{"apiVersion": "v1", "kind": "Node", "status": {"capacity": {"cpu": "2", "memory": "7700Mi"}},
		"metadata": {"name": "one", "labels": {"node.kubernetes.io/instance-type": "m5.large", "example.com/image": "blue",
		"topology.kubernetes.io/zone": "us-east-1a", "topology.k8s.aws/zone-id": "use1-az4", "eks.amazonaws.com/instance-gpu-name": "none"}}}`
	types, _ := imported(t, prices.Options{}, node, awsTypes, awsZones, awsProducts, awsSpot)
	m5 := types["m5.large"]
	assert.Subset(t, m5.Labels, map[string]string{
		"example.com/image": "blue", "karpenter.k8s.aws/instance-family": "m5", "karpenter.k8s.aws/instance-gpu-name": "none",
	})
	for _, o := range m5.Offerings {
		assert.Equal(t, o.Zone == "us-east-1a", o.Labels["topology.k8s.aws/zone-id"] == "use1-az4", o)
	}
}

func TestOnlyPodsThatTolerateTheCloudsTaintGetItsNodes(t *testing.T) {
	for provider, table := range map[prices.Provider]string{
		prices.Azure: "name,cpu,memory,price,spot price\nStandard_D2s_v5,2,8,0.1,0.02",
		prices.GCP:   "name,cpu,memory,price\nn2-standard-2,2,8,0.1\nt2a-standard-2,2,8,0.02",
	} {
		catalog, _, err := tryImport(prices.Options{Provider: provider, Zones: []string{"a"}}, table)
		require.NoError(t, err)
		packer, err := binpack.New(catalog)
		require.NoError(t, err)
		for cost, tolerations := range map[float64][]corev1.Toleration{0.1: nil, 0.02: {{Operator: corev1.TolerationOpExists}}} {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.PodSpec{
				Tolerations: tolerations,
				Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
					Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")},
				}}},
			}}
			plan, err := packer.Pack(t.Context(), binpack.Request{Pods: []*corev1.Pod{pod}})
			require.NoError(t, err)
			assert.InDelta(t, cost, plan.Cost, 1e-9, provider)
		}
	}
}

func TestAnImportedCatalogSellsAmd64OnDemandUnlessAPodAsks(t *testing.T) {
	catalog, _, err := tryImport(prices.Options{Provider: prices.AWS, Zones: []string{"a"}},
		"name,cpu,memory,price,spot price\nm6i.large,2,8,0.1,0.04\nm6g.large,2,8,0.08,0.03\nt3.large,2,8,0.01,0.01")
	require.NoError(t, err)
	packer, err := binpack.New(catalog)
	require.NoError(t, err)
	for cost, selector := range map[float64]map[string]string{
		0.1: nil, 0.08: {corev1.LabelArchStable: "arm64"}, 0.04: {"karpenter.sh/capacity-type": "spot"},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.PodSpec{NodeSelector: selector}}
		plan, err := packer.Pack(t.Context(), binpack.Request{Pods: []*corev1.Pod{pod}})
		require.NoError(t, err)
		assert.InDelta(t, cost, plan.Cost, 1e-9, selector)
	}
}

func TestGKEsGPUNodesTakeOnlyPodsThatTolerateThem(t *testing.T) {
	catalog, _, err := tryImport(prices.Options{}, "name,price\ng2-standard-8,0.1\ne2-standard-4,0.2", `[
		{"name": "e2-standard-4", "zone": "us-central1-a", "guestCpus": 4, "memoryMb": 16384},
		{"name": "g2-standard-8", "zone": "us-central1-a", "guestCpus": 8, "memoryMb": 32768,
			"accelerators": [{"guestAcceleratorType": "nvidia-l4", "guestAcceleratorCount": 1}]}]`)
	require.NoError(t, err)
	packer, err := binpack.New(catalog)
	require.NoError(t, err)
	for cost, tolerations := range map[float64][]corev1.Toleration{0.2: nil, 0.1: {{Key: "nvidia.com/gpu", Operator: corev1.TolerationOpExists}}} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.PodSpec{Tolerations: tolerations}}
		plan, err := packer.Pack(t.Context(), binpack.Request{Pods: []*corev1.Pod{pod}})
		require.NoError(t, err)
		assert.InDelta(t, cost, plan.Cost, 1e-9)
	}
}
