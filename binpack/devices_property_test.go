package binpack_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/testing/scenario"
	"github.com/nodepack/nodepack/internal/verify"
)

func TestPropertyDevicesAreThereInAnyOrder(t *testing.T) {
	t.Parallel()
	// Without these, no rule but that of devices could mind the order.
	ordered := []scenario.Feature{scenario.Spread, scenario.PodAffinity}
	generate := func(seed uint64) *scenario.Scenario {
		return scenario.GenerateWithDevices(seed, 10+20*int(seed%2), ordered...)
	}
	forSeeds(t, 300, generate, func(seed uint64, s *scenario.Scenario) error {
		plan, err := packAndVerify(t.Context(), s, binpack.WithEffort(binpack.EffortFast))
		random := rand.New(rand.NewPCG(seed, 0))
		for i := 0; i < 3 && err == nil; i++ {
			// A driver may list its devices in any order, and the scheduler may meet the pods in any.
			reordered := s.Request
			reordered.ResourceSlices = slices.Clone(s.ResourceSlices)
			for j, slice := range reordered.ResourceSlices {
				if slice = slice.DeepCopy(); len(s.DaemonSets) == 0 {
					shuffle(random, slice.Spec.Devices)
				}
				reordered.ResourceSlices[j] = slice
			}
			shuffle(random, plan.Order)
			if err = binpack.Verify(s.Catalog, reordered, plan, s.Options()...); err != nil {
				err = fmt.Errorf("in another order: %w\n%s", err, sketch(binpack.VerifyPlan(plan)))
			}
		}
		return err
	})
}

func TestPropertyDevicePlansIgnoreTheOrderOfInput(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario { return scenario.GenerateWithDevices(seed, 12) }
	forSeeds(t, 150, generate, func(_ uint64, s *scenario.Scenario) error {
		first, err := packAndVerify(t.Context(), s, binpack.WithEffort(binpack.EffortFast))
		if err != nil {
			return err
		}
		slices.Reverse(s.Pods)
		slices.Reverse(s.DeviceClasses)
		slices.Reverse(s.ResourceClaims)
		slices.Reverse(s.ResourceSlices)
		second, err := packAndVerify(t.Context(), s, binpack.WithEffort(binpack.EffortFast))
		if err == nil && jsonOf(t, first) != jsonOf(t, second) {
			err = fmt.Errorf("the plans differ:\n%s\n%s", jsonOf(t, first), jsonOf(t, second))
		}
		return err
	})
}

var beyondSearch = []scenario.Feature{
	scenario.Breadth, scenario.Weights, scenario.Preferences, scenario.Spread, scenario.PodAffinity, scenario.PodAntiAffinity,
}

func TestPropertyAlikeDevicesArePackedAtTheLeastCost(t *testing.T) {
	t.Parallel()
	unlike := []scenario.Feature{scenario.MixedDevices, scenario.DeviceTaints, scenario.MatchedAttributes, scenario.Alternatives}
	generate := func(seed uint64) *scenario.Scenario {
		return scenario.GenerateWithDevices(seed, 5, slices.Concat(beyondSearch, unlike)...)
	}
	forSeeds(t, 150, generate, func(_ uint64, s *scenario.Scenario) error {
		packed, err := packAndSearch(t.Context(), s)
		if err != nil {
			return err
		}
		cheapest, err := packed.vouch(packed.cluster.Cheapest(packed.plan, searchSteps))
		switch {
		case err != nil:
			return err
		case cheapest == nil:
			return errors.New("the search missed a valid plan")
		case packed.plan.Cost > cheapest.Cost+1e-6:
			return packed.beaten("a cheaper plan exists", cheapest)
		}
		return nil
	})
}

func TestPropertyTheBoundHoldsForAnyDevices(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario { return scenario.GenerateWithDevices(seed, 5, beyondSearch...) }
	forSeeds(t, 150, generate, func(_ uint64, s *scenario.Scenario) error {
		plan, err := packAndVerify(t.Context(), s)
		if err != nil || plan.LowerBound == 0 || len(plan.Unschedulable) > 0 {
			return err
		}
		cluster, err := verify.Read(binpack.VerifyInput(s.Catalog, s.Request, s.Options()))
		if err != nil {
			return err
		}
		packed := &searchable{cluster: cluster, plan: binpack.VerifyPlan(plan)}
		cheapest, err := cluster.Cheapest(packed.plan, searchSteps)
		if cheapest != nil && plan.LowerBound > cheapest.Cost+1e-6 {
			return packed.beaten("the bound is above the cheapest plan", cheapest)
		}
		return err
	})
}
