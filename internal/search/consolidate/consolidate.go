// Package consolidate searches for steps that lower a running cluster's cost.
// The types here are those of package binpack, which documents them, in the engine's terms.
package consolidate

import (
	"context"
	"errors"
	"time"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/risk"
	"github.com/nodepack/nodepack/internal/model/units"
	"github.com/nodepack/nodepack/internal/policy"
	"github.com/nodepack/nodepack/internal/search"
)

// A Market is an engine, and what it was prepared from.
type Market struct {
	Engine  search.Engine
	Catalog *instancetype.Catalog
	Pools   []constraints.Pool
	Limits  []constraints.Limit
	// MinOptions is the fewest instance types that a launch may list.
	MinOptions int
}

// Rules say what may and must be disturbed. A binpack.Disruption converts to them, so the fields must stay alike.
type Rules struct {
	Budgets         []*policyv1.PodDisruptionBudget
	Protected       []string
	MustGo          []string
	Outdated        []string
	MaxNodesPerStep int
	MaxSteps        int
	MinSaving       float64
	EvictionCost    float64
	Autoscaled      bool
	MinAge          time.Duration
	Now             time.Time
	EvictEmptyDir   bool
	AllowDowntime   bool
	NoRestarts      bool
	PartReplicas    bool
}

// A Result is the steps found, and why the other nodes stay.
type Result struct {
	CostBefore, CostAfter float64
	Steps                 []Step
	Kept                  []Kept
	Interrupted           bool
}

// A Step is one with the workloads that it gathers.
type Step struct {
	model.Step
	Gathers []risk.Exposure
}

// Kept is a node that stays.
type Kept struct {
	Node   string
	Cause  Cause
	Reason string
}

// A Cause is the kind of rule that keeps a node.
type Cause string

const (
	keptProtected  Cause = "Protected"
	keptUnmanaged  Cause = "Unmanaged"
	keptInFlux     Cause = "InFlux"
	keptPod        Cause = "Pod"
	keptBudget     Cause = "Budget"
	keptMinNodes   Cause = "MinNodes"
	keptNoRoom     Cause = "NoRoom"
	keptNoSaving   Cause = "NoSaving"
	keptUnexamined Cause = "Unexamined"
)

// Run returns the steps for a cluster. If ctx ends, it returns those found so far, or the error if there are none.
func Run(ctx context.Context, market Market, snapshot cluster.Snapshot, rules Rules) (*Result, error) {
	if rules.EvictionCost == 0 {
		rules.EvictionCost = policy.DefaultEvictionCost(policy.CorePrice(market.Engine.Catalog.Prices()))
	}
	c, err := newState(ctx, market, snapshot, rules)
	if err != nil {
		return nil, err
	}
	result := &Result{CostBefore: units.Money(priceOf(c.nodes))}
	s := &searcher{state: c}
	err = s.run(ctx)
	ended := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	if result.Interrupted = ended && len(s.steps) > 0; err != nil && !result.Interrupted {
		return nil, err
	}
	result.Steps, result.Kept, result.CostAfter = s.steps, s.kept(), units.Money(priceOf(c.nodes))
	return result, nil
}
