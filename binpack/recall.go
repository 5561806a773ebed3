package binpack

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// recallLaunches fills in what launching nodes were bought for, if the caller did not say so for any of them.
// A tight plan is hard to find again on fixed nodes, but the same input gives the same plan: packing as if they
// were not on their way yields those very nodes, as far as the pods are the same.
func (p *Packer) recallLaunches(ctx context.Context, req Request, effort Effort) []Launch {
	bought := func(launch Launch) bool { return launch.InstanceType != "" }
	if !slices.ContainsFunc(req.Launching, bought) || slices.ContainsFunc(req.Launching, func(launch Launch) bool { return bought(launch) && len(launch.Pods) > 0 }) {
		return req.Launching
	}
	launches, onTheirWay := slices.Clone(req.Launching), map[string]bool{}
	slices.SortFunc(launches, func(a, b Launch) int { return strings.Compare(a.Name, b.Name) })
	for _, launch := range launches {
		onTheirWay[launch.Name] = bought(launch)
	}
	before := req
	before.Launching = slices.DeleteFunc(slices.Clone(launches), bought)
	before.Nodes = slices.DeleteFunc(slices.Clone(req.Nodes), func(node *corev1.Node) bool { return node != nil && onTheirWay[node.Name] })
	plan, err := p.pack(ctx, before, effort)
	if err != nil {
		return req.Launching // the call itself meets the same fault, and reports it
	}
	for _, packing := range plan.Packings {
		nodes := packing.Nodes
		for i := 0; i < len(launches) && len(nodes) > 0; i++ {
			if launch := &launches[i]; len(launch.Pods) == 0 && launch.OfferingKey == packing.OfferingKey && launch.Pool == packing.Pool && maps.Equal(launch.Labels, packing.Labels) {
				launch.Pods, nodes = nodes[0].Pods, nodes[1:]
			}
		}
	}
	for _, assignment := range plan.Existing {
		launches = append(launches, Launch{Name: assignment.Node, Pods: assignment.Pods})
	}
	return launches
}
