// Command controller runs nodepack next to Karpenter. Without --active it only watches. See docs/karpenter.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	runtimelog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/integrations/beside"
	"github.com/nodepack/nodepack/internal/input/flagvalue"
)

type settings struct {
	beside.Config
	kubeconfig, listen string
	level              slog.Level
	handBack           bool
}

var guaranteeFlags = []struct {
	name, usage string
	parse       func(string) (binpack.Option, error)
}{
	{"spread-replicas", "put at most half of any workload in one `node|zone`", byDomain(binpack.WithSpreadReplicas)},
	{"survive", "keep room for all pods after the loss of any one `node|zone`", byDomain(binpack.WithSurvive)},
	{"max-share", flagvalue.ShareUsage, func(text string) (binpack.Option, error) {
		share, err := flagvalue.ParseShare(text)
		return binpack.WithMaxShare(share.Fraction, share.Keys...), err
	}},
	{"headroom", flagvalue.HeadroomUsage, func(text string) (binpack.Option, error) {
		percent, err := flagvalue.ParseHeadroom(text)
		return binpack.WithHeadroom(percent), err
	}},
}

func byDomain(option func(binpack.Domain) binpack.Option) func(string) (binpack.Option, error) {
	return func(text string) (binpack.Option, error) {
		if domain := binpack.Domain(text); domain == binpack.DomainNode || domain == binpack.DomainZone {
			return option(domain), nil
		}
		return nil, errors.New("must be node or zone")
	}
}

func parse(args []string, out io.Writer) (s settings, err error) {
	flags := flag.NewFlagSet("controller", flag.ContinueOnError)
	flags.SetOutput(out)
	flags.BoolVar(&s.Active, "active", false, "buy and remove nodes in the pools that have opted in (default: write nothing but the lease)")
	flags.BoolVar(&s.Steer, "steer", false, "bind pods to their planned nodes, instead of leaving them to kube-scheduler")
	flags.StringVar(&s.CatalogFile, "catalog", "", "the catalog `file`, which may end in .gz and is reloaded (default: built-in AWS us-east-1)")
	flags.StringVar(&s.listen, "listen", "127.0.0.1:8080", "the `address` for /metrics, /healthz and /readyz")
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "a kubeconfig `file` (default: as kubectl finds it, or the pod's service account)")
	flags.StringVar(&s.Namespace, "namespace", "", "where the lease is (default: the kubeconfig's or the pod's)")
	flags.DurationVar(&s.SurveyEvery, "survey-every", 0, "how often to compare the cluster with a fresh plan (default 1m)")
	flags.DurationVar(&s.ConsolidateEvery, "consolidate-every", 0, "how often to look for nodes to remove (default 30s)")
	flags.Float64Var(&s.EvictionCost, "eviction-cost", 0, "what sparing a pod an eviction is worth (default: see docs/days.md)")
	flags.Float64Var(&s.WaitCost, "wait-cost", 0, "what sparing a pod a minute without a node is worth (default: see docs/days.md)")
	flags.BoolVar(&s.handBack, "hand-back", false, "let Karpenter go on in every pool unless an active leader runs, and exit")
	for _, g := range guaranteeFlags {
		flags.Func(g.name, g.usage, func(text string) error {
			option, err := g.parse(text)
			s.Options = append(s.Options, option)
			return err
		})
	}
	flags.TextVar(&s.level, "log-level", slog.LevelInfo, "debug, info, warn or error")
	if err = flags.Parse(args); err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("takes only flags, not %q", flags.Arg(0))
		fmt.Fprintln(out, err)
	}
	return s, err
}

func main() {
	s, err := parse(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		os.Exit(2)
	}
	s.LogHandler = slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: s.level})
	klog.SetSlogLogger(slog.New(s.LogHandler))
	runtimelog.SetLogger(logr.FromSlogHandler(s.LogHandler))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, s)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "controller:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings) (err error) {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	rules.ExplicitPath, overrides.Context.Namespace = s.kubeconfig, s.Namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	if s.Kube, err = loader.ClientConfig(); err != nil {
		return err
	}
	if s.Namespace, _, err = loader.Namespace(); err != nil {
		return err
	}
	s.Kube.QPS, s.Kube.Burst, s.Kube.UserAgent = 200, 300, "nodepack" // Karpenter's own rates
	if s.handBack {
		return beside.HandBack(ctx, s.Config)
	}
	if s.Listener, err = new(net.ListenConfig).Listen(ctx, "tcp", s.listen); err != nil {
		return err
	}
	return beside.Run(ctx, s.Config)
}
