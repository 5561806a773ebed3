package main

import (
	"cmp"
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/report"
)

func newPackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pack -f FILE|DIR|-",
		Short: "Compute the nodes to launch",
		Long: `Pack places every pending pod in the manifests, on the nodes that they hold or on new ones,
and prints what to launch and what it costs. Ctrl-C prints the best plan so far.

It exits with 3 if the plan leaves pods out, and else with 5 if a guarantee does not hold.`,
		Example: `  # A rendered chart, at built-in AWS prices
  helm template shop ./chart | nodepack pack -f -

  # Your own pools and prices, sized for peak load
  nodepack pack -f manifests/ -f nodepools.yaml --catalog catalog.json --hpa-max

  # What should this cluster cost?
  kubectl get nodes,pods,daemonsets,pvc,pv,storageclasses -A -o json |
    nodepack pack -f - --from-scratch -o html > plan.html`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addPackFlags(cmd)
	flags.addFromScratch()
	output := "table"
	choiceFlag(cmd, &output, "output", "o", "the format of the plan", "table", "json", "yaml", "html")
	writers := map[string]func(*report.Report, io.Writer) error{
		"table": (*report.Report).WriteTable, "json": (*report.Report).WriteJSON,
		"yaml": (*report.Report).WriteYAML, "html": (*report.Report).WriteHTML,
	}

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		in, err := flags.load()
		if err != nil {
			return err
		}
		var result *report.Report
		err = flags.search(in, func(ctx context.Context, packer *binpack.Packer) (err error) {
			settings := flags.settings(in)
			settings.StatesSaving = output == "table" || output == "html"
			result, err = in.Pack(ctx, packer, settings)
			return err
		})
		if err != nil {
			return err
		}
		return finishPlan(result, writers[output](result, cmd.OutOrStdout()))
	}
	return cmd
}

// finishPlan returns the error of writing a plan, or else the one for what it lacks.
func finishPlan(result *report.Report, writeErr error) error {
	if writeErr == nil && len(result.Plan.Unschedulable) > 0 {
		return errUnschedulable
	}
	return cmp.Or(writeErr, unmet(result.Plan))
}
