package binpack_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// withDrivers returns the request once every node has published its devices.
func withDrivers(catalog *instancetype.Catalog, req binpack.Request) binpack.Request {
	before := req
	req.Nodes = slices.Clone(req.Nodes)
	for i, node := range req.Nodes {
		if slices.ContainsFunc(before.ResourceSlices, func(slice *resourcev1.ResourceSlice) bool { return *slice.Spec.NodeName == node.Name }) {
			continue
		}
		node = node.DeepCopy()
		before.Nodes = nil // as a template has it, the node seems to run a device plugin
		started, published := scenario.StartDrivers(catalog, before, node)
		req.Nodes[i], req.ResourceSlices = started, slices.Concat(req.ResourceSlices, published)
	}
	return req
}

// replayWithDevices checks and takes each step of a consolidation.
func replayWithDevices(t *testing.T, catalog *instancetype.Catalog, req binpack.Request, d binpack.Disruption, options ...binpack.Option) (
	*binpack.Consolidation, error,
) {
	packer := fastPacker(t, catalog, options...)
	result, err := packer.Consolidate(t.Context(), req, d)
	for i := 0; err == nil && i < len(result.Steps); i++ {
		if err = binpack.VerifySteps(catalog, req, d, result.Steps[i:i+1], options...); err != nil {
			return nil, fmt.Errorf("a step is not valid: %d: %w\n%+v", i, err, result.Steps[i])
		}
		req, err = scenario.AfterStep(packer, req, result.Steps[i])
		req = withDrivers(catalog, req)
	}
	return result, err
}

func TestPropertyConsolidationFindsDevicesForThePodsItMoves(t *testing.T) {
	t.Parallel()
	generate := func(seed uint64) *scenario.Scenario {
		return scenario.GenerateWithDevices(seed, 30, scenario.LaunchingNodes, scenario.UnboundClaims, scenario.EphemeralVolumes)
	}
	moved := 0
	forSeeds(t, 40, generate, func(seed uint64, s *scenario.Scenario) error {
		req, err := afterPack(t.Context(), s.Catalog, s.Request, s.Options(binpack.WithEffort(binpack.EffortFast))...)
		if err != nil {
			return err
		}
		req.Pods = slices.DeleteFunc(req.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
		req = withDrivers(s.Catalog, thinnedOut(req, 0.5, rand.New(rand.NewPCG(seed, 0))))
		result, err := replayWithDevices(t, s.Catalog, req, binpack.Disruption{}, s.Options()...)
		for i := 0; err == nil && i < len(result.Steps); i++ {
			for _, move := range result.Steps[i].Moves {
				if slices.Contains(s.Uses[move.Pod], scenario.ClaimTemplates) {
					moved++
				}
			}
		}
		return err
	})
	assert.Positive(t, moved)
}

// runOn adds a node of type four, on which each GPU in turn is held by pods with the given claim.
func (c *deviceCluster) runOn(t *testing.T, name string, pods int, claim func(i int) podEdit) {
	node, err := fastPacker(t, gpuCatalog()).Template(name, specOf("default", "four", "a"))
	require.NoError(t, err)
	delete(node.Status.Allocatable, gpuResource)
	c.Nodes = append(c.Nodes, node)
	c.publish(name, "small", "small", "small", "small")
	for i := range pods {
		c.add(fmt.Sprint(name, "-", i), 1, runningOn(name), claim(i), func(p *corev1.Pod) {
			p.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "serve", Controller: new(true)}}
		})
	}
}

func TestConsolidationMovesPodsToFreeDevices(t *testing.T) {
	c := newDeviceCluster()
	own := c.each(gpus(1))
	for node, pods := range map[string]int{"a": 3, "b": 1, "c": 1} {
		c.runOn(t, node, pods, func(i int) podEdit {
			made := fmt.Sprint(node, "-gpu-", i)
			c.named(made, gpus(1), node, fmt.Sprint("gpu-", i))
			return func(p *corev1.Pod) {
				own(p)
				p.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "own", ResourceClaimName: &made}}
			}
		})
	}
	result, err := replayWithDevices(t, gpuCatalog(), c.Request, binpack.Disruption{}, withCEL)
	require.NoError(t, err)
	assert.InDelta(t, 9, result.CostBefore, 1e-9)
	assert.InDelta(t, 4, result.CostAfter, 1e-9, "five pods need a node of four and a node of one")
}

