package binpack

import (
	"strconv"

	"github.com/nodepack/nodepack/internal/compile"
)

func (s NodeSpec) spec() compile.Spec {
	return compile.Spec{Pool: s.Pool, InstanceType: s.InstanceType, Zone: s.Zone, CapacityType: s.CapacityType, Labels: s.Labels}
}

// planOf gives a plan its public form. Lists are empty rather than nil, so that the plan file always has them.
func planOf(in *compile.Plan) *Plan {
	plan := &Plan{Order: in.Order, Packings: make([]Packing, len(in.Packings)),
		Existing: make([]Assignment, len(in.Existing)), Unschedulable: make([]Unschedulable, len(in.Left))}
	for i := range in.Packings {
		plan.Packings[i] = packingOf(&in.Packings[i])
		plan.Cost += float64(plan.Packings[i].Price * float64(plan.Packings[i].NodeCount()))
	}
	plan.Cost = tidy(plan.Cost)
	for i, assignment := range in.Existing {
		plan.Existing[i] = Assignment(assignment)
	}
	for i, left := range in.Left {
		plan.Unschedulable[i] = Unschedulable{Pod: left.Pod, Cause: Cause(left.Cause), Reason: left.Reason}
		for _, shortfall := range left.Shortfalls {
			plan.Unschedulable[i].Shortfalls = append(plan.Unschedulable[i].Shortfalls, Shortfall(shortfall))
		}
	}
	for _, relaxed := range in.Relaxed {
		kind := RelaxedPreference
		if relaxed.Spread {
			kind = RelaxedSpread
		}
		plan.Relaxed = append(plan.Relaxed, Relaxation{Pod: relaxed.Pod, Kind: kind, Rule: relaxed.Rule})
	}
	return plan
}

func packingOf(in *compile.Packing) Packing {
	out := Packing{
		NodeSpec:  NodeSpec{Pool: in.Pool, Labels: in.Labels, OfferingKey: OfferingKey{in.InstanceType, in.Zone, in.CapacityType}},
		Price:     in.Options[0].Price,
		Options:   make([]InstanceTypeOption, len(in.Options)),
		Resources: Resources{Capacity: in.Capacity, Allocatable: in.Allocatable, DaemonSets: in.DaemonSets, Pods: in.Pods},
		Nodes:     make([]Node, len(in.Nodes)),
	}
	for i, option := range in.Options {
		out.Options[i] = InstanceTypeOption(option)
	}
	for i, pods := range in.Nodes {
		out.Nodes[i].Pods = pods
	}
	return out
}

// tidy rounds a sum of prices to 12 digits, which drops the noise of binary fractions and nothing else.
func tidy(amount float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(amount, 'e', 11, 64), 64)
	return rounded
}
