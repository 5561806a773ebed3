package compile

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/bitset"
)

// A NodeSize caps what is lost with a new node, in millicores and at 4 GiB a core. A zero field caps nothing.
type NodeSize struct {
	// Whole caps the node's capacity, and Tied the requests of those of its pods that could not leave its zone.
	Whole, Tied int64
}

// tiedDims are what the pods that are tied to a zone take of a new node. Like attach limits, they do not bind on other nodes.
var tiedDims = [...]dimension{{driver: "\x00tied cpu"}, {driver: "\x00tied memory"}}

// bytesPerMilliCPU is the memory of general-purpose types, 4 GiB a core, rounded up. With that capped too, one such node can stand in for any.
const bytesPerMilliCPU = 4<<30/1000 + 1

// nodeSizeRule keeps pods off new nodes above [Settings.NodeSize]. A pod that might need a larger one gets it.
var nodeSizeRule = rule{
	read: func(r *request, w *workload) *fault {
		if r.NodeSize.Whole == 0 {
			return nil
		}
		most := r.NodeSize.Whole
		// A node must hold the pod beside the system's reserve and its DaemonSets.
		for most < 1<<40 && (w.requests[corev1.ResourceCPU] > most/2 || w.requests[corev1.ResourceMemory]/bytesPerMilliCPU > most/2) {
			most *= 2
		}
		if !slices.ContainsFunc(lo.Keys(w.requests), isExtended) && len(w.pod.Spec.ResourceClaims) == 0 {
			w.maxNodeCPU = most
		}
		return nil
	},
	constrain: func(d *draft) {
		if most := d.request.NodeSize.Tied; most > 0 && d.isTiedToAZone() {
			for i, amount := range [...]int64{d.requests[corev1.ResourceCPU], d.requests[corev1.ResourceMemory] / bytesPerMilliCPU} {
				d.class.Size[d.request.attachDim(tiedDims[i].driver)] = min(amount, most)
			}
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
			return max(capacity[corev1.ResourceCPU][machine], capacity[corev1.ResourceMemory][machine]/bytesPerMilliCPU) > w.maxNodeCPU
		})
		return append(filters, filter{targets: large, bars: true, explain: func() refusal {
			return refusal{rule: "node size", cause: model.CauseResources, reason: "only nodes that are too large to lose would hold it"}
		}})
	},
}

func (w *workload) isTiedToAZone() bool {
	return len(w.volumes) > 0 || w.pod.Spec.NodeSelector[corev1.LabelTopologyZone] != "" ||
		slices.ContainsFunc(w.relations, func(r relation) bool { return !r.soft && r.keys[0] != corev1.LabelHostname })
}

func isExtended(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") }
