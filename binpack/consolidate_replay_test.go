package binpack_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/testing/corpus"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// consolidateAndReplay takes each step in turn, checks it, and returns the cluster at the end.
func consolidateAndReplay(
	ctx context.Context, catalog *instancetype.Catalog, req binpack.Request, disruption binpack.Disruption, options ...binpack.Option,
) (*binpack.Consolidation, binpack.Request, error) {
	packer, err := binpack.New(catalog, options...)
	if err != nil {
		return nil, req, err
	}
	result, err := packer.Consolidate(ctx, req, disruption)
	if err != nil {
		return nil, req, err
	}
	unaccounted := lo.Keyify(lo.Map(req.Nodes, func(node *corev1.Node, _ int) string { return node.Name }))
	cost := result.CostBefore
	for i, step := range result.Steps {
		invalid := binpack.VerifySteps(catalog, req, disruption, result.Steps[i:i+1], options...)
		if err := errors.Join(invalid, checkStepLimits(step, disruption)); err != nil {
			return nil, req, fmt.Errorf("a step is not valid: %d: %w\n%+v", i, err, step)
		}
		if req, err = scenario.AfterStep(packer, req, step); err != nil {
			return nil, req, err
		}
		for _, name := range step.Remove {
			delete(unaccounted, name)
		}
		cost -= step.Saving
	}
	for _, kept := range result.Kept {
		if kept.Cause != "" && kept.Reason != "" {
			delete(unaccounted, kept.Node)
		}
	}
	if len(unaccounted) > 0 || math.Abs(cost-result.CostAfter) > 1e-6 {
		return nil, req, fmt.Errorf("the result does not add up: nodes %v, cost %v\n%+v", unaccounted, cost, result)
	}
	return result, req, nil
}

func checkStepLimits(step binpack.Step, d binpack.Disruption) error {
	switch {
	case d.MaxNodesPerStep > 0 && len(step.Remove) > d.MaxNodesPerStep:
		return errors.New("it removes too many nodes")
	case lo.Some(step.Remove, d.Protected):
		return errors.New("it removes a protected node")
	case step.Reason != binpack.StepMustGo && len(step.Remove) > 0 && (step.Saving <= 0 || len(step.Moves) > 0 && step.Saving < d.MinSaving):
		return errors.New("it saves too little")
	}
	return nil
}

// afterPack returns the cluster once a plan for the request is carried out.
func afterPack(ctx context.Context, catalog *instancetype.Catalog, req binpack.Request, options ...binpack.Option) (binpack.Request, error) {
	packer, err := binpack.New(catalog, options...)
	if err != nil {
		return req, err
	}
	plan, err := packer.Pack(ctx, req)
	if err != nil {
		return req, err
	}
	req, err = scenario.AfterPlan(packer, req, plan)
	for i, pod := range req.Pods {
		if len(pod.OwnerReferences) == 0 {
			req.Pods[i] = pod.DeepCopy()
			req.Pods[i].OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: pod.Labels["app"], Controller: new(true)}}
		}
	}
	return req, err
}

func thinnedOut(req binpack.Request, share float64, random *rand.Rand) binpack.Request {
	req.Pods = slices.Clone(req.Pods)
	random.Shuffle(len(req.Pods), func(i, j int) { req.Pods[i], req.Pods[j] = req.Pods[j], req.Pods[i] })
	req.Pods = req.Pods[int(share*float64(len(req.Pods))):]
	return req
}

// drifted moves the price of each type a full 2%: up for those that the cluster has and down for the rest, or at random.
func drifted(catalog *instancetype.Catalog, req binpack.Request, random *rand.Rand) *instancetype.Catalog {
	moved := catalog.Select(nil)
	for _, t := range moved.InstanceTypes {
		up := slices.ContainsFunc(req.Nodes, func(n *corev1.Node) bool { return n.Labels[corev1.LabelInstanceTypeStable] == t.Name })
		if random != nil {
			up = random.IntN(2) == 0
		}
		for i := range t.Offerings {
			t.Offerings[i].Price *= lo.Ternary(up, 1.02, 0.98)
		}
	}
	return moved
}

func checkSettled(ctx context.Context, catalog *instancetype.Catalog, req binpack.Request, d binpack.Disruption, options ...binpack.Option) error {
	for i, prices := range []*instancetype.Catalog{catalog, drifted(catalog, req, nil), drifted(catalog, req, rand.New(rand.NewPCG(1, 2)))} {
		again, _, err := consolidateAndReplay(ctx, prices, req, d, options...)
		if err != nil {
			return err
		}
		if len(again.Steps) > 0 {
			return fmt.Errorf("%w: it does not rest at prices %d: %v\n%+v", errMissed, i, again, again.Steps[0])
		}
	}
	return nil
}

func TestCorpusConsolidationEndsNearAFreshPlan(t *testing.T) {
	in := corpus.Case(t, "web-3000-small-nodes", "aws")
	pools := binpack.WithPools(in.Pools...)
	packer, err := binpack.New(in.Catalog, pools)
	require.NoError(t, err)
	bought, err := afterPack(t.Context(), in.Catalog, in.Request, pools)
	require.NoError(t, err)
	untouched, _, err := consolidateAndReplay(t.Context(), in.Catalog, bought, binpack.Disruption{}, pools)
	require.NoError(t, err)
	assert.Empty(t, untouched.Steps)
	// A node whose pods fit on the others may go at any prices, but a drift must not have any replaced.
	afterDrift, _, err := consolidateAndReplay(t.Context(), drifted(in.Catalog, bought, nil), bought, binpack.Disruption{}, pools)
	require.NoError(t, err)
	assert.Empty(t, lo.FlatMap(afterDrift.Steps, func(step binpack.Step, _ int) []string { return step.NewNodes }))

	const free = 1e-9
	for seed, d := range []binpack.Disruption{{}, {MaxNodesPerStep: 10}, {EvictionCost: free}} {
		t.Run(fmt.Sprintf("seed %d, %d nodes a step, evictions at %v", seed, d.MaxNodesPerStep, d.EvictionCost), func(t *testing.T) {
			req := thinnedOut(bought, 0.4, rand.New(rand.NewPCG(uint64(seed), 0)))
			fresh, err := packer.Pack(t.Context(), scenario.Afresh(req))
			require.NoError(t, err)
			result, after, err := consolidateAndReplay(t.Context(), in.Catalog, req, d, pools)
			require.NoError(t, err)
			moves := lo.SumBy(result.Steps, func(step binpack.Step) int { return len(step.Moves) })
			t.Logf("%v; %.2f%% over a fresh plan; %d moves for %d pods", result, 100*(result.CostAfter/fresh.Cost-1), moves, len(req.Pods))
			assert.LessOrEqual(t, result.CostAfter, lo.Ternary(d.EvictionCost == free, 1.03, 1.1)*fresh.Cost)
			assert.Less(t, moves, len(req.Pods))
			if d.EvictionCost != free { // where moves cost nothing, any drift is worth some
				assert.NoError(t, checkSettled(t.Context(), in.Catalog, after, d, pools))
			}
		})
	}
}
