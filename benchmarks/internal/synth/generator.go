// Package synth draws apps from a seed, and makes their Kubernetes objects.
// The benchmarks and package workloads are both built from it.
package synth

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
)

// A Generator makes the same objects for the same seed.
type Generator struct {
	*rand.Rand
	serial int
}

// New returns the generator of a seed.
func New(seed uint64) *Generator { return &Generator{Rand: rand.New(rand.NewPCG(seed, 0))} }

// Pick returns one of the choices. One that is listed twice is twice as likely.
func Pick[T any](g *Generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// Chance reports true with that probability.
func (g *Generator) Chance(probability float64) bool { return g.Float64() < probability }

// Between returns a number from low up to high.
func (g *Generator) Between(low, high float64) float64 { return low + (high-low)*g.Float64() }

// Around returns a log-normal number. Two in three are within a factor of e^spread of the median.
func (g *Generator) Around(median, spread float64) float64 {
	return median * math.Exp(spread*g.NormFloat64())
}

// split cuts a total into parts of at least 1. They follow Pareto's law: most are small, and a few hold much of the total.
func (g *Generator) split(total, parts int) []int {
	const shape, greatest = 1.1, 100
	weights := lo.Times(parts, func(int) float64 { return min(math.Exp(g.ExpFloat64()/shape), greatest) })
	spare, weightLeft := total-parts, lo.Sum(weights)
	return lo.Map(weights, func(weight float64, _ int) int {
		more := int(math.Round(float64(spare) * weight / weightLeft))
		spare -= more
		weightLeft -= weight
		return 1 + more
	})
}

// suffix returns five characters that look random and do not repeat.
func (g *Generator) suffix() string {
	g.serial++
	return fmt.Sprintf("%05x", g.serial*0x9e377%(1<<20))
}

func (g *Generator) uid() types.UID {
	return types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012x", g.Uint32(), g.Uint64()>>16))
}
