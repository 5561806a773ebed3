package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/cmd/nodepack/internal/console"
	"github.com/nodepack/nodepack/cmd/nodepack/internal/sizing"
	"github.com/nodepack/nodepack/internal/report"
)

func newReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay --day FILE|-",
		Short: "Play a day in a simulated cluster",
		Long: `Replay plays a day of workloads and cloud events in a simulated cluster, under nodepack's loop with its defaults.
It prints the bill beside its floor, the evictions, the waiting and the minutes that services were down.
The same seed gives the same result.`,
		Example: `  nodepack replay --day examples/day.yaml
  nodepack replay --day day.json --catalog catalog.json --steer -o html > day.html`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var (
		dayPath, catalogPath string
		result               report.Replay
		logs                 logFlags
	)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&dayPath, "day", "", "a day `file`, or - for standard input")
	addCatalogFlag(cmd, &catalogPath)
	flags.BoolVar(&result.Steered, "steer", false, "bind each pod to its planned node, and do not leave that to the scheduler")
	flags.Uint64Var(&result.Seed, "seed", 1, "decides the scheduler's ties, the boots and the failures")
	logs.add(cmd)
	output := "table"
	choiceFlag(cmd, &output, "output", "o", "the format of the report", "table", "json", "html")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("day"), cmd.MarkFlagFilename("day", manifestExtensions...)))
	writers := map[string]func(report.Replay, io.Writer) error{
		"table": report.Replay.WriteTable, "json": report.Replay.WriteJSON, "html": report.Replay.WriteHTML,
	}

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkCatalogFlag(cmd, catalogPath); err != nil {
			return err
		}
		catalog, err := sizing.ReadCatalog(catalogPath)
		if err != nil {
			return err
		}
		day, err := sizing.ReadDay(dayPath, cmd.InOrStdin())
		if err != nil {
			return err
		}
		cluster, err := simulate.New(simulate.Config{Catalog: catalog, Day: *day, Seed: result.Seed})
		if err != nil {
			return fmt.Errorf("%s: %w", sizing.NameOf(dayPath), err)
		}
		terminal := console.New(cmd.ErrOrStderr())
		loop := cluster.Loop(lo.Ternary(result.Steered, simulate.Steered, simulate.Unsteered))
		if logs.given() { // the warnings of a simulated day are part of the day
			loop.LogHandler = logs.handler(terminal)
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)
		start := cluster.Now()
		done := terminal.ProgressOf(func() string {
			return fmt.Sprintf("Played %.0f of %.0f hours", cluster.Now().Sub(start).Hours(), day.Until.Duration().Hours())
		})
		err = sizing.WithBallast(func() (err error) {
			result.Report, err = cluster.Play(ctx, loop)
			return err
		})
		done()
		if err != nil {
			return err
		}
		result.Prices, result.Currency = catalog.Source, catalog.Currency
		return writers[output](result, cmd.OutOrStdout())
	}
	return cmd
}
