package manifest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
)

// awsCatalog has m5.large (29 pods, 1930m, 6903Mi and 17Gi allocatable), its twin with 75 GB of local disk, and two others.
func awsCatalog(t *testing.T) *instancetype.Catalog {
	t.Helper()
	selector, err := labels.Parse("node.kubernetes.io/instance-type in (m5.large, m5d.large, m5.4xlarge, m6g.large)")
	require.NoError(t, err)
	return instancetype.Builtin().Select(selector)
}

const onDemandOnly = "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]"

func poolOf(name, group, kind string) string {
	return doc("karpenter.sh/v1", "NodePool", "name: "+name,
		fmt.Sprintf("spec: {template: {spec: {%s, nodeClassRef: {group: %s, kind: %s, name: c}}}}", onDemandOnly, group, kind))
}

func ec2Pool(fields string) string {
	return poolOf("p", "karpenter.k8s.aws", "EC2NodeClass") + doc("karpenter.k8s.aws/v1", "EC2NodeClass", "name: c", fields)
}

// nodeOf returns the node that a type gives in a pool.
func nodeOf(t *testing.T, c *Cluster, pool, instanceType string) *corev1.Node {
	t.Helper()
	packer, err := binpack.New(c.Catalog, binpack.WithPools(c.Pools...))
	require.NoError(t, err)
	o := c.Catalog.InstanceTypes[0].Offerings[0]
	node, err := packer.Template("n", binpack.NodeSpec{
		Pool: pool, OfferingKey: binpack.OfferingKey{InstanceType: instanceType, Zone: o.Zone, CapacityType: o.CapacityType},
	})
	require.NoError(t, err)
	return node
}

func roomOf(node *corev1.Node) string {
	room := node.Status.Allocatable
	return fmt.Sprintf("%d pods %dm %dMi %dGi", room.Pods().Value(), room.Cpu().MilliValue(), room.Memory().Value()>>20, room.StorageEphemeral().Value()>>30)
}

// packed returns a plan that has passed Verify.
func packed(t *testing.T, c *Cluster) *binpack.Plan {
	t.Helper()
	packer, err := binpack.New(c.Catalog, binpack.WithPools(c.Pools...))
	require.NoError(t, err)
	plan, err := packer.Pack(t.Context(), c.Request)
	require.NoError(t, err)
	require.NoError(t, binpack.Verify(c.Catalog, c.Request, plan, binpack.WithPools(c.Pools...)))
	return plan
}

