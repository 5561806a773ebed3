package karpenter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

func onItsWay(claim *v1.NodeClaim) bool {
	return claim != nil && claim.DeletionTimestamp == nil && !slices.ContainsFunc(claim.Status.Conditions, func(c status.Condition) bool {
		return c.Type == v1.ConditionTypeInitialized && c.IsTrue()
	})
}

func launched(claim *v1.NodeClaim) bool { return claim.Status.ProviderID != "" }

// withClaims adds the claims that are on their way to a request. One whose pool or offering is gone is passed over.
func (m *market) withClaims(request binpack.Request, claims []*v1.NodeClaim) binpack.Request {
	nodeNames := lo.SliceToMap(lo.Compact(request.Nodes), func(n *corev1.Node) (string, string) { return n.Spec.ProviderID, n.Name })
	delete(nodeNames, "")
	request.Launching = slices.Clone(request.Launching)
	for _, claim := range claims {
		if !onItsWay(claim) {
			continue
		}
		p, ok := m.pool(claim.Labels[v1.NodePoolLabelKey])
		if !ok {
			continue
		}
		key := binpack.OfferingKey(cluster.OfferingOf(claim.Labels))
		if !launched(claim) {
			key = m.likelyOffering(p, claim)
		}
		if !slices.ContainsFunc(m.types[key.InstanceType].Offerings, func(o instancetype.Offering) bool {
			return o.Zone == key.Zone && o.CapacityType == key.CapacityType
		}) {
			continue
		}
		request.Launching = append(request.Launching, binpack.Launch{
			Name:     cmp.Or(claim.Status.NodeName, nodeNames[claim.Status.ProviderID], claim.Name),
			NodeSpec: binpack.NodeSpec{Pool: p.Name, OfferingKey: key, Labels: p.chosenLabels(claim)},
			Pods:     lo.Compact(strings.Split(claim.Annotations[PodsAnnotation], ",")),
		})
	}
	return request
}

// chosenLabels picks out those that belong neither to the provider nor to every node of the pool.
func (p *pool) chosenLabels(claim *v1.NodeClaim) map[string]string {
	return lo.PickBy(claim.Labels, func(key, _ string) bool {
		return v1.NormalizedLabels[key] != "" || p.choices[key] != nil ||
			p.template.Requirements.Has(key) && !v1.WellKnownLabels.Has(key) && !p.isFixed(key)
	})
}

func (p *pool) isFixed(key string) bool {
	return lo.HasKey(p.template.Labels, key) || key == v1.NodeRegisteredLabelKey || key == v1.NodeInitializedLabelKey
}

// likelyOffering returns the cheapest that meets a claim, which is what a provider launches.
func (m *market) likelyOffering(p *pool, claim *v1.NodeClaim) (key binpack.OfferingKey) {
	requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.DeepCopy().Spec.Requirements...)
	var cheapest *cloudprovider.Offering
	for name, t := range p.types {
		if !requirements.Get(corev1.LabelInstanceTypeStable).Has(name) || t.Requirements.Intersects(requirements) != nil ||
			!resources.Fits(claim.Spec.Resources.Requests, t.Allocatable()) {
			continue
		}
		for _, o := range t.Offerings {
			if o.Available && admits(requirements, o) &&
				(cheapest == nil || cmp.Or(cmp.Compare(o.Price, cheapest.Price), cmp.Compare(name, key.InstanceType)) < 0) {
				cheapest, key = o, binpack.OfferingKey{InstanceType: name, Zone: o.Zone(), CapacityType: o.CapacityType()}
			}
		}
	}
	m.reservations.promise(key, requirements.Get(cloudprovider.ReservationIDLabel).Has)
	return key
}
