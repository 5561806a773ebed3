package workloads

import (
	"math"
	"slices"
	"strings"

	"github.com/nodepack/nodepack/benchmarks/internal/synth"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

// dayFamilies are few because Karpenter's time for a day grows with the types.
var dayFamilies = []string{"c6a", "c6i", "c7a", "c7i", "m6a", "m6i", "m7a", "m7i", "r6a", "r6i", "r7a", "r7i"}

func dayCatalog() *instancetype.Catalog {
	catalog := instancetype.Builtin()
	catalog.InstanceTypes = slices.DeleteFunc(catalog.InstanceTypes, func(t instancetype.InstanceType) bool {
		return !slices.Contains(dayFamilies, t.Labels[synth.LabelFamily]) || strings.HasPrefix(t.Labels[synth.LabelSize], "metal")
	})
	return catalog
}

func spotAllowed() constraints.Requirement {
	return synth.In(constraints.LabelCapacityType, instancetype.Spot, instancetype.OnDemand)
}

// A market is a family in a zone. Its types get one discount, and run short together.
type market struct{ family, zone string }

// offerSpot adds the made-up spot offerings, and returns the markets that have some.
func offerSpot(g *synth.Generator, catalog *instancetype.Catalog) []market {
	var open []market
	shares := map[market]float64{}
	for i := range catalog.InstanceTypes {
		t := &catalog.InstanceTypes[i]
		for _, offering := range t.Offerings {
			m := market{t.Labels[synth.LabelFamily], offering.Zone}
			if _, drawn := shares[m]; !drawn {
				shares[m] = 0
				if g.Chance(0.9) {
					shares[m], open = g.Between(0.3, 0.65), append(open, m)
				}
			}
			if shares[m] > 0 {
				offering.CapacityType, offering.Price = instancetype.Spot, math.Round(offering.Price*shares[m]*1e5)/1e5
				t.Offerings = append(t.Offerings, offering)
			}
		}
	}
	catalog.Source += ", with synthetic spot prices"
	return open
}
