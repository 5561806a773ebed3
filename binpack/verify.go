package binpack

import (
	"errors"
	"fmt"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/verify"
)

const maxListedFaults = 100

// Verify checks any plan against the catalog, request and options that it was made for, and returns nil if it is valid.
// Otherwise the error lists the first 100 faults, one to a line, or says what is wrong with the input.
//
// It judges every required rule, the order, the instance type options, the limits and the stated prices.
// Weights and preferences are no part of validity, and nor is being cheap or placing all that could be placed.
// Verify shares no logic with [Packer.Pack], and is much slower.
//
// It checks the guarantees among the options too, but for what the plan lists as exempt. Where its own first fit finds no room
// for a lost node's pods, or for headroom, it asks the packer for a placement and judges that.
func Verify(catalog *instancetype.Catalog, req Request, plan *Plan, options ...Option) error {
	if plan == nil {
		return errors.New("plan: is nil")
	}
	cluster, err := verify.Read(verifyInput(catalog, req, options))
	if err != nil {
		return err
	}
	guarantees, err := verifyGuarantees(catalog, req, plan, options)
	if err != nil {
		return err
	}
	faults := cluster.Check(verifyPlan(plan))
	if len(faults) == 0 {
		if faults, err = cluster.CheckGuarantees(verifyPlan(plan), guarantees); err != nil {
			return err
		}
	}
	var errs []error
	for _, fault := range faults[:min(len(faults), maxListedFaults)] {
		errs = append(errs, errors.New(fault.String()))
	}
	if more := len(faults) - len(errs); more > 0 {
		errs = append(errs, fmt.Errorf("and %d more faults", more))
	}
	return errors.Join(errs...)
}

func verifyInput(catalog *instancetype.Catalog, req Request, options []Option) verify.Input {
	var c config
	for _, option := range options {
		option(&c)
	}
	in := verify.Input{
		Catalog: catalog, Pools: c.pools, Limits: c.limits, MinOptions: c.minOptions,
		Pods: req.Pods, DaemonSets: req.DaemonSets, Nodes: req.Nodes, Namespaces: req.Namespaces,
		Claims: req.Claims, Volumes: req.Volumes, StorageClasses: req.StorageClasses, CSINodes: req.CSINodes,
		Devices: req.deviceInput(c.deviceMatcher), Groups: req.verifyGroups(),
	}
	for _, launch := range req.Launching {
		in.Launching = append(in.Launching, verify.Launch{Name: launch.Name, Spec: verifySpec(launch.NodeSpec)})
	}
	for _, key := range req.Unavailable {
		in.Unavailable = append(in.Unavailable, verify.Offering(key))
	}
	return in
}

func verifySpec(spec NodeSpec) verify.Spec {
	return verify.Spec{Pool: spec.Pool, Offering: verify.Offering(spec.OfferingKey), Labels: spec.Labels}
}

func verifyPlan(plan *Plan) verify.Plan {
	out := verify.Plan{Cost: plan.Cost, LowerBound: plan.LowerBound, Order: plan.Order}
	for _, packing := range plan.Packings {
		p := verify.Packing{Spec: verifySpec(packing.NodeSpec), Price: packing.Price}
		for _, option := range packing.Options {
			p.Options = append(p.Options, verify.Option{InstanceType: option.InstanceType, Price: option.Price})
		}
		for _, node := range packing.Nodes {
			p.Nodes = append(p.Nodes, node.Pods)
		}
		out.Packings = append(out.Packings, p)
	}
	for _, assignment := range plan.Existing {
		out.Existing = append(out.Existing, verify.Assignment{Node: assignment.Node, Pods: assignment.Pods})
	}
	for _, left := range plan.Unschedulable {
		out.Unschedulable = append(out.Unschedulable, verify.Unschedulable{Pod: left.Pod, Reason: left.Reason})
	}
	for _, relaxation := range plan.Relaxed {
		if relaxation.Kind == RelaxedSpread {
			out.RelaxedSpread = append(out.RelaxedSpread, relaxation.Pod)
		}
	}
	return out
}
