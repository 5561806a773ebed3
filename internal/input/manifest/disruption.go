package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/units"
)

// disruption is a NodePool's block of that name.
type disruption struct {
	ConsolidationPolicy string       `json:"consolidationPolicy"`
	ConsolidateAfter    string       `json:"consolidateAfter"`
	Budgets             []nodeBudget `json:"budgets"`
	ExpireAfter         present      `json:"expireAfter"`
}

type nodeBudget struct {
	Nodes    *intstr.IntOrString `json:"nodes"`
	Reasons  []string            `json:"reasons"`
	Schedule string              `json:"schedule"`
	Duration metav1.Duration     `json:"duration"`
}

// defaultBudget is what the API server fills in.
const defaultBudget = "10%"

var consolidationPolicies = map[string]constraints.ConsolidationPolicy{
	"": "", "WhenEmptyOrUnderutilized": "", "WhenUnderutilized": "",
	"WhenEmpty": constraints.ConsolidateWhenEmpty, "Balanced": constraints.ConsolidateBalanced,
}

// convert returns an error that starts with the field at fault.
func (d *disruption) convert() (out constraints.PoolDisruption, err error) {
	var known bool
	if out.Policy, known = consolidationPolicies[d.ConsolidationPolicy]; !known {
		return out, fmt.Errorf("consolidationPolicy: %.40q is none of WhenEmpty, WhenEmptyOrUnderutilized and Balanced", d.ConsolidationPolicy)
	}
	if d.ConsolidateAfter == "Never" {
		out.Policy = constraints.ConsolidateNever
	} else if out.After, err = time.ParseDuration(cmp.Or(d.ConsolidateAfter, "0s")); err != nil || out.After < 0 {
		return out, fmt.Errorf("consolidateAfter: %.40q is neither Never nor a duration such as 5m", d.ConsolidateAfter)
	}
	if d.Budgets == nil {
		out.Budgets = []constraints.NodeBudget{{Nodes: defaultBudget}}
	}
	for _, b := range d.Budgets {
		budget := constraints.NodeBudget{Nodes: defaultBudget, Reasons: b.Reasons, Schedule: b.Schedule, Duration: b.Duration.Duration}
		if b.Nodes != nil {
			budget.Nodes = b.Nodes.String()
		}
		out.Budgets = append(out.Budgets, budget)
	}
	return out, out.Validate()
}

// liftBrakes reads a pool that has opted in to the controller as the controller does: without the two zeros that stop Karpenter.
func (p *nodePool) liftBrakes() error {
	const maxNodes = "nodepack/max-nodes"
	limit, limited := p.Spec.Limits[constraints.ResourceNodes]
	budgets := p.Spec.Disruption.Budgets
	if p.Annotations["nodepack/managed"] != "true" || !limited || !limit.IsZero() || p.Spec.Replicas != nil {
		return nil
	}
	delete(p.Spec.Limits, constraints.ResourceNodes)
	brake := slices.IndexFunc(budgets, func(b nodeBudget) bool {
		return b.Nodes != nil && b.Nodes.String() == "0" && len(b.Reasons) == 0 && b.Schedule == ""
	})
	// A zero that stands alone is a freeze. So is a later one, once the controller has put its brake first.
	if len(budgets) > 1 && (brake == 0 || brake > 0 && p.Annotations["nodepack/karpenter-stopped"] == "") {
		p.Spec.Disruption.Budgets = slices.Concat(budgets[:brake], budgets[brake+1:])
	}
	if text, set := p.Annotations[maxNodes]; set {
		// The controller writes a quantity, such as 1k.
		nodes, err := units.Parse(text)
		if _, whole := nodes.AsInt64(); err != nil || !whole || nodes.Sign() < 0 {
			return fmt.Errorf("%s: %.40q is not a number of nodes", maxNodes, text)
		}
		p.Spec.Limits[constraints.ResourceNodes] = nodes
	}
	return nil
}

// disruption returns a Provisioner's. Unless it asks for consolidation or gives empty nodes a lifetime, it loses no node.
func (p *provisioner) disruption() (constraints.PoolDisruption, error) {
	switch ttl := p.Spec.TTLSecondsAfterEmpty; {
	case p.Spec.Consolidation.Enabled:
		return constraints.PoolDisruption{}, nil
	case ttl == nil:
		return constraints.PoolDisruption{Policy: constraints.ConsolidateNever}, nil
	case *ttl < 0:
		return constraints.PoolDisruption{}, fmt.Errorf("ttlSecondsAfterEmpty: %d is negative", *ttl)
	default:
		return constraints.PoolDisruption{Policy: constraints.ConsolidateWhenEmpty, After: time.Duration(*ttl) * time.Second}, nil
	}
}
