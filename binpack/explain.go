package binpack

import (
	"context"
	"errors"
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
	// Steps show how each of the pod's rules narrowed the choice.
	Steps []Narrowing `json:"steps,omitempty"`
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
	return nil, errors.ErrUnsupported
}
