package binpack_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/scenario"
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
