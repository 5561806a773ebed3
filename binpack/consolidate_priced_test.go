package binpack_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

func TestPropertyPricedStepsAreValidAndPayForTheirMoves(t *testing.T) {
	t.Parallel()
	const perPod, allowed = 0.01, 3
	moved := 0
	forSeeds(t, 40, shrinkingScenario, func(seed uint64, s *scenario.Scenario) error {
		random, options := rand.New(rand.NewPCG(seed, 0)), s.Options(binpack.WithEffort(binpack.EffortFast))
		req, err := afterPack(t.Context(), s.Catalog, s.Request, options...)
		if err != nil {
			return err
		}
		req.Pods = slices.DeleteFunc(req.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
		req = thinnedOut(req, 0.5, random)
		d := binpack.Disruption{MinSavingPerPod: perPod, RoomWorth: float64(seed%3) / 4, Budgets: []*policyv1.PodDisruptionBudget{{
			Spec:   policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
		}}}
		result, _, err := consolidateAndReplay(t.Context(), s.Catalog, req, d, options...)
		if err != nil {
			return err
		}
		for _, step := range result.Steps {
			if moved += len(step.Moves); step.Saving < perPod*float64(len(step.Moves)) {
				return fmt.Errorf("a step does not pay for its moves: %+v", step)
			}
			down := map[int]int{}
			for _, move := range step.Moves {
				if strings.HasPrefix(move.Pod, "default/") {
					if down[move.Wave]++; down[move.Wave] > allowed {
						return fmt.Errorf("a budget is broken: %+v", step)
					}
				}
			}
		}
		req = thinnedOut(req, 0, random)
		if shuffled, _, err := consolidateAndReplay(t.Context(), s.Catalog, req, d, options...); err != nil || !assert.ObjectsAreEqual(result, shuffled) {
			return errors.Join(errors.New("the order of the input matters"), err)
		}
		return nil
	})
	assert.Positive(t, moved)
}

func TestAPriceOnMovesLeavesDearSavings(t *testing.T) {
	c := newRunningCluster(t)
	c.node("few", "old-8", 8)
	c.node("many", "old-8", 1, 1, 1, 1, 1, 1, 1, 1)
	c.MinSavingPerPod = 1
	result := c.consolidate()
	require.Len(t, result.Steps, 1)
	assert.Equal(t, []string{"few"}, result.Steps[0].Remove)
	assert.Equal(t, binpack.KeptNoSaving, keptCauses(result)["many"])
}

func TestAPricedStepDoesNotGatherAllReplicasForLittle(t *testing.T) {
	c := newRunningCluster(t)
	c.node("a", "2", 1)
	c.node("b", "2", 1)
	c.MinSavingPerPod = 0.5
	assert.Empty(t, c.consolidate().Steps)
	c.Pods[1].OwnerReferences[0].Name = "other"
	assert.Len(t, c.consolidate().Steps, 1)
}

func TestPricedWavesLevelASpreadFirst(t *testing.T) {
	c := newRunningCluster(t)
	c.node("crowded", "old-8", 1, 1, 1)
	c.node("other", "2", 1).Labels[corev1.LabelTopologyZone] = "b"
	for _, pod := range c.Pods {
		spreadOver(corev1.LabelTopologyZone, corev1.DoNotSchedule)(pod)
	}
	c.budget(1)
	c.MinSavingPerPod, c.Protected = 0.1, []string{"other"}
	result := c.consolidate()
	require.Len(t, result.Steps, 1)
	first := lo.Filter(result.Steps[0].Moves, func(m binpack.Move, _ int) bool { return m.Wave == 0 })
	require.Len(t, first, 1)
	assert.Equal(t, "other", first[0].To)
}

func TestAPricedStepIsChargedForThePodsThatTheSchedulerWouldStrand(t *testing.T) {
	c := newRunningCluster(t)
	c.node("left", "8", 4)
	c.node("right", "8", 4)
	c.node("old", "old-8", 3, 1, 1, 1, 1, 1) // the small pods may spread out before the large one comes
	c.Protected = []string{"left", "right"}
	steps := func(perPod float64, options ...binpack.Option) []binpack.Step {
		c.MinSavingPerPod = perPod
		result, err := fastPacker(t, c.catalog, options...).Consolidate(t.Context(), c.Request, c.Disruption)
		require.NoError(t, err)
		return result.Steps
	}
	assert.Len(t, steps(1.9), 1)
	assert.Empty(t, steps(1.9, binpack.WithUnsteered()))
	cheap := steps(0.1, binpack.WithUnsteered())
	require.Len(t, cheap, 1)
	assert.Empty(t, cheap[0].Launch, "no margin is bought")
}

func TestPricesOnMovesAreChecked(t *testing.T) {
	packer := fastPacker(t, threeSizes())
	for field, d := range map[string]binpack.Disruption{"MinSavingPerPod": {MinSavingPerPod: -1}, "RoomWorth": {RoomWorth: math.NaN()}} {
		_, err := packer.Consolidate(t.Context(), binpack.Request{}, d)
		assert.ErrorContains(t, err, field)
	}
}

func TestStepsUnderABudgetFillNoNodeThatGoesLater(t *testing.T) {
	c := newRunningCluster(t)
	for i := range 8 {
		c.node(fmt.Sprint("old-", i), "old-8", 2, 2)
	}
	for _, pod := range c.Pods {
		asking("memory", "16Gi")(pod)
	}
	c.budget(2)
	result := c.consolidate()
	moves := lo.FlatMap(result.Steps, func(s binpack.Step, _ int) []binpack.Move { return s.Moves })
	assert.Empty(t, lo.FindDuplicatesBy(moves, func(m binpack.Move) string { return m.Pod }))
	assert.InDelta(t, 32, result.CostAfter, 1e-9)
}
