package binpack

import (
	"github.com/samber/lo"

	"github.com/nodepack/nodepack/internal/cluster"
	"github.com/nodepack/nodepack/internal/compile"
	"github.com/nodepack/nodepack/internal/consolidate"
	"github.com/nodepack/nodepack/internal/engine"
)

// This file converts between the public types and the engine's.

func (r Request) snapshot() cluster.Snapshot {
	return cluster.Snapshot{
		Pods: r.Pods, DaemonSets: r.DaemonSets, Nodes: r.Nodes, Namespaces: r.Namespaces,
		Claims: r.Claims, Volumes: r.Volumes, StorageClasses: r.StorageClasses, CSINodes: r.CSINodes, Devices: r.deviceObjects(),
		ReplicaSets: r.ReplicaSets, StatefulSets: r.StatefulSets, Groups: r.groups(), Headroom: r.Headroom,
		Launching:   each(r.Launching, func(l Launch) cluster.Launch { return cluster.Launch{Name: l.Name, Spec: l.spec(), Pods: l.Pods} }),
		Unavailable: each(r.Unavailable, func(key OfferingKey) cluster.Spec { return NodeSpec{OfferingKey: key}.spec() }),
	}
}

func (s NodeSpec) spec() cluster.Spec {
	return cluster.Spec{Pool: s.Pool, InstanceType: s.InstanceType, Zone: s.Zone, CapacityType: s.CapacityType, Labels: s.Labels}
}

func planOf(in *engine.Plan) *Plan {
	return &Plan{
		Cost: in.Cost, LowerBound: in.LowerBound, Order: in.Order, Interrupted: in.Interrupted,
		Packings:      each(in.Packings, packingOf),
		Existing:      each(in.Existing, func(a compile.Assignment) Assignment { return Assignment(a) }),
		Unschedulable: each(in.Left, unschedulableOf),
		Relaxed:       relaxationsOf(in.Relaxed),
		Devices:       deviceUsesOf(in.Grants),
	}
}

func packingOf(in compile.Packing) Packing {
	return Packing{
		NodeSpec:   NodeSpec{Pool: in.Pool, Labels: in.Labels, OfferingKey: OfferingKey{in.InstanceType, in.Zone, in.CapacityType}},
		Price:      in.Options[0].Price,
		Options:    each(in.Options, func(o compile.Option) InstanceTypeOption { return InstanceTypeOption(o) }),
		Resources:  Resources{Capacity: in.Capacity, Allocatable: in.Allocatable, DaemonSets: in.DaemonSets, Pods: in.Pods},
		Nodes:      each(in.Nodes, func(pods []string) Node { return Node{Pods: pods} }),
		DaemonSets: in.Daemons,
	}
}

func unschedulableOf(in compile.Exclusion) Unschedulable {
	out := Unschedulable{Pod: in.Pod, Cause: Cause(in.Cause), Reason: in.Reason}
	for _, shortfall := range in.Shortfalls {
		out.Shortfalls = append(out.Shortfalls, Shortfall(shortfall))
	}
	return out
}

func relaxationsOf(in []compile.Relaxation) []Relaxation {
	var out []Relaxation
	for _, relaxed := range in {
		kind := RelaxedPreference
		if relaxed.Spread {
			kind = RelaxedSpread
		} else if relaxed.Guarantee != "" {
			kind = RelaxedGuarantee
		}
		out = append(out, Relaxation{Pod: relaxed.Pod, Kind: kind, Rule: relaxed.Rule})
	}
	return out
}

func stepOf(in consolidate.Step) Step {
	return Step{
		Reason: StepReason(in.Reason), Saving: in.Saving, NewNodes: in.NewNodes, Remove: in.Remove,
		Launch:  each(in.Launch, packingOf),
		Moves:   each(in.Moves, func(m consolidate.Move) Move { return Move(m) }),
		Relaxed: relaxationsOf(in.Relaxed),
	}
}

// each converts a list. The result is empty rather than nil, so that a file always has the list.
func each[In, Out any](in []In, convert func(In) Out) []Out {
	return lo.Map(in, func(item In, _ int) Out { return convert(item) })
}
