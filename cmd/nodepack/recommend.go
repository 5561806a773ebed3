package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/recommend"
	"github.com/nodepack/nodepack/internal/report"
)

func newRecommendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recommend -f FILE|DIR|-",
		Short: "Choose a few node groups",
		Long: `Recommend finds the cheapest few node groups, each of one instance type, sized for kube-scheduler to fill by itself.
It plans for running pods too. It shows what one more group is worth, and what Arm, spot and smaller requests would save.
It exits with 3 if pods are left out, and else with 5 if a guarantee does not hold.`,
		Example: `  nodepack recommend -f manifests/
  kubectl get nodes,pods,daemonsets,deployments,hpa,pvc,pv,storageclasses -A -o json |
    nodepack recommend -f - --groups 2 -o eksctl > groups.yaml`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addPackFlags(cmd)
	flags.addFromScratch()
	// They are taken, as by pack, and change nothing.
	cobra.CheckErr(errors.Join(lo.Map([]string{"from-scratch", "unsteered", "min-options", "max-options"}, func(name string, _ int) error {
		return cmd.Flags().MarkHidden(name)
	})...))
	groups := cmd.Flags().Int("groups", 3, "the most groups to choose, unless the pods need more")
	asRecommended := cmd.Flags().Bool("vpa", false, "size pods as their VerticalPodAutoscalers recommend")
	output := "table"
	choiceFlag(cmd, &output, "output", "o", "the format of the answer", "table", "json", "html", "eksctl", "nodepool")
	writers := map[string]func(*report.Report, io.Writer) error{
		"table": (*report.Report).WriteTable, "json": (*report.Report).WriteJSON, "html": (*report.Report).WriteHTML,
		"eksctl": (*report.Report).WriteEksctl, "nodepool": (*report.Report).WriteNodePools,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *groups < 1 || *groups > recommend.MostGroups {
			return usagef("--groups takes a number from 1 to %d", recommend.MostGroups)
		}
		flags.read.FromScratch, flags.unsteered = true, false
		in, err := flags.load()
		if err != nil {
			return err
		}
		if cloud := lo.FirstOrEmpty(cluster.Clouds(in.Catalog)); output == "eksctl" && cloud != "" && cloud != nodelabel.AWS {
			return usagef("-o eksctl is for AWS, and the catalog is for %s", cloud)
		}
		if *asRecommended {
			var changed int
			if in.Cluster, changed = in.AsRecommended(); changed == 0 {
				return errors.New("--vpa: no VerticalPodAutoscaler in the input has a recommendation for its pods")
			}
			in.Recommended = nil
		}
		var result *report.Report
		err = flags.search(in, func(ctx context.Context, _ *binpack.Packer) (err error) {
			result, err = in.Recommend(ctx, flags.settings(in), *groups, output != "eksctl" && output != "nodepool")
			return err
		})
		if err != nil {
			return err
		}
		if output == "eksctl" || output == "nodepool" { // The file has no place for these.
			for _, warning := range result.Caveats() {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", report.Safe(warning))
			}
		}
		return finishPlan(result, writers[output](result, cmd.OutOrStdout()))
	}
	return cmd
}
