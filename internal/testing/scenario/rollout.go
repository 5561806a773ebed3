package scenario

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// AfterPlan returns the request once the plan's nodes run and its pods are bound. New nodes are named "node-N".
func AfterPlan(packer *binpack.Packer, req binpack.Request, plan *binpack.Plan) (binpack.Request, error) {
	names := make([]string, plan.NodeCount())
	for i := range names {
		names[i] = fmt.Sprintf("node-%d", len(req.Nodes)+i)
	}
	return launch(packer, req, plan, names)
}

// AfterStep returns the request once the step is taken.
func AfterStep(packer *binpack.Packer, req binpack.Request, step binpack.Step) (binpack.Request, error) {
	_, plan := AsPlan(req, step)
	return launch(packer, after(req, cluster.Change{Remove: step.Remove}), plan, step.NewNodes)
}

// Afresh returns the request without nodes, and with their pods pending.
func Afresh(req binpack.Request) binpack.Request {
	return after(req, cluster.Change{Remove: lo.Map(req.Nodes, func(node *corev1.Node, _ int) string { return node.Name })})
}

func after(req binpack.Request, change cluster.Change) binpack.Request {
	s := cluster.Snapshot{
		Nodes: req.Nodes, Pods: req.Pods, Claims: req.Claims, StorageClasses: req.StorageClasses,
		ReplicaSets: req.ReplicaSets, StatefulSets: req.StatefulSets,
	}.After(change)
	req.Nodes, req.Pods, req.Claims = s.Nodes, s.Pods, s.Claims
	return req
}

// AsPlan restates a step for [binpack.Verify]: a request without the removed nodes in which their pods
// are the pending ones, and a plan for it. A pod that the step forgets is missing from the plan.
func AsPlan(req binpack.Request, step binpack.Step) (binpack.Request, *binpack.Plan) {
	plan := &binpack.Plan{Packings: step.Launch, Relaxed: step.Relaxed}
	for _, pod := range req.Pods {
		if cluster.Pending(pod) {
			plan.Unschedulable = append(plan.Unschedulable,
				binpack.Unschedulable{Pod: cluster.Key(pod), Cause: binpack.CauseNoOffering, Reason: "was pending before"})
		}
	}
	req = after(req, cluster.Change{Remove: step.Remove})
	// The step does not answer for the pods of nodes that others are draining, so here nothing replaces them.
	draining := lo.SliceToMap(req.Nodes, func(node *corev1.Node) (string, bool) { return node.Name, cluster.IsDraining(node) })
	for i, pod := range req.Pods {
		if draining[pod.Spec.NodeName] && cluster.ComesBack(pod) {
			req.Pods[i] = pod.DeepCopy()
			req.Pods[i].OwnerReferences = nil
		}
	}
	for _, packing := range step.Launch {
		plan.Cost += packing.Price * float64(packing.NodeCount())
	}
	at := map[string]int{}
	for _, move := range step.Moves {
		plan.Order = append(plan.Order, move.Pod)
		if slices.Contains(step.NewNodes, move.To) {
			continue
		}
		if _, listed := at[move.To]; !listed {
			at[move.To], plan.Existing = len(plan.Existing), append(plan.Existing, binpack.Assignment{Node: move.To})
		}
		plan.Existing[at[move.To]].Pods = append(plan.Existing[at[move.To]].Pods, move.Pod)
	}
	return req, plan
}

func launch(packer *binpack.Packer, req binpack.Request, plan *binpack.Plan, names []string) (binpack.Request, error) {
	change := cluster.Change{Bind: map[string]string{}}
	bind := func(node string, pods []string) {
		for _, pod := range pods {
			change.Bind[pod] = node
		}
	}
	for _, assignment := range plan.Existing {
		bind(assignment.Node, assignment.Pods)
	}
	for _, packing := range plan.Packings {
		for _, planned := range packing.Nodes {
			node, err := packer.Template(names[len(change.Add)], packing.NodeSpec)
			if err != nil {
				return req, err
			}
			change.Add = append(change.Add, node)
			bind(node.Name, planned.Pods)
		}
	}
	return after(req, change), nil
}
