package search

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// recallLaunches fills in what launching nodes were bought for, if the caller did not say so for any of them.
// A tight plan is hard to find again on fixed nodes, but the same input gives the same plan: packing as if they
// were not on their way yields those very nodes, as far as the pods are the same.
// It leaves half of any time limit to the call itself, and reports false if that cut it short.
func (e Engine) recallLaunches(ctx context.Context, snapshot *cluster.Snapshot) bool {
	listsPods := func(launch model.Launch) bool { return launch.Bought() && len(launch.Pods) > 0 }
	if !slices.ContainsFunc(snapshot.Launching, model.Launch.Bought) || slices.ContainsFunc(snapshot.Launching, listsPods) {
		return true
	}
	launches, onTheirWay := slices.Clone(snapshot.Launching), map[string]bool{}
	slices.SortFunc(launches, func(a, b model.Launch) int { return strings.Compare(a.Name, b.Name) })
	for _, launch := range launches {
		onTheirWay[launch.Name] = launch.Bought()
	}
	before := *snapshot
	before.Launching = slices.DeleteFunc(slices.Clone(launches), model.Launch.Bought)
	before.Nodes = slices.DeleteFunc(slices.Clone(snapshot.Nodes), func(node *corev1.Node) bool { return node != nil && onTheirWay[node.Name] })
	if deadline, limited := ctx.Deadline(); limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	plan, err := e.Pack(ctx, before)
	if err != nil {
		return !errors.Is(err, context.DeadlineExceeded) // the call itself meets any other fault, and reports it
	}
	for _, packing := range plan.Packings {
		nodes := packing.Nodes
		for i := 0; i < len(launches) && len(nodes) > 0; i++ {
			if launch := &launches[i]; len(launch.Pods) == 0 && launch.Equal(packing.Spec) {
				launch.Pods, nodes = nodes[0], nodes[1:]
			}
		}
	}
	for _, assignment := range plan.Existing {
		launches = append(launches, model.Launch{Name: assignment.Node, Pods: assignment.Pods})
	}
	snapshot.Launching = launches
	return !plan.Interrupted
}