func TestConsolidationDoesAsWellForClaimsAsForRequests(t *testing.T) {
	catalog := instancetype.Builtin().Select(labels.SelectorFromSet(labels.Set{corev1.LabelTopologyZone: "us-east-1a"}))
	catalog.InstanceTypes = slices.DeleteFunc(catalog.InstanceTypes, func(t instancetype.InstanceType) bool {
		return !strings.HasPrefix(t.Name, "g5.") && !strings.HasPrefix(t.Name, "m6i.")
	})
	costs := map[bool][]float64{}
	for _, claiming := range []bool{false, true} {
		c := newDeviceCluster()
		c.DeviceClasses[0].Spec.Selectors = nil
		for i, count := range []int64{1, 1, 2, 4, 0, 0} {
			ask := asking("nvidia.com/gpu", fmt.Sprint(count))
			if claiming && count > 0 {
				ask = c.each(gpus(count))
			}
			c.Pods = append(c.Pods, podsOf(fmt.Sprint("app", i), 30, fmt.Sprint(2+i*5%7), ask)...)
		}
		req, err := afterPack(t.Context(), catalog, c.Request, withCEL, binpack.WithObjective(binpack.ObjectiveNodes))
		require.NoError(t, err)
		req = thinnedOut(req, 0.5, rand.New(rand.NewPCG(1, 2)))
		if claiming {
			req = withDrivers(catalog, req)
			for _, node := range req.Nodes {
				delete(node.Status.Allocatable, "nvidia.com/gpu")
			}
		}
		for _, d := range []binpack.Disruption{{MaxNodesPerStep: 3}, {MaxNodesPerStep: 3, EvictionCost: 1e-9}} {
			result, err := fastPacker(t, catalog, withCEL).Consolidate(t.Context(), req, d)
			require.NoError(t, err)
			require.NotEmpty(t, result.Steps)
			costs[claiming] = append(costs[claiming], result.CostAfter)
		}
	}
	for i, plain := range costs[false] {
		assert.LessOrEqual(t, costs[true][i], 1.02*plain)
	}
}

func TestPodsThatShareAClaimMoveOnlyTogether(t *testing.T) {
	c := newDeviceCluster()
	shared := c.named("shared", gpus(1), "a", "gpu-0")
	c.runOn(t, "a", 2, func(int) podEdit { return shared })
	result, err := replayWithDevices(t, gpuCatalog(), c.Request, binpack.Disruption{AllowDowntime: true}, withCEL)
	require.NoError(t, err)
	assert.InDelta(t, 1, result.CostAfter, 1e-9)

	// The first pod's replacement would wait for the claim, and the second for the budget.
	oneAtATime := &policyv1.PodDisruptionBudget{
		Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}, Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1},
	}
	result, err = replayWithDevices(t, gpuCatalog(), c.Request, binpack.Disruption{Budgets: []*policyv1.PodDisruptionBudget{oneAtATime}}, withCEL)
	require.NoError(t, err)
	assert.Empty(t, result.Steps)
}

func TestUnsteeredPlansCountClaimsAsTheyDoRequests(t *testing.T) {
	costs := map[string]float64{}
	for _, way := range []string{"requests", "claims", "backed requests"} {
		c := newDeviceCluster()
		if way == "backed requests" {
			c.backGPUs()
		}
		for count, pods := range []int{1: 40, 4: 10} {
			ask := asking(gpuResource, fmt.Sprint(count))
			if way == "claims" {
				ask = c.each(gpus(int64(count)))
			}
			c.add(fmt.Sprint("size", count), pods, ask)
		}
		catalog := catalogOf(gpuType("eight", 8, devicesOf(gpuDriver, 8, "small", 0)))
		costs[way] = validPlan(t, catalog, c.Request, withCEL, binpack.WithUnsteered()).Cost
		assert.Greater(t, costs[way], validPlan(t, catalog, c.Request, withCEL).Cost, "the scheduler would strand some %s", way)
	}
	assert.InDelta(t, costs["requests"], costs["claims"], 1e-9)
	assert.InDelta(t, costs["requests"], costs["backed requests"], 1e-9)
}
