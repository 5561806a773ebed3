package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/benchmarks/workloads"
	"github.com/nodepack/nodepack/binpack/simulate"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/compare/internal/peer"
)

// A day is an input, and a report for each of the players.
type day struct {
	name  string
	input peer.Day
	// reports has one for each player.
	players []player
	reports []*simulate.Report
}

type player struct {
	name string
	play func(context.Context, peer.Day) (*simulate.Report, error)
}

var players = []player{
	{"Karpenter", peer.Play},
	{"nodepack, unsteered", loop(simulate.Unsteered)},
	{"nodepack, steered", loop(simulate.Steered)},
}

// tuned has the settings with which Karpenter does best on days of services, and on days of jobs.
var tuned = []player{
	{"Karpenter, Balanced", karpenterWith(peer.Settings{Policy: v1.ConsolidationPolicyBalanced, SpotToSpot: true})},
	{"Karpenter, Balanced, up to 16 CPUs", karpenterWith(peer.Settings{Policy: v1.ConsolidationPolicyBalanced, SpotToSpot: true, MaxCPU: 16})},
}

func karpenterWith(settings peer.Settings) func(context.Context, peer.Day) (*simulate.Report, error) {
	return func(ctx context.Context, d peer.Day) (*simulate.Report, error) {
		d.Settings = settings
		return peer.Play(ctx, d)
	}
}

func loop(mode simulate.Mode) func(context.Context, peer.Day) (*simulate.Report, error) {
	return func(ctx context.Context, d peer.Day) (*simulate.Report, error) {
		cluster, err := simulate.New(simulate.Config{Catalog: d.Catalog, Day: d.Day, Seed: d.Seed})
		if err != nil {
			return nil, err
		}
		return cluster.Play(ctx, cluster.Loop(mode))
	}
}

func (o *options) loadDays() ([]*day, error) {
	var days []*day
	for _, name := range o.days {
		config, err := workloads.NewDay(name, o.length, o.seed)
		if err != nil {
			return nil, fmt.Errorf("-days: %w", err)
		}
		days = append(days, o.newDay(name, config))
	}
	if o.dayFile == "" {
		return days, nil
	}
	config, err := o.readDay()
	if err != nil {
		return nil, err
	}
	d := o.newDay(filepath.Base(o.dayFile), config)
	_, err = simulate.New(config)
	if err = cmp.Or(err, d.input.Validate()); err != nil {
		return nil, fmt.Errorf("%s: %w", o.dayFile, err)
	}
	return append(days, d), nil
}

func (o *options) newDay(name string, config simulate.Config) *day {
	d := &day{name: name, input: peer.Day{Catalog: config.Catalog, Day: config.Day, Seed: o.seed, Settings: o.karpenter, Log: o.log}}
	d.players = slices.Insert(slices.Clone(players), 1, lo.Ternary(o.tuned, tuned, nil)...)
	d.reports = make([]*simulate.Report, len(d.players))
	return d
}

func (o *options) readDay() (simulate.Config, error) {
	d, err := readFile(o.dayFile, simulate.ReadDay)
	if err != nil {
		return simulate.Config{}, err
	}
	config := simulate.Config{Catalog: instancetype.Builtin(), Day: *d}
	if o.catalog != "" {
		config.Catalog, err = readFile(o.catalog, instancetype.Read)
	}
	return config, err
}

func readFile[T any](path string, read func(io.Reader) (*T, error)) (*T, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	value, err := read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// playAll begins with Karpenter's plays, which take longest.
func playAll(ctx context.Context, days []*day, parallel int, progress *log.Logger) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	var begun atomic.Int64
	for i, player := range days[0].players {
		for _, d := range days {
			group.Go(func() (err error) {
				if ctx.Err() != nil {
					return ctx.Err()
				}
				progress.Printf("play %d of %d: %s under %s", begun.Add(1), len(d.players)*len(days), d.name, player.name)
				if d.reports[i], err = player.play(ctx, d.input); err != nil {
					return fmt.Errorf("%s under %s: %w", d.name, player.name, err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}
