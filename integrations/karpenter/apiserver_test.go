package karpenter_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/karpenter/pkg/apis"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/fake"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeclaim/lifecycle"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/integrations/controlplane"
	"github.com/nodepack/nodepack/integrations/karpenter"
)

// The pools and claims pass through a real API server with Karpenter's CRDs, and Karpenter's fake provider launches the claims.
func TestClaimsOnARealAPIServer(t *testing.T) {
	ctx, plane := t.Context(), controlplane.ForTest(t, controlplane.Options{})
	_, err := envtest.InstallCRDs(plane.Config, envtest.CRDInstallOptions{CRDs: apis.CRDs})
	require.NoError(t, err)
	cluster, err := client.New(plane.Config, client.Options{})
	require.NoError(t, err)

	flexible := requirement(instanceType, corev1.NodeSelectorOpExists)
	flexible.MinValues = new(3)
	spot := nodePool("spot", flexible, requirement(v1.CapacityTypeLabelKey, corev1.NodeSelectorOpIn, "spot"))
	spot.Spec.Weight, spot.Spec.Limits = new(int32(10)), v1.Limits(cpus(40))
	teams := nodePool("teams", requirement("team", corev1.NodeSelectorOpExists), requirement("rack", corev1.NodeSelectorOpNotIn, "old"),
		requirement(fake.IntegerInstanceLabelKey, corev1.NodeSelectorOpGt, "2"), requirement(fake.IntegerInstanceLabelKey, corev1.NodeSelectorOpLt, "16"))

	provider := fake.NewCloudProvider()
	provider.InstanceTypes = fake.InstanceTypes(24)
	in := karpenter.Input{NodePools: []*v1.NodePool{spot, teams}, InstanceTypes: map[string][]*cloudprovider.InstanceType{}}
	for _, pool := range in.NodePools {
		pool.Spec.Disruption.ConsolidateAfter = v1.MustParseNillableDuration("0s")
		require.NoError(t, cluster.Create(ctx, pool))
		in.InstanceTypes[pool.Name], err = provider.GetInstanceTypes(ctx, pool)
		require.NoError(t, err)
	}
	spread := pods("spread", 12, nil)
	for _, pod := range spread {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: zone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		}}
	}
	in.Request = binpack.Request{Pods: slices.Concat(spread, pods("web", 60, nil), pods("shop", 7, map[string]string{"team": "shop"}))}
	byName := lo.KeyBy(in.Request.Pods, func(pod *corev1.Pod) string { return "default/" + pod.Name })

	claims, plan, err := karpenter.Schedule(ctx, in)
	require.NoError(t, err)
	require.Empty(t, plan.Unschedulable)
	require.Len(t, claims, plan.NodeCount())
	for _, claim := range claims {
		require.NoError(t, cluster.Create(ctx, claim, client.FieldValidation("Strict")))
	}
	broken := claims[0].DeepCopy()
	broken.ObjectMeta, broken.Spec.Requirements[0].Operator = metav1.ObjectMeta{Name: "broken"}, "Near"
	require.True(t, apierrors.IsInvalid(cluster.Create(ctx, broken)), "the server checks claims against the schema")

	var stored v1.NodeClaimList
	require.NoError(t, cluster.List(ctx, &stored))
	in.NodeClaims = lo.ToSlicePtr(stored.Items)
	assert.Empty(t, schedule(t, in), "claims that are not launched yet hold their pods")

	var cost float64
	var placed []string
	zonesOfSpread := map[string]int{}
	for _, claim := range in.NodeClaims {
		launched, err := provider.Create(ctx, claim)
		require.NoError(t, err)
		lifecycle.PopulateNodeClaimDetails(claim, launched)
		labels := scheduling.NewLabelRequirements(claim.Labels)

		pool, _ := lo.Find(in.NodePools, func(pool *v1.NodePool) bool { return pool.Name == claim.Labels[v1.NodePoolLabelKey] })
		assert.Equal(t, pool.UID, claim.OwnerReferences[0].UID)
		assert.Equal(t, pool.Hash(), claim.Annotations[v1.NodePoolHashAnnotationKey])
		assert.NoError(t, labels.Compatible(scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.Requirements...)), "Karpenter's test for drift")

		names := strings.Split(claim.Annotations[karpenter.PodsAnnotation], ",")
		own := lo.Map(names, func(name string, _ int) *corev1.Pod { return byName[name] })
		assert.True(t, resources.Fits(resources.RequestsForPods(own...), claim.Status.Allocatable), claim.Name)
		for _, pod := range own {
			assert.NoError(t, labels.Compatible(scheduling.NewPodRequirements(pod)))
			zonesOfSpread[claim.Labels[zone]] += len(pod.Spec.TopologySpreadConstraints)
		}
		placed = append(placed, names...)
		bought, _ := lo.Find(provider.InstanceTypes, func(t *cloudprovider.InstanceType) bool { return t.Name == claim.Labels[instanceType] })
		price, _ := bought.OfferingPrice(claim.Labels[zone], claim.Labels[v1.CapacityTypeLabelKey])
		cost += price
	}
	assert.ElementsMatch(t, lo.Keys(byName), placed)
	assert.Equal(t, map[string]int{"test-zone-1": 4, "test-zone-2": 4, "test-zone-3": 4}, zonesOfSpread)
	assert.InDelta(t, plan.Cost, cost, 1e-9)
	assert.Empty(t, schedule(t, in), "launched claims hold their pods")
}
