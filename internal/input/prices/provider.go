package prices

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/ec2"
)

// A Provider is a cloud with a managed Kubernetes service.
type Provider string

// The providers whose exports can be read.
const (
	AWS   Provider = "aws"
	GCP   Provider = "gcp"
	Azure Provider = "azure"
)

const (
	nvidiaGPU corev1.ResourceName = "nvidia.com/gpu"
	amdGPU    corev1.ResourceName = "amd.com/gpu"
)

// conventions are how a provider's service sets its nodes up.
type conventions struct {
	resources func(instancetype.Machine) (capacity, overhead corev1.ResourceList)
	// sizeNamed returns what the name and figures of a type alone tell. An empty arch is read from the name.
	sizeNamed func(name, arch string, cpus, memoryMiB int64) *size
	// diskZoneKey is the disk CSI driver's topology key.
	diskZoneKey string
	// capacityTypeLabels are the service's own labels for each way of buying.
	capacityTypeLabels map[string]map[string]string
}

func (p Provider) conventions() (conventions, bool) {
	switch p {
	case AWS:
		return conventions{instancetype.Machine.EKS, awsSizeNamed, ec2.LabelEBSZone, map[string]map[string]string{
			instancetype.OnDemand: {"eks.amazonaws.com/capacityType": "ON_DEMAND"},
			instancetype.Spot:     {"eks.amazonaws.com/capacityType": "SPOT"},
		}}, true
	case GCP:
		return conventions{instancetype.Machine.GKE, gcpSizeNamed, "topology.gke.io/zone", map[string]map[string]string{
			instancetype.OnDemand: {"cloud.google.com/gke-provisioning": "standard"},
			instancetype.Spot:     {"cloud.google.com/gke-provisioning": "spot", "cloud.google.com/gke-spot": "true"},
		}}, true
	case Azure:
		return conventions{instancetype.Machine.AKS, azureSizeNamed, "topology.disk.csi.azure.com/zone", map[string]map[string]string{
			instancetype.OnDemand: {"kubernetes.azure.com/priority": "regular"},
			instancetype.Spot:     {"kubernetes.azure.com/priority": "spot", labelAKSPriority: "spot"},
		}}, true
	default:
		return conventions{}, false
	}
}

// volumeLimit returns a driver's entry for InstanceType.VolumeLimits, or none where the count is not known.
func volumeLimit(driver string, count int64) map[string]int32 {
	if count <= 0 {
		return nil
	}
	return map[string]int32{driver: int32(min(count, maxFigure))}
}
