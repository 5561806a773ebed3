package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"runtime"
	"strings"
	"time"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/integrations/compare/internal/peer"
)

const (
	defaultBatches = "web-30,web-300,web-3000,small-nodes-3000,spot-3000,pools-3000,batch-5000,gpu-1000,diverse-1000,distinct-2000,inflate-2000"
	defaultDays    = "web-50,web-150,mixed-150,builds-1500,tail-100,spot-100"
)

type options struct {
	batches, days    []string
	dayFile, catalog string
	seed             uint64
	length           time.Duration
	parallel         int
	log, tuned       bool
	karpenter        peer.Settings
}

func parseFlags(args []string, stderr io.Writer) (*options, error) {
	o, flags := &options{}, flag.NewFlagSet("compare", flag.ContinueOnError)
	flags.SetOutput(stderr)
	batches := flags.String("batches", defaultBatches, "the `names` of the batches, each a kind and a size")
	days := flags.String("days", defaultDays, "the `names` of the days, each a kind and a size")
	flags.Uint64Var(&o.seed, "seed", 1, "decides the workloads, the spot prices and the simulation")
	flags.DurationVar(&o.length, "length", 24*time.Hour, "the length of each named day")
	flags.StringVar(&o.dayFile, "day-file", "", "a day `file` to play")
	flags.StringVar(&o.catalog, "catalog", "", "the catalog `file` for -day-file (default: the built-in one)")
	flags.IntVar(&o.parallel, "parallel", runtime.GOMAXPROCS(0), "how many plays of days run at once")
	flags.BoolVar(&o.log, "log", false, "write Karpenter's log of each day to standard error")
	flags.BoolVar(&o.tuned, "tuned", false, "also play each day under two tuned Karpenters")
	policy := flags.String("policy", string(v1.ConsolidationPolicyWhenEmptyOrUnderutilized), "Karpenter's consolidationPolicy: also Balanced or WhenEmpty")
	flags.DurationVar(&o.karpenter.ConsolidateAfter, "consolidate-after", 0, "Karpenter's consolidateAfter")
	flags.IntVar(&o.karpenter.MaxCPU, "max-cpu", 0, "if above 0, Karpenter launches no node with more CPUs")
	flags.BoolVar(&o.karpenter.SpotToSpot, "spot-to-spot", false, "turn on Karpenter's feature gate SpotToSpotConsolidation")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	o.karpenter.Policy = v1.ConsolidationPolicy(*policy)

	given := map[string]bool{}
	flags.Visit(func(f *flag.Flag) { given[f.Name] = true })
	chosen := func(name, list string) []string {
		if !given[name] && (given["batches"] || given["days"] || given["day-file"]) {
			return nil
		}
		return strings.Fields(strings.ReplaceAll(list, ",", " "))
	}
	o.batches, o.days = chosen("batches", *batches), chosen("days", *days)

	switch {
	case flags.NArg() > 0:
		return nil, fmt.Errorf("%q is not a flag: name batches with -batches, and days with -days", flags.Arg(0))
	case o.catalog != "" && o.dayFile == "":
		return nil, errors.New("-catalog goes only with -day-file")
	case o.parallel < 1:
		return nil, errors.New("-parallel must be at least 1")
	}
	return o, o.karpenter.Validate()
}
