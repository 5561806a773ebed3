package binpack

import (
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/risk"
	"github.com/nodepack/nodepack/internal/search/consolidate"
)

// This file converts between the public types and those of package model.

func (r Request) snapshot() cluster.Snapshot {
	return cluster.Snapshot{
		Pods: r.Pods, DaemonSets: r.DaemonSets, Nodes: r.Nodes, Namespaces: r.Namespaces,
		Claims: r.Claims, Volumes: r.Volumes, StorageClasses: r.StorageClasses, CSINodes: r.CSINodes,
		ReplicaSets: r.ReplicaSets, StatefulSets: r.StatefulSets, Deployments: r.Deployments, Jobs: r.Jobs,
		Samples: r.Samples, StorageCapacities: r.StorageCapacities, OverQuota: r.OverQuota,
		Headroom: r.Headroom, Closed: sets.New(r.Closed...),
		Groups:      each(r.Groups, func(g Group) model.Group { return model.Group(g) }),
		Launching:   each(r.Launching, func(l Launch) model.Launch { return model.Launch{Name: l.Name, Spec: l.spec(), Pods: l.Pods} }),
		Unavailable: each(r.Unavailable, func(key OfferingKey) model.Offering { return model.Offering(key) }),
		Devices: model.Devices{
			Classes: r.DeviceClasses, Claims: r.ResourceClaims, Templates: r.ResourceClaimTemplates, Slices: r.ResourceSlices,
			TaintRules: each(r.DeviceTaintRules, func(rule DeviceTaintRule) model.DeviceTaintRule { return model.DeviceTaintRule(rule) }),
		},
	}
}

func (s NodeSpec) spec() model.Spec {
	return model.Spec{Pool: s.Pool, Offering: model.Offering(s.OfferingKey), Labels: s.Labels}
}

func planOf(in *model.Plan) *Plan {
	return &Plan{
		Cost: in.Cost, LowerBound: in.LowerBound, Order: in.Order, Interrupted: in.Interrupted, Stranded: in.Stranded,
		Packings:      each(in.Packings, packingOf),
		Existing:      each(in.Existing, func(a model.Assignment) Assignment { return Assignment(a) }),
		Unschedulable: each(in.Left, unschedulableOf),
		Relaxed:       eachOrNil(in.Relaxed, relaxationOf),
		Devices:       eachOrNil(in.Grants, func(g model.Grant) DeviceUse { return DeviceUse(g) }),
	}
}

func packingOf(in model.Packing) Packing {
	return Packing{
		NodeSpec:   NodeSpec{Pool: in.Pool, Labels: in.Labels, OfferingKey: OfferingKey(in.Offering)},
		Price:      in.Price,
		Options:    each(in.Options, func(o model.Option) InstanceTypeOption { return InstanceTypeOption(o) }),
		Resources:  Resources{Capacity: in.Capacity, Allocatable: in.Allocatable, DaemonSets: in.DaemonSets, Pods: in.Pods},
		Nodes:      each(in.Nodes, func(pods []string) Node { return Node{Pods: pods} }),
		DaemonSets: in.Daemons,
	}
}

func unschedulableOf(in model.Exclusion) Unschedulable {
	shortfalls := eachOrNil(in.Shortfalls, func(s model.Shortfall) Shortfall { return Shortfall(s) })
	return Unschedulable{Pod: in.Pod, Cause: Cause(in.Cause), Reason: in.Reason, Shortfalls: shortfalls}
}

func relaxationOf(in model.Relaxation) Relaxation {
	out := Relaxation{Pod: in.Pod, Kind: RelaxedPreference, Rule: in.Rule, Guarantee: guaranteeOf(in.Guarantee)}
	if in.Spread {
		out.Kind = RelaxedSpread
	} else if in.IsExemption() {
		out.Kind = RelaxedGuarantee
	}
	return out
}

func guaranteeOf(in model.Guarantee) Guarantee {
	return Guarantee{Kind: GuaranteeKind(in.Kind), Domain: Domain(in.Domain), Keys: in.Keys, Fraction: in.Fraction}
}

func (g Guarantee) model() model.Guarantee {
	return model.Guarantee{Kind: model.GuaranteeKind(g.Kind), Domain: string(g.Domain), Keys: g.Keys, Fraction: g.Fraction}
}

func (p *Packer) stepOf(in consolidate.Step) Step {
	return Step{
		Reason: StepReason(in.Reason), Saving: in.Saving, NewNodes: in.NewNodes, Remove: in.Remove,
		Launch:  each(in.Launch, packingOf),
		Moves:   each(in.Moves, func(m model.Move) Move { return Move(m) }),
		Harms:   eachOrNil(in.Harms, func(l model.Harm) Harm { return Harm{l.Pod, HarmKind(l.Kind), l.Reason} }),
		Relaxed: eachOrNil(in.Relaxed, relaxationOf),
		Gathers: eachOrNil(in.Gathers, func(e risk.Exposure) Exposure { return p.exposureOf(e, true) }),
	}
}

// model returns as much of the plan as the verifier judges.
func (p *Plan) model() model.Plan {
	return model.Plan{
		Cost: p.Cost, LowerBound: p.LowerBound, Order: p.Order,
		Packings: each(p.Packings, Packing.model),
		Existing: each(p.Existing, func(a Assignment) model.Assignment { return model.Assignment(a) }),
		Left:     each(p.Unschedulable, func(u Unschedulable) model.Exclusion { return model.Exclusion{Pod: u.Pod, Reason: u.Reason} }),
		Relaxed:  each(p.Relaxed, Relaxation.model),
	}
}

func (s *Step) model() model.Step {
	return model.Step{
		Reason: model.StepReason(s.Reason), NewNodes: s.NewNodes, Remove: s.Remove,
		Launch:  each(s.Launch, Packing.model),
		Moves:   each(s.Moves, func(m Move) model.Move { return model.Move(m) }),
		Relaxed: each(s.Relaxed, Relaxation.model),
		Harms:   each(s.Harms, func(l Harm) model.Harm { return model.Harm{Pod: l.Pod, Kind: model.HarmKind(l.Kind)} }),
	}
}

func (r Relaxation) model() model.Relaxation {
	return model.Relaxation{Pod: r.Pod, Spread: r.Kind == RelaxedSpread, Guarantee: r.Guarantee.model()}
}

func (p Packing) model() model.Packing {
	return model.Packing{
		Spec: p.spec(), Price: p.Price,
		Options: each(p.Options, func(o InstanceTypeOption) model.Option { return model.Option(o) }),
		Nodes:   each(p.Nodes, func(n Node) []string { return n.Pods }),
	}
}

// each converts a list. The result is empty rather than nil, so that a file always has the list.
func each[In, Out any](in []In, convert func(In) Out) []Out {
	return lo.Map(in, func(item In, _ int) Out { return convert(item) })
}

// eachOrNil converts a list that a file leaves out when it is empty.
func eachOrNil[In, Out any](in []In, convert func(In) Out) []Out {
	if len(in) == 0 {
		return nil
	}
	return each(in, convert)
}
