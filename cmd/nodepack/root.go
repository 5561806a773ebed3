package main

import (
	"runtime/debug"

	"github.com/spf13/cobra"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "nodepack",
		Short: "Find the cheapest nodes that run your pods",
		Long: `nodepack reads Kubernetes manifests and a catalog of priced instance types, and says
which nodes to launch, what they cost, and why. It never contacts a cluster or a cloud.

Exit status: 0 success, 1 bad input, 2 bad usage, 3 a plan that leaves pods out, 4 a change that --fail-above refuses,
5 a guarantee that does not hold.`,
		Example: `  nodepack pack -f manifests/
  helm template shop ./chart | nodepack pack -f -`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newPackCommand(),
		newRecommendCommand(),
		newConsolidateCommand(),
		newRiskCommand(),
		newReplayCommand(),
		newExplainCommand(),
		newVerifyCommand(),
		newDiffCommand(),
		newCatalogCommand(),
	)
	return root
}

// version is the module's version, which the go command stamps from the tag or commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
