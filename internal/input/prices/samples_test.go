package prices_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/internal/input/prices"
)

// sample returns a real export. The samples come from different captures, so tables supply what each lacks.
func sample(t *testing.T, path string) string {
	corpus := os.Getenv("NODEPACK_CORPUS")
	if corpus == "" {
		t.Skip("NODEPACK_CORPUS does not name the folder with the sample exports")
	}
	data, err := os.ReadFile(filepath.Join(corpus, "samples", path))
	require.NoError(t, err)
	return string(data)
}

func priced(names ...string) string { return "name,price\n" + strings.Join(names, ",1\n") + ",1\n" }

// namesAfter returns the names in the warning that ends in sentence.
func namesAfter(warnings, sentence string) []string {
	_, rest, _ := strings.Cut(warnings, sentence+": ")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Split(line, ", ")
}

func TestAWSSamples(t *testing.T) {
	sizes := sample(t, "catalogs/aws-describe-instance-types.json")
	onDemand, spot := sample(t, "catalogs/aws-pricing-product.json"), sample(t, "catalogs/aws-describe-spot-price-history.json")

	_, warnings, err := tryImport(prices.Options{}, sizes, onDemand, spot)
	require.EqualError(t, err, "no type has both a size and a price")
	assert.Len(t, namesAfter(warnings, "have no price"), 27)
	assert.Equal(t, []string{"m5.large"}, namesAfter(warnings, "no file gives their size"))

	types, _ := imported(t, prices.Options{}, sizes, priced("c5.large", "p3.16xlarge", "c1.medium", "a1.large"))
	assert.Equal(t, "cpu=2-70m ephemeral-storage=20Gi-3Gi memory=4Gi-982Mi pods=29 vpc.amazonaws.com/pod-eni=9", resources(types["c5.large"]))
	assert.Regexp(t, `^cpu=64-.* memory=488Gi-.* nvidia.com/gpu=8 `, resources(types["p3.16xlarge"]))
	assert.Equal(t, "amd64", types["c1.medium"].Labels["kubernetes.io/arch"])
	assert.Equal(t, "arm64", types["a1.large"].Labels["kubernetes.io/arch"])

	types, _ = imported(t, prices.Options{}, awsTypes, spot)
	assert.Equal(t, []string{
		"us-east-1a spot 0.0423", "us-east-1b spot 0.0389", "us-east-1c spot 0.0381", "us-east-1d spot 0.0431", "us-east-1f spot 0.0437",
	}, offerings(types["m5.large"]))
	types, _ = imported(t, prices.Options{}, awsTypes, onDemand)
	assert.Equal(t, []string{"on-demand 0.096"}, offerings(types["m5.large"]))
}

func TestGCPSamples(t *testing.T) {
	types, warnings := imported(t, prices.Options{}, sample(t, "catalogs/gcp-machine-types-aggregated.json"), priced("f1-micro"))
	assert.Regexp(t, `^cpu=1-.* memory=614Mi-`, resources(types["f1-micro"]))
	assert.Equal(t, []string{"us-central1-a on-demand 1", "us-central1-b on-demand 1"}, offerings(types["f1-micro"]))
	assert.Len(t, namesAfter(warnings, "have no price"), 14)

	zone, rates := sample(t, "catalogs/gcp-machine-types-zone.json"), priced("n1-standard-2", "a2-highgpu-1g")
	types, warnings = imported(t, prices.Options{Region: "us-central1"}, zone, rates)
	assert.Regexp(t, `^cpu=2-.* memory=7680Mi-`, resources(types["n1-standard-2"]))
	assert.Len(t, namesAfter(warnings, "deprecated"), 10)
	assert.Len(t, namesAfter(warnings, "have no price"), 23-10-2)
	types, _ = imported(t, prices.Options{Region: "europe-west1"}, zone, rates)
	assert.Contains(t, resources(types["a2-highgpu-1g"]), "nvidia.com/gpu=1")
}

func TestAzureSamples(t *testing.T) {
	sizes, rates := sample(t, "catalogs/azure-resource-skus.json"), sample(t, "catalogs/azure-retail-prices.json")

	_, warnings, err := tryImport(prices.Options{}, sizes, rates)
	require.EqualError(t, err, "no type has both a size and a price")
	assert.Equal(t, []string{"Standard_D2_v2", "Standard_D4s_v3"}, namesAfter(warnings, "have no price"))
	assert.Equal(t, []string{"Standard_D13_v2_Promo", "Standard_NV6"}, namesAfter(warnings, "these zones"))

	types, _ := imported(t, prices.Options{}, sizes, priced("Standard_D4s_v3"))
	assert.Regexp(t, `^cpu=4-.* memory=16Gi-`, resources(types["Standard_D4s_v3"]))
	assert.Equal(t, []string{"eastus-1 on-demand 1", "eastus-2 on-demand 1", "eastus-3 on-demand 1"}, offerings(types["Standard_D4s_v3"]))

	types, _ = imported(t, prices.Options{Region: "brazilsouth"}, rates, "name,cpu,memory\nStandard_D4as_v7,4,16")
	assert.Equal(t, []string{"on-demand 0.291"}, offerings(types["Standard_D4as_v7"]))
}

func TestNodeSample(t *testing.T) {
	nodes := sample(t, "manifests/kubectl-get-nodes.yaml")
	_, warnings, err := tryImport(prices.Options{}, nodes)
	require.Error(t, err)
	name := namesAfter(warnings, "have no price")[0]

	types, _ := imported(t, prices.Options{}, nodes, priced(name))
	assert.Regexp(t, `^cpu=14 .* memory=8024304Ki pods=110$`, resources(types[name]))
	assert.Equal(t, "arm64", types[name].Labels["kubernetes.io/arch"])
	assert.Equal(t, []string{"on-demand 1"}, offerings(types[name]))
}
