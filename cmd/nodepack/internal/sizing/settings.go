package sizing

import (
	"log/slog"
	"slices"

	"github.com/samber/lo"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
)

// Settings are a packer's options. The guarantees stand apart, so that their price can be found by leaving them out.
type Settings struct {
	Pools      []constraints.Pool
	Plain      []binpack.Option
	Guarantees []Guarantee
	// Unsteered is set if Plain asks for unsteered plans.
	Unsteered bool
	// StatesSaving is set if the output will compare a plan from scratch with today's cost.
	StatesSaving bool
}

// A Guarantee is an option, and the flag that asked for it.
type Guarantee struct {
	Flag   string
	Option binpack.Option
}

// All returns every option.
func (s Settings) All() []binpack.Option {
	return append(s.withoutPools(), binpack.WithPools(s.Pools...))
}

// Bare returns all but the guarantees.
func (s Settings) Bare() []binpack.Option { return Settings{Pools: s.Pools, Plain: s.Plain}.All() }

func (s Settings) withoutPools() []binpack.Option {
	return slices.Concat(s.Plain, lo.Map(s.Guarantees, func(g Guarantee, _ int) binpack.Option { return g.Option }))
}

// Flags returns the guarantees as the user wrote them.
func (s Settings) Flags() []string {
	return lo.Map(s.Guarantees, func(g Guarantee, _ int) string { return g.Flag })
}

// aside computes a result that is only for comparison, and so is not logged. If there is none in time, the report does without.
func aside[T any](in *Input, options []binpack.Option, compute func(*binpack.Packer) (*T, error)) *T {
	packer, err := binpack.New(in.Catalog, append(slices.Clone(options), binpack.WithLogHandler(slog.DiscardHandler))...)
	if err != nil {
		return nil
	}
	result, _ := compute(packer)
	return result
}
