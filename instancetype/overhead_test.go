package instancetype_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
)

func TestFormulasGiveTheWorkedFigures(t *testing.T) {
	type m = instancetype.Machine
	const gi = 1024
	for name, tc := range map[string]struct {
		formula func() (capacity, overhead corev1.ResourceList)
		// What is left for pods. Memory is written as what the kernel reports, less the reserve and the eviction threshold.
		pods, millicores, memoryMiB, diskMiB int64
	}{
		"EKS m5.large":    {m{CPUs: 2, MemoryMiB: 8192, Interfaces: 3, AddressesPerInterface: 10}.EKS, 29, 1930, 7577 - 574 - 100, 17 * gi},
		"EKS m6g.4xlarge": {m{CPUs: 16, MemoryMiB: 65536, Graviton: true, Interfaces: 8, AddressesPerInterface: 30}.EKS, 234, 15890, 60561 - 2829 - 100, 17 * gi},
		"EKS max pods":    {m{CPUs: 2, MemoryMiB: 8192, Interfaces: 3, AddressesPerInterface: 10, MaxPods: 110, DiskGiB: 100}.EKS, 110, 1930, 6903, 89 * gi},
		"EKS no network":  {m{CPUs: 2, MemoryMiB: 8192}.EKS, 110, 1930, 7577 - 1465 - 100, 17 * gi},

		"GKE 2 CPUs":          {m{CPUs: 2, MemoryMiB: 8192}.GKE, 110, 1930, 8192 - 230 - 1819 - 100, 49 * gi},
		"GKE 2 CPUs, capped":  {m{CPUs: 2, MemoryMiB: 8192, KubernetesMinor: 37}.GKE, 110, 1930, 6043, 49 * gi},
		"GKE 4 CPUs":          {m{CPUs: 4, MemoryMiB: 16384, DiskGiB: 10}.GKE, 110, 3920, 16020 - 2623 - 100, 4 * gi},
		"GKE 4 CPUs, capped":  {m{CPUs: 4, MemoryMiB: 16384, KubernetesMinor: 37, DiskGiB: 1000}.GKE, 110, 3920, 16020 - 2150 - 100, 800 * gi},
		"GKE 30 pods, capped": {m{CPUs: 4, MemoryMiB: 16384, KubernetesMinor: 37, MaxPods: 30}.GKE, 30, 3920, 16020 - 950 - 100, 49 * gi},
		"GKE streaming":       {m{CPUs: 4, MemoryMiB: 16384, ImageStreaming: true}.GKE, 110, 3920, 16020 - 2623 - 104 - 100, 49 * gi},
		"GKE 256 pods":        {m{CPUs: 4, MemoryMiB: 16384, MaxPods: 256}.GKE, 256, 3520, 16020 - 2623 - 100, 49 * gi},
		"GKE shared core":     {m{CPUs: 2, MemoryMiB: 1000, SharedCore: true}.GKE, 110, 940, 960 - 255 - 100, 49 * gi},

		"AKS 30 pods":     {m{CPUs: 2, MemoryMiB: 8192, MaxPods: 30, DiskGiB: 100}.AKS, 30, 1900, 7577 - 650 - 100, 90 * gi},
		"AKS 110 pods":    {m{CPUs: 2, MemoryMiB: 4096, DiskGiB: 100}.AKS, 110, 1900, 3788 - 1024 - 100, 90 * gi},
		"AKS before 1.29": {m{CPUs: 2, MemoryMiB: 4096, KubernetesMinor: 28, DiskGiB: 100}.AKS, 110, 1900, 3788 - 1024 - 750, 90 * gi},
		"AKS 64 CPUs":     {m{CPUs: 64, MemoryMiB: 256000, DiskGiB: 100}.AKS, 110, 64000 - 740, 236800 - 2250 - 100, 90 * gi},

		"too small to hold a pod": {m{CPUs: 1, MemoryMiB: 256, DiskGiB: 1}.EKS, 110, 940, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			capacity, overhead := tc.formula()
			assert.Equal(t, tc.pods, capacity.Pods().Value())
			assert.Equal(t, tc.millicores, capacity.Cpu().MilliValue()-overhead.Cpu().MilliValue())
			assert.Equal(t, tc.memoryMiB, (capacity.Memory().Value()-overhead.Memory().Value())>>20)
			assert.Equal(t, tc.diskMiB, (capacity.StorageEphemeral().Value()-overhead.StorageEphemeral().Value())>>20)
		})
	}
}
