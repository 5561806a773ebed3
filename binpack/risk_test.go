package binpack_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/testing/scenario"
)

// replicasOn returns a Deployment's pods, one for each node name. An empty name makes a pending pod.
func replicasOn(app, cpu string, nodes []string, edits ...podEdit) []*corev1.Pod {
	pods := podsOf(app, len(nodes), cpu, edits...)
	for i, pod := range pods {
		pod.Spec.NodeName, pod.Labels["pod-template-hash"] = nodes[i], "5d8f"
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app + "-5d8f", Controller: new(true)}}
	}
	return pods
}

// zonedNodes are in the zone that their name starts with.
func zonedNodes(cpu string, names ...string) (nodes []*corev1.Node) {
	for _, name := range names {
		nodes = append(nodes, nodeOf(name, cpu, corev1.LabelTopologyZone, name[:1]))
	}
	return nodes
}

func TestRiskCountsRunningAndPlannedPods(t *testing.T) {
	req := binpack.Request{Nodes: zonedNodes("4", "a1", "a2", "b1"), Pods: slices.Concat(
		replicasOn("apart", "1", []string{"a1", "b1"}),
		replicasOn("zonal", "1", []string{"a1", ""}),
		replicasOn("stuck", "1", []string{"b1", "b1"}),
		replicasOn("new", "1", []string{"", ""}),
		replicasOn("saved", "1", []string{"a1", ""}),
		replicasOn("lone", "1", []string{"a2", "b1"}),
	)}
	req.Pods[11].Status.Phase = corev1.PodFailed
	req.Nodes[2].Labels["eks.amazonaws.com/capacityType"], req.Nodes[2].Labels[corev1.LabelInstanceTypeStable] = "SPOT", "medium"
	spot := binpack.Packing{NodeSpec: specOf("default", "large", "c"), Resources: binpack.Resources{Capacity: amounts("cpu", "28")}}
	spot.CapacityType, spot.Nodes = "spot", []binpack.Node{{Pods: []string{"default/saved-1"}}, {Pods: []string{"default/new-0", "default/new-1"}}}
	plan := &binpack.Plan{Packings: []binpack.Packing{spot}, Existing: []binpack.Assignment{{Node: "a2", Pods: []string{"default/zonal-1"}}}}

	packer := fastPacker(t, threeSizes())
	got, err := packer.Risk(req, plan)
	require.NoError(t, err)
	assert.Equal(t, &binpack.Risk{
		Replicated: 5, Single: 1,
		Exposed: []binpack.Exposure{
			{Kind: "Deployment", Namespace: "default", Name: "new", Pods: 2, Node: "node 1.2", Zone: "c", Remedy: binpack.Guarantee{Kind: binpack.GuaranteeSpreadReplicas, Domain: binpack.DomainNode}},
			{Kind: "Deployment", Namespace: "default", Name: "stuck", Pods: 2, Node: "b1", Zone: "b"},
			{Kind: "Deployment", Namespace: "default", Name: "zonal", Pods: 2, Zone: "a", Remedy: binpack.Guarantee{Kind: binpack.GuaranteeSpreadReplicas, Domain: binpack.DomainZone}},
		},
		Node: binpack.Share{Name: "node 1.1", Fraction: 0.35, Remedy: binpack.Guarantee{Kind: binpack.GuaranteeSurvive, Domain: binpack.DomainNode}},
		Zone: binpack.Share{Name: "c", Fraction: 0.7, Remedy: binpack.Guarantee{Kind: binpack.GuaranteeSurvive, Domain: binpack.DomainZone}},
		SpotMarket: binpack.Share{
			Name: "large in c", Fraction: 0.7, Remedy: binpack.Guarantee{Kind: binpack.GuaranteeMaxShare, Keys: "node.kubernetes.io/instance-type,topology.kubernetes.io/zone", Fraction: 0.1},
		},
	}, got)

	got, err = packer.Risk(req, &binpack.Plan{})
	require.NoError(t, err)
	assert.Equal(t, "medium in b", got.SpotMarket.Name, "a node group's label for spot")

	_, err = packer.Risk(req, nil)
	assert.Error(t, err)
}

