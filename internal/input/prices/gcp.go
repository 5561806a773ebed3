package prices

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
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
	Accelerators             []gcpAccelerator
	Deprecated               struct{ State string }
}

type gcpAccelerator struct {
	GuestAcceleratorType  string
	GuestAcceleratorCount int64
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

// gcpPrices is the price file of Karpenter's provider for GCP: by region, then by the way of buying, then by type.
type gcpPrices struct {
	Prices map[string]map[string]map[string]float64
}

func (im *Importer) addGCPPrices(file *gcpPrices) error {
	for region, ways := range file.Prices {
		for way, capacityType := range map[string]string{"on_demand": instancetype.OnDemand, "spot": instancetype.Spot} {
			for name, amount := range ways[way] {
				if err := im.addListPrice(name, price{place: place{region: region}, capacityType: capacityType, amount: amount, currency: "USD"}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

var gcpGPUCount = regexp.MustCompile(`-(\d+)g(-|$)`)

// addGCPRow takes a row of a table that lists what machineTypes.list does, but for the GPUs, which the name tells.
func (im *Importer) addGCPRow(r *row, s *tableSize) error {
	im.providers[GCP] = true
	t := &gcpType{Name: r.text(roleName), Zone: r.text(roleZone), GuestCpus: (s.millicores + 999) / 1000, MemoryMb: s.memoryMiB}
	t.Deprecated.State = r.text(roleDeprecated)
	if gpu := gcpSizeNamed(t.Name, "", 0, 0).labels[labelGKEAccelerator]; gpu != "" {
		// The G series have one GPU for each 12 or 48 CPUs, and an odd size has one.
		perGPU := lo.Ternary[int64](strings.HasPrefix(t.Name, "g2-"), 12, 48)
		count := lo.Ternary(t.GuestCpus%perGPU == 0, t.GuestCpus/perGPU, 1)
		if named := gcpGPUCount.FindStringSubmatch(t.Name); named != nil {
			count, _ = strconv.ParseInt(named[1], 10, 32)
		}
		t.Accelerators = []gcpAccelerator{{gpu, count}}
	}
	return im.addGCPType(t)
}
