package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/cmd/nodepack/internal/sizing"
	"github.com/nodepack/nodepack/internal/input/flagvalue"
)

// guaranteeFlags are those that make a plan survive failures.
type guaranteeFlags struct {
	spreadReplicas, survive binpack.Domain
	shares                  []flagvalue.Share
	headroom                float64
}

func (f *guaranteeFlags) add(cmd *cobra.Command) {
	domains := []binpack.Domain{binpack.DomainNode, binpack.DomainZone}
	choiceFlag(cmd, &f.spreadReplicas, "spread-replicas", "", "put at most half of any workload in one", domains...)
	choiceFlag(cmd, &f.survive, "survive", "", "keep room for all pods after the loss of any one", domains...)
	cmd.Flags().Func("max-share", flagvalue.ShareUsage, f.addShare)
	cmd.Flags().Func("headroom", flagvalue.HeadroomUsage, f.setHeadroom)
}

func (f *guaranteeFlags) addShare(text string) error {
	share, err := flagvalue.ParseShare(text)
	f.shares = append(f.shares, share)
	return err
}

func (f *guaranteeFlags) setHeadroom(text string) (err error) {
	f.headroom, err = flagvalue.ParseHeadroom(text)
	return err
}

// check makes a usage error of a share that the packer refuses, such as one by a label that no node could have.
func (f *guaranteeFlags) check(in *sizing.Input) error {
	for _, s := range f.shares {
		if _, err := binpack.New(in.Catalog, binpack.WithPools(in.Pools...), binpack.WithMaxShare(s.Fraction, s.Keys...)); err != nil {
			if _, inputErr := binpack.New(in.Catalog, binpack.WithPools(in.Pools...)); inputErr != nil {
				return inputErr
			}
			return usagef("--max-share: %s", strings.TrimPrefix(err.Error(), "max share: "))
		}
	}
	return nil
}

func (f *guaranteeFlags) list() (list []sizing.Guarantee) {
	number := func(x float64) string { return strconv.FormatFloat(x, 'g', 12, 64) }
	add := func(given bool, flag string, option binpack.Option) {
		if given {
			list = append(list, sizing.Guarantee{Flag: flag, Option: option})
		}
	}
	add(f.spreadReplicas != "", "--spread-replicas "+string(f.spreadReplicas), binpack.WithSpreadReplicas(f.spreadReplicas))
	add(f.survive != "", "--survive "+string(f.survive), binpack.WithSurvive(f.survive))
	for _, s := range f.shares {
		add(true, "--max-share "+strings.Join(s.Keys, ",")+"="+number(s.Fraction), binpack.WithMaxShare(s.Fraction, s.Keys...))
	}
	add(f.headroom > 0, "--headroom "+number(f.headroom), binpack.WithHeadroom(f.headroom))
	return list
}

// unmet returns an error that names the guarantees that do not hold in a plan, or nil.
func unmet(plan *binpack.Plan) error {
	names := lo.Map(plan.Unmet(), func(r binpack.Relaxation, _ int) string { return r.Guarantee.String() })
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", binpack.ErrGuarantee, strings.Join(names, ", "))
}
