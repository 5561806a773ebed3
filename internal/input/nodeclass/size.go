package nodeclass

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/ec2"
	"github.com/nodepack/nodepack/internal/model/units"
)

// amounts are in the units of package units.
type amounts map[corev1.ResourceName]int64

// A size holds what differs from the catalog.
type size struct{ capacity, overhead amounts }

func setSize(pool *constraints.Pool, name string, s size) {
	if len(s.capacity)+len(s.overhead) == 0 {
		return
	}
	if pool.Sizes == nil {
		pool.Sizes = map[string]constraints.Size{}
	}
	set := func(list corev1.ResourceList, values amounts) corev1.ResourceList {
		if list == nil && len(values) > 0 {
			list = corev1.ResourceList{}
		}
		for resource, amount := range values {
			list[resource] = units.Quantity(resource, amount)
		}
		return list
	}
	earlier := pool.Sizes[name]
	pool.Sizes[name] = constraints.Size{Capacity: set(earlier.Capacity, s.capacity), Overhead: set(earlier.Overhead, s.overhead)}
}

func amountOf(list corev1.ResourceList, name corev1.ResourceName) int64 {
	return units.Amount(name, list[name])
}

// size works out a type's resources in a pool. The catalog's overhead is taken to hold the image's default reserves.
func (c *Class) size(t *instancetype.InstanceType, pool *constraints.Pool) size {
	s := size{amounts{}, amounts{}}
	listed := cmp.Or(amountOf(t.Capacity, corev1.ResourcePods), instancetype.DefaultPods)
	pods, disk := listed, c.diskOf(t)
	if c.image.pods > 0 && !runsWindows(t) {
		pods = c.image.pods
	}
	if pods = min(pods, cmp.Or(c.image.mostPods, pods)); pods != listed {
		s.capacity[corev1.ResourcePods] = pods
	}
	if pool.OS != "" {
		disk = cmp.Or(disk, windowsDisk)
	}
	if facts, known := ec2.Lookup(t.Name); known && c.image.windows && facts.AddressesPerInterface > 1 {
		s.capacity[ResourceWindowsAddress] = facts.AddressesPerInterface - 1
	}
	if pods = cmp.Or(int64(pool.MaxPods), pods); pool.PodsPerCore > 0 {
		pods = min(pods, int64(pool.PodsPerCore)*min(t.Capacity.Cpu().Value(), 1<<30))
	}
	if disk > 0 {
		s.capacity[corev1.ResourceEphemeralStorage] = disk
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		capacity := cmp.Or(s.capacity[name], amountOf(t.Capacity, name))
		kept := split(t, name, listed)
		switch {
		case name == corev1.ResourceEphemeralStorage && disk > 0:
			kept = reserve{kube: defaultReserve(t, name, pods), eviction: disk / 10}
		case name == corev1.ResourceMemory && c.onAKS && isAzure(t):
			kept = reserve{kube: aksMemory(t)}
		case name == corev1.ResourceMemory && c.image.reserveFollowsPods && kept.kube == defaultReserve(t, name, networkPods(t, listed)):
			kept.kube = defaultReserve(t, name, pods)
		}
		if overhead := min(capacity, c.Kubelet.keeps(name, capacity, kept)); overhead != amountOf(t.Overhead, name) {
			s.overhead[name] = overhead
		}
	}
	return s
}

func (c *Class) diskOf(t *instancetype.InstanceType) int64 {
	if c.prefersInstanceStore == nil {
		return c.disk
	}
	gigabytes, _ := strconv.ParseInt(t.Labels[labelLocalNVMe], 10, 32)
	if facts, known := ec2.Lookup(t.Name); known && gigabytes == 0 {
		gigabytes = facts.InstanceStoreGB
	}
	if store := gigabytes * 1e9; store > *c.prefersInstanceStore {
		return store
	}
	return c.disk
}

// A reserve is the overhead of one resource, in its parts.
type reserve struct {
	// lost is what the kernel never reports.
	lost, kube, eviction int64
}

// split parts a type's overhead by the defaults of its cloud, as far as the overhead goes.
func split(t *instancetype.InstanceType, name corev1.ResourceName, pods int64) reserve {
	rest := amountOf(t.Overhead, name)
	var r reserve
	switch name { //nolint:exhaustive // Others have no threshold.
	case corev1.ResourceMemory:
		r.eviction = min(rest, 100*mebibyte)
	case corev1.ResourceEphemeralStorage:
		r.eviction = min(rest, amountOf(t.Capacity, name)/10)
	}
	r.kube = rest - r.eviction
	if name == corev1.ResourceMemory {
		r.kube = min(r.kube, defaultReserve(t, name, networkPods(t, pods)))
	}
	r.lost = rest - r.eviction - r.kube
	return r
}

// networkPods returns the pod limit that the catalog's reserve was worked out for.
func networkPods(t *instancetype.InstanceType, listed int64) int64 {
	if facts, known := ec2.Lookup(t.Name); known && facts.Interfaces > 0 {
		return facts.Interfaces*(facts.AddressesPerInterface-1) + 2
	}
	return listed
}

func isAzure(t *instancetype.InstanceType) bool { return strings.HasPrefix(t.Name, "Standard_") }

// defaultReserve returns kube-reserved for memory or the disk: AKS's for an Azure size, and otherwise EKS's.
func defaultReserve(t *instancetype.InstanceType, name corev1.ResourceName, pods int64) int64 {
	pods = min(pods, 1<<20)
	switch azure := isAzure(t); {
	case azure && name == corev1.ResourceMemory:
		return min(20*pods+50, amountOf(t.Capacity, name)/mebibyte/4) * mebibyte
	case azure:
		return 0
	case name == corev1.ResourceMemory:
		return (11*pods + 255) * mebibyte
	default:
		return gibibyte
	}
}
