package compile

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
	"github.com/nodepack/nodepack/internal/model/units"
)

// A NodeSize caps what is lost with a new node. A zero field caps nothing.
type NodeSize struct {
	// Whole caps the node's capacity, as [Compute.Size] measures it.
	Whole int64
	// Tied caps the requests of those of its pods that could not leave its zone.
	Tied Compute
}

// A Compute is an amount of CPU and memory.
type Compute struct{ MilliCPU, Bytes int64 }

// Size is in millicores, with memory at 4 GiB a core, as general-purpose types have it.
func (c Compute) Size() int64 {
	const bytesPerMilliCPU = 4<<30/1000 + 1
	return max(c.MilliCPU, c.Bytes/bytesPerMilliCPU)
}

// AtLeast returns the larger amount of each resource.
func (c Compute) AtLeast(other Compute) Compute {
	return Compute{max(c.MilliCPU, other.MilliCPU), max(c.Bytes, other.Bytes)}
}

func (c Compute) plus(other Compute, n int) Compute {
	return Compute{plus(c.MilliCPU, times(other.MilliCPU, n)), plus(c.Bytes, times(other.Bytes, n))}
}

func (c Compute) of(name corev1.ResourceName) int64 {
	return lo.Ternary(name == corev1.ResourceCPU, c.MilliCPU, c.Bytes)
}

func (r requests) compute() Compute { return Compute{r[corev1.ResourceCPU], r[corev1.ResourceMemory]} }

// tiedDims bind on new nodes only.
var tiedDims = [...]dimension{{tied: corev1.ResourceCPU}, {tied: corev1.ResourceMemory}}

// nodeSizeRule keeps pods off new nodes above [Settings.NodeSize].
var nodeSizeRule = rule{
	read: func(r *request, w *workload) *fault {
		if len(w.pod.Spec.ResourceClaims) == 0 {
			w.maxNodeCPU = r.NodeSize.largestFor(w.requests)
		}
		return nil
	},
	constrain: func(d *draft) {
		if d.request.NodeSize.Tied != (Compute{}) && d.isTiedToAZone() {
			d.request.chargeTied(d.class.Size, d.requests)
		}
	},
	filterKey: func(key []byte, w *workload) []byte { return appendInts(key, w.maxNodeCPU) },
	filters: func(t *targets, filters []filter, w *workload) []filter {
		if w.maxNodeCPU == 0 {
			return filters
		}
		capacity := t.table.catalog.capacity
		large := bitset.Of(t.size, func(i int) bool {
			if i >= t.offerCount() {
				return false
			}
			machine := t.table.offers[i].machine
			return Compute{capacity[corev1.ResourceCPU][machine], capacity[corev1.ResourceMemory][machine]}.Size() > w.maxNodeCPU
		})
		return append(filters, filter{targets: large, bars: true, explain: func() refusal {
			return refusal{rule: "node size", cause: model.CauseResources, reason: "only nodes that are too large to lose would hold it"}
		}})
	},
}

// largestFor returns the cap on the nodes for a pod, or 0. A pod that might need a larger node gets it.
func (s NodeSize) largestFor(asked requests) int64 {
	if s.Whole == 0 || slices.ContainsFunc(lo.Keys(asked), units.IsExtended) {
		return 0
	}
	most := s.Whole
	// A node must hold the pod beside the system's reserve and its DaemonSets.
	for most < unlimited && asked.compute().Size() > most/2 {
		most *= 2
	}
	return most
}

// chargeTied counts a class against the cap on what is tied to a zone. One that is larger takes the whole cap.
func (r *request) chargeTied(size []int64, asked requests) {
	for d, dim := range r.dims {
		if dim.tied != "" {
			size[d] = min(asked[dim.tied], r.NodeSize.Tied.of(dim.tied))
		}
	}
}

// A Demand is what some pods ask for.
type Demand struct {
	// All is for all of them together, and Tied for those that could not leave their zone.
	All, Tied Compute
	// LargestTied is the most that one of those asks for of each resource.
	LargestTied Compute
}

// Demand returns that of the pending pods that pass a test.
func (c *Compiled) Demand(counts func(pod string) bool) (load Demand) {
	for _, g := range c.market.request.groups {
		n, room := lo.CountBy(g.pods, func(p pending) bool { return counts(p.name) }), g.requests.compute()
		load.All = load.All.plus(room, n)
		if n > 0 && g.isTiedToAZone() {
			load.Tied, load.LargestTied = load.Tied.plus(room, n), load.LargestTied.AtLeast(room)
		}
	}
	return load
}

func (w *workload) isTiedToAZone() bool {
	return len(w.volumes) > 0 || w.pod.Spec.NodeSelector[corev1.LabelTopologyZone] != "" ||
		slices.ContainsFunc(w.relations, func(r relation) bool { return !r.soft && r.keys[0] != corev1.LabelHostname })
}
