package prices_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/internal/input/prices"
)

// Two pages, as a loop that appends to one file leaves them.
const awsTypes = `{"NextToken": "more", "InstanceTypes": [
 {"InstanceType": "m5.large", "Hypervisor": "nitro", "VCpuInfo": {"DefaultVCpus": 2}, "MemoryInfo": {"SizeInMiB": 8192}, "GpuInfo": null,
  "ProcessorInfo": {"SupportedArchitectures": ["i386", "x86_64"], "Manufacturer": "Intel"},
  "NetworkInfo": {"MaximumNetworkInterfaces": 3, "Ipv4AddressesPerInterface": 10}},
 {"InstanceType": "mac2.metal", "VCpuInfo": {"DefaultVCpus": 8}, "ProcessorInfo": {"SupportedArchitectures": ["arm64_mac"]}}]}
{"InstanceTypes": [
 {"InstanceType": "g5.48xlarge", "VCpuInfo": {"DefaultVCpus": 192}, "MemoryInfo": {"SizeInMiB": 786432},
  "ProcessorInfo": {"SupportedArchitectures": ["x86_64"]}, "EbsInfo": {"MaximumEbsAttachments": 64, "AttachmentLimitType": "dedicated"},
  "GpuInfo": {"Gpus": [{"Name": "A10G", "Manufacturer": "NVIDIA", "Count": 8}]},
  "NetworkInfo": {"MaximumNetworkInterfaces": 14, "Ipv4AddressesPerInterface": 50, "DefaultNetworkCardIndex": 0,
   "NetworkCards": [{"NetworkCardIndex": 0, "MaximumNetworkInterfaces": 7}, {"NetworkCardIndex": 1, "MaximumNetworkInterfaces": 7}]}}]}`

const awsZones = `{"InstanceTypeOfferings": [
 {"InstanceType": "m5.large", "LocationType": "availability-zone", "Location": "us-east-1b"},
 {"InstanceType": "m5.large", "LocationType": "availability-zone", "Location": "us-east-1a"},
 {"InstanceType": "g5.48xlarge", "LocationType": "availability-zone", "Location": "us-east-1b"}]}`

const awsSpot = `{"SpotPriceHistory": [
 {"InstanceType": "m5.large", "AvailabilityZone": "us-east-1a", "ProductDescription": "Linux/UNIX", "SpotPrice": "0.05", "Timestamp": "2026-01-01T00:00:00+00:00"},
 {"InstanceType": "m5.large", "AvailabilityZone": "us-east-1a", "ProductDescription": "Linux/UNIX", "SpotPrice": "0.04", "Timestamp": "2026-01-03T00:00:00.000Z"},
 {"InstanceType": "m5.large", "AvailabilityZone": "us-east-1a", "ProductDescription": "Linux/UNIX", "SpotPrice": "0.06", "Timestamp": "2026-01-02T00:00:00+00:00"},
 {"InstanceType": "m5.large", "AvailabilityZone": "us-east-1b", "ProductDescription": "Windows", "SpotPrice": "0.13", "Timestamp": "2026-01-04T00:00:00+00:00"}]}`

func awsProduct(name, attribute, price string) string {
	return strconv.Quote(fmt.Sprintf(`{"product": {"attributes": {"instanceType": %q, "regionCode": "us-east-1", %s}},
		"terms": {"OnDemand": {"a": {"priceDimensions": {"b": {"unit": "Hrs", "pricePerUnit": {"USD": %q}}}}}}}`, name, attribute, price))
}

var awsProducts = `{"FormatVersion": "aws_v1", "PriceList": [` + strings.Join([]string{
	awsProduct("m5.large", `"operatingSystem": "Linux"`, "0.0960000000"),
	awsProduct("m5.large", `"operatingSystem": "Windows"`, "0.188"),
	awsProduct("m5.large", `"tenancy": "Dedicated"`, "0.102"),
	awsProduct("m5.large", `"preInstalledSw": "SQL Web"`, "0.163"),
	awsProduct("g5.48xlarge", `"operatingSystem": "Linux"`, "0.0000000000"),
}, ",") + `]}`

