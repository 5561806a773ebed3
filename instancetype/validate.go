package instancetype

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepack/nodepack/internal/model/units"
)

const (
	maxTypes = 100_000
	maxPrice = 1e6
)

// Validate returns the first fault in the catalog, naming the type and the field.
// A catalog has at most 100,000 types, prices up to 1,000,000 and quantities up to 2^60 (cpu in millicores).
func (c *Catalog) Validate() error {
	if c == nil {
		return errors.New("catalog: is nil")
	}
	if err := checkTypeCount(len(c.InstanceTypes)); err != nil {
		return fmt.Errorf("catalog: %w", err)
	}
	for i := range c.DefaultPools {
		if err := c.DefaultPools[i].validate(); err != nil {
			return fmt.Errorf("catalog: defaultPools[%d].%w", i, err)
		}
	}
	names := make(map[string]struct{}, len(c.InstanceTypes))
	for i := range c.InstanceTypes {
		t := &c.InstanceTypes[i]
		err := t.validate()
		if names[t.Name] = struct{}{}; err == nil && len(names) <= i {
			err = errors.New("name: is used twice")
		}
		if err != nil {
			return fmt.Errorf("catalog: %s: %w", describeType(i, t.Name), err)
		}
	}
	return nil
}

func checkTypeCount(n int) error {
	if n > maxTypes {
		return fmt.Errorf("instanceTypes: %d is more than the limit of %d", n, maxTypes)
	}
	return nil
}

func describeType(index int, name string) string {
	if name == "" {
		return fmt.Sprintf("instanceTypes[%d]", index)
	}
	return fmt.Sprintf("instance type %.100q", name)
}

func (t *InstanceType) validate() error {
	if t.Name == "" {
		return errors.New("name: is empty")
	}
	for _, name := range [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if _, ok := t.Capacity[name]; !ok {
			return fmt.Errorf("capacity[%q]: is missing", name)
		}
	}
	if err := firstFault(t.Capacity, units.Check); err != nil {
		return fmt.Errorf("capacity%w", err)
	}
	if err := firstFault(t.Overhead, t.checkOverhead); err != nil {
		return fmt.Errorf("overhead%w", err)
	}
	if err := firstFault(t.VolumeLimits, checkCount); err != nil {
		return fmt.Errorf("volumeLimits%w", err)
	}
	if err := t.validateDevices(); err != nil {
		return err
	}
	return t.validateOfferings()
}

// firstFault checks a map's entries and reports the least faulty key, so that map order does not choose the message.
func firstFault[K ~string, V any](entries map[K]V, check func(K, V) error) error {
	var first error
	var firstKey K
	for key, value := range entries {
		if err := check(key, value); err != nil && (first == nil || key < firstKey) {
			first, firstKey = err, key
		}
	}
	if first == nil {
		return nil
	}
	return fmt.Errorf("[%.100q]: %w", string(firstKey), first)
}

func (t *InstanceType) checkOverhead(name corev1.ResourceName, overhead resource.Quantity) error {
	if err := units.Check(name, overhead); err != nil {
		return err
	}
	capacity, ok := t.Capacity[name]
	if !ok && name == corev1.ResourcePods {
		capacity.Set(DefaultPods)
	}
	if overhead.AsApproximateFloat64() > capacity.AsApproximateFloat64() {
		kept, whole := overhead, capacity // String takes an address, which would put every call's copies on the heap.
		return fmt.Errorf("%s is more than the capacity of %s", &kept, &whole)
	}
	return nil
}

func checkCount(_ string, count int32) error {
	if count < 0 {
		return fmt.Errorf("%d is negative", count)
	}
	return nil
}

func (t *InstanceType) validateOfferings() error {
	seen := map[[2]string]struct{}{}
	for i := range t.Offerings {
		o := &t.Offerings[i]
		if !(o.Price >= 0 && o.Price <= maxPrice) {
			return fmt.Errorf("offerings[%d].price: %g is not between 0 and %.0f", i, o.Price, maxPrice)
		}
		if !(o.InterruptionRate >= 0 && o.InterruptionRate <= 1) {
			return fmt.Errorf("offerings[%d].interruptionRate: %g is not between 0 and 1", i, o.InterruptionRate)
		}
		if o.Count != nil && *o.Count < 0 {
			return fmt.Errorf("offerings[%d].count: %d is negative", i, *o.Count)
		}
		if seen[[2]string{o.Zone, o.CapacityType}] = struct{}{}; len(seen) <= i {
			return fmt.Errorf("offerings[%d]: zone %.100q and capacity type %.100q are offered twice", i, o.Zone, o.CapacityType)
		}
	}
	return nil
}
