package cloud

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
)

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
			s.labels["cloud.google.com/gke-accelerator"] = accelerator.GuestAcceleratorType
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
	family, _, _ := strings.Cut(name, "-")
	return &size{
		machine: instancetype.Machine{
			CPUs: cpus, MemoryMiB: memoryMiB, SharedCore: slices.Contains([]string{"e2-micro", "e2-small", "e2-medium"}, name),
		},
		labels: map[string]string{
			corev1.LabelArchStable:            cmp.Or(arch, archOf(slices.Contains([]string{"t2a", "c4a", "n4a", "a4x"}, family))),
			corev1.LabelOSStable:              "linux",
			"cloud.google.com/machine-family": family,
		},
	}
}
