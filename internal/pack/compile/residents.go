package compile

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// A dimension is a resource, the attach limit of a CSI driver, or a new node's cap on what pods that are tied to its zone take of a resource.
type dimension struct {
	resource corev1.ResourceName
	driver   string
	tied     corev1.ResourceName
}

// unlimited is the room under an attach limit that is not set.
const unlimited = 1 << 40

// findDimensions lists what pending pods ask for, which is all that the solver sees, and then CPU and memory if none does.
func (r *request) findDimensions() {
	resources, drivers := map[corev1.ResourceName]bool{corev1.ResourcePods: true}, map[string]bool{}
	for _, g := range r.groups {
		for name := range g.requests {
			resources[name] = true
		}
		for _, v := range g.volumes {
			drivers[v.driver] = true
			if v.space != "" {
				resources[v.space] = true
			}
		}
	}
	for _, res := range r.reserved {
		for name := range res.workload.requests {
			resources[name] = true
		}
	}
	var unasked []dimension
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if resources[name] {
			r.dims = append(r.dims, dimension{resource: name})
		} else {
			unasked = append(unasked, dimension{resource: name})
		}
		delete(resources, name)
	}
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		r.dims = append(r.dims, dimension{resource: name})
	}
	for _, driver := range slices.Sorted(maps.Keys(drivers)) {
		if r.isLimited(driver) {
			r.dims = append(r.dims, dimension{driver: driver})
		}
	}
	if r.NodeSize.Tied != (Compute{}) {
		r.dims = append(r.dims, tiedDims[:]...)
	}
	r.asked, r.dims = len(r.dims), append(r.dims, unasked...)
}

func (r *request) isLimited(driver string) bool {
	for i := range r.catalog.types {
		if _, limited := r.catalog.types[i].VolumeLimits[driver]; limited {
			return true
		}
	}
	return slices.ContainsFunc(r.nodes, func(n *node) bool { _, limited := n.attachLimits[driver]; return limited })
}

func (r *request) attachDim(driver string) int {
	return slices.Index(r.dims, dimension{driver: driver})
}

func attachRoom(limits map[string]int32, driver string) int64 {
	if limit, limited := limits[driver]; limited {
		return int64(limit)
	}
	return unlimited
}

func (r *request) sizeOf(requests requests) []int64 {
	size := make([]int64, len(r.dims))
	for d, dim := range r.dims {
		size[d] = requests[dim.resource]
	}
	return size
}

// occupants is what the pods on a node take and hold.
type occupants struct {
	used []int64
	// marks has an entry for each pod that bears one.
	marks []mark
	// perNode is set for a DaemonSet's pod, which stands for one on each of its nodes.
	perNode bool
}

// readResidents works out what the bound and DaemonSet pods take and hold.
func (r *request) readResidents() error {
	r.findDimensions()
	observers, sizes := r.observers(), map[string][]int64{}
	var key []byte
	for _, n := range whileWanted(r.Input, r.nodes) {
		n.used = make([]int64, len(r.dims))
		for _, pod := range n.bound {
			key = appendRequests(key[:0], pod)
			size := sizes[string(key)]
			if size == nil {
				requests, err := requestsOf(pod)
				if err != nil {
					return fmt.Errorf("pod %q: %w", nameOf(&pod.ObjectMeta), err)
				}
				size = r.sizeOf(requests)
				sizes[string(key)] = size
			}
			addTo(n.used, size)
			for _, observe := range observers {
				observe(&n.occupants, pod)
			}
		}
	}
	for _, d := range r.daemons {
		d.used = r.sizeOf(d.requests)
		for _, observe := range observers {
			observe(&d.occupants, d.pod)
		}
	}
	return nil
}
