// Package karpenter plans launches for Karpenter: its NodePools and a cloud provider's instance types go in,
// and NodeClaims come out, which Karpenter's own controllers launch, register and watch for drift.
//
// [Schedule] is for a build in which it takes the place of the provisioning controller. It does no I/O and keeps
// no state between calls. Package beside is a whole controller that runs next to an unchanged Karpenter.
package karpenter

import (
	"context"
	"fmt"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/nodepack/nodepack/binpack"
)

// PodsAnnotation lists, on a NodeClaim, the pods that it was made for, as "namespace/name" between commas.
const PodsAnnotation = "nodepack/pods"

// Input is the state of a cluster and its cloud. Nothing in it is changed.
type Input struct {
	// NodePools that are static, being deleted or not ready launch nothing.
	NodePools []*v1.NodePool
	// InstanceTypes holds the provider's GetInstanceTypes for each NodePool, by the pool's name.
	InstanceTypes map[string][]*cloudprovider.InstanceType
	// NodeClaims are those that exist. The ones that are not initialized count as nodes on their way.
	NodeClaims []*v1.NodeClaim
	// Request holds the pods, nodes, DaemonSets and volumes.
	Request binpack.Request
}

// Schedule packs the pending pods, and returns a NodeClaim to create for each of the plan's new nodes, in the plan's order.
func Schedule(ctx context.Context, in Input, options ...binpack.Option) ([]*v1.NodeClaim, *binpack.Plan, error) {
	m, err := newMarket(in.NodePools, in.InstanceTypes)
	if err != nil {
		return nil, nil, err
	}
	request := m.withClaims(in.Request, in.NodeClaims)
	catalog := m.catalog(request.Nodes, in.NodeClaims)
	packer, err := binpack.New(catalog, append([]binpack.Option{binpack.WithPools(m.constraints(catalog)...)}, options...)...)
	if err != nil {
		return nil, nil, fmt.Errorf("converting NodePools and instance types: %w", err)
	}
	plan, err := packer.Pack(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	claims, err := m.nodeClaims(plan, request)
	if err != nil {
		return nil, nil, err
	}
	return claims, plan, nil
}
