// Package nodeclass says what Karpenter's node classes and overlays do to a pool's nodes and prices.
//
// The providers' types are spelt out here so that their modules are not linked. A field of type [Unused]
// does not bear on a plan, and is listed so that only unknown fields draw a warning.
package nodeclass

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/ec2"
)

// Unused skips a field's value.
type Unused struct{}

// UnmarshalJSON implements [json.Unmarshaler].
func (*Unused) UnmarshalJSON([]byte) error { return nil }

// A Class is how a pool's nodes are set up, on any cloud. The zero value leaves the catalog's types as they are.
type Class struct {
	Kubelet Kubelet
	// Labels go on every node.
	Labels map[string]string
	// Requirements hold where the catalog has their labels.
	Requirements []constraints.Requirement
	// Zones maps those that have a subnet to their IDs. It is empty if they are not known.
	Zones map[string]string
	// SelectsSubnets is set if the zones depend on subnets, whether or not they are known.
	SelectsSubnets bool
	// Unmodelled names the fields that are set, bear on a plan and are not read.
	Unmodelled []string

	image image
	// linux is set if the image is known to be Linux.
	linux bool
	// onAKS is set for a class of Azure's provider.
	onAKS bool
	// disk holds ephemeral storage, in bytes. Zero keeps the catalog's.
	disk int64
	// prefersInstanceStore is set if local disks serve instead, on the types that have any of more than this many bytes.
	prefersInstanceStore *int64
}

// An image is how an operating system image departs from the one that catalogs assume.
type image struct {
	// reserveFollowsPods is set if the memory reserve follows the kubelet's pod limit, not the network's.
	reserveFollowsPods bool
	ignoresPodsPerCore bool
	windows            bool
	// pods, if set, is the default pod limit, and mostPods caps it.
	pods, mostPods int64
}

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30

	labelLocalNVMe = ec2.LabelPrefix + "local-nvme"
	// ResourceWindowsAddress is what the VPC resource controller makes each Windows pod ask for.
	ResourceWindowsAddress = "vpc.amazonaws.com/PrivateIPv4Address"
)

func (c *Class) noteUnmodelled(isSet map[string]bool) {
	for _, field := range slices.Sorted(maps.Keys(isSet)) {
		if isSet[field] {
			c.Unmodelled = append(c.Unmodelled, field)
		}
	}
}

// Apply sets a pool up. It reports whether its nodes run Windows at prices that are Linux's.
func (c *Class) Apply(pool *constraints.Pool, catalog *instancetype.Catalog) (windowsAtLinuxPrices bool) {
	pool.MaxPods = c.Kubelet.MaxPods
	if !c.image.ignoresPodsPerCore {
		pool.PodsPerCore = c.Kubelet.PodsPerCore
	}
	if len(c.Labels) > 0 {
		pool.Labels = labels.Merge(c.Labels, pool.Labels)
	}
	pool.Requirements = slices.Clip(pool.Requirements)
	for _, r := range c.Requirements {
		if anyType(catalog, func(t *instancetype.InstanceType) bool { return t.Labels[r.Key] != "" }) {
			pool.Requirements = append(pool.Requirements, r)
		}
	}
	if len(c.Zones) > 0 && anyType(catalog, hasZones) {
		pool.Requirements = append(pool.Requirements, In(corev1.LabelTopologyZone, slices.Sorted(maps.Keys(c.Zones))...))
	}
	if c.onAKS {
		narrowToAKS(pool, catalog)
	}
	// Without its class, a pool still tells its system by what it requires.
	isWindows := c.image.windows || !c.linux && slices.ContainsFunc(pool.Requirements, func(r constraints.Requirement) bool {
		return r.Key == corev1.LabelOSStable && r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, []string{string(corev1.Windows)})
	})
	switch hasWindows := anyType(catalog, runsWindows); {
	case isWindows && hasWindows:
		pool.Requirements = append(pool.Requirements, In(corev1.LabelOSStable, string(corev1.Windows)))
	case isWindows:
		pool.OS = string(corev1.Windows)
	case hasWindows && c.linux:
		pool.Requirements = append(pool.Requirements, In(corev1.LabelOSStable, string(corev1.Linux)))
	}
	for i := range catalog.InstanceTypes {
		t := &catalog.InstanceTypes[i]
		setSize(pool, t.Name, c.size(t, pool))
	}
	return pool.OS != ""
}

func anyType(catalog *instancetype.Catalog, test func(*instancetype.InstanceType) bool) bool {
	for i := range catalog.InstanceTypes {
		if test(&catalog.InstanceTypes[i]) {
			return true
		}
	}
	return false
}

func hasZones(t *instancetype.InstanceType) bool {
	return slices.ContainsFunc(t.Offerings, func(o instancetype.Offering) bool { return o.Zone != "" })
}

func runsWindows(t *instancetype.InstanceType) bool {
	return t.Labels[corev1.LabelOSStable] == string(corev1.Windows)
}

// In returns the requirement that a label have one of the values.
func In(key string, values ...string) constraints.Requirement {
	return constraints.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}
