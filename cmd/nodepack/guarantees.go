package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/cmd/nodepack/internal/sizing"
)

const maxHeadroom = 1000

// guaranteeFlags are those that make a plan survive failures.
type guaranteeFlags struct {
	spreadReplicas, survive binpack.Domain
	shares                  []share
	headroom                float64
}

type share struct {
	keys     []string
	fraction float64
}

func (f *guaranteeFlags) add(cmd *cobra.Command) {
	domains := []binpack.Domain{binpack.DomainNode, binpack.DomainZone}
	choiceFlag(cmd, &f.spreadReplicas, "spread-replicas", "", "put at most half of any workload in one", domains...)
	choiceFlag(cmd, &f.survive, "survive", "", "keep room for all pods after the loss of any one", domains...)
	cmd.Flags().Func("max-share", "cap the share of CPUs on nodes with equal labels, as `KEY[,KEY]=FRACTION`; may be repeated", f.addShare)
	cmd.Flags().Func("headroom", "keep room for every workload to grow by this `percent`", f.setHeadroom)
}

func (f *guaranteeFlags) addShare(text string) error {
	keys, value, found := strings.Cut(text, "=")
	if !found {
		return errors.New("must be KEY[,KEY]=FRACTION, such as topology.kubernetes.io/zone=0.4")
	}
	fraction, percent, ok := parseNumber(value)
	if percent {
		fraction /= 100
	}
	if !ok || fraction == 0 || fraction > 1 {
		return fmt.Errorf("%q is not a fraction above 0 and at most 1, such as 0.4 or 40%%", value)
	}
	s := share{fraction: fraction}
	for key := range strings.SplitSeq(keys, ",") {
		if key = strings.TrimSpace(key); len(content.IsLabelKey(key)) > 0 {
			return fmt.Errorf("%q is not the key of a label", key)
		}
		s.keys = append(s.keys, key)
	}
	f.shares = append(f.shares, s)
	return nil
}

func (f *guaranteeFlags) setHeadroom(text string) error {
	percent, _, ok := parseNumber(text)
	if !ok || percent > maxHeadroom {
		return fmt.Errorf("must be a percentage from 0 to %d, such as 20", maxHeadroom)
	}
	f.headroom = percent
	return nil
}

// check makes a usage error of a share that the packer refuses, such as one by a label that no node could have.
func (f *guaranteeFlags) check(in *sizing.Input) error {
	for _, s := range f.shares {
		if _, err := binpack.New(in.Catalog, binpack.WithPools(in.Pools...), binpack.WithMaxShare(s.fraction, s.keys...)); err != nil {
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
		add(true, "--max-share "+strings.Join(s.keys, ",")+"="+number(s.fraction), binpack.WithMaxShare(s.fraction, s.keys...))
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
