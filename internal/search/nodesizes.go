package search

import (
	"cmp"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/pack/compile"
	"github.com/nodepack/nodepack/internal/policy"
)

// This file says how large nodes should be, and what to reserve at first, if one of them or one zone may be lost.
// Smaller nodes cost more for the pods, and less to lose.

const (
	// leastSize is the smallest cap on a node, in millicores. The others double it.
	leastSize = 2000
	// nodeOverhead is about the millicores that each node loses to its reserve, its DaemonSets and room that no pod fits.
	nodeOverhead = 600
	// usable is about the part of a cap that pods fill.
	usable = 0.85
)

// tiedSteps divide a doubling into equal factors.
var tiedSteps = [...]float64{1, 1.19, 1.41, 1.68}

// nodeSizes returns the most promising caps on new nodes, and then no cap, which always serves the pods.
//
// After the loss of a node, the pods that are tied to its zone need room there, and the others can use that of all zones.
// So each zone reserves a part of one node's size, and no node takes more tied pods than that.
// After the loss of a zone, nodes only need to be small enough for the zones to come out even, each with a like mix of types.
func (g *guard) nodeSizes(count int) ([]compile.NodeSize, error) {
	if g.Survive == "" || len(g.plain.Packings) == 0 {
		return []compile.NodeSize{{}}, nil
	}
	compiled, err := g.engine.Compile(g.snapshot)
	if err != nil {
		return nil, err
	}
	onNewNodes := sets.New[string]()
	for _, packing := range g.plain.Packings {
		onNewNodes.Insert(slices.Concat(packing.Nodes...)...)
	}
	load, zones := compiled.Demand(onNewNodes.Has), float64(max(1, len(g.zones)))
	total := float64(max(1, load.All.Size()))
	// waste guesses the millicores that a cap costs: the overhead of its nodes, and the room that it needs.
	waste := map[compile.NodeSize]float64{}
	var sizes []compile.NodeSize
	for whole := int64(leastSize); whole == leastSize || whole < load.All.Size(); whole *= 2 {
		nodes := total / float64(whole) / usable
		if g.Survive == corev1.LabelTopologyZone {
			size := compile.NodeSize{Whole: whole}
			sizes, waste[size] = append(sizes, size), float64(nodeOverhead*nodes)+float64(whole/2)
			continue
		}
		for _, step := range tiedSteps {
			// The reserved room has the shape of the whole load.
			part := step * float64(whole) / zones / total
			tied := compile.Compute{MilliCPU: int64(part * float64(load.All.MilliCPU)), Bytes: int64(part * float64(load.All.Bytes))}
			tied = tied.AtLeast(load.LargestTied)
			forTied := float64(load.Tied.Size()) / float64(max(1, tied.Size())) / usable
			size := compile.NodeSize{Whole: whole, Tied: tied}
			sizes, waste[size] = append(sizes, size), float64(nodeOverhead*max(nodes, forTied))+float64(zones*float64(tied.Size()))
		}
	}
	sizes = lo.Uniq(sizes)
	slices.SortStableFunc(sizes, func(a, b compile.NodeSize) int { return cmp.Compare(waste[a], waste[b]) })
	return append(sizes[:min(len(sizes), count)], compile.NodeSize{}), nil
}

// firstReservations returns room in each zone for all that one node may tie to it, and for the largest pod if that is too little.
// A zone's room is itself so tied, and leaves its own node no pod that would need it.
func (g *guard) firstReservations(size compile.NodeSize) []model.Reservation {
	if size.Tied == (compile.Compute{}) || len(g.plain.Order) == 0 || g.engine.Unsteered {
		return nil
	}
	podOf := func(name string) *corev1.Pod { return g.running.pending[name] }
	bySize := largestFirst(g.plain.Order, podOf)
	largest, median := podOf(bySize[0]), podOf(bySize[len(bySize)/2])
	var room []model.Reservation
	if size.Tied.AtLeast(roomOf(largest)) != size.Tied {
		room = append(room, model.Reservation{Like: largest, Count: 1})
	}
	tied := corev1.ResourceList{
		corev1.ResourceCPU:    units.Quantity(corev1.ResourceCPU, size.Tied.MilliCPU),
		corev1.ResourceMemory: units.Quantity(corev1.ResourceMemory, size.Tied.Bytes),
	}
	for _, zone := range g.zones {
		// The largest pod may need nodes that few others would use.
		room = append(room, model.Reservation{Like: median, Requests: tied, Count: 1, Zone: zone, ForTied: true})
	}
	return room
}

// largestFirst returns items by the size of their pods, and keeps the order of equal ones.
func largestFirst[T any](items []T, podOf func(T) *corev1.Pod) (sorted []T) {
	bySize := lo.GroupBy(items, func(item T) int64 { return roomOf(podOf(item)).Size() })
	for _, size := range slices.Backward(slices.Sorted(maps.Keys(bySize))) {
		sorted = append(sorted, bySize[size]...)
	}
	return sorted
}

// roomOf returns about what a pod asks for.
func roomOf(pod *corev1.Pod) compile.Compute {
	load := policy.PodLoad(pod)
	return compile.Compute{MilliCPU: load.MilliCPU, Bytes: load.Memory}
}
