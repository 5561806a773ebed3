package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/celmatcher"
	"github.com/nodepack/nodepack/cmd/nodepack/internal/console"
	"github.com/nodepack/nodepack/cmd/nodepack/internal/sizing"
	"github.com/nodepack/nodepack/internal/input/manifest"
)

var manifestExtensions = []string{"yaml", "yml", "json"}

// packFlags are shared by the commands that read manifests. Such a command calls addPackFlags, and when it runs, load and then search.
type packFlags struct {
	cmd *cobra.Command

	paths       []string
	catalogPath string
	selector    string
	read        manifest.Options
	strict      bool

	objective              binpack.Objective
	effort                 binpack.Effort
	preferences            binpack.Preferences
	minOptions, maxOptions int
	unsteered              bool
	guarantees             guaranteeFlags
	timeout                time.Duration

	logs    logFlags
	console *console.Console
}

// addInputFlags adds those that say what to read, and none of those that say how to pack.
func addInputFlags(cmd *cobra.Command) *packFlags {
	f := &packFlags{cmd: cmd, objective: binpack.ObjectiveCost, effort: binpack.EffortDefault, preferences: binpack.PreferencesBalanced}
	f.maxOptions = 20
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&f.paths, "filename", "f", nil, "a manifest `file`, a folder of them, or - for standard input; may be repeated")
	addCatalogFlag(cmd, &f.catalogPath)
	flags.BoolVar(&f.strict, "strict", false, "fail on any warning that could change the figures")
	flags.StringVarP(&f.read.Namespace, "namespace", "n", "default", "the namespace of objects that name none")
	flags.StringArrayVar(&f.read.KindFiles, "kinds", nil, "a `file` that says which pods your own operators' kinds make; may be repeated")
	flags.DurationVar(&f.timeout, "timeout", 0, "stop searching after this long, such as 5s, and print the best so far")
	f.logs.add(cmd)
	cobra.CheckErr(errors.Join(
		cmd.MarkFlagRequired("filename"),
		cmd.MarkFlagFilename("filename", manifestExtensions...),
	))
	return f
}

func addCatalogFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "catalog", "", "a catalog `file` of instance types and prices (default: built-in AWS us-east-1)")
	cobra.CheckErr(cmd.MarkFlagFilename("catalog", manifestExtensions...))
}

// checkCatalogFlag keeps an unset shell variable from selecting the built-in prices.
func checkCatalogFlag(cmd *cobra.Command, path string) error {
	if path == "" && cmd.Flags().Changed("catalog") {
		return usagef("--catalog is empty")
	}
	return nil
}

func addPackFlags(cmd *cobra.Command) *packFlags {
	f, flags := addInputFlags(cmd), cmd.Flags()
	flags.StringVarP(&f.selector, "selector", "l", "", "buy only the offerings whose nodes have these `labels`, written as for kubectl")
	flags.BoolVar(&f.read.HPAMax, "hpa-max", false, "size each autoscaled workload for its maxReplicas")
	choiceFlag(cmd, &f.objective, "objective", "", "what to minimise", binpack.ObjectiveCost, binpack.ObjectiveNodes)
	choiceFlag(cmd, &f.effort, "effort", "", "how hard to search", binpack.EffortFast, binpack.EffortDefault, binpack.EffortThorough)
	choiceFlag(cmd, &f.preferences, "preferences", "", "how to treat pods' soft rules",
		binpack.PreferencesBalanced, binpack.PreferencesStrict, binpack.PreferencesIgnore)
	flags.IntVar(&f.minOptions, "min-options", 0, "the fewest instance types that each packing must list")
	flags.IntVar(&f.maxOptions, "max-options", f.maxOptions, "the most instance types that a packing lists")
	flags.BoolVar(&f.unsteered, "unsteered", false, "leave kube-scheduler the room to fill the nodes by itself")
	f.guarantees.add(cmd)
	return f
}

func (f *packFlags) addFromScratch() {
	f.cmd.Flags().BoolVar(&f.read.FromScratch, "from-scratch", false, "pack running pods too, as if there were no nodes")
}

// load reads the manifests and the catalog, and logs the warnings.
func (f *packFlags) load() (*sizing.Input, error) {
	switch {
	case f.minOptions < 0:
		return nil, usagef("--min-options must not be negative")
	case f.maxOptions < 1:
		return nil, usagef("--max-options must be at least 1")
	case f.timeout < 0:
		return nil, usagef("--timeout must not be negative")
	}
	if err := checkCatalogFlag(f.cmd, f.catalogPath); err != nil {
		return nil, err
	}
	selector, err := labels.Parse(f.selector)
	if err != nil {
		return nil, usagef("--selector: %w", err)
	}
	f.console, f.read.Stdin = console.New(f.cmd.ErrOrStderr()), f.cmd.InOrStdin()
	defer f.console.Progress("Reading manifests")()
	in, err := sizing.Load(f.paths, f.catalogPath, f.read)
	if err != nil {
		return nil, err
	}
	in.Log(f.cmd.Context(), slog.New(f.logs.handler(f.console)))
	if err := in.Doubts().Err(); err != nil && f.strict {
		return nil, fmt.Errorf("--strict: %w", err)
	}
	if !selector.Empty() {
		if err := in.Restrict(selector); err != nil {
			return nil, usagef("--selector: %w", err)
		}
	}
	return in, f.guarantees.check(in)
}

// settings configure a packer, or a check of its plan.
func (f *packFlags) settings(in *sizing.Input) sizing.Settings {
	options := []binpack.Option{
		binpack.WithLogHandler(f.logs.handler(f.console)),
		binpack.WithObjective(f.objective), binpack.WithEffort(f.effort), binpack.WithPreferences(f.preferences),
		binpack.WithMinOptions(f.minOptions), binpack.WithMaxOptions(f.maxOptions), binpack.WithDeviceMatcher(celmatcher.New()),
	}
	if f.unsteered {
		options = append(options, binpack.WithUnsteered())
	}
	return sizing.Settings{Pools: in.Pools, Plain: options, Guarantees: f.guarantees.list(), Unsteered: f.unsteered}
}

// search gives work a packer, and a context that Ctrl-C or the timeout ends. At any other time, or a second time, Ctrl-C kills.
func (f *packFlags) search(in *sizing.Input, work func(context.Context, *binpack.Packer) error) error {
	ctx, stop := signal.NotifyContext(f.cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	defer f.console.Progress(fmt.Sprintf("Packing %d pods; Ctrl-C prints the best so far", len(in.Request.Pods)))()

	return sizing.WithBallast(func() error {
		packer, err := binpack.New(in.Catalog, f.settings(in).All()...)
		if err != nil {
			return err
		}
		if f.timeout == 0 {
			return work(ctx, packer)
		}
		timed, cancel := context.WithTimeout(ctx, f.timeout)
		defer cancel()
		if err = work(timed, packer); errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("no result within --timeout %s", f.timeout)
		}
		return err
	})
}
