package binpack_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// withGroups deals runs of a scenario's pods, pending and bound, into groups.
func withGroups(seed uint64, s *scenario.Scenario) *scenario.Scenario {
	random := rand.New(rand.NewPCG(seed, 1))
	keys := []string{"", "", zoneKey, zoneKey, corev1.LabelHostname, constraints.LabelPool, corev1.LabelInstanceTypeStable}
	pods := slices.DeleteFunc(slices.Clone(s.Pods), func(pod *corev1.Pod) bool { return cluster.OfNode(pod) || cluster.Finished(pod) })
	for len(pods) > 0 {
		size := min(len(pods), 1+random.IntN(5))
		group := binpack.Group{Name: fmt.Sprint("g", len(pods)), Min: random.IntN(size + 1), TopologyKey: keys[random.IntN(len(keys))]}
		for _, pod := range pods[:size] {
			group.Pods = append(group.Pods, cluster.Key(pod))
		}
		if pods = pods[size:]; random.IntN(3) > 0 {
			s.Groups = append(s.Groups, group)
		}
	}
	return s
}

func TestPropertyGroupsAreWholeWhateverTheOrder(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario { return withGroups(seed, scenario.Generate(seed, 8)) }
	forSeeds(t, 100, generate, func(seed uint64, s *scenario.Scenario) error {
		options := []binpack.Option{binpack.WithEffort([]binpack.Effort{binpack.EffortFast, binpack.EffortDefault}[seed%2])}
		if seed%7 == 0 {
			options = append(options, binpack.WithUnsteered())
		}
		plan, err := packAndVerify(t.Context(), s, options...)
		if err != nil {
			return err
		}
		reversed := *s
		reversed.Pods, reversed.Groups = slices.Clone(s.Pods), slices.Clone(s.Groups)
		slices.Reverse(reversed.Pods)
		slices.Reverse(reversed.Groups)
		again, err := packAndVerify(t.Context(), &reversed, options...)
		if err == nil && !reflect.DeepEqual(plan, again) {
			return errors.New("the order of the input changes the plan")
		}
		return err
	})
}

// The oracle pins the group to each zone in turn with a node selector, and packs without groups.
func TestPropertyAGroupGetsItsCheapestZone(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario {
		return scenario.Generate(seed, 6, scenario.Breadth, scenario.Weights, scenario.Preferences, scenario.Spread, scenario.PodAffinity)
	}
	forSeeds(t, 200, generate, func(_ uint64, s *scenario.Scenario) error {
		grouped, group := *s, binpack.Group{Name: "g", TopologyKey: zoneKey}
		for _, pod := range s.Pods {
			if cluster.Pending(pod) && !cluster.OfNode(pod) && pod.Spec.NodeSelector[zoneKey] == "" {
				group.Pods = append(group.Pods, cluster.Key(pod))
			}
		}
		grouped.Groups = []binpack.Group{group}
		plan, err := packAndVerify(t.Context(), &grouped)
		if err != nil || len(group.Pods) == 0 {
			return err
		}
		for _, zone := range zonesOf(s) {
			pinned := *s
			pinned.Pods = slices.Clone(s.Pods)
			for i, pod := range pinned.Pods {
				if slices.Contains(group.Pods, cluster.Key(pod)) {
					pinned.Pods[i] = pod.DeepCopy()
					pinned.Pods[i].Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, labels.Set{zoneKey: zone})
				}
			}
			switch other, err := packAndVerify(t.Context(), &pinned); {
			case err != nil:
				return err
			case len(other.Unschedulable) > 0:
			case len(plan.Unschedulable) > 0:
				return fmt.Errorf("the group is left out: it fits in %s: %s", zone, plan.Unschedulable[0].Reason)
			case plan.LowerBound > other.Cost+1e-6:
				return fmt.Errorf("the bound is too high: %g, and %s costs %g", plan.LowerBound, zone, other.Cost)
			case plan.Cost > other.Cost*1.002+1e-6:
				return fmt.Errorf("another zone is cheaper: %g, and %s costs %g", plan.Cost, zone, other.Cost)
			}
		}
		return nil
	})
}

func zonesOf(s *scenario.Scenario) (zones []string) {
	for _, t := range s.Catalog.InstanceTypes {
		for _, offering := range t.Offerings {
			if offering.Zone != "" && !slices.Contains(zones, offering.Zone) {
				zones = append(zones, offering.Zone)
			}
		}
	}
	return zones
}
