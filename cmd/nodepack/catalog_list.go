package main

import (
	"cmp"
	"errors"
	"math"
	"path"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/instancetype"
)

// A typeFilter picks from a catalog by what labels cannot say.
type typeFilter struct {
	patterns                       []string
	minCPU, minMemoryGiB, maxPrice float64
}

func newCatalogListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [NAME...]",
		Short: "Show and filter a catalog",
		Long: `List shows each type's size, what is left for pods, and its lowest hourly price for each capacity type.
A NAME may hold * and ?. With -o json it prints what it selected as a catalog file.`,
		Example: `  nodepack catalog list 'm7*' 'c7g.*'
  nodepack catalog list -l kubernetes.io/arch=arm64 --min-cpu 16 --sort price
  nodepack catalog list --catalog catalog.json -l karpenter.sh/capacity-type=spot -o json > spot.json`,
	}
	selection := addSelectionFlags(cmd)
	var filter typeFilter
	order, output := "catalog", "table"
	cmd.Flags().Float64Var(&filter.minCPU, "min-cpu", 0, "take types with at least this many CPUs")
	cmd.Flags().Float64Var(&filter.minMemoryGiB, "min-memory-gib", 0, "take types with at least this much memory")
	cmd.Flags().Float64Var(&filter.maxPrice, "max-price", 0, "take offerings of at most this hourly price")
	choiceFlag(cmd, &order, "sort", "", "the order of types", "catalog", "name", "price")
	choiceFlag(cmd, &output, "output", "o", "the format", "table", "json")
	cmd.RunE = func(cmd *cobra.Command, patterns []string) error {
		for _, pattern := range patterns {
			if _, err := path.Match(pattern, ""); err != nil {
				return usagef("%q: %w", pattern, err)
			}
		}
		if filter.patterns = patterns; !cmd.Flags().Changed("max-price") {
			filter.maxPrice = math.Inf(1)
		}
		whole, selector, err := selection.load()
		if err != nil {
			return err
		}
		catalog := whole.Select(selector)
		if catalog.InstanceTypes = filter.apply(catalog.InstanceTypes); len(catalog.InstanceTypes) == 0 {
			return errors.New("no type in the catalog matches; a catalog file is named with --catalog")
		}
		sortTypes(catalog.InstanceTypes, order)
		if output == "json" {
			return catalog.Write(cmd.OutOrStdout())
		}
		return writeCatalogTable(cmd.OutOrStdout(), catalog)
	}
	return cmd
}

func (f typeFilter) apply(types []instancetype.InstanceType) (kept []instancetype.InstanceType) {
	for _, t := range types {
		named := len(f.patterns) == 0 || slices.ContainsFunc(f.patterns, func(pattern string) bool {
			matched, _ := path.Match(pattern, t.Name)
			return matched
		})
		t.Offerings = slices.DeleteFunc(t.Offerings, func(o instancetype.Offering) bool { return o.Price > f.maxPrice })
		if named && len(t.Offerings) > 0 && t.Capacity.Cpu().AsApproximateFloat64() >= f.minCPU && gibibytes(t.Capacity) >= f.minMemoryGiB {
			kept = append(kept, t)
		}
	}
	return kept
}

func sortTypes(types []instancetype.InstanceType, order string) {
	anyOffering := func(instancetype.Offering) bool { return true }
	switch order {
	case "name":
		slices.SortFunc(types, func(a, b instancetype.InstanceType) int { return cmp.Compare(a.Name, b.Name) })
	case "price":
		slices.SortStableFunc(types, func(a, b instancetype.InstanceType) int {
			return cmp.Compare(lowestPrice(a, anyOffering), lowestPrice(b, anyOffering))
		})
	}
}

// lowestPrice is infinite where no offering that counts is available.
func lowestPrice(t instancetype.InstanceType, counts func(instancetype.Offering) bool) float64 {
	lowest := math.Inf(1)
	for _, o := range t.Offerings {
		if !o.Unavailable && counts(o) {
			lowest = min(lowest, o.Price)
		}
	}
	return lowest
}
