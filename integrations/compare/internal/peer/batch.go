package peer

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/nodepack/nodepack/benchmarks/workloads"
)

// A Plan is what a packer made of a batch.
type Plan struct {
	// Cost is per hour. Karpenter's has each claim at the cheapest offering that it leaves open.
	Cost           float64
	Nodes, LeftOut int
	Took           time.Duration
}

// Pack runs Karpenter's scheduler on all cores, and without the minute after which its provisioner would give up.
// The time covers what the provisioner does for each batch: making a scheduler, and solving.
func Pack(ctx context.Context, batch *workloads.Batch, settings Settings) (Plan, error) {
	ctx, err := settings.withOptions(logr.NewContext(ctx, logr.Discard()))
	if err != nil {
		return Plan{}, err
	}
	kube, cloud, now := &kubeClient{store: newStore()}, newMarket(batch.Catalog), clock.RealClock{}
	for _, pool := range batch.Pools {
		kube.store.put(settings.nodePool(pool))
	}
	for _, set := range batch.Request.DaemonSets {
		kube.store.put(set.DeepCopy())
	}
	provisioner := provisioning.NewProvisioner(kube, noEvents{}, cloud, state.NewCluster(now, kube, cloud), now, nil, nil)
	pods := lo.Map(batch.Request.Pods, func(pod *corev1.Pod, _ int) *corev1.Pod { return pod.DeepCopy() })

	runtime.GC()
	start := time.Now()
	scheduler, err := provisioner.NewScheduler(ctx, pods, nil, nil, scheduling.NumConcurrentReconciles(runtime.GOMAXPROCS(0)))
	if err != nil {
		return Plan{}, err
	}
	results, err := scheduler.Solve(ctx, pods)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Took: time.Since(start), Nodes: len(results.NewNodeClaims), LeftOut: len(pods)}
	for _, claim := range results.NewNodeClaims {
		plan.Cost += slices.MinFunc(offers(claim.InstanceTypeOptions, claim.Requirements), byPrice).price
		plan.LeftOut -= len(claim.Pods)
	}
	return plan, nil
}
