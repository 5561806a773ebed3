package binpack

import (
	"context"
	"fmt"
	"time"

	"github.com/nodepack/nodepack/internal/search/consolidate"
)

// Consolidate returns steps that lower the cost of the request's nodes. After each step every pod has a valid place.
// The request's pending pods have the first claim on free room.
//
// Each step is the one that saves most beyond the price of its moves: see [Disruption.EvictionCost].
// It starts only for a saving that a 2% move in prices could not have caused, and then goes on to smaller ones.
// So it seldom proposes anything for its own result, or for a cluster that [Packer.Pack] has just made.
//
// Like a plan, the result does not depend on the order of the input. If the context ends,
// the steps found so far come back marked as interrupted, or its error if there are none.
func (p *Packer) Consolidate(ctx context.Context, req Request, disruption Disruption) (*Consolidation, error) {
	start := time.Now()
	result, err := p.consolidate(ctx, req, disruption)
	p.newLog(ctx, req.LogAttrs).consolidation(result, err, start)
	return result, err
}

func (p *Packer) consolidate(ctx context.Context, req Request, disruption Disruption) (*Consolidation, error) {
	if err := disruption.validate(); err != nil {
		return nil, fmt.Errorf("disruption: %w", err)
	}
	market := consolidate.Market{Engine: p.engine, Catalog: p.catalog, Pools: p.pools, Limits: p.limits, MinOptions: p.minOptions}
	found, err := consolidate.Run(ctx, market, req.snapshot(), consolidate.Rules(disruption))
	if err != nil {
		return nil, err
	}
	return &Consolidation{
		CostBefore: found.CostBefore, CostAfter: found.CostAfter, Interrupted: found.Interrupted, Prices: p.catalog.Source,
		Steps: each(found.Steps, p.stepOf),
		Kept:  each(found.Kept, func(k consolidate.Kept) KeptNode { return KeptNode{k.Node, KeptCause(k.Cause), k.Reason} }),
	}, nil
}
