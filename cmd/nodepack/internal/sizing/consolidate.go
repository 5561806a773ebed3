package sizing

import (
	"context"
	"slices"
	"sync"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/report"
)

// Consolidate returns the steps for the input, ready to be written. The settings are those that the packer was made with.
func (in *Input) Consolidate(ctx context.Context, packer *binpack.Packer, s Settings, d binpack.Disruption) (report.Consolidation, error) {
	consolidate := func(p *binpack.Packer) (*binpack.Consolidation, error) { return p.Consolidate(ctx, in.Request, d) }
	c := report.Consolidation{Currency: in.Catalog.Currency, Doubts: in.Doubts(), NodeGroups: in.nodeGroups()}
	c.Guarantees = s.Flags()
	var other sync.WaitGroup
	if len(s.Guarantees) > 0 {
		other.Go(func() {
			if plain := aside(in, s.Bare(), consolidate); plain != nil && !plain.Interrupted {
				c.PlainCost = &plain.CostAfter
			}
		})
	}
	result, err := consolidate(packer)
	other.Wait()
	c.Consolidation = result
	// A step pays for the spare room that the cluster needs afterwards. Without one, nothing has asked whether that room is there.
	if err == nil && len(s.Guarantees) > 0 && len(result.Steps) == 0 {
		c.LacksSpareRoom = in.lacksSpareRoom(ctx, s)
	}
	return c, err
}

// lacksSpareRoom reports whether the guarantees need more nodes than the running pods have.
func (in *Input) lacksSpareRoom(ctx context.Context, s Settings) bool {
	running := in.Request
	running.Pods = slices.DeleteFunc(slices.Clone(running.Pods), cluster.Pending)
	plan := aside(in, s.All(), func(p *binpack.Packer) (*binpack.Plan, error) { return p.Pack(ctx, running) })
	return plan != nil && !plan.Interrupted && plan.NodeCount()+len(plan.Relaxed) > 0
}