func TestNodeClassesSizeNodes(t *testing.T) {
	catalog := awsCatalog(t)
	const disks = "blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 100Gi}}, {deviceName: /dev/xvdb, ebs: {volumeSize: 200Gi}}]"
	for name, tc := range map[string]struct{ input, instanceType, want string }{
		"defaults":        {ec2Pool("spec: {amiSelectorTerms: [{alias: al2023@latest}]}"), "m5.large", "29 pods 1930m 6903Mi 17Gi"},
		"system reserve":  {ec2Pool("spec: {kubelet: {systemReserved: {cpu: 100m, memory: 1Gi, ephemeral-storage: 2Gi}}}"), "m5.large", "29 pods 1830m 5879Mi 15Gi"},
		"kube reserve":    {ec2Pool("spec: {kubelet: {kubeReserved: {cpu: 200m, memory: 100Mi}}}"), "m5.large", "29 pods 1800m 7377Mi 17Gi"},
		"eviction":        {ec2Pool("spec: {kubelet: {evictionHard: {memory.available: 10%, nodefs.available: 4Gi}}}"), "m5.large", "29 pods 1930m 6245Mi 15Gi"},
		"soft eviction":   {ec2Pool("spec: {kubelet: {evictionSoft: {memory.available: 2Gi}}}"), "m5.large", "29 pods 1930m 6903Mi 17Gi"},
		"Amazon Linux":    {ec2Pool("spec: {amiFamily: AL2023, kubelet: {maxPods: 110}, " + disks + "}"), "m5.large", "110 pods 1930m 6903Mi 89Gi"},
		"Bottlerocket":    {ec2Pool("spec: {amiFamily: Bottlerocket, kubelet: {maxPods: 110, podsPerCore: 2}, " + disks + "}"), "m5.large", "110 pods 1930m 6012Mi 179Gi"},
		"Windows":         {ec2Pool("spec: {amiSelectorTerms: [{alias: windows2022@latest}]}"), "m5.large", "110 pods 1930m 6012Mi 44Gi"},
		"custom image":    {ec2Pool("spec: {amiFamily: Custom, " + disks + "}"), "m5.large", "29 pods 1930m 6903Mi 179Gi"},
		"marked volume":   {ec2Pool("spec: {blockDeviceMappings: [{deviceName: /dev/sdz, rootVolume: true, ebs: {volumeSize: 50Gi}}]}"), "m5.large", "29 pods 1930m 6903Mi 44Gi"},
		"instance store":  {ec2Pool("spec: {instanceStorePolicy: RAID0, " + disks + "}"), "m5d.large", "29 pods 1930m 6903Mi 61Gi"},
		"no local disk":   {ec2Pool("spec: {instanceStorePolicy: RAID0, " + disks + "}"), "m5.large", "29 pods 1930m 6903Mi 89Gi"},
		"EKS Auto Mode":   {poolOf("p", "eks.amazonaws.com", "NodeClass"), "m5.4xlarge", "110 pods 15890m 59055Mi 71Gi"},
		"kubelet in pool": {doc("karpenter.sh/v1beta1", "NodePool", "name: p", "spec: {template: {spec: {kubelet: {systemReserved: {cpu: 1}}}}}"), "m5.large", "29 pods 930m 6903Mi 17Gi"},
		"node template": {
			doc("karpenter.sh/v1alpha5", "Provisioner", "name: p", "spec: {providerRef: {name: c}}") + doc("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate", "name: c", "spec: {"+disks+"}"),
			"m5.large", "29 pods 1930m 6903Mi 89Gi",
		},
	} {
		assert.Equal(t, tc.want, roomOf(nodeOf(t, readWith(t, Options{Catalog: catalog}, tc.input), "p", tc.instanceType)), name)
	}
}

func TestAKSClass(t *testing.T) {
	size := instancetype.InstanceType{Name: "Standard_D2s_v5", Offerings: []instancetype.Offering{{Price: 1}}}
	size.Capacity, size.Overhead = instancetype.Machine{CPUs: 2, MemoryMiB: 8192}.AKS()
	want, kept := instancetype.Machine{CPUs: 2, MemoryMiB: 8192, MaxPods: 30, DiskGiB: 256, KubernetesMinor: 28}.AKS()
	c := readWith(t, Options{Catalog: &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{size}}}, deployment("web", 1),
		poolOf("p", "karpenter.azure.com", "AKSNodeClass"), doc("karpenter.azure.com/v1beta1", "AKSNodeClass", "name: c",
			"spec: {maxPods: 30, osDiskSizeGB: 256, imageFamily: AzureLinux, kubelet: {cpuManagerPolicy: static, reservedSystemCPUs: 1}}"))
	node := nodeOf(t, c, "p", size.Name)
	for name, capacity := range want {
		capacity.Sub(kept[name])
		assert.Zero(t, capacity.Cmp(node.Status.Allocatable[name]), name)
	}
	assert.Equal(t, "AzureLinux", node.Labels["kubernetes.azure.com/os-sku"])
	assert.Equal(t, map[string][]string{"notModelled": {"AKSNodeClass c (kubelet.reservedSystemCPUs)"}}, warned(c))
}