func TestAStepSaysWhatItGathers(t *testing.T) {
	nodes := zonedNodes("8", "a1", "a2", "b1")
	for _, node := range nodes {
		node.Labels[corev1.LabelInstanceTypeStable], node.Labels[constraints.LabelPool] = "large", "default"
	}
	onA := func(node string) podEdit { return requiring(corev1.LabelHostname, corev1.NodeSelectorOpIn, node, "b1") }
	req := binpack.Request{Nodes: nodes, Pods: slices.Concat(
		replicasOn("web", "1", []string{"a1", "b1"}, onA("a1")),
		replicasOn("api", "1", []string{"a2", "b1"}, onA("a1")),
		replicasOn("together", "1", []string{"b1", "b1"}, onA("a1")),
	)}
	result, err := fastPacker(t, threeSizes()).Consolidate(t.Context(), req, binpack.Disruption{MustGo: []string{"b1"}, Protected: []string{"a1", "a2"}})
	require.NoError(t, err)
	require.Len(t, result.Steps, 1)
	assert.Equal(t, []binpack.Exposure{
		{Kind: "Deployment", Namespace: "default", Name: "api", Pods: 2, Zone: "a", Remedy: binpack.Guarantee{Kind: binpack.GuaranteeSpreadReplicas, Domain: binpack.DomainZone}},
		{Kind: "Deployment", Namespace: "default", Name: "web", Pods: 2, Node: "a1", Zone: "a", Remedy: binpack.Guarantee{Kind: binpack.GuaranteeSpreadReplicas, Domain: binpack.DomainNode}},
	}, result.Steps[0].Gathers, "a workload that was on one node before is not gathered")
}

func TestSurvival(t *testing.T) {
	inZoneA := selecting(corev1.LabelTopologyZone, "a")
	for name, tc := range map[string]struct {
		nodes []string
		pods  []*corev1.Pod
		// daemon is the CPU of a DaemonSet.
		daemon     string
		node, zone string
	}{
		"room everywhere": {[]string{"a1", "b1"}, replicasOn("web", "5", []string{"a1", "b1"}), "0", "[]", "[]"},
		"daemons take room": {
			[]string{"a1", "b1"}, replicasOn("web", "5", []string{"a1", "b1"}),
			"1", "[{a1 [default/web-0]} {b1 [default/web-1]}]", "[{a [default/web-0]} {b [default/web-1]}]",
		},
		"pending pods wait":  {[]string{"a1", "b1"}, replicasOn("web", "5", []string{"a1", "b1", ""}), "0", "[]", "[]"},
		"a node, not a zone": {[]string{"a1", "a2", "b1"}, replicasOn("web", "4", []string{"a1", "a2", "b1"}), "0", "[]", "[{a [default/web-1]}]"},
		"tied to a zone":     {[]string{"a1", "a2", "b1"}, replicasOn("db", "1", []string{"a1"}, inZoneA), "0", "[]", "[{a [default/db-0]}]"},
		"anti-affinity": {
			[]string{"a1", "a2", "b1"}, replicasOn("db", "1", []string{"a1", "b1"}, apartBy(corev1.LabelTopologyZone)),
			"0", "[{b1 [default/db-1]}]", "[{a [default/db-0]} {b [default/db-1]}]",
		},
		"host port": {
			[]string{"a1", "b1"}, replicasOn("lb", "1", []string{"a1", "b1"}, holdingPort(443)),
			"0", "[{a1 [default/lb-0]} {b1 [default/lb-1]}]", "[{a [default/lb-0]} {b [default/lb-1]}]",
		},
		"a lost zone leaves the spread": {
			[]string{"a1", "b1", "c1"},
			replicasOn("web", "1", []string{"a1", "a1", "b1", "b1", "c1", "c1"}, spreadOver(corev1.LabelTopologyZone, corev1.DoNotSchedule)),
			"0", "[]", "[]",
		},
		"first fit is not enough": {
			[]string{"a1", "a2", "b1", "c1"},
			slices.Concat(replicasOn("four", "4", []string{"a1", "a2"}), replicasOn("three", "3", []string{"a1", "a1", "a2", "a2"})),
			"0", "[]", "[]",
		},
	} {
		req := binpack.Request{Nodes: zonedNodes("10", tc.nodes...), Pods: tc.pods}
		req.DaemonSets = append(req.DaemonSets, daemonOf("logs", tc.daemon))
		for domain, want := range map[binpack.Domain]string{binpack.DomainNode: tc.node, binpack.DomainZone: tc.zone} {
			got, err := fastPacker(t, threeSizes()).Survival(t.Context(), req, domain)
			require.NoError(t, err, name)
			assert.Equal(t, want, fmt.Sprint(got.Losses), "%s, by %s", name, domain)
		}
	}
}

