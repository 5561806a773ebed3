package prices_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/internal/input/prices"
)

const azureSKUs = `[
 {"resourceType": "disks", "name": "Premium_LRS"},
 {"resourceType": "virtualMachines", "name": "Standard_D4ps_v5", "locationInfo": [{"location": "EastUS", "zones": ["3", "1", "2"]}],
  "capabilities": [{"name": "vCPUs", "value": "4"}, {"name": "MemoryGB", "value": "16"}, {"name": "MaxDataDiskCount", "value": "8"}],
  "restrictions": [{"type": "Zone", "values": ["eastus"], "restrictionInfo": {"zones": ["2"]}}]},
 {"resourceType": "virtualMachines", "name": "Standard_NV8as_v4", "locationInfo": [{"location": "eastus", "zones": []}],
  "capabilities": [{"name": "vCPUs", "value": "8"}, {"name": "vCPUsAvailable", "value": "4"}, {"name": "MemoryGB", "value": "3.5"},
   {"name": "GPUs", "value": "1"}, {"name": "LowPriorityCapable", "value": "False"}]}]`

// azurePrice returns a plain row, in which a field of changed takes the place of an earlier one.
func azurePrice(name string, price float64, changed string) string {
	return fmt.Sprintf(`{"armSkuName": %q, "retailPrice": %g, "armRegionName": "eastus", "currencyCode": "USD", "unitOfMeasure": "1 Hour",
		"serviceName": "Virtual Machines", "type": "Consumption", "effectiveStartDate": "2025-01-01T00:00:00Z", "meterId": "" %s}`, name, price, changed)
}

var azurePrices = `{"NextPageLink": "more", "Items": [` + strings.Join([]string{
	azurePrice("Standard_D4ps_v5", 0.154, ""),
	azurePrice("Standard_D4ps_v5", 0.03, `, "skuName": "D4ps v5 Spot"`),
	azurePrice("Standard_D4ps_v5", 1, `, "skuName": "D4ps v5 Low Priority"`),
	azurePrice("Standard_D4ps_v5", 2, `, "productName": "Virtual Machines Dpsv5 Series Windows"`),
	azurePrice("Standard_D4ps_v5", 3, `, "productName": "Dpsv5 Series Cloud Services"`),
	azurePrice("Standard_D4ps_v5", 4, `, "type": "Reservation"`),
	azurePrice("Standard_D4ps_v5", 5, `, "armRegionName": "westus"`),
	azurePrice("Standard_D4ps_v5", 6, `, "effectiveStartDate": "2027-01-01T00:00:00Z"`),
	azurePrice("Standard_D4ps_v5", 7, `, "effectiveStartDate": "2025-02-01T00:00:00Z", "effectiveEndDate": "2025-03-01T00:00:00Z"`),
}, ",") + `]} {"NextPageLink": null, "Items": [` +
	azurePrice("Standard_NV8as_v4", 0.5, `, "effectiveEndDate": "2025-03-01T00:00:00Z"`) + "," +
	azurePrice("Standard_NV8as_v4", 0.1, `, "skuName": "NV8 Spot"`) + `]}`

func TestAzure(t *testing.T) {
	types, warnings := imported(t, prices.Options{MaxPods: 30, DiskGiB: 100}, azureSKUs, azurePrices)
	assert.Equal(t, "their newest price has lapsed: Standard_NV8as_v4", warnings)

	arm := types["Standard_D4ps_v5"]
	assert.Equal(t, "cpu=4-140m ephemeral-storage=100Gi-10Gi memory=16Gi-1979Mi pods=30", resources(arm))
	assert.Equal(t, []string{"eastus-1 on-demand 0.154", "eastus-1 spot 0.03", "eastus-3 on-demand 0.154", "eastus-3 spot 0.03"}, offerings(arm))
	assert.Equal(t, map[string]int32{"disk.csi.azure.com": 8}, arm.VolumeLimits)
	assert.Subset(t, arm.Labels, map[string]string{
		"kubernetes.io/arch": "arm64", "karpenter.azure.com/sku-family": "D", "karpenter.azure.com/sku-version": "5", "karpenter.azure.com/sku-memory": "16384",
	})

	constrained := types["Standard_NV8as_v4"]
	assert.Equal(t, "amd.com/gpu=1 cpu=4-140m ephemeral-storage=100Gi-10Gi memory=3584Mi-1019Mi pods=30", resources(constrained))
	assert.Equal(t, []string{"on-demand 0.5"}, offerings(constrained))
}
