package search

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/pack/compile"
)

// This file keeps the room for the loss of a node as gaps between the pods. Spare nodes come in sizes that double,
// and each pays for its own DaemonSets.

// gapTries is how many ever smaller gaps are tried.
const gapTries = 3

// gappedStarts returns places for the pods with less and less tied to each node, and so with smaller gaps, the cheapest first.
func (g *guard) gappedStarts(ctx context.Context, size compile.NodeSize) (starts []*outcome, err error) {
	for range gapTries {
		size.Tied = size.Tied * usablePercent / 100
		o, err := g.placeWithGaps(ctx, size)
		if err != nil {
			return nil, err
		}
		if o == nil {
			break
		}
		starts = append(starts, o)
	}
	slices.SortStableFunc(starts, func(a, b *outcome) int { return cmp.Compare(a.cost(), b.cost()) })
	return starts, nil
}

// gapsFor returns pods that keep room for the largest of some pods, and in each zone for all that one node may tie to it.
// A zone's gap is itself so tied, and leaves its own node no pod that would need it.
func gapsFor(pods []*corev1.Pod, tied int64, zones []string) map[string]*corev1.Pod {
	sizes, gaps := lo.SliceToMap(pods, func(pod *corev1.Pod) (*corev1.Pod, int64) { return pod, weigh(pod) }), map[string]*corev1.Pod{}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(sizes[b], sizes[a]) })
	add := func(pod *corev1.Pod, zone string, requests corev1.ResourceList) {
		like := ballast(pod, "").Spec
		gap := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "gap " + zone}, Spec: corev1.PodSpec{
			NodeSelector: like.NodeSelector, Affinity: like.Affinity, Tolerations: like.Tolerations, Priority: like.Priority, Containers: asking(requests),
		}}
		gaps[cluster.Key(gap)] = inZone(gap, zone)
	}
	add(pods[0], "", constraints.PodRequests(pods[0]))
	for _, zone := range zones {
		// The largest pod may need nodes that few others would use.
		add(pods[len(pods)/2], zone, corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(tied, resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(tied*(4<<30/1000), resource.BinarySI), // at 4 GiB a core, as the cap has it
		})
	}
	return gaps
}

// placeWithGaps packs the pods with the gaps, and takes those out again. It returns nil if that serves the pods worse,
// or if nothing would keep the gaps open.
func (g *guard) placeWithGaps(ctx context.Context, size compile.NodeSize) (*outcome, error) {
	placed := lo.Map(g.plain.Order, func(name string, _ int) *corev1.Pod { return g.running.pending[name] })
	if size.Tied == 0 || len(placed) == 0 || g.engine.Unsteered {
		return nil, nil
	}
	e, snapshot, gaps := g.engine, g.snapshot, gapsFor(placed, size.Tied, g.engine.Catalog.Zones())
	e.NodeSize, snapshot.Pods = size, slices.Concat(snapshot.Pods, lo.Values(gaps))
	first, err := e.packOnce(ctx, snapshot)
	if err != nil || !g.suitsAsWell(first) {
		return nil, err
	}
	plan, err := g.shared(ctx, e, snapshot, g.running, "", first, g.servesAsWell)
	if err != nil || !slices.EqualFunc(plan.Left, g.plain.Left, func(a, b model.Exclusion) bool { return a.Pod == b.Pod }) {
		return nil, err
	}
	isGap := func(pod string) bool { return gaps[pod] != nil }
	plan.Left, plan.Order = g.plain.Left, slices.DeleteFunc(plan.Order, isGap)
	plan.Relaxed = slices.DeleteFunc(plan.Relaxed, func(r model.Relaxation) bool { return isGap(r.Pod) })
	plan.Existing = lo.FilterMap(plan.Existing, func(a model.Assignment, _ int) (model.Assignment, bool) {
		a.Pods = slices.DeleteFunc(a.Pods, isGap)
		return a, len(a.Pods) > 0
	})
	for _, packing := range plan.Packings {
		for i, pods := range packing.Nodes {
			for _, pod := range pods {
				if isGap(pod) {
					deduct(packing.Pods, gaps[pod])
				}
			}
			packing.Nodes[i] = slices.DeleteFunc(pods, isGap)
		}
	}
	o := g.running.with(plan)
	o.nodeSize = size
	return o, nil
}

// deduct takes a pod out of a sum of requests.
func deduct(sum corev1.ResourceList, pod *corev1.Pod) {
	requests := lo.Assign(constraints.PodRequests(pod), corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(1, resource.DecimalSI)})
	for name, quantity := range sum {
		quantity.Sub(requests[name])
		sum[name] = quantity
	}
}
