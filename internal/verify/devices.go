package verify

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/nodepack/nodepack/instancetype"
)

// A device is one of a node's, and whether it is in use.
type device struct {
	resourcev1.Device
	driver, pool string
	// resource is the extended resource under which the catalog counts it.
	resource corev1.ResourceName
	inUse    bool
}

// readSlices keeps the slices of each pool's newest generation, if all of them are there.
func (d *deviceObjects) readSlices() error {
	pools := map[string][]*resourcev1.ResourceSlice{}
	for _, slice := range d.Slices {
		for i := range slice.Spec.Devices {
			for _, capacity := range slice.Spec.Devices[i].Capacity {
				if size := capacity.Value.AsApproximateFloat64(); !(size >= 0 && size < vast) {
					return fmt.Errorf("ResourceSlice %q: spec.devices[%d].capacity: is out of range", slice.Name, i)
				}
			}
		}
		key := slice.Spec.Driver + "\x00" + slice.Spec.Pool.Name
		switch held := pools[key]; {
		case held == nil || slice.Spec.Pool.Generation > held[0].Spec.Pool.Generation:
			pools[key] = []*resourcev1.ResourceSlice{slice}
		case slice.Spec.Pool.Generation == held[0].Spec.Pool.Generation:
			pools[key] = append(held, slice)
		}
	}
	d.published = map[string][]*resourcev1.ResourceSlice{}
	for _, key := range slices.Sorted(maps.Keys(pools)) {
		pool := slices.SortedFunc(slices.Values(pools[key]), func(a, b *resourcev1.ResourceSlice) int { return cmp.Compare(a.Name, b.Name) })
		if int(max(1, pool[0].Spec.Pool.ResourceSliceCount)) != len(pool) {
			continue
		}
		for _, slice := range pool {
			node := ptr.Deref(slice.Spec.NodeName, "")
			d.published[node] = append(d.published[node], slice)
		}
	}
	return nil
}

// hasPublished reports whether a node has slices of a driver that its type names.
func (d *deviceObjects) hasPublished(node string, t *instancetype.InstanceType) bool {
	return d != nil && slices.ContainsFunc(t.Devices, func(p instancetype.Device) bool { return d.publishes(node, p.Driver) })
}

func (d *deviceObjects) publishes(node, driver string) bool {
	return slices.ContainsFunc(d.published[node], func(slice *resourcev1.ResourceSlice) bool { return slice.Spec.Driver == driver })
}

// devicesOf lists what a node has published and, for each driver that has not yet, what its type promises.
func (d *deviceObjects) devicesOf(n *node) []*device {
	var devices []*device
	promise := func(driver string) int {
		return slices.IndexFunc(n.promised, func(p instancetype.Device) bool { return p.Driver == driver && p.Resource != "" })
	}
	for _, slice := range d.published[n.Name] {
		for _, listed := range slice.Spec.Devices {
			next := &device{Device: listed, driver: slice.Spec.Driver, pool: slice.Spec.Pool.Name}
			next.inUse = d.allocated[next.driver+"/"+next.pool+"/"+next.Name]
			if i := promise(next.driver); i >= 0 {
				next.resource = n.promised[i].Resource
			}
			devices = append(devices, next)
		}
	}
	counted := map[string]int{}
	for _, p := range n.promised {
		if d.publishes(n.Name, p.Driver) {
			continue
		}
		for range p.Count {
			counted[p.Driver]++
			inUse := counted[p.Driver] <= d.allocatedOn[[2]string{n.Name, p.Driver}]
			devices = append(devices, &device{Device: p.Published(""), driver: p.Driver, resource: p.Resource, inUse: inUse})
		}
	}
	return devices
}

// drawsOnClass reports whether a node serves an extended resource from a class's devices, and not from its allocatable.
func (d *deviceObjects) drawsOnClass(n *node, name corev1.ResourceName) bool {
	if d == nil || n.reported[name] > 0 {
		return false
	}
	class := d.classFor(name)
	return class != nil && slices.ContainsFunc(d.devicesOf(n), func(dev *device) bool {
		selected, err := d.passes(class.Spec.Selectors, dev)
		return selected || err != nil || len(n.promised) == 0
	})
}

func (d *deviceObjects) passes(selectors []resourcev1.DeviceSelector, dev *device) (bool, error) {
	for _, selector := range selectors {
		if selector.CEL == nil {
			return false, errors.New("a selector has no cel")
		}
		if passes, err := d.matcher.Matches(selector.CEL.Expression, dev.driver, &dev.Device); err != nil || !passes {
			return false, err
		}
	}
	return true, nil
}

// checkDevices allocates for the node's pods as kube-scheduler would: one after another, each the first devices that will do.
func checkDevices(n *node, report reporter) {
	d := n.placed[0].devices
	if d == nil {
		return
	}
	devices, done := d.devicesOf(n), map[*resourcev1.ResourceClaim]bool{}
	once := func(claim deviceClaim) bool {
		first := !done[claim.object]
		done[claim.object] = claim.object != nil
		return first
	}
	residents := slices.SortedStableFunc(slices.Values(n.residents), func(a, b *pod) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.object.Name, b.object.Name))
	})
	for _, p := range residents {
		a := &allocation{objects: d, devices: devices}
		for _, claim := range p.deviceClaims {
			if !allocatedFor(claim.object, n.Name) && once(claim) {
				a.addClaim(claim.spec)
			}
		}
		status := p.object.Status.ExtendedResourceClaimStatus
		if status == nil || !allocatedFor(d.claims[p.namespace+"/"+status.ResourceClaimName], n.Name) {
			a.addExtended(p, n)
		}
		if err := a.run(); p.role == bound && (err != nil || p.claimsUnknown) {
			for _, dev := range devices {
				dev.inUse = true // the pod may hold any of them
			}
		}
	}
	for _, p := range slices.SortedStableFunc(slices.Values(n.placed), func(a, b *pod) int { return a.turn - b.turn }) {
		a := &allocation{objects: d, devices: devices}
		for _, claim := range p.deviceClaims {
			switch settled, reached := d.settled(claim.object, n); {
			case settled && !reached:
				report(RuleDevices, "pod %q is on node %q, which cannot reach the devices of ResourceClaim %q", p.name, n.Name, claim.object.Name)
			case !settled && once(claim):
				a.addClaim(claim.spec)
			}
		}
		a.addExtended(p, n)
		if err := a.run(); err != nil {
			report(RuleDevices, "pod %q gets no devices on node %q: %q", p.name, n.Name, err.Error())
		}
	}
}
