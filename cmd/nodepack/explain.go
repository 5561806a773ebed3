package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/report"
)

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain POD -f FILE|DIR|-",
		Short: "Say where a pod goes, or why it goes nowhere",
		Long: `Explain packs the manifests as pack does, and says where one pod went. If it was left out, it shows
how each rule narrowed the offerings to none, and the smallest change that would let it fit.

POD is a pod or a workload, as namespace/name or by its name alone. It exits with 3 if that pod is left out.`,
		Example: `  nodepack explain shop/web-0 -f manifests/
  nodepack explain trainer -f job.yaml --catalog catalog.json`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addPackFlags(cmd)
	flags.addFromScratch()
	output := "table"
	choiceFlag(cmd, &output, "output", "o", "the format of the answer", "table", "json")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in, err := flags.load()
		if err != nil {
			return err
		}
		var explanation *binpack.Explanation
		err = flags.search(in, func(ctx context.Context, packer *binpack.Packer) error {
			plan, err := packer.Pack(ctx, in.Request)
			if err != nil {
				return err
			}
			pod, err := in.FindPod(args[0], plan)
			if err != nil {
				return err
			}
			// A plan that was cut short is explained all the same.
			explanation, err = packer.Explain(context.WithoutCancel(ctx), in.Request, plan, pod)
			if sibling := in.Siblings[in.Workloads[pod]]; err == nil && sibling != "" {
				explanation.Learned = append(explanation.Learned, "a new replica takes more than its template says, as pod "+sibling+" does")
			}
			return err
		})
		if err != nil {
			return err
		}
		if output == "json" {
			err = report.WriteJSON(cmd.OutOrStdout(), explanation)
		} else {
			err = report.WriteExplanation(cmd.OutOrStdout(), explanation)
		}
		if err == nil && explanation.Unschedulable != nil {
			return errUnschedulable
		}
		return err
	}
	return cmd
}
