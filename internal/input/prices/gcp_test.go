package prices_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/internal/input/prices"
)

// A bare array as gcloud prints it, then an aggregated reply.
const gcpTypes = `[
 {"name": "e2-medium", "zone": "us-central1-a", "guestCpus": 2, "memoryMb": 4096, "isSharedCpu": true, "maximumPersistentDisks": 16},
 {"name": "t2a-standard-2", "zone": "https://example.com/zones/us-central1-b", "guestCpus": 2, "memoryMb": 8192}]
{"kind": "compute#machineTypeAggregatedList", "items": {
 "zones/us-central1-c": {"warning": {"code": "NO_RESULTS_ON_PAGE"}},
 "zones/us-central1-b": {"machineTypes": [
  {"name": "e2-medium", "zone": "us-central1-b", "guestCpus": 2, "memoryMb": 4096, "isSharedCpu": true, "maximumPersistentDisks": 16},
  {"name": "g2-standard-4", "zone": "us-central1-b", "guestCpus": 4, "memoryMb": 16384,
   "accelerators": [{"guestAcceleratorType": "nvidia-l4", "guestAcceleratorCount": 1}]}]}}}`

const gcpPrices = `Machine type,Region,Price (USD),Spot price (USD)
e2-medium,us-central1,0.0335,0.01
e2-medium,europe-west1,0.0369,0.02
t2a-standard-2,us-central1,0.077,
g2-standard-4,us-central1,0.7068,N/A
`

func TestGCP(t *testing.T) {
	types, warnings := imported(t, prices.Options{}, gcpTypes, gcpPrices)
	assert.Empty(t, warnings)

	shared := types["e2-medium"]
	assert.Contains(t, resources(shared), "cpu=2-1060m")
	assert.Equal(t, []string{
		"us-central1-a on-demand 0.0335", "us-central1-a spot 0.01", "us-central1-b on-demand 0.0335", "us-central1-b spot 0.01",
	}, offerings(shared))
	assert.Equal(t, map[string]string{
		"topology.gke.io/zone": "us-central1-a", "cloud.google.com/gke-spot": "true", "cloud.google.com/gke-provisioning": "spot",
	}, shared.Offerings[1].Labels)
	assert.Equal(t, map[string]int32{"pd.csi.storage.gke.io": 15}, shared.VolumeLimits)

	arm := types["t2a-standard-2"]
	assert.Equal(t, "cpu=2-70m ephemeral-storage=100Gi-51Gi memory=8Gi-2149Mi pods=110", resources(arm))
	assert.Equal(t, []string{"us-central1-b on-demand 0.077"}, offerings(arm))
	assert.Equal(t, "arm64", arm.Labels["kubernetes.io/arch"])

	assert.Contains(t, resources(types["g2-standard-4"]), "nvidia.com/gpu=1")
	assert.Equal(t, "nvidia-l4", types["g2-standard-4"].Labels["cloud.google.com/gke-accelerator"])
}
