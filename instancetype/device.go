package instancetype

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodepack/nodepack/internal/model/units"
)

const maxDevices = 1024

// A Device is a number of equal devices, as their driver publishes them in a ResourceSlice once the node is up.
type Device struct {
	Driver string `json:"driver"`
	Count  int32  `json:"count"`
	// Resource, if set, names the entry of the type's capacity that counts these same devices, such as nvidia.com/gpu.
	// Claims and requests for that resource then draw on one stock.
	Resource corev1.ResourceName `json:"resource,omitempty"`
	// Attributes and Capacity are what selectors read. A name without a domain is in the driver's.
	Attributes map[resourcev1.QualifiedName]resourcev1.DeviceAttribute `json:"attributes,omitempty"`
	Capacity   map[resourcev1.QualifiedName]resource.Quantity          `json:"capacity,omitempty"`
}

// Published returns one of the devices as a ResourceSlice lists it. It shares nothing with d.
func (d *Device) Published(name string) resourcev1.Device {
	own := d.clone()
	published := resourcev1.Device{Name: name, Attributes: own.Attributes, Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{}}
	for key, value := range own.Capacity {
		published.Capacity[key] = resourcev1.DeviceCapacity{Value: value}
	}
	return published
}

func (d *Device) clone() Device {
	clone := *d
	clone.Attributes = mapValues(d.Attributes, func(a resourcev1.DeviceAttribute) resourcev1.DeviceAttribute { return *a.DeepCopy() })
	clone.Capacity = mapValues(d.Capacity, resource.Quantity.DeepCopy)
	return clone
}

func mapValues[V, W any](values map[resourcev1.QualifiedName]V, convert func(V) W) map[resourcev1.QualifiedName]W {
	if len(values) == 0 {
		return nil
	}
	converted := make(map[resourcev1.QualifiedName]W, len(values))
	for name, value := range values {
		converted[name] = convert(value)
	}
	return converted
}

func cloneDevices(devices []Device) []Device {
	devices = slices.Clone(devices)
	for i := range devices {
		devices[i] = devices[i].clone()
	}
	return devices
}

// sharedDevices keeps a's devices only if b has the same.
func sharedDevices(a, b []Device) []Device {
	same := slices.EqualFunc(a, b, func(a, b Device) bool {
		spelt := func(q resource.Quantity) float64 { return q.AsFloat64Slow() }
		return a.Driver == b.Driver && a.Count == b.Count && a.Resource == b.Resource &&
			reflect.DeepEqual(a.Attributes, b.Attributes) && reflect.DeepEqual(mapValues(a.Capacity, spelt), mapValues(b.Capacity, spelt))
	})
	if !same {
		return nil
	}
	return a
}

func (t *InstanceType) validateDevices() error {
	if len(t.Devices) == 0 {
		return nil
	}
	total, counted := int64(0), map[corev1.ResourceName]int64{}
	for i := range t.Devices {
		d := &t.Devices[i]
		if err := d.validate(); err != nil {
			return fmt.Errorf("devices[%d].%w", i, err)
		}
		if total += int64(d.Count); total > maxDevices {
			return fmt.Errorf("devices: are more than the limit of %d", maxDevices)
		}
		counted[d.Resource] += int64(d.Count)
	}
	for i, d := range t.Devices {
		if capacity := t.Capacity[d.Resource]; d.Resource != "" && capacity.CmpInt64(counted[d.Resource]) != 0 {
			return fmt.Errorf("devices[%d].resource: capacity[%.100q] is not %d, the number of its devices", i, d.Resource, counted[d.Resource])
		}
	}
	return nil
}

func (d *Device) validate() error {
	switch {
	case d.Driver == "":
		return errors.New("driver: is empty")
	case d.Count < 1:
		return fmt.Errorf("count: %d is below 1", d.Count)
	case d.Resource != "" && !units.IsExtended(d.Resource):
		return fmt.Errorf("resource: %.100q is not an extended resource such as nvidia.com/gpu", d.Resource)
	}
	if err := firstFault(d.Attributes, checkAttribute); err != nil {
		return fmt.Errorf("attributes%w", err)
	}
	if err := firstFault(d.Capacity, func(_ resourcev1.QualifiedName, q resource.Quantity) error { return units.Check("", q) }); err != nil {
		return fmt.Errorf("capacity%w", err)
	}
	return nil
}

func checkAttribute(_ resourcev1.QualifiedName, a resourcev1.DeviceAttribute) error {
	given := []bool{a.IntValue != nil, a.BoolValue != nil, a.StringValue != nil, a.VersionValue != nil}
	if len(slices.DeleteFunc(given, func(set bool) bool { return !set })) != 1 {
		return errors.New("needs just one of int, bool, string and version")
	}
	if a.VersionValue == nil {
		return nil
	}
	if parsed, err := version.ParseSemantic(*a.VersionValue); err != nil || parsed.String() != *a.VersionValue {
		return fmt.Errorf("%.100q is not a version such as 8.9.0", *a.VersionValue)
	}
	return nil
}

type (
	fileDevice struct {
		Driver     string                                     `json:"driver"     yaml:"driver"`
		Count      int32                                      `json:"count"      yaml:"count"`
		Resource   corev1.ResourceName                        `json:"resource"   yaml:"resource"`
		Attributes map[resourcev1.QualifiedName]fileAttribute `json:"attributes" yaml:"attributes"`
		Capacity   fileResources                              `json:"capacity"   yaml:"capacity"`
	}
	fileAttribute struct {
		Int     *int64  `json:"int"     yaml:"int"`
		Bool    *bool   `json:"bool"    yaml:"bool"`
		String  *string `json:"string"  yaml:"string"`
		Version *string `json:"version" yaml:"version"`
	}
)

func parseDevices(listed []fileDevice) (devices []Device, err error) {
	for i, f := range listed {
		d := Device{Driver: f.Driver, Count: f.Count, Resource: f.Resource}
		d.Attributes = mapValues(f.Attributes, func(a fileAttribute) resourcev1.DeviceAttribute {
			return resourcev1.DeviceAttribute{IntValue: a.Int, BoolValue: a.Bool, StringValue: a.String, VersionValue: a.Version}
		})
		capacity, err := f.Capacity.parse()
		if err != nil {
			return nil, fmt.Errorf("devices[%d].capacity%w", i, err)
		}
		for name, quantity := range capacity {
			if d.Capacity == nil {
				d.Capacity = map[resourcev1.QualifiedName]resource.Quantity{}
			}
			d.Capacity[resourcev1.QualifiedName(name)] = quantity
		}
		devices = append(devices, d)
	}
	return devices, nil
}
