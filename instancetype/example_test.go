package instancetype_test

import (
	"fmt"
	"log"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/instancetype"
)

func ExampleRead() {
	catalog, err := instancetype.Read(strings.NewReader(`
instanceTypes:
- name: blade
  capacity: {cpu: 64, memory: 512Gi}
  offerings: [{price: 1.25}]`))
	if err != nil {
		log.Fatal(err)
	}
	blade := catalog.InstanceTypes[0]
	fmt.Println(blade.Name, blade.Capacity.Memory(), blade.Offerings[0].Price)
	// Output: blade 512Gi 1.25
}

func ExampleMachine_EKS() {
	capacity, overhead := instancetype.Machine{CPUs: 2, MemoryMiB: 8192, Interfaces: 3, AddressesPerInterface: 10}.EKS()
	fmt.Println(capacity.Pods(), "pods; the system keeps", overhead.Cpu(), "and", overhead.Memory())
	// Output: 29 pods; the system keeps 70m and 1289Mi
}

func ExampleCatalog_Adjust() {
	catalog, err := instancetype.Builtin().Adjust(
		instancetype.Adjustment{Selector: labels.Set{"karpenter.k8s.aws/instance-family": "m6i"}.AsSelector(), Factor: new(0.75)},
		instancetype.Adjustment{PerNode: 0.02}, // A monitoring licence for each host.
	)
	if err != nil {
		log.Fatal(err)
	}
	large := catalog.Select(labels.Set{"node.kubernetes.io/instance-type": "m6i.large"}.AsSelector())
	fmt.Println(large.InstanceTypes[0].Offerings[0].Price)
	// Output: 0.092
}
