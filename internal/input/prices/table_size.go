package prices

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/instancetype"
)

// A tableSize is what a table says of a type, apart from prices. Zero fields were not said.
type tableSize struct {
	millicores, memoryMiB           int64
	reservedMillicores, reservedMiB int64
	gpus, pods, diskMiB             int64
	arch                            string
	labels                          map[string]string
}

func (s *tableSize) sized() bool { return s.millicores > 0 }

func (s *tableSize) empty() bool {
	return reflect.DeepEqual(s, &tableSize{labels: map[string]string{}})
}

// tableType builds a type that only a table describes.
func (j *join) tableType(name string, s *tableSize) (instancetype.InstanceType, error) {
	if j.provider != "" {
		if s.millicores%1000 != 0 {
			return instancetype.InstanceType{}, fmt.Errorf("%.100q: give the whole number of CPUs that its nodes report", name)
		}
		named := j.sizeNamed(name, s.arch, s.millicores/1000, s.memoryMiB)
		if j.provider == AWS && named.machine.Interfaces == 0 && j.options.MaxPods == 0 && s.pods == 0 {
			j.notes.add("their network limits are not known, so they are taken to hold 110 pods", name)
		}
		if j.provider == Azure && s.gpus > 0 {
			named.addAzureGPUs(name, s.gpus)
		}
		if j.provider == GCP && s.gpus > 0 && named.labels[labelGKEAccelerator] == "" && s.labels[labelGKEAccelerator] == "" {
			j.notes.add("their GPU's model is not known; add a column "+labelGKEAccelerator, name)
		}
		return j.estimate(named, s), nil
	}
	t := instancetype.InstanceType{
		Labels: map[string]string{corev1.LabelArchStable: cmp.Or(s.arch, "amd64"), corev1.LabelOSStable: "linux"},
		Capacity: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(s.millicores, resource.DecimalSI),
			corev1.ResourceMemory: mebibytes(s.memoryMiB),
		},
		Overhead: corev1.ResourceList{},
	}
	if pods := cmp.Or(s.pods, j.options.MaxPods); pods > 0 {
		t.Capacity[corev1.ResourcePods] = *resource.NewQuantity(pods, resource.DecimalSI)
	}
	if disk := cmp.Or(s.diskMiB, j.options.DiskGiB<<10); disk > 0 {
		// The kubelet evicts pods when less than a tenth is free.
		t.Capacity[corev1.ResourceEphemeralStorage], t.Overhead[corev1.ResourceEphemeralStorage] = mebibytes(disk), mebibytes(disk/10)
	}
	if s.reservedMillicores == 0 && s.reservedMiB == 0 {
		j.notes.add(`nothing is kept for the system; see --cloud, or add "reserved cpu" and "reserved memory" columns`, name)
	}
	return t, nil
}

// amend lays the optional columns over a type, whichever file gave its size.
func (s *tableSize) amend(t *instancetype.InstanceType) {
	t.Labels = lo.Assign(t.Labels, s.labels)
	if s.gpus > 0 && t.Capacity.Name(amdGPU, resource.DecimalSI).IsZero() {
		t.Capacity[nvidiaGPU] = *resource.NewQuantity(s.gpus, resource.DecimalSI)
	}
	if s.reservedMillicores > 0 {
		t.Overhead[corev1.ResourceCPU] = *resource.NewMilliQuantity(s.reservedMillicores, resource.DecimalSI)
	}
	if s.reservedMiB > 0 {
		t.Overhead[corev1.ResourceMemory] = mebibytes(s.reservedMiB)
	}
}

func mebibytes(n int64) resource.Quantity { return *resource.NewQuantity(n<<20, resource.BinarySI) }
