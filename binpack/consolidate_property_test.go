package binpack_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// A claim that is bound while a plan is carried out would need a volume, which the replay does not make.
func shrinkingScenario(seed uint64) *scenario.Scenario {
	return scenario.Generate(seed, 40, scenario.LaunchingNodes, scenario.UnboundClaims, scenario.EphemeralVolumes)
}

func TestPropertyConsolidationIsValid(t *testing.T) {
	t.Parallel()
	acted := 0
	forSeeds(t, 60, shrinkingScenario, func(seed uint64, s *scenario.Scenario) error {
		random, options := rand.New(rand.NewPCG(seed, 0)), s.Options(binpack.WithEffort(binpack.EffortFast))
		req, err := halfEmpty(t.Context(), s, random, options)
		if err != nil || len(req.Nodes) == 0 {
			return err
		}
		allowed := 1 + random.IntN(4)
		if seed%7 < 3 {
			scenario.Unsettle(&req, rand.New(rand.NewPCG(seed, 1)))
		}
		d := binpack.Disruption{MaxNodesPerStep: random.IntN(4), MinSaving: lo.Ternary(seed%5 == 0, 0.05, 0)}
		d.EvictionCost = []float64{0, 1e-9, 0.01}[random.IntN(3)]
		if seed%3 == 0 {
			d.Protected, d.MustGo = []string{req.Nodes[0].Name}, []string{req.Nodes[len(req.Nodes)-1].Name}
		}
		budgeted := map[string]bool{}
		if seed%2 == 0 {
			d.Budgets = []*policyv1.PodDisruptionBudget{{
				Spec:   policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
				Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: int32(allowed)},
			}}
			for _, pod := range req.Pods {
				budgeted[cluster.Key(pod)] = pod.Namespace == "" || pod.Namespace == "default"
			}
		}

		input, _ := json.Marshal(req)
		result, _, err := consolidateAndReplay(t.Context(), s.Catalog, req, d, options...)
		if err != nil {
			return err
		}
		if now, _ := json.Marshal(req); !slices.Equal(input, now) {
			return errors.New("the request was changed")
		}
		for _, step := range result.Steps {
			down := map[int]int{}
			for _, move := range step.Moves {
				if down[move.Wave] += lo.Ternary(budgeted[move.Pod], 1, 0); down[move.Wave] > allowed {
					return fmt.Errorf("a budget is broken: %+v", step)
				}
			}
		}
		req = thinnedOut(req, 0, random)
		req.Nodes = slices.Clone(req.Nodes)
		slices.Reverse(req.Nodes)
		if shuffled, _, err := consolidateAndReplay(t.Context(), s.Catalog, req, d, options...); err != nil || !assert.ObjectsAreEqual(result, shuffled) {
			return errors.Join(errors.New("the order of the input matters"), err)
		}
		for _, step := range result.Steps {
			if step.Reason != binpack.StepMustGo && step.Reason != binpack.StepCrowded && step.Saving < d.EvictionCost*float64(len(step.Moves)) {
				return fmt.Errorf("a step does not pay for its moves: %+v", step)
			}
		}
		acted += len(result.Steps)
		return nil
	})
	assert.Positive(t, acted)
}

func TestPropertyConsolidationRests(t *testing.T) {
	t.Parallel()
	forSeeds(t, 60, shrinkingScenario, func(seed uint64, s *scenario.Scenario) error {
		options := s.Options(binpack.WithEffort(binpack.EffortFast))
		req, err := halfEmpty(t.Context(), s, rand.New(rand.NewPCG(seed, 0)), options)
		if err != nil {
			return err
		}
		d := binpack.Disruption{MaxNodesPerStep: int(seed % 4)}
		_, after, err := consolidateAndReplay(t.Context(), s.Catalog, req, d, options...)
		if err != nil {
			return err
		}
		return checkSettled(t.Context(), s.Catalog, after, d, options...)
	})
}

// halfEmpty returns the cluster that a scenario's plan makes, once it has lost half of its pods.
func halfEmpty(ctx context.Context, s *scenario.Scenario, random *rand.Rand, options []binpack.Option) (binpack.Request, error) {
	req, err := afterPack(ctx, s.Catalog, s.Request, options...)
	// Pods that were left out might fit once others are gone, and then the cluster would be growing.
	req.Pods = slices.DeleteFunc(req.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	return thinnedOut(req, 0.5, random), err
}

func TestPropertyConsolidationLeavesAFreshPlanAlone(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario {
		return scenario.Generate(seed, 40, scenario.RunningNodes, scenario.LaunchingNodes, scenario.UnboundClaims, scenario.EphemeralVolumes)
	}
	forSeeds(t, 60, generate, func(seed uint64, s *scenario.Scenario) error {
		options := s.Options(binpack.WithEffort([]binpack.Effort{binpack.EffortFast, binpack.EffortDefault}[seed%2]))
		req, err := afterPack(t.Context(), s.Catalog, s.Request, options...)
		if err != nil {
			return err
		}
		result, _, err := consolidateAndReplay(t.Context(), s.Catalog, req, binpack.Disruption{}, options...)
		if err == nil && len(result.Steps) > 0 {
			err = fmt.Errorf("%w: it undoes the plan: %v\n%+v", errMissed, result, result.Steps[0])
		}
		return err
	})
}