func TestAnAKSPoolLaunchesWhatItsProviderDoes(t *testing.T) {
	catalog := &instancetype.Catalog{}
	for i, name := range []string{"Standard_DC4as_v5", "Standard_E8-4s_v5", "Standard_D4s_v5"} {
		size := instancetype.InstanceType{Name: name, Offerings: []instancetype.Offering{{Zone: "eastus-1", CapacityType: instancetype.OnDemand, Price: float64(1 + i)}}}
		size.Capacity, size.Overhead = instancetype.Machine{CPUs: 4, MemoryMiB: 16384}.AKS()
		catalog.InstanceTypes = append(catalog.InstanceTypes, size)
	}
	c := readWith(t, Options{Catalog: catalog}, poolOf("p", "karpenter.azure.com", "AKSNodeClass"),
		doc("karpenter.azure.com/v1beta1", "AKSNodeClass", "name: c", "spec: {}"),
		pod("name: a", `nodeSelector: {kubernetes.azure.com/mode: system, kubernetes.azure.com/scalesetpriority: regular,
			karpenter.azure.com/sku-series: Ds_v5, karpenter.azure.com/placement-scope: zonal, karpenter.azure.com/sku-storage-ultra-ssd: "false"}`),
		pod("name: b", ""))
	plan := packed(t, c)
	require.Len(t, plan.Packings, 1, plan.Unschedulable)
	assert.Equal(t, []binpack.InstanceTypeOption{{InstanceType: "Standard_D4s_v5", Price: 3}}, plan.Packings[0].Options)
	assert.Equal(t, 2, plan.PodCount())
	room := plan.Packings[0].Resources.Allocatable
	assert.EqualValues(t, 250, room.Pods().Value())
	assert.InDelta(t, 11743, room.Memory().Value()>>20, 1)
	assert.Contains(t, warned(c)["notModelled"][0], "maxPods")
}

func TestAWindowsNodeHoldsNoMorePodsThanItHasAddresses(t *testing.T) {
	c := readWith(t, Options{Catalog: awsCatalog(t)}, ec2Pool("spec: {amiFamily: Windows2022}"), doc("apps/v1", "Deployment", "name: iis",
		"spec: {replicas: 10, template: {spec: {nodeSelector: {kubernetes.io/os: windows, node.kubernetes.io/instance-type: m5.large}, "+podSpec+"}}}"))
	plan := packed(t, c)
	assert.Equal(t, 10, plan.PodCount())
	assert.Equal(t, 2, plan.NodeCount())
}

func TestPlansObeyNodeClasses(t *testing.T) {
	options := Options{Catalog: awsCatalog(t)}
	asking := func(requests, spec string) string {
		return doc("v1", "Pod", "name: a", "spec: {containers: [{name: a, resources: {requests: {cpu: 1, "+requests+"}}}], "+spec+"}")
	}
	bought := func(docs ...string) string {
		plan := packed(t, readWith(t, options, docs...))
		if len(plan.Packings) == 0 {
			return "nothing"
		}
		return fmt.Sprint(plan.Packings[0].Pool, " ", plan.Packings[0].InstanceType, " ", plan.Packings[0].Zone)
	}
	assert.Equal(t, "p m5d.large us-east-1a", bought(ec2Pool("spec: {instanceStorePolicy: RAID0}"), asking("ephemeral-storage: 50Gi", "")))
	assert.Equal(t, "p m5.4xlarge us-east-1a", bought(ec2Pool("spec: {kubelet: {systemReserved: {memory: 3Gi}}}"), asking("memory: 6Gi", "")))
	assert.Equal(t, "q m6g.large us-east-1a",
		bought(ec2Pool("spec: {kubelet: {systemReserved: {memory: 3Gi}}}"), poolOf("q", "g", "Other"), asking("memory: 6Gi", "")), "a class sizes only its pools")

	resolved := ec2Pool(`status: {subnets: [{zone: us-east-1b, zoneID: use1-az4}, {zone: us-east-1c, zoneID: use1-az6}],
		amis: [{requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]}]}`)
	assert.Equal(t, "p m5.large us-east-1b", bought(resolved, asking("", "")))
	assert.Equal(t, "p m5.large us-east-1c", bought(resolved, asking("", "nodeSelector: {topology.k8s.aws/zone-id: use1-az6}")))

	windows := ec2Pool("spec: {amiFamily: Windows2022}")
	assert.Equal(t, "p m5.large us-east-1a", bought(windows, poolOf("q", "g", "Other"),
		asking("vpc.amazonaws.com/PrivateIPv4Address: 1", "nodeSelector: {kubernetes.io/os: windows, node.kubernetes.io/windows-build: 10.0.20348}")))
	assert.Equal(t, "nothing", bought(windows, asking("", "nodeSelector: {kubernetes.io/os: linux}")))
	assert.Equal(t, []string{"p"}, warned(readWith(t, options, windows))["windowsPrices"])
}

