package provision

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/device"
)

// A deviceView is what one look knows of devices that are allocated through claims.
type deviceView struct {
	catalog *instancetype.Catalog
	backing map[corev1.ResourceName]*resourcev1.DeviceClass
	// drivers lists, by node, those that have published their devices.
	drivers func() map[string][]string
}

func newDeviceView(state *binpack.Request, catalog *instancetype.Catalog) deviceView {
	return deviceView{catalog, device.Backing(state.DeviceClasses), device.Drivers(state.ResourceSlices)}
}

// allocates reports whether the scheduler must allocate devices for a pod on a node, which is nil if it has not registered.
// Bound past the scheduler, such a pod never starts, or starts without them.
func (d deviceView) allocates(pod *corev1.Pod, node *corev1.Node) bool {
	if len(pod.Spec.ResourceClaims) > 0 {
		return true
	}
	for name := range d.backing {
		if node != nil && node.Status.Allocatable.Name(name, "").IsZero() && requests(pod, name) {
			return true
		}
	}
	return false
}

// unpublished returns a driver of a new node's type that its pods are still waiting for, or "".
func (d deviceView) unpublished(v *view, t *target, pods []string) string {
	waits := func(name string) bool { return v.pending[name] != nil && d.allocates(v.pending[name], v.nodes[t.name]) }
	if !slices.ContainsFunc(pods, waits) {
		return ""
	}
	for _, promised := range d.promisedTo(t) {
		if !slices.Contains(d.drivers()[t.name], promised.Driver) {
			return promised.Driver
		}
	}
	return ""
}

// serves reports whether a new node's slices stand in for a resource that it does not report.
func (d deviceView) serves(t *target, name corev1.ResourceName) bool {
	return d.backing[name] != nil && len(d.drivers()[t.name]) > 0
}

func (d deviceView) promisedTo(t *target) []instancetype.Device {
	for i := range d.catalog.InstanceTypes {
		if machine := &d.catalog.InstanceTypes[i]; machine.Name == t.offering.InstanceType {
			return machine.Devices
		}
	}
	return nil
}
