package binpack

import (
	"context"
	"time"
)

// Pack places the request's pending pods, and those of its draining nodes,
// on existing nodes first and then on the cheapest new ones that it can find.
//
// A pod that cannot be placed, or whose spec is malformed, is listed in the plan and holds up no other.
// An error means that the request as a whole is malformed, that ctx had ended before the call, or that it was
// cancelled before there was any plan. If ctx ends otherwise, the best plan so far is returned, marked as interrupted.
// A deadline that passes before the first plan is done gives a hasty one, late by a time linear in the request.
func (p *Packer) Pack(ctx context.Context, req Request) (*Plan, error) {
	start, log := time.Now(), p.newLog(ctx, req.LogAttrs)
	observed := p.engine
	observed.Observer = log
	var plan *Plan
	packed, err := observed.Pack(ctx, req.toPlace().snapshot())
	if err == nil {
		plan = planOf(packed)
		plan.Prices = p.catalog.Source
		log.plan(plan)
	}
	log.finished(plan, err, start)
	return plan, err
}
