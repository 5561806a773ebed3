package sizing

import (
	"context"

	"github.com/nodepack/nodepack/binpack"
)

// An unsteered plan takes many times as long as the tight one, so it is made for comparison only up to so many pods.
// Guarantees make it many times again.
const mostPodsToCompare, mostPodsWithGuarantees = 5_000, 500

func (in *Input) comparesUnsteered(s Settings) bool {
	switch {
	case s.Unsteered:
		return false
	case in.fromScratch && s.StatesSaving:
		return true
	case len(s.Guarantees) > 0:
		return len(in.Request.Pods) <= mostPodsWithGuarantees
	default:
		return len(in.Request.Pods) <= mostPodsToCompare
	}
}

// unsteeredCost returns what a plan's pods cost if kube-scheduler places them, or nil if that is not wanted or no such plan is found.
func (in *Input) unsteeredCost(ctx context.Context, tight *binpack.Plan, s Settings) *float64 {
	if len(tight.Packings) == 0 || !in.comparesUnsteered(s) {
		return nil
	}
	plan := aside(in, append(s.All(), binpack.WithUnsteered()), func(p *binpack.Packer) (*binpack.Plan, error) { return p.Pack(ctx, in.Request) })
	if plan == nil || plan.Interrupted || plan.Stranded > 0 || len(plan.Unschedulable) > len(tight.Unschedulable) {
		return nil
	}
	return &plan.Cost
}
