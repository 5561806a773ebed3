package device

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodepack/nodepack/internal/model/units"
)

type deviceID struct{ driver, pool, name string }

// A device is one that a slice lists or that the catalog promises. Equal devices of the catalog share their description.
type device struct {
	id deviceID
	*resourcev1.Device
	// resource is the extended resource that counts the same device, if any.
	resource corev1.ResourceName
	// unsupported names a feature of the device that is not modelled.
	unsupported string
}

// published is what slices say.
type published struct {
	onNode map[string][]device
	// roaming devices are not tied to one node.
	roaming []device
	// whole lists the drivers that have published a whole pool for a node. updating marks nodes with a pool that is not.
	whole    map[string][]string
	updating map[string]bool
}

// Drivers returns a function that lists, by node, the drivers that have published their devices. It reads the slices on first use.
func Drivers(all []*resourcev1.ResourceSlice) func() map[string][]string {
	if len(all) == 0 {
		return func() map[string][]string { return nil }
	}
	return sync.OnceValue(func() map[string][]string {
		p, _ := readSlices(all) // packing reports what is malformed
		return p.whole
	})
}

func readSlices(all []*resourcev1.ResourceSlice) (published, error) {
	p := published{onNode: map[string][]device{}, whole: map[string][]string{}, updating: map[string]bool{}}
	all = slices.DeleteFunc(slices.Clone(all), func(s *resourcev1.ResourceSlice) bool { return s == nil })
	byPool := func(a, b *resourcev1.ResourceSlice) int {
		return cmp.Or(strings.Compare(a.Spec.Driver, b.Spec.Driver), strings.Compare(a.Spec.Pool.Name, b.Spec.Pool.Name))
	}
	slices.SortFunc(all, func(a, b *resourcev1.ResourceSlice) int {
		return cmp.Or(byPool(a, b), cmp.Compare(b.Spec.Pool.Generation, a.Spec.Pool.Generation), strings.Compare(a.Name, b.Name))
	})
	for len(all) > 0 {
		current, end := 0, 0
		for ; end < len(all) && byPool(all[0], all[end]) == 0; end++ {
			if all[end].Spec.Pool.Generation == all[0].Spec.Pool.Generation {
				current++
			}
		}
		if err := p.addPool(all[:current]); err != nil {
			return p, err
		}
		all = all[end:]
	}
	return p, nil
}

// addPool takes the slices of a pool's newest generation.
func (p *published) addPool(pool []*resourcev1.ResourceSlice) error {
	whole := int64(len(pool)) == max(1, pool[0].Spec.Pool.ResourceSliceCount)
	names := map[string]bool{}
	for _, slice := range pool {
		for i := range slice.Spec.Devices {
			d := &slice.Spec.Devices[i]
			if err := checkCapacity(d); err != nil {
				return fmt.Errorf("ResourceSlice %q: spec.devices[%d].%w", slice.Name, i, err)
			}
			whole, names[d.Name] = whole && !names[d.Name], true
		}
	}
	for _, slice := range pool {
		node := lo.FromPtr(slice.Spec.NodeName)
		if !whole {
			p.updating[node] = true
			continue
		}
		p.whole[node] = append(p.whole[node], slice.Spec.Driver)
		for i := range slice.Spec.Devices {
			d := device{id: deviceID{slice.Spec.Driver, slice.Spec.Pool.Name, slice.Spec.Devices[i].Name}, Device: &slice.Spec.Devices[i]}
			switch {
			case node == "":
				d.unsupported = "devices that are not tied to one node (nodeSelector, allNodes, perDeviceNodeSelection)"
				p.roaming = append(p.roaming, d)
				continue
			case slice.Annotations[UnreadField] != "":
				d.unsupported = fmt.Sprintf("devices in a slice with the field %.200q", slice.Annotations[UnreadField])
			case len(d.ConsumesCounters) > 0:
				d.unsupported = "partitionable devices (consumesCounters)"
			case lo.FromPtr(d.AllowMultipleAllocations):
				d.unsupported = "devices that several claims share (allowMultipleAllocations)"
			}
			p.onNode[node] = append(p.onNode[node], d)
		}
	}
	return nil
}

// checkCapacity keeps quantities on which arithmetic would not end away from selectors.
func checkCapacity(d *resourcev1.Device) error {
	for _, capacity := range d.Capacity {
		if units.Check("", capacity.Value) == nil {
			continue
		}
		list := corev1.ResourceList{}
		for name, other := range d.Capacity {
			list[corev1.ResourceName(name)] = other.Value
		}
		return cmp.Or(units.CheckList("capacity", list), fmt.Errorf("capacity: %w", units.Check("", capacity.Value)))
	}
	return nil
}

// attribute returns an attribute's type and value as text, or "" if the device lacks it.
func (d *device) attribute(name resourcev1.FullyQualifiedName) string {
	a, has := d.Attributes[resourcev1.QualifiedName(name)]
	if bare, own := strings.CutPrefix(string(name), d.id.driver+"/"); !has && own {
		a = d.Attributes[resourcev1.QualifiedName(bare)]
	}
	switch {
	case a.StringValue != nil:
		return "string " + *a.StringValue
	case a.VersionValue != nil:
		return "version " + *a.VersionValue
	case a.IntValue != nil:
		return fmt.Sprint("int ", *a.IntValue)
	case a.BoolValue != nil:
		return fmt.Sprint("bool ", *a.BoolValue)
	}
	return ""
}

// untolerated returns a taint that keeps a request off the device.
func (x *Index) untolerated(d *device, tolerations []resourcev1.DeviceToleration) *resourcev1.DeviceTaint {
	repels := func(taint *resourcev1.DeviceTaint) bool {
		if taint.Effect != resourcev1.DeviceTaintEffectNoSchedule && taint.Effect != resourcev1.DeviceTaintEffectNoExecute {
			return false
		}
		return !slices.ContainsFunc(tolerations, func(t resourcev1.DeviceToleration) bool {
			return cmp.Or(t.Effect, taint.Effect) == taint.Effect && cmp.Or(t.Key, taint.Key) == taint.Key &&
				(t.Operator == resourcev1.DeviceTolerationOpExists || t.Value == taint.Value)
		})
	}
	var found *resourcev1.DeviceTaint
	consider := func(taint *resourcev1.DeviceTaint) {
		if repels(taint) && (found == nil || taint.Key < found.Key) {
			found = taint
		}
	}
	for i := range d.Taints {
		consider(&d.Taints[i])
	}
	for i := range x.rules {
		if r := &x.rules[i]; (deviceID{cmp.Or(r.Driver, d.id.driver), cmp.Or(r.Pool, d.id.pool), cmp.Or(r.Device, d.id.name)}) == d.id {
			consider(&r.Taint)
		}
	}
	return found
}
