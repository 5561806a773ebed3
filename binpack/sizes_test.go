package binpack_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

func TestPropertyPoolsWithSizesOfTheirOwnGetTheCheapestPlan(t *testing.T) {
	t.Parallel()
	sizes := []constraints.Size{
		{Overhead: amounts("cpu", "1")}, {Overhead: amounts("cpu", "0", "memory", "0")},
		{Capacity: amounts("pods", "2")}, {Capacity: amounts("memory", "64Gi", "nvidia.com/gpu", "1")},
	}
	generate := func(seed uint64) *scenario.Scenario {
		s := scenario.Generate(seed, 6, scenario.Breadth, scenario.Weights, scenario.Preferences)
		random := rand.New(rand.NewPCG(seed, 3))
		for i := range s.Pools {
			s.Pools[i].Sizes = map[string]constraints.Size{}
			for _, machine := range s.Catalog.InstanceTypes {
				if pick := random.IntN(2 * len(sizes)); pick < len(sizes) {
					s.Pools[i].Sizes[machine.Name] = sizes[pick]
				}
			}
			if random.IntN(4) == 0 {
				s.Pools[i].OS = string(corev1.Windows)
			}
		}
		return s
	}
	forSeeds(t, 150, generate, func(_ uint64, s *scenario.Scenario) error { return checkCheapest(t, s) })
}

func TestMalformedSizes(t *testing.T) {
	for want, pool := range map[string]constraints.Pool{
		`sizes["small"].capacity.cpu: `:    {Sizes: map[string]constraints.Size{"small": {Capacity: amounts("cpu", "9")}}},
		`sizes["small"].overhead`:          {Sizes: map[string]constraints.Size{"small": {Overhead: amounts("memory", "-1")}}},
		`os: "plan9" is neither linux nor`: {OS: "plan9"},
	} {
		pool.Name = "p"
		_, err := binpack.New(threeSizes(), binpack.WithPools(pool))
		assert.ErrorContains(t, err, want)
	}
}
