package binpack_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// withControllers gives each app's pods a controller, without which they are no replicas.
func withControllers(s *scenario.Scenario) *scenario.Scenario {
	for _, pod := range s.Pods {
		if len(pod.OwnerReferences) == 0 {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: pod.Labels["app"], Controller: new(true)}}
		}
	}
	return s
}

var eachGuarantee = []binpack.Option{
	binpack.WithSpreadReplicas(binpack.DomainNode), binpack.WithSpreadReplicas(binpack.DomainZone),
	binpack.WithSurvive(binpack.DomainNode), binpack.WithSurvive(binpack.DomainZone),
	binpack.WithMaxShare(0.6, corev1.LabelTopologyZone), binpack.WithMaxShare(0.5, corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone),
	binpack.WithHeadroom(30),
}

// guaranteesOf returns one guarantee for an even seed, and up to three for an odd one.
func guaranteesOf(seed uint64) []binpack.Option {
	n := uint64(len(eachGuarantee))
	options := []binpack.Option{eachGuarantee[seed/2%n]}
	if seed%2 == 1 {
		options = append(options, eachGuarantee[seed/3%n], eachGuarantee[seed/5%n])
	}
	return options
}

func TestPropertyGuaranteesHoldAndLeaveNoPodOut(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario { return withControllers(scenario.Generate(seed, 7)) }
	forSeeds(t, 140, generate, func(seed uint64, s *scenario.Scenario) error {
		plain, err := packAndVerify(t.Context(), s, binpack.WithEffort(binpack.EffortFast))
		if err != nil {
			return err
		}
		options := append(s.Options(guaranteesOf(seed)...), binpack.WithEffort(binpack.EffortFast))
		packer, err := binpack.New(s.Catalog, options...)
		if err != nil && strings.Contains(err.Error(), "has the label") {
			return nil // no pool can launch anything
		} else if err != nil {
			return err
		}
		plan, err := packer.Pack(t.Context(), s.Request)
		if err != nil {
			return err
		}
		if err := binpack.Verify(s.Catalog, s.Request, plan, options...); err != nil {
			return fmt.Errorf("%w\n%s\n%v", err, sketch(binpack.VerifyPlan(plan)), plan.Relaxed)
		}
		if len(plan.Order) < len(plain.Order) {
			return fmt.Errorf("a guarantee leaves a pod out:\n%s\nplain: %s", sketch(binpack.VerifyPlan(plan)), sketch(binpack.VerifyPlan(plain)))
		}
		reversed := s.Request
		reversed.Pods, reversed.Nodes = slices.Clone(s.Pods), slices.Clone(s.Nodes)
		slices.Reverse(reversed.Pods)
		slices.Reverse(reversed.Nodes)
		if again, err := packer.Pack(t.Context(), reversed); err != nil || jsonOf(t, again) != jsonOf(t, plan) {
			return errors.Join(errors.New("the order of the input matters"), err)
		}
		return nil
	}, 300531) // a limit allows an option for either of two spare nodes, and not for both
}

// Verify takes a plan's word for what is exempt, so a search that gave up on everything would pass the test above.
// Random clusters have limits, single zones and tied pods, so no guarantee holds in all of them.
func TestPropertyGuaranteesMostlyHoldWithoutExemptions(t *testing.T) {
	t.Parallel()
	const seeds = 60
	leastRates := []float64{0.8, 0.65, 0.75, 0.4, 0.7, 0.8, 0.7} // in the order of eachGuarantee
	for i, guarantee := range eachGuarantee {
		whole := 0
		for seed := range uint64(seeds) {
			s := withControllers(scenario.Generate(seed, 7))
			packer, err := binpack.New(s.Catalog, s.Options(guarantee, binpack.WithEffort(binpack.EffortFast))...)
			if err != nil {
				continue // no pool can launch anything
			}
			plan, err := packer.Pack(t.Context(), s.Request)
			require.NoError(t, err)
			if !slices.ContainsFunc(plan.Relaxed, func(r binpack.Relaxation) bool { return r.Kind == binpack.RelaxedGuarantee }) {
				whole++
			}
		}
		assert.GreaterOrEqual(t, float64(whole)/seeds, leastRates[i], "guarantee %d", i)
	}
}

