package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/cmd/nodepack/internal/sizing"
)

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify PLAN -f FILE|DIR|-",
		Short: "Check a plan against its manifests",
		Long: `Verify checks a plan file against the scheduling rules, with code that shares nothing with the packer.
Give it the manifests, the catalog and the flags that the plan was made with. PLAN may be - for standard input.

It exits with 0 if the plan is valid, even one that leaves pods out, and otherwise lists the faults and exits with 1.
It exits with 5 if the plan is valid, but a guarantee does not hold.`,
		Example: `  nodepack pack -f manifests/ -o json > plan.json
  nodepack verify plan.json -f manifests/`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(manifestExtensions, cobra.ShellCompDirectiveFilterFileExt),
	}
	flags := addPackFlags(cmd)
	flags.addFromScratch()

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "-" && slices.Contains(flags.paths, "-") {
			return usagef("the plan and the manifests cannot both come from standard input")
		}
		file, err := sizing.ReadPlan(args[0], cmd.InOrStdin())
		if err != nil {
			return err
		}
		in, err := flags.load()
		if err != nil {
			return err
		}
		done := flags.console.Progress("Verifying")
		err = binpack.Verify(in.Catalog, in.Request, &file.Plan, flags.settings(in).All()...)
		done()
		if err != nil {
			return err
		}
		if err := file.WriteVerdict(cmd.OutOrStdout(), flags.settings(in).Flags()); err != nil {
			return err
		}
		return unmet(&file.Plan)
	}
	return cmd
}
