package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/cmd/nodepack/internal/console"
	"github.com/nodepack/nodepack/cmd/nodepack/internal/sizing"
	"github.com/nodepack/nodepack/internal/input/flagvalue"
	"github.com/nodepack/nodepack/internal/input/history"
	"github.com/nodepack/nodepack/internal/input/manifest"
	"github.com/nodepack/nodepack/internal/report"
)

type replayFlags struct {
	dayPath, catalogPath string
	dump, history        []string
	queries              history.Tool
	length               time.Duration
	discount, commitment float64
	logs                 logFlags
}

func newReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay -f DUMP --history DIR | --day FILE | --queries",
		Short: "Play your cluster's history, or a day file, in a simulated cluster",
		Long: `Replay plays workloads over time in a simulated cluster, under nodepack's loop with its defaults.
It prints the bill beside its floor and what the nodes really cost, the evictions, the waiting and the minutes that services were down.
The history is the saved replies of a Prometheus with kube-state-metrics: --queries prints the commands that save them.
The same seed gives the same result.`,
		Example: `  nodepack replay --queries | PROMETHEUS=http://localhost:9090 sh
  kubectl get nodes,pods,daemonsets,deployments,cronjobs,pdb -A -o json > dump.json
  nodepack replay -f dump.json --history history --discount 28% -o html > week.html

  nodepack replay --day examples/day.yaml`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var f replayFlags
	var result report.Replay
	f.add(cmd)
	cmd.Flags().BoolVar(&result.Steered, "steer", false, "bind each pod to its planned node, and do not leave that to the scheduler")
	cmd.Flags().Uint64Var(&result.Seed, "seed", 1, "decides the scheduler's ties, the boots and the failures")
	f.logs.add(cmd)
	output := "table"
	choiceFlag(cmd, &output, "output", "o", "the format of the report", "table", "json", "html")
	writers := map[string]func(report.Replay, io.Writer) error{
		"table": report.Replay.WriteTable, "json": report.Replay.WriteJSON, "html": report.Replay.WriteHTML,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.check(cmd); err != nil {
			return err
		}
		if f.queries != "" {
			return history.WriteScript(cmd.OutOrStdout(), f.queries, time.Now(), f.length)
		}
		terminal := console.New(cmd.ErrOrStderr())
		done := terminal.Progress("Reading")
		config, facts, err := f.load(cmd)
		if done(); err != nil {
			return err
		}
		config.Seed, result.History = result.Seed, facts
		if result.Report, err = f.play(cmd, terminal, config, result.Steered); err != nil {
			return err
		}
		if result.Prices, result.Currency = config.Catalog.Source, config.Catalog.Currency; f.discount > 0 {
			result.Commit(f.discount, f.commitment)
		}
		return writers[output](result, cmd.OutOrStdout())
	}
	return cmd
}

func (f *replayFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	choiceFlag(cmd, &f.queries, "queries", "", "print a script that saves the history, with", history.Curl, history.Promtool)
	flags.Lookup("queries").NoOptDefVal = string(history.Curl)
	flags.DurationVar(&f.length, "since", 7*24*time.Hour, "how far back those queries go")
	flags.StringArrayVar(&f.history, "history", nil, "a `folder` or file of saved replies; may be repeated")
	flags.StringArrayVarP(&f.dump, "filename", "f", nil, "a dump `file` or folder, for the workloads' rules, or - for standard input; may be repeated")
	flags.StringVar(&f.dayPath, "day", "", "a day `file` in place of those, or - for standard input")
	addCatalogFlag(cmd, &f.catalogPath)
	flags.Func("discount", "say how much to commit to a savings plan with this `share` off, such as 28%", func(text string) error {
		share, percent, ok := flagvalue.ParseNumber(text)
		if f.discount = lo.Ternary(percent, share/100, share); !ok || f.discount == 0 || f.discount >= 1 {
			return errors.New("must be above 0 and below 1, such as 0.28 or 28%")
		}
		return nil
	})
	flags.Float64Var(&f.commitment, "commitment", 0, "say how much is used of a savings plan of this `sum` an hour; needs --discount")
	cobra.CheckErr(errors.Join(cmd.MarkFlagFilename("day", manifestExtensions...), cmd.MarkFlagFilename("filename", manifestExtensions...)))
}

func (f *replayFlags) check(cmd *cobra.Command) error {
	switch {
	case lo.Count([]bool{f.queries != "", f.dayPath != "", len(f.history)+len(f.dump) > 0}, true) != 1:
		return usagef("give one of --history with -f, --day and --queries")
	case len(f.history) > 0 != (len(f.dump) > 0):
		return usagef("--history and -f go together")
	case f.length < time.Hour || f.length > history.Longest:
		return usagef("--since takes a time from 1h to 720h")
	case !(f.commitment >= 0) || math.IsInf(f.commitment, 1) || f.commitment > 0 && f.discount == 0:
		return usagef("--commitment takes a sum above 0, and needs --discount")
	}
	return checkCatalogFlag(cmd, f.catalogPath)
}

// load returns no facts for a day file.
func (f *replayFlags) load(cmd *cobra.Command) (config simulate.Config, _ *history.Facts, err error) {
	if f.dayPath != "" {
		if config.Catalog, err = sizing.ReadCatalog(f.catalogPath); err != nil {
			return config, nil, err
		}
		day, err := sizing.ReadDay(f.dayPath, cmd.InOrStdin())
		config.Day = lo.FromPtr(day)
		return config, nil, err
	}
	in, err := sizing.Load(f.dump, f.catalogPath, manifest.Options{Stdin: cmd.InOrStdin(), FromScratch: true})
	if err != nil {
		return config, nil, err
	}
	past, err := sizing.ReadHistory(f.history, cmd.InOrStdin())
	if err != nil {
		return config, nil, err
	}
	return in.Play(cmd.Context(), past)
}

func (f *replayFlags) play(cmd *cobra.Command, terminal *console.Console, config simulate.Config, steered bool) (played *simulate.Report, err error) {
	cluster, err := simulate.New(config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmp.Or(sizing.NameOf(f.dayPath), "the history"), err)
	}
	loop := cluster.Loop(lo.Ternary(steered, simulate.Steered, simulate.Unsteered))
	if f.logs.given() { // the warnings of a simulated day are part of the day
		loop.LogHandler = f.logs.handler(terminal)
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	start := cluster.Now()
	defer terminal.ProgressOf(func() string {
		return fmt.Sprintf("Played %.0f of %.0f hours", cluster.Now().Sub(start).Hours(), config.Day.Until.Duration().Hours())
	})()
	err = sizing.WithBallast(func() (err error) {
		played, err = cluster.Play(ctx, loop)
		return err
	})
	return played, err
}