func TestPropertyConsolidationKeepsTheGuarantees(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario {
		return withControllers(scenario.Generate(seed, 7, scenario.LaunchingNodes, scenario.UnboundClaims, scenario.EphemeralVolumes, scenario.Lives))
	}
	forSeeds(t, 42, generate, func(seed uint64, s *scenario.Scenario) error {
		options := append(s.Options(guaranteesOf(seed)...), binpack.WithEffort(binpack.EffortFast))
		req, err := afterPack(t.Context(), s.Catalog, s.Request, options...)
		if err != nil {
			return lo.Ternary(strings.Contains(err.Error(), "has the label"), nil, err)
		}
		req.Pods = slices.DeleteFunc(req.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
		// Each step is verified under the guarantees.
		_, _, err = consolidateAndReplay(t.Context(), s.Catalog, thinnedOut(req, 0.3, rand.New(rand.NewPCG(seed, 0))), binpack.Disruption{}, options...)
		return err
	}, 102080) // a spread counts the DaemonSet's pod on a node that the step removes
}

func TestOptionsThatMinValuesKeepsStayValidBesideSpareNodes(t *testing.T) {
	for name, seed := range map[string]uint64{"a spare node would use up an option's reservation": 12290357, "an option adds a domain": 12290400} {
		t.Run(name, func(t *testing.T) {
			s := scenario.Generate(seed, 20)
			plan := validPlan(t, s.Catalog, s.Request, s.Options(binpack.WithSurvive(binpack.DomainNode), binpack.WithEffort(binpack.EffortDefault))...)
			assert.NotEmpty(t, plan.Order)
		})
	}
}

// Several sizes of node are only tried from the default effort up.
func TestPropertyGuaranteesHoldUnderCapsOnNodes(t *testing.T) {
	t.Parallel()
	forSeeds(t, 20, func(seed uint64) *scenario.Scenario { return scenario.Generate(seed, 20) }, func(_ uint64, s *scenario.Scenario) error {
		options := s.Options(binpack.WithSurvive(binpack.DomainNode), binpack.WithEffort(binpack.EffortDefault))
		packer, err := binpack.New(s.Catalog, options...)
		if err != nil {
			return err
		}
		plan, err := packer.Pack(t.Context(), s.Request)
		if err != nil {
			return err
		}
		return binpack.Verify(s.Catalog, s.Request, plan, options...)
	})
}

func TestPropertyGuaranteesKeepGroupsWhole(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario {
		return withGroups(seed, withControllers(scenario.Generate(seed, 7)))
	}
	forSeeds(t, 56, generate, func(seed uint64, s *scenario.Scenario) error {
		options := append(s.Options(guaranteesOf(seed)...), binpack.WithEffort(binpack.EffortFast))
		packer, err := binpack.New(s.Catalog, options...)
		if err != nil {
			return lo.Ternary(strings.Contains(err.Error(), "has the label"), nil, err)
		}
		plan, err := packer.Pack(t.Context(), s.Request)
		if err != nil {
			return err
		}
		return binpack.Verify(s.Catalog, s.Request, plan, options...)
	}, 101439) // a member runs on a node that does not show its domain yet
}

// Parting the replicas of y opens a second zone. The pods of z must then spread, and one of them must stay with the other.
func TestPartingReplicasCostsNoOtherPodItsPlace(t *testing.T) {
	catalog := threeSizes()
	for i := range catalog.InstanceTypes {
		price := catalog.InstanceTypes[i].Offerings[0].Price
		catalog.InstanceTypes[i].Offerings = []instancetype.Offering{{Zone: "a", Price: price}, {Zone: "b", Price: price}}
	}
	z := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "z"}}
	pods := slices.Concat(podsOf("z", 2, "100m"), podsOf("y", 2, "100m"))
	for _, pod := range pods {
		pod.Labels = map[string]string{"app": pod.Name[:1]}
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: pod.Name[:1], Controller: new(true)}}
	}
	for _, pod := range pods[:2] {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: z},
		}
	}
	pods[0].Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: z, TopologyKey: corev1.LabelTopologyZone}},
	}}
	packer := lo.Must(binpack.New(catalog, binpack.WithSpreadReplicas(binpack.DomainZone), binpack.WithEffort(binpack.EffortFast)))
	assert.Equal(t, 4, lo.Must(packer.Pack(t.Context(), binpack.Request{Pods: pods})).PodCount())
}
