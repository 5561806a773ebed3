package sizing

import (
	"context"
	"sync"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/report"
)

// Consolidate returns the steps for the input, ready to be written. The settings are those that the packer was made with.
func (in *Input) Consolidate(ctx context.Context, packer *binpack.Packer, s Settings, d binpack.Disruption) (report.Consolidation, error) {
	consolidate := func(p *binpack.Packer) (*binpack.Consolidation, error) { return p.Consolidate(ctx, in.Request, d) }
	c := report.Consolidation{Currency: in.Catalog.Currency, Doubts: in.Doubts()}
	c.Guarantees = s.Flags()
	var other sync.WaitGroup
	if len(s.Guarantees) > 0 {
		other.Go(func() {
			if plain := aside(in, s.Plain, consolidate); plain != nil && !plain.Interrupted {
				c.PlainCost = &plain.CostAfter
			}
		})
	}
	result, err := consolidate(packer)
	other.Wait()
	c.Consolidation = result
	return c, err
}
