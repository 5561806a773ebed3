package prices

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
)

const (
	labelGKEAccelerator   = "cloud.google.com/gke-accelerator"
	labelGKEMachineFamily = "cloud.google.com/machine-family"
)

// gcpGPUs names the GPU that each series comes with, by the start of a type's name.
var gcpGPUs = map[string]string{
	"g2-standard": "nvidia-l4", "g2-custom": "nvidia-l4", "g4-standard": "nvidia-rtx-pro-6000",
	"a2-highgpu": "nvidia-tesla-a100", "a2-megagpu": "nvidia-tesla-a100", "a2-ultragpu": "nvidia-a100-80gb",
	"a3-highgpu": "nvidia-h100-80gb", "a3-edgegpu": "nvidia-h100-80gb", "a3-megagpu": "nvidia-h100-mega-80gb",
	"a3-ultragpu": "nvidia-h200-141gb", "a4-highgpu": "nvidia-b200", "a4x-highgpu": "nvidia-gb200",
}

// gcpType is an entry of machineTypes.list: one type in one zone.
type gcpType struct {
	Name, Zone, Architecture string
	GuestCpus, MemoryMb      int64
	MaximumPersistentDisks   int64
	Accelerators             []struct {
		GuestAcceleratorType  string
		GuestAcceleratorCount int64
	}
	Deprecated struct{ State string }
}

func (im *Importer) addGCPType(t *gcpType) error {
	if t.Deprecated.State != "" && t.Deprecated.State != "ACTIVE" {
		im.notes.add("left out where they are deprecated", t.Name)
		return nil
	}
	s := gcpSizeNamed(t.Name, map[string]string{"ARM64": "arm64", "X86_64": "amd64"}[t.Architecture], t.GuestCpus, t.MemoryMb)
	s.volumeLimits = volumeLimit("pd.csi.storage.gke.io", t.MaximumPersistentDisks-1) // The boot disk is one of them.
	s.devices = map[corev1.ResourceName]int64{}
	for _, accelerator := range t.Accelerators {
		if strings.HasPrefix(accelerator.GuestAcceleratorType, "nvidia-") {
			s.devices[nvidiaGPU] += accelerator.GuestAcceleratorCount
			s.labels[labelGKEAccelerator] = accelerator.GuestAcceleratorType
		} else {
			im.notes.add("accelerators other than NVIDIA's are not counted", t.Name)
		}
	}
	if t.Zone != "" {
		zone := path.Base(t.Zone) // Some replies give its URL.
		im.addPlace(t.Name, place{region: zone[:max(strings.LastIndex(zone, "-"), 0)], zone: zone})
	}
	return im.addSize(t.Name, s)
}

func gcpSizeNamed(name, arch string, cpus, memoryMiB int64) *size {
	family, rest, _ := strings.Cut(name, "-")
	shape, _, _ := strings.Cut(rest, "-")
	s := &size{
		machine: instancetype.Machine{
			CPUs: cpus, MemoryMiB: memoryMiB, SharedCore: slices.Contains([]string{"e2-micro", "e2-small", "e2-medium"}, name),
		},
		labels: map[string]string{
			corev1.LabelArchStable: cmp.Or(arch, archOf(slices.Contains([]string{"t2a", "c4a", "n4a", "a4x"}, family))),
			corev1.LabelOSStable:   "linux",
			labelGKEMachineFamily:  family,
		},
	}
	if gpu, attached := gcpGPUs[family+"-"+shape]; attached {
		s.labels[labelGKEAccelerator] = gpu
	}
	return s
}
