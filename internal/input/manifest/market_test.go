package manifest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/instancetype"
)

func fullNode(labels string) string {
	return doc("v1", "Node", "name: full, labels: {"+labels+"}", "status: {capacity: {cpu: 1m, memory: 1Mi, pods: 1}}")
}

func TestNoNodeIsLaunchedInAnotherRegion(t *testing.T) {
	catalog := awsCatalog(t)
	for labels, region := range map[string]string{
		"topology.kubernetes.io/region: eu-west-1":              "eu-west-1",
		"topology.kubernetes.io/zone: ap-southeast-2b":          "ap-southeast-2",
		"failure-domain.beta.kubernetes.io/zone: us-central1-f": "us-central1",
		"topology.kubernetes.io/zone: westeurope-2":             "westeurope",
	} {
		c := readWith(t, Options{Catalog: catalog}, fullNode(labels), deployment("web", 1))
		plan := packed(t, c)
		require.Len(t, plan.Unschedulable, 1, labels)
		assert.Contains(t, plan.Unschedulable[0].Reason, region)
		require.Len(t, c.Warnings, 1)
		assert.Regexp(t, "is in "+region+" and the prices are for us-east-1.*nodepack catalog import", c.Warnings[0].Message)

		c = readWith(t, Options{Catalog: catalog, FromScratch: true}, fullNode(labels), deployment("web", 1))
		assert.Empty(t, packed(t, c).Unschedulable)
		assert.Contains(t, warned(c), "otherRegion")
	}
	assert.Empty(t, readWith(t, Options{Catalog: catalog}, fullNode("topology.kubernetes.io/zone: us-east-1f"), deployment("web", 1)).Warnings)
	assert.Contains(t, warned(readWith(t, Options{Catalog: catalog}, ec2Pool("status: {subnets: [{zone: eu-west-1a}]}"))), "otherRegion")
}

func TestACatalogOfManyRegionsServesTheClustersOwn(t *testing.T) {
	machine := instancetype.InstanceType{Name: "a", Offerings: []instancetype.Offering{{Zone: "us-east-1a", Price: 1}, {Zone: "eu-west-1b", Price: 2}}}
	machine.Capacity, _ = instancetype.Machine{CPUs: 2, MemoryMiB: 8192}.EKS()
	c := readWith(t, Options{Catalog: &instancetype.Catalog{InstanceTypes: []instancetype.InstanceType{machine}}},
		fullNode("topology.kubernetes.io/region: eu-west-1"), deployment("web", 1))
	assert.Equal(t, "eu-west-1b", packed(t, c).Packings[0].Zone)
	assert.Empty(t, c.Warnings)
}

func TestPoolsThatAllowSpotNeedSpotPrices(t *testing.T) {
	pool := func(name, spec string) string {
		return doc("karpenter.sh/v1", "NodePool", "name: "+name, "spec: {template: {spec: {"+spec+"}}}")
	}
	docs := []string{pool("any", ""), pool("steady", onDemandOnly), pool("cheap", "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]")}
	catalog := awsCatalog(t)
	assert.Equal(t, []string{"any", "cheap"}, warned(readWith(t, Options{Catalog: catalog}, docs...))["noSpotPrices"])
	catalog.InstanceTypes[0].Offerings[0].CapacityType = instancetype.Spot
	assert.NotContains(t, warned(readWith(t, Options{Catalog: catalog}, docs...)), "noSpotPrices")
}