func TestAWS(t *testing.T) {
	types, warnings := imported(t, prices.Options{}, awsTypes, awsZones, awsProducts, awsSpot)
	assert.Len(t, types, 1)
	assert.Equal(t, "left out, as they do not run 64-bit Linux: mac2.metal\nleft out, as they have no price: g5.48xlarge", warnings)

	m5 := types["m5.large"]
	assert.Equal(t, "cpu=2-70m ephemeral-storage=20Gi-3Gi memory=8Gi-1289Mi pods=29 vpc.amazonaws.com/pod-eni=9", resources(m5))
	assert.Equal(t, []string{"us-east-1a on-demand 0.096", "us-east-1a spot 0.04", "us-east-1b on-demand 0.096"}, offerings(m5))
	assert.Equal(t, map[string]int32{"ebs.csi.aws.com": 24}, m5.VolumeLimits)
	assert.Equal(t, map[string]string{"topology.ebs.csi.aws.com/zone": "us-east-1a", "eks.amazonaws.com/capacityType": "SPOT"}, m5.Offerings[1].Labels)
	assert.Subset(t, m5.Labels, map[string]string{
		"kubernetes.io/arch": "amd64", "topology.kubernetes.io/region": "us-east-1", "karpenter.k8s.aws/instance-category": "m",
		"karpenter.k8s.aws/instance-generation": "5", "karpenter.k8s.aws/instance-memory": "8192", "karpenter.k8s.aws/instance-cpu-manufacturer": "intel",
	})
}

func TestATablesPricesBeatTheList(t *testing.T) {
	types, _ := imported(t, prices.Options{}, "name,price\nm5.large,0.2\ng5.48xlarge,12", awsTypes, awsZones, awsProducts)
	assert.Equal(t, []string{"us-east-1a on-demand 0.2", "us-east-1b on-demand 0.2"}, offerings(types["m5.large"]))
	gpu := types["g5.48xlarge"]
	assert.Equal(t, []string{"us-east-1b on-demand 12"}, offerings(gpu))
	assert.Contains(t, resources(gpu), "nvidia.com/gpu=8 pods=345")
	assert.Equal(t, map[string]int32{"ebs.csi.aws.com": 63}, gpu.VolumeLimits)
}

func TestAWSZones(t *testing.T) {
	regional := `[{"InstanceType": "m5.large", "LocationType": "region", "Location": "us-east-1"}]`
	for name, tc := range map[string]struct {
		zones []string
		file  string
		want  []string
	}{
		"unknown":            {nil, "[]", []string{"on-demand 0.096"}},
		"only a region":      {nil, regional, []string{"on-demand 0.096"}},
		"from spot prices":   {nil, awsSpot, []string{"us-east-1a on-demand 0.096", "us-east-1a spot 0.04"}},
		"assumed":            {[]string{"us-east-1c"}, regional, []string{"us-east-1c on-demand 0.096"}},
		"narrowed, not made": {[]string{"us-east-1b", "us-east-1c"}, awsZones, []string{"us-east-1b on-demand 0.096"}},
	} {
		types, warnings := imported(t, prices.Options{Zones: tc.zones}, awsTypes, awsProducts, tc.file)
		assert.Equal(t, tc.want, offerings(types["m5.large"]), name)
		assert.Equal(t, tc.want[0] == "on-demand 0.096", strings.Contains(warnings, "no file gives their zones"), name)
	}
}

func TestNodeSettings(t *testing.T) {
	types, _ := imported(t, prices.Options{MaxPods: 110, DiskGiB: 100}, awsTypes, awsProducts)
	assert.Equal(t, "cpu=2-70m ephemeral-storage=100Gi-11Gi memory=8Gi-1289Mi pods=110 vpc.amazonaws.com/pod-eni=9", resources(types["m5.large"]))
}

func TestDoubtsAreReported(t *testing.T) {
	firstPage, _, _ := strings.Cut(awsTypes, "\n{")
	types, warnings := imported(t, prices.Options{}, firstPage, awsProducts, "["+awsProduct("m5.large", `"a": "b"`, "0.1")+"]")
	assert.Contains(t, warnings, "a page that is missing: InstanceTypes")
	assert.Contains(t, warnings, "the highest is taken: m5.large")
	assert.Equal(t, []string{"on-demand 0.1"}, offerings(types["m5.large"]))
}