func TestNodeOverlays(t *testing.T) {
	catalog := awsCatalog(t)
	overlay := func(name, key, value, spec string) string {
		return doc("karpenter.sh/v1alpha1", "NodeOverlay", "name: "+name,
			fmt.Sprintf("spec: {requirements: [{key: %s, operator: In, values: [%s]}], %s}", key, value, spec))
	}
	const family = "karpenter.k8s.aws/instance-family"
	prices := func(c *instancetype.Catalog) map[string]float64 {
		byName := map[string]float64{}
		for _, t := range c.InstanceTypes {
			byName[t.Name] = t.Offerings[0].Price
		}
		return byName
	}
	c := readWith(t, Options{Catalog: catalog},
		doc("v1", "Pod", "name: a", "spec: {containers: [{name: a, resources: {limits: {example.com/fuse: 1, cpu: 1}}}]}"),
		overlay("half", family, "m5", "priceAdjustment: -50%"), overlay("fee", family, "m6g", `priceAdjustment: "+0.1"`),
		overlay("fixed", corev1.LabelInstanceTypeStable, "m5.large", `weight: 1, price: "0.5"`),
		overlay("devices", family, "m5d", "capacity: {example.com/fuse: 2, hugepages-2Mi: 1Gi}"))
	assert.Equal(t, map[string]float64{"m5.large": 0.5, "m5.4xlarge": 0.384, "m6g.large": 0.177, "m5d.large": 0.113}, prices(c.Catalog))
	assert.Equal(t, 0.096, prices(catalog)["m5.large"], "the caller's catalog is not changed")
	assert.Equal(t, "m5d.large", packed(t, c).Packings[0].InstanceType)
	assert.Equal(t, "27 pods 1780m 5879Mi 17Gi", roomOf(nodeOf(t, c, "default", "m5d.large")), "less the daemons that EKS always runs")
	assert.Empty(t, c.Warnings)

	c = readWith(t, Options{Catalog: catalog}, poolOf("p", "g", "K"), poolOf("q", "g", "K"), overlay("o", "karpenter.sh/nodepool", "p", "priceAdjustment: -50%"))
	assert.Equal(t, prices(catalog), prices(c.Catalog))
	assert.Equal(t, []string{"o"}, warned(c)["unevenOverlay"])
}

func TestFaultyNodeClasses(t *testing.T) {
	for input, want := range map[string]string{
		ec2Pool("spec: {amiSelectorTerms: [{alias: al2032@latest}]}"):                           `EC2NodeClass c: spec.amiSelectorTerms[0].alias: "al2032" is none of`,
		ec2Pool("spec: {kubelet: {evictionHard: {memory.available: 5 %}}}"):                     "spec.kubelet.evictionHard.memory.available: ",
		ec2Pool("spec: {kubelet: {kubeReserved: {cpu: -1}}}"):                                   "spec.kubelet.kubeReserved",
		ec2Pool("spec: {blockDeviceMappings: [{rootVolume: true, ebs: {volumeSize: 100}}]}"):    "volumeSize: 100 is under 1G",
		ec2Pool("spec: {instanceStorePolicy: raid0}"):                                           "spec.instanceStorePolicy: must be RAID0",
		doc("karpenter.sh/v1alpha1", "NodeOverlay", "name: o", "spec: {priceAdjustment: 10%}"):  "NodeOverlay o: spec.priceAdjustment: ",
		doc("karpenter.sh/v1alpha1", "NodeOverlay", "name: o", "spec: {capacity: {memory: 1}}"): "spec.capacity.memory: ",
	} {
		_, err := tryRead(Options{}, input)
		assert.ErrorContains(t, err, want)
	}
}