func TestADrainingNodeIsNoRiskAndNoRefuge(t *testing.T) {
	req := binpack.Request{Nodes: zonedNodes("4", "a1", "b1"), Pods: replicasOn("web", "1", []string{"a1", "b1"})}
	req.Nodes[1].Spec.Taints = []corev1.Taint{{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}}
	packer := fastPacker(t, threeSizes())
	assert.Equal(t, 1.0, lo.Must(packer.Risk(req, &binpack.Plan{})).Zone.Fraction)
	assert.Equal(t, "[{a [default/web-0]}]", fmt.Sprint(lo.Must(packer.Survival(t.Context(), req, binpack.DomainZone)).Losses))
}

func TestSurvivalRefusals(t *testing.T) {
	packer, req := fastPacker(t, threeSizes()), binpack.Request{Nodes: zonedNodes("4", "a1")}
	_, err := packer.Survival(t.Context(), req, "rack")
	require.ErrorContains(t, err, `"rack"`)
	_, err = packer.Survival(t.Context(), binpack.Request{Pods: []*corev1.Pod{nil}, Nodes: req.Nodes}, binpack.DomainNode)
	require.ErrorContains(t, err, "nil")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = packer.Survival(ctx, req, binpack.DomainNode)
	assert.ErrorIs(t, err, context.Canceled)
}

// The oracle takes each node out of the request, and packs its pods with nothing on offer.
func TestPropertySurvivalAgreesWithPacking(t *testing.T) {
	t.Parallel()
	// Survival ties a disk that is not made yet to its pod's zone, and Pack could not know of that.
	generate := func(seed uint64) *scenario.Scenario { return scenario.Generate(seed, 12, scenario.UnboundClaims) }
	forSeeds(t, 40, generate, func(_ uint64, s *scenario.Scenario) error {
		packer, err := binpack.New(s.Catalog, append(s.Options(), binpack.WithPreferences(binpack.PreferencesIgnore))...)
		if err != nil {
			return err
		}
		plan, err := packer.Pack(t.Context(), s.Request)
		if err != nil {
			return err
		}
		req, err := scenario.AfterPlan(packer, s.Request, plan)
		if err != nil {
			return err
		}
		// Pack would also look for places for the pods of draining nodes, which no loss has stranded.
		draining := cluster.Names(lo.Filter(req.Nodes, func(node *corev1.Node, _ int) bool { return cluster.IsDraining(node) }))
		req.Pods = slices.DeleteFunc(slices.Clone(req.Pods), func(pod *corev1.Pod) bool {
			// Survival does not protect a placeholder, and Pack would.
			return pod.Spec.NodeName == "" || cluster.IsPlaceholder(pod) || slices.Contains(draining, pod.Spec.NodeName)
		})
		survival, err := packer.Survival(t.Context(), req, binpack.DomainNode)
		if err != nil {
			return err
		}
		for i, lost := range req.Nodes {
			if cluster.IsDraining(lost) {
				continue
			}
			without := req
			without.Nodes, without.Unavailable = slices.Delete(slices.Clone(req.Nodes), i, i+1), []binpack.OfferingKey{{}}
			without.Launching = slices.DeleteFunc(slices.Clone(req.Launching), func(l binpack.Launch) bool { return l.Name == lost.Name })
			all := cluster.Snapshot{Pods: req.Pods, Nodes: req.Nodes, Claims: req.Claims, ReplicaSets: req.ReplicaSets, StatefulSets: req.StatefulSets}
			next := all.Evacuated(func(n *corev1.Node) bool { return n == lost })
			without.Claims, without.Pods = next.Claims, lo.Map(next.Pods, func(pod *corev1.Pod, _ int) *corev1.Pod {
				return lo.Ternary(pod.Spec.NodeName == lost.Name && cluster.NeedsPlace(pod), cluster.On(pod, ""), pod)
			})
			plan, err := packer.Pack(t.Context(), without)
			if err != nil {
				return err
			}
			loss, _ := lo.Find(survival.Losses, func(loss binpack.Loss) bool { return loss.Name == lost.Name })
			if (len(loss.Pods) == 0) != (len(plan.Unschedulable) == 0) {
				return fmt.Errorf("they differ: without %s, %v are stranded, and packing leaves %v", lost.Name, loss.Pods, plan.Unschedulable)
			}
		}
		return nil
	})
}
