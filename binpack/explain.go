package binpack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/internal/model/cluster"
)

// An Explanation says where a pod went, or why it went nowhere.
type Explanation struct {
	Pod string `json:"pod"`
	// Node is set if the pod is bound to, or placed on, a running or launching node.
	Node string `json:"node,omitempty"`
	// NewNode is set if the pod is placed on a new node.
	NewNode *NodeSpec `json:"newNode,omitempty"`
	// Unschedulable is set if the pod is left out.
	Unschedulable *Unschedulable `json:"unschedulable,omitempty"`
	// Relaxed lists what the pod gave up.
	Relaxed []Relaxation `json:"relaxed,omitempty"`
	// Devices lists what its claims take.
	Devices []DeviceUse `json:"devices,omitempty"`
	// Steps show how each of the pod's rules narrowed the choice.
	Steps []Narrowing `json:"steps,omitempty"`
	// Learned says how running nodes and pods have corrected the catalog and the templates, and which ones.
	// For a pod on a new node it is about that node. The wording may change.
	Learned []string `json:"learned,omitempty"`
	// Suggestions name likely typos and the smallest change that would let the pod fit.
	Suggestions []string `json:"suggestions,omitempty"`
}

// A Narrowing is what is left after one rule.
type Narrowing struct {
	Rule string `json:"rule"`
	// Offerings counts an offering once for each pool that allows it.
	Offerings int `json:"offerings"`
	// Nodes counts running and launching nodes.
	Nodes int `json:"nodes"`
}

// Explain says where plan, which was made for req, puts the pod "namespace/name", or why it cannot.
func (p *Packer) Explain(ctx context.Context, req Request, plan *Plan, pod string) (*Explanation, error) {
	if plan == nil {
		return nil, errors.New("plan: is nil")
	}
	req = req.toPlace()
	compiled, err := p.engine.Compile(req.snapshot())
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	e, usage, nodeOf := &Explanation{Pod: pod}, compiled.NewUsage(), map[string]string{}
	for _, packing := range plan.Packings {
		usage.Buy(packing.spec(), packing.NodeCount())
		if slices.ContainsFunc(packing.Nodes, func(n Node) bool { return slices.Contains(n.Pods, pod) }) {
			e.NewNode = &packing.NodeSpec
		}
	}
	for _, assignment := range plan.Existing {
		for _, name := range assignment.Pods {
			nodeOf[name] = assignment.Node
		}
	}
	e.Node = cmp.Or(nodeOf[pod], boundTo(req.Pods, pod))
	if i := slices.IndexFunc(plan.Unschedulable, func(u Unschedulable) bool { return u.Pod == pod }); i >= 0 {
		e.Unschedulable = new(plan.Unschedulable[i])
		usage.Occupy(nodeOf)
	} else if e.Node == "" && e.NewNode == nil {
		return nil, fmt.Errorf("pod %q: is neither in the plan nor bound to a node", pod)
	} else {
		usage = compiled.NewUsage() // a placed pod had the choice that there was before the plan
	}
	e.Relaxed = slices.DeleteFunc(slices.Clone(plan.Relaxed), func(r Relaxation) bool { return r.Pod != pod })
	e.Devices = slices.DeleteFunc(slices.Clone(plan.Devices), func(use DeviceUse) bool { return use.Pod != pod })
	if e.NewNode != nil {
		e.Learned = compiled.Learned(new(e.NewNode.spec()))
	} else if e.Unschedulable != nil {
		e.Learned = compiled.Learned(nil)
	}
	if diagnosis := compiled.Diagnose(pod, usage); diagnosis != nil {
		for _, step := range diagnosis.Steps {
			e.Steps = append(e.Steps, Narrowing{Rule: step.Rule, Offerings: step.Offers, Nodes: step.Nodes})
		}
		if e.Unschedulable != nil {
			e.Suggestions = diagnosis.Suggestions
		}
	}
	return e, nil
}

func boundTo(pods []*corev1.Pod, name string) string {
	for _, pod := range pods {
		if pod.Spec.NodeName != "" && cluster.Key(pod) == name {
			return pod.Spec.NodeName
		}
	}
	return ""
}
