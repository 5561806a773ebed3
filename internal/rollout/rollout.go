// Package rollout carries out plans and consolidation steps on a request, as a cluster would. It serves tests and benchmarks.
package rollout

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/eviction"
)

// Key returns the pod's name in a plan.
func Key(pod *corev1.Pod) string { return cmp.Or(pod.Namespace, "default") + "/" + pod.Name }

// Plan returns the request once the plan's nodes run and its pods are bound. New nodes are named "node-N".
func Plan(packer *binpack.Packer, req binpack.Request, plan *binpack.Plan) (binpack.Request, error) {
	names := make([]string, plan.NodeCount())
	for i := range names {
		names[i] = fmt.Sprintf("node-%d", len(req.Nodes)+i)
	}
	return launch(packer, req, plan, names)
}

// Afresh returns the request without nodes, and with their pods pending.
func Afresh(req binpack.Request) binpack.Request {
	pods := req.Pods
	req.Nodes, req.Pods = nil, nil
	for _, pod := range pods {
		if eviction.NeedsPlace(pod) {
			req.Pods = append(req.Pods, on(pod, ""))
		}
	}
	return req
}

// Step returns the request once the step is taken.
func Step(packer *binpack.Packer, req binpack.Request, step binpack.Step) (binpack.Request, error) {
	req, plan := AsPlan(req, step)
	return launch(packer, req, plan, step.NewNodes)
}

// AsPlan restates a step for [binpack.Verify]: a request without the removed nodes in which their pods
// are the pending ones, and a plan for it. A pod that the step forgets is missing from the plan.
func AsPlan(req binpack.Request, step binpack.Step) (binpack.Request, *binpack.Plan) {
	removed := map[string]bool{}
	for _, name := range step.Remove {
		removed[name] = true
	}
	req.Nodes = slices.DeleteFunc(slices.Clone(req.Nodes), func(node *corev1.Node) bool { return removed[node.Name] })
	plan, pods := &binpack.Plan{Packings: step.Launch, Relaxed: step.Relaxed}, req.Pods
	req.Pods = nil
	for _, pod := range pods {
		switch {
		case pod.Spec.NodeName == "" && !eviction.Finished(pod) && pod.DeletionTimestamp == nil:
			plan.Unschedulable = append(plan.Unschedulable, binpack.Unschedulable{Pod: Key(pod), Cause: binpack.CauseNoOffering, Reason: "was pending before"})
			req.Pods = append(req.Pods, pod)
		case !removed[pod.Spec.NodeName]:
			req.Pods = append(req.Pods, pod)
		case eviction.NeedsPlace(pod):
			req.Pods = append(req.Pods, on(pod, ""))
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
	req.Pods, req.Nodes = slices.Clone(req.Pods), slices.Clip(req.Nodes)
	placed := slices.Clip(plan.Existing)
	for _, packing := range plan.Packings {
		for _, planned := range packing.Nodes {
			node, err := packer.Template(names[0], packing.NodeSpec)
			if err != nil {
				return req, err
			}
			req.Nodes, placed, names = append(req.Nodes, node), append(placed, binpack.Assignment{Node: node.Name, Pods: planned.Pods}), names[1:]
		}
	}
	to := map[string]string{}
	for _, assignment := range placed {
		for _, pod := range assignment.Pods {
			to[pod] = assignment.Node
		}
	}
	for i, pod := range req.Pods {
		if node, moves := to[Key(pod)]; moves {
			req.Pods[i] = on(pod, node)
			req.Pods[i].Status.Phase = corev1.PodRunning
			req.Pods[i].Status.Conditions = nil
		}
	}
	return req, nil
}

func on(pod *corev1.Pod, node string) *corev1.Pod {
	copied := *pod
	copied.Spec.NodeName, copied.Status.NominatedNodeName = node, ""
	return &copied
}
