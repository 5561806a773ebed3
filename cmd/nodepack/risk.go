package main

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/report"
)

func newRiskCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "risk -f FILE|DIR|-",
		Short: "Say whether a running cluster would survive a failure",
		Long: `Risk reads running nodes and pods, and says what one failure would take. Then it takes away each zone and each node
in turn, and names the pods that would have no place on the nodes that are left. Nothing is bought.

It exits with 3 if there are such pods. 'nodepack pack --survive' says what to launch so that there are none.`,
		Example: `  kubectl get nodes,pods,daemonsets,pvc,pv,storageclasses -A -o json > cluster.json
  nodepack risk -f cluster.json --survive zone`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addInputFlags(cmd)
	var only binpack.Domain
	choiceFlag(cmd, &only, "survive", "", "try only this kind of loss", binpack.DomainNode, binpack.DomainZone)
	output := "table"
	choiceFlag(cmd, &output, "output", "o", "the format of the answer", "table", "json")
	writers := map[string]func(report.Assessment, io.Writer) error{"table": report.Assessment.WriteTable, "json": report.Assessment.WriteJSON}

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		in, err := flags.load()
		if err != nil {
			return err
		}
		if len(in.Nodes) == 0 {
			return errors.New("the input has no nodes; 'nodepack pack' says what a new cluster would risk")
		}
		domains := []binpack.Domain{binpack.DomainZone, binpack.DomainNode}
		if only != "" {
			domains = []binpack.Domain{only}
		}
		var answer report.Assessment
		err = flags.search(in, func(ctx context.Context, packer *binpack.Packer) (err error) {
			answer, err = in.Assess(ctx, packer, domains)
			return err
		})
		if err != nil {
			return err
		}
		if err := writers[output](answer, cmd.OutOrStdout()); err != nil {
			return err
		}
		switch {
		case slices.ContainsFunc(answer.Survival, func(s *binpack.Survival) bool { return len(s.Losses) > 0 }):
			return errUnschedulable
		case slices.ContainsFunc(answer.Survival, func(s *binpack.Survival) bool { return s.Interrupted }):
			return errors.New("not every loss was tried")
		}
		return nil
	}
	return cmd
}
