package binpack

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

// A DeviceMatcher evaluates the CEL selectors of DeviceClasses and claims. Package celmatcher has one.
// It must be safe for concurrent use, and give the same answer to the same question.
type DeviceMatcher interface {
	// Matches reports whether the expression holds for a device of the driver.
	// An error, as for an attribute that the device lacks, keeps the pod off the device's node.
	Matches(expression, driver string, device *resourcev1.Device) (bool, error)
}

// WithDeviceMatcher lets the Packer place pods with device claims. Without it they are left out,
// and a request with DeviceClasses is an error.
func WithDeviceMatcher(matcher DeviceMatcher) Option {
	return func(c *config) { c.deviceMatcher = matcher }
}

// A DeviceTaintRule is the spec of the Kubernetes object of that name, whose Go type changes from release to release.
type DeviceTaintRule struct {
	// Driver, Pool and Device say which devices have the taint. An empty one matches all.
	Driver, Pool, Device string
	Taint                resourcev1.DeviceTaint
}

// A DeviceUse is the devices of one kind that a placed pod's claims will be allocated.
type DeviceUse struct {
	Pod string `json:"pod"`
	// Resource is the extended resource that counts the same devices, such as nvidia.com/gpu, or else their driver.
	// A packing's [Resources] count them under this name too.
	Resource corev1.ResourceName `json:"resource"`
	Count    int64               `json:"count"`
	// Claim names the ResourceClaim if several pending pods share it. Each has an entry for the same devices.
	Claim string `json:"claim,omitempty"`
}
