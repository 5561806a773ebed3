package peer

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/provision"
	"github.com/nodepack/nodepack/binpack/simulate"
)

// A provider is a cloud provider for the simulated cloud.
type provider struct {
	*market
	cluster *simulate.Cluster
	// created has no lock, since only one goroutine calls Create.
	created map[string]*v1.NodeClaim
}

// Create launches the cheapest offering that the claim allows and that is in stock, as a fleet request does.
// A second call for a claim returns the same instance.
func (p *provider) Create(ctx context.Context, claim *v1.NodeClaim) (*v1.NodeClaim, error) {
	if created := p.created[claim.Name]; created != nil {
		return created, nil
	}
	for _, o := range p.cheapestFirst(claim) {
		spec := binpack.NodeSpec{Pool: claim.Labels[v1.NodePoolLabelKey], OfferingKey: o.OfferingKey}
		nodes, err := p.cluster.Launch(ctx, binpack.Packing{NodeSpec: spec, Nodes: make([]binpack.Node, 1)})
		if short, ok := errors.AsType[*provision.CapacityError](err); ok {
			p.withhold(short.Out...)
			continue
		}
		if err != nil {
			return nil, err
		}
		p.created[claim.Name] = describe(nodes[0])
		return p.created[claim.Name], nil
	}
	return nil, cloudprovider.NewInsufficientCapacityError(errors.New("no offering of the claim is in stock"))
}

func (p *provider) cheapestFirst(claim *v1.NodeClaim) []offer {
	requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...)
	found := offers(lo.Filter(p.instanceTypes(), func(t *cloudprovider.InstanceType, _ int) bool {
		return requirements.Intersects(t.Requirements) == nil && resources.Fits(claim.Spec.Resources.Requests, t.Allocatable())
	}), requirements)
	// Zones often have one price. The emptiest is the kindest to Karpenter, since pods that spread can use it later.
	instances := lo.CountValuesBy(p.cluster.Snapshot().Launching, func(l binpack.Launch) string { return l.Zone })
	slices.SortStableFunc(found, func(a, b offer) int { return cmp.Or(byPrice(a, b), instances[a.Zone]-instances[b.Zone]) })
	return found
}

func describe(node *corev1.Node) *v1.NodeClaim {
	claim := &v1.NodeClaim{Status: v1.NodeClaimStatus{ProviderID: node.Spec.ProviderID, Capacity: node.Status.Capacity, Allocatable: node.Status.Allocatable}}
	claim.Labels = lo.OmitByKeys(node.Labels, []string{corev1.LabelHostname})
	claim.Annotations = map[string]string{instanceAnnotation: node.Name}
	return claim
}

// instanceAnnotation has the name by which the simulated cluster knows a claim's instance and its Node.
const instanceAnnotation = "nodepack/instance"

func instanceOf(claim *v1.NodeClaim) string { return claim.Annotations[instanceAnnotation] }

func (p *provider) IsDrifted(ctx context.Context, claim *v1.NodeClaim) (cloudprovider.DriftReason, error) {
	instances, err := listInstances(ctx, p.cluster)
	return lo.Ternary[cloudprovider.DriftReason](instances[instanceOf(claim)].outdated, "ImageDrift", ""), err
}

// An instance is what the cloud says of one that exists.
type instance struct {
	offering binpack.OfferingKey
	// outdated is set after a new image, and noticed once the cloud is about to take it back.
	outdated, noticed bool
}

func listInstances(ctx context.Context, cluster *simulate.Cluster) (map[string]instance, error) {
	disruption, err := cluster.Disruption(ctx)
	if err != nil {
		return nil, err
	}
	deadlines, err := cluster.Deadlines(ctx)
	if err != nil {
		return nil, err
	}
	return lo.SliceToMap(cluster.Snapshot().Launching, func(l binpack.Launch) (string, instance) {
		return l.Name, instance{offering: l.OfferingKey, outdated: slices.Contains(disruption.Outdated, l.Name), noticed: lo.HasKey(deadlines, l.Name)}
	}), nil
}
