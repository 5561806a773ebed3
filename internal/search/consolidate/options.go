package consolidate

import (
	"slices"

	"github.com/nodepack/nodepack/internal/model"
	"github.com/nodepack/nodepack/internal/model/units"
)

// keepSavingOptions cuts the options of a trial's launches, so that the step saves whichever of them the cloud picks.
// Each launch may use a part of the saving that goes by its price. The nodes stay if a launch is then too narrow.
func (c *state) keepSavingOptions(t *trial) {
	slack := max(0, t.removed-t.added-c.rules.MinSaving)
	for i := range t.plan.Packings {
		packing := &t.plan.Packings[i]
		chosen, listed := packing.Options[0], len(packing.Options)
		dearest := chosen.Price
		if t.added > 0 {
			dearest += slack * chosen.Price / t.added
		}
		packing.Options = slices.DeleteFunc(packing.Options, func(o model.Option) bool {
			return o.Price > chosen.Price && units.Money(dearest-o.Price) <= 0
		})
		if len(packing.Options) < listed && (len(packing.Options) < t.leastOptions(packing, listed) || !c.Engine.Catalog.IsBroadEnough(packing)) {
			for _, h := range t.nodes {
				t.block(h, objectionf(keptNoSaving, "too few instance types are cheaper for the options that pool %q needs", packing.Pool))
			}
		}
	}
}
