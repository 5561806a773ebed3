package binpack

import (
	"errors"
	"fmt"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/verify"
)

const maxListedFaults = 100

// ErrGuarantee matches the error of [Verify] for a plan that is valid, but breaks a guarantee.
var ErrGuarantee = errors.New("a guarantee does not hold")

// Verify checks any plan against the catalog, request and options that it was made for, and returns nil if it is valid.
// Otherwise the error lists the first 100 faults, one to a line, or says what is wrong with the input.
//
// It judges every required rule, the order, the instance type options, the limits and the stated prices.
// Weights and preferences are no part of validity, and nor is being cheap or placing all that could be placed.
// Verify shares no logic with [Packer.Pack], and is much slower.
//
// It checks the guarantees among the options too, but for what the plan lists as exempt. Where its own first fit finds no room
// for a lost node's pods, or for headroom, it asks the packer for a placement and judges that.
// A plan that lists a whole guarantee as exempt passes: [Plan.Unmet] tells.
func Verify(catalog *instancetype.Catalog, req Request, plan *Plan, options ...Option) error {
	if plan == nil {
		return errors.New("plan: is nil")
	}
	return verifyPlan(catalog, req.toPlace(), plan.model(), stepContext{}, options)
}

// A stepContext is what a step's plan is judged by beside its request.
type stepContext struct {
	// keeps has, by name, the platforms that moved pods must keep.
	keeps map[string]model.Platform
	// first is the cluster before any step, which shows what new nodes are like.
	first *model.Request
}

func verifyPlan(catalog *instancetype.Catalog, req Request, plan model.Plan, step stepContext, options []Option) error {
	in := verifyInput(catalog, req, options)
	in.Platforms, in.Evidence = step.keeps, step.first
	cluster, err := verify.Read(in)
	if err != nil {
		return err
	}
	guarantees, err := verifyGuarantees(catalog, req, options)
	if err != nil {
		return err
	}
	faults := cluster.Check(plan)
	if len(faults) > 0 {
		return joined(faults)
	}
	if faults, err = cluster.CheckGuarantees(plan, guarantees); err != nil || len(faults) == 0 {
		return err
	}
	return guaranteeError{joined(faults)}
}

type guaranteeError struct{ error }

func (b guaranteeError) Unwrap() []error { return []error{ErrGuarantee, b.error} }

func joined(faults []verify.Fault) error {
	var errs []error
	for _, fault := range faults[:min(len(faults), maxListedFaults)] {
		errs = append(errs, fault)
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
	return verify.Input{
		Request: model.Request(req.snapshot()),
		Catalog: catalog, Pools: c.pools, Limits: c.limits, MinOptions: c.minOptions, DeviceMatcher: c.deviceMatcher,
	}
}
