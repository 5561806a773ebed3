package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/cmd/nodepack/internal/sizing"
	"github.com/nodepack/nodepack/internal/input/flagvalue"
	"github.com/nodepack/nodepack/internal/report"
)

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Compare two plans",
		Long: `Diff says what changed in nodes, cost and risk between two plan files, and which workloads caused it.
It writes Markdown, which suits a comment on a pull request. Either file may be - for standard input.

With --fail-above it exits with 4 if the cost rises by more, or if the change loses pods or hides them from the reader.`,
		Example: `  nodepack pack -f main/ -o json > old.json
  nodepack pack -f branch/ -o json | nodepack diff old.json - --fail-above 5%`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: cobra.FixedCompletions(manifestExtensions, cobra.ShellCompDirectiveFilterFileExt),
	}
	output := "markdown"
	choiceFlag(cmd, &output, "output", "o", "the format of the difference", "markdown", "json")
	writers := map[string]func(*report.Diff, io.Writer) error{"markdown": (*report.Diff).WriteMarkdown, "json": (*report.Diff).WriteJSON}
	var ceilings []report.Ceiling
	cmd.Flags().Func("fail-above", "the most that the cost may rise: a `sum` a month, or a percentage such as 5%; may be repeated",
		func(text string) error {
			amount, percent, ok := flagvalue.ParseNumber(text)
			if !ok {
				return errors.New("must be a sum such as 250 or a percentage such as 5%, with no sign, currency or commas")
			}
			ceilings = append(ceilings, report.Ceiling{Amount: amount, Percent: percent})
			return nil
		})
	strict := cmd.Flags().Bool("strict", false, "fail if either plan was made with a warning that could change its figures")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "-" && args[1] == "-" {
			return usagef("only one plan can come from standard input")
		}
		var plans [2]*report.File
		for i, path := range args {
			var err error
			if plans[i], err = sizing.ReadPlan(path, cmd.InOrStdin()); err != nil {
				return err
			}
			if err := plans[i].Err(); err != nil && *strict {
				return fmt.Errorf("--strict: %s: %w", path, err)
			}
		}
		diff := report.Compare(plans[0], plans[1])
		if err := writers[output](diff, cmd.OutOrStdout()); err != nil {
			return err
		}
		for _, ceiling := range ceilings {
			if why := diff.Exceeds(ceiling); why != "" {
				return refusedError{errors.New("--fail-above: " + why)}
			}
		}
		return nil
	}
	return cmd
}
