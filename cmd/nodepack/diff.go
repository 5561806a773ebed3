package main

import (
	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/internal/report"
	"github.com/nodepack/nodepack/internal/sizing"
)

func newDiffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Compare two plans",
		Long: `Diff says what changed in nodes and cost between two plan files, and which workloads caused it.
It writes Markdown, which suits a comment on a pull request. Either file may be - for standard input.`,
		Example: `  nodepack pack -f main/ -o json > old.json
  nodepack pack -f branch/ -o json | nodepack diff old.json -`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: cobra.FixedCompletions(manifestExtensions, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "-" && args[1] == "-" {
				return usagef("only one plan can come from standard input")
			}
			before, err := sizing.ReadPlan(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			after, err := sizing.ReadPlan(args[1], cmd.InOrStdin())
			if err != nil {
				return err
			}
			return report.WriteDiff(cmd.OutOrStdout(), before, after)
		},
	}
}
