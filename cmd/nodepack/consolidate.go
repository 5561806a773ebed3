package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/cmd/nodepack/internal/sizing"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
	"github.com/nodepack/nodepack/internal/report"
)

func newConsolidateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consolidate -f FILE|DIR|-",
		Short: "Compute steps that make a running cluster cheaper",
		Long: `Consolidate reads running nodes and pods, and prints steps that lower their cost: launch these nodes,
move these pods, remove those nodes. No saving takes a service down.
It says why each other node stays. Ctrl-C prints the steps found so far.

It exits with 3 if a node that must go has pods that fit nowhere else.`,
		Example: `  kubectl get nodes,pods,daemonsets,deployments,replicasets,statefulsets,jobs,pdb,pvc,pv,storageclasses -A -o json > cluster.json
  nodepack consolidate -f cluster.json -f nodepools.yaml --max-nodes-per-step 5

  # Only replace a failing node
  nodepack consolidate -f cluster.json -f nodepools.yaml --must-go worker-7 --max-steps 1`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags, limits := addPackFlags(cmd), addDisruptionFlags(cmd)
	output := "table"
	choiceFlag(cmd, &output, "output", "o", "the format of the steps", "table", "json", "yaml")
	writers := map[string]func(report.Consolidation, io.Writer) error{
		"table": report.Consolidation.WriteTable, "json": report.Consolidation.WriteJSON, "yaml": report.Consolidation.WriteYAML,
	}

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := limits.check(); err != nil {
			return err
		}
		if cmd.Flags().Changed(evictionCostFlag) {
			limits.EvictionCost = cmp.Or(limits.EvictionCost, math.SmallestNonzeroFloat64) // the library takes zero for the default
		}
		in, err := flags.load()
		if err != nil {
			return err
		}
		if err := limits.applyTo(in); err != nil {
			return err
		}
		var result report.Consolidation
		err = flags.search(in, func(ctx context.Context, packer *binpack.Packer) (err error) {
			result, err = in.Consolidate(ctx, packer, flags.settings(in), limits.Disruption)
			return err
		})
		if err != nil {
			return err
		}
		if err := writers[output](result, cmd.OutOrStdout()); err != nil {
			return err
		}
		if slices.ContainsFunc(result.Kept, func(kept binpack.KeptNode) bool {
			return kept.Cause == binpack.KeptNoRoom && slices.Contains(limits.MustGo, kept.Node)
		}) {
			return errUnschedulable
		}
		return nil
	}
	return cmd
}

const evictionCostFlag = "eviction-cost"

type disruptionFlags struct {
	binpack.Disruption
	minNodes map[string]int
}

func addDisruptionFlags(cmd *cobra.Command) *disruptionFlags {
	f, flags := &disruptionFlags{}, cmd.Flags()
	flags.StringSliceVar(&f.Protected, "protect", nil, "`nodes` that stay")
	flags.StringSliceVar(&f.MustGo, "must-go", nil, "`nodes` to replace whatever it costs")
	flags.StringToIntVar(&f.minNodes, "min-nodes", nil, "the least size of a pool, as `pool=count`")
	flags.IntVar(&f.MaxNodesPerStep, "max-nodes-per-step", 0, "the most nodes that one step removes (default: no cap)")
	flags.IntVar(&f.MaxSteps, "max-steps", 0, "stop after this many steps (default: no cap)")
	flags.Float64Var(&f.MinSaving, "min-saving", 0, "the least hourly `price` that a step must save to move pods")
	flags.Float64Var(&f.EvictionCost, evictionCostFlag, 0, "the `price` of moving one pod, which a step's first hour must save (default: 0.2 core-hours)")
	flags.BoolVar(&f.Autoscaled, "autoscaled", false, "with --unsteered, leave pods that find no room to an autoscaler, as the controller does")
	flags.DurationVar(&f.MinAge, "min-age", 0, "keep nodes younger than this, such as 10m")
	flags.BoolVar(&f.EvictEmptyDir, "evict-empty-dir", false, "let pods with an emptyDir move, and lose what it holds")
	flags.BoolVar(&f.PartReplicas, "part-replicas", false, "also part the services that are all on one node, as the controller does")
	flags.BoolVar(&f.AllowDowntime, "allow-downtime", false, "move replicas all at once and onto one node, and evict only replicas")
	return f
}

func (f *disruptionFlags) check() error {
	switch {
	case f.MaxNodesPerStep < 0:
		return usagef("--max-nodes-per-step must not be negative")
	case f.MaxSteps < 0:
		return usagef("--max-steps must not be negative")
	case f.MinSaving < 0 || math.IsNaN(f.MinSaving):
		return usagef("--min-saving must be a price of 0 or more")
	case !(f.EvictionCost >= 0) || math.IsInf(f.EvictionCost, 1):
		return usagef("--eviction-cost must be a price of 0 or more")
	case f.MinAge < 0:
		return usagef("--min-age must not be negative")
	}
	return nil
}

// applyTo joins the flags with the input. A name that is not in the input is refused, since a typo would protect nothing.
func (f *disruptionFlags) applyTo(in *sizing.Input) error {
	if len(in.Nodes) == 0 {
		return errors.New("the input has no nodes; use 'nodepack pack' to size a new cluster")
	}
	for _, name := range slices.Concat(f.Protected, f.MustGo) {
		if !slices.ContainsFunc(in.Nodes, func(node *corev1.Node) bool { return node.Name == name }) {
			return fmt.Errorf("the input has no node named %q", name)
		}
	}
	in.AdoptNodes()
	members := cluster.NewPools(in.Pools)
	for _, name := range slices.Sorted(maps.Keys(f.minNodes)) {
		i := slices.IndexFunc(in.Pools, func(pool constraints.Pool) bool { return pool.Name == name })
		if i < 0 {
			return fmt.Errorf("--min-nodes: the input has no pool named %q", name)
		}
		if f.minNodes[name] < 0 || f.minNodes[name] > math.MaxInt32 {
			return usagef("--min-nodes: %d is not a number of nodes", f.minNodes[name])
		}
		isWorker := func(node *corev1.Node) bool {
			return members.Of(node) == &in.Pools[i] && !nodelabel.IsControlPlane(node.Labels)
		}
		if len(in.NodeGroups) > 0 && !slices.ContainsFunc(in.Nodes, isWorker) {
			return fmt.Errorf("--min-nodes: pool %q has no node; name a node group, such as %q", name, in.NodeGroups[0].Name)
		}
		in.Pools[i].MinNodes = int32(f.minNodes[name])
	}
	// A dump is judged as of its own time. Only manifests show none.
	dumped := cluster.Clock(in.Request.Nodes, in.Request.Pods)
	f.Budgets, f.Now = in.Budgets, lo.Ternary(dumped.IsZero(), time.Now(), dumped)
	return nil
}
