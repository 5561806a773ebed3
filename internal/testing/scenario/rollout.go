package scenario

import (
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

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
	plan, change := &binpack.Plan{Packings: step.Launch}, cluster.Change{Remove: step.Remove, Evict: sets.New[string]()}
	for _, move := range step.Moves {
		plan.Existing = append(plan.Existing, binpack.Assignment{Node: move.To, Pods: []string{move.Pod}})
		change.Evict.Insert(move.Pod)
	}
	return launch(packer, after(req, change), plan, step.NewNodes)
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
