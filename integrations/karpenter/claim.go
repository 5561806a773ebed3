package karpenter

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

func (m *market) nodeClaims(plan *binpack.Plan, request binpack.Request) ([]*v1.NodeClaim, error) {
	byName := lo.KeyBy(request.Pods, func(pod *corev1.Pod) string { return cluster.Key(pod) })
	readEverywhere := keysReadEverywhere(request)
	var claims []*v1.NodeClaim
	for _, packing := range plan.Packings {
		p, ok := m.pool(packing.Pool)
		if !ok {
			return nil, fmt.Errorf("pool %q is not a NodePool; do not pass binpack.WithPools", packing.Pool)
		}
		read := readEverywhere.Clone()
		for _, node := range packing.Nodes {
			for _, name := range node.Pods {
				read.Insert(keysSelectedBy(&byName[name].Spec)...)
			}
		}
		packing.Labels = lo.OmitBy(packing.Labels, func(key, _ string) bool { return p.choices[key] != nil && p.leavesOpen(key, read) })
		shared := p.claimFor(packing, read)
		for _, node := range packing.Nodes {
			claim := shared.DeepCopy()
			claim.Annotations[PodsAnnotation] = strings.Join(node.Pods, ",")
			for _, name := range node.Pods {
				resources.MergeInto(claim.Spec.Resources.Requests, constraints.PodRequests(byName[name]))
			}
			resources.MergeInto(claim.Spec.Resources.Requests, corev1.ResourceList{
				corev1.ResourcePods: *resource.NewQuantity(int64(len(node.Pods)), resource.DecimalSI),
			})
			if id, ok := m.reservations.promise(packing.OfferingKey, func(string) bool { return true }); ok {
				claim.Spec.Requirements = append(claim.Spec.Requirements, v1.NodeSelectorRequirementWithMinValues{
					Key: cloudprovider.ReservationIDLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{id},
				})
			}
			claims = append(claims, claim)
		}
	}
	return claims, nil
}

// claimFor returns what a packing's claims share. Karpenter's own template makes it,
// so the hash, the owner and the labels are those that its controllers expect.
func (p *pool) claimFor(packing binpack.Packing, read sets.Set[string]) *v1.NodeClaim {
	template := *p.template
	template.Requirements = maps.Clone(template.Requirements)
	pinned := p.pinnedLabels(packing, read)
	template.Requirements.Add(scheduling.NewLabelRequirements(pinned).Values()...)
	for key := range pinned {
		template.Requirements.Get(key).MinValues = nil // the API server refuses a claim with fewer values than it asks for
	}
	for key := range template.Requirements {
		// Karpenter would make up a value for a label of the pool's own that the plan leaves off.
		if !v1.WellKnownLabels.Has(key) && !p.isFixed(key) && !lo.HasKey(pinned, key) {
			template.Requirements[key] = scheduling.NewRequirement(key, corev1.NodeSelectorOpDoesNotExist)
		}
	}
	for _, option := range packing.Options {
		t := p.types[option.InstanceType]
		if !lo.SomeBy(lo.Entries(p.typeLabels(t)), func(l lo.Entry[string, string]) bool { return lo.ValueOr(pinned, l.Key, l.Value) != l.Value }) {
			template.InstanceTypeOptions = append(template.InstanceTypeOptions, t)
		}
	}
	claim := template.ToNodeClaim()
	maps.Copy(claim.Labels, packing.Labels)
	slices.SortStableFunc(claim.Spec.Requirements, func(a, b v1.NodeSelectorRequirementWithMinValues) int { return cmp.Compare(a.Key, b.Key) })
	claim.Spec.Resources.Requests = corev1.ResourceList{}
	for name, sum := range packing.Resources.DaemonSets {
		claim.Spec.Resources.Requests[name] = divide(name, sum, int64(packing.NodeCount()))
	}
	return claim
}

// pinnedLabels are those that the plan relies on and the provider or Karpenter would otherwise choose.
func (p *pool) pinnedLabels(packing binpack.Packing, read sets.Set[string]) map[string]string {
	pinned := lo.OmitByKeys(packing.Labels, lo.Keys(v1.NormalizedLabels))
	pinned[corev1.LabelTopologyZone], pinned[v1.CapacityTypeLabelKey] = packing.Zone, packing.CapacityType
	for _, option := range slices.Backward(packing.Options) {
		t := p.types[option.InstanceType]
		for key, value := range p.typeLabels(t) {
			if lo.HasKey(pinned, key) || t.Requirements[key].Len() > 1 && read.Has(key) || !p.leavesOpen(key, nil) {
				pinned[key] = value // The chosen type comes last, so its value stands.
			}
		}
	}
	return pinned
}

// leavesOpen reports whether a claim may leave a key to the provider: no pod reads it, and Karpenter would not make up its value.
func (p *pool) leavesOpen(key string, read sets.Set[string]) bool {
	return !read.Has(key) && (v1.WellKnownLabels.Has(key) || !p.template.Requirements.Has(key))
}

func divide(name corev1.ResourceName, sum resource.Quantity, by int64) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(sum.MilliValue()/by, sum.Format)
	}
	return *resource.NewQuantity(sum.Value()/by, sum.Format)
}
