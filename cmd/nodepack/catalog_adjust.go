package main

import (
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/instancetype"
)

func newCatalogAdjustCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adjust",
		Short: "Apply a discount or a fixed sum to a catalog's prices",
		Long: `Adjust multiplies the selected offerings' prices by --factor, adds --per-node, and prints the whole catalog.
Pipe one adjust into another to apply several. The result keeps the default pools.`,
		Example: `  nodepack catalog adjust -l karpenter.sh/capacity-type=on-demand --factor 0.85 > discounted.json
  nodepack catalog adjust --catalog catalog.json --factor 0.9 | nodepack catalog adjust --catalog - --per-node 0.02 > real.json`,
		Args: cobra.NoArgs,
	}
	selection := addSelectionFlags(cmd)
	factor := cmd.Flags().Float64("factor", 1, "multiply prices by this: 0.8 is a discount of 20%")
	perNode := cmd.Flags().Float64("per-node", 0, "then add this hourly sum, for licences and disks")
	cmd.MarkFlagsOneRequired("factor", "per-node")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if sum := *factor + *perNode; *factor < 0 || math.IsNaN(sum) || math.IsInf(sum, 0) {
			return usagef("--factor takes a number of 0 or more, and --per-node a number")
		}
		catalog, selector, err := selection.load()
		if err != nil {
			return err
		}
		if len(catalog.Select(selector).InstanceTypes) == 0 {
			return fmt.Errorf("no offering matches %q; 'nodepack catalog list -o json' shows the labels", selector)
		}
		if catalog, err = catalog.Adjust(instancetype.Adjustment{Selector: selector, Factor: factor, PerNode: *perNode}); err != nil {
			return err
		}
		return catalog.Write(cmd.OutOrStdout())
	}
	return cmd
}
