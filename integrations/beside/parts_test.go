package beside

import (
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

var noon = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

func parsed[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), object))
	return object
}

const optedIn = `
metadata: {name: main, uid: "1", annotations: {nodepack/managed: "true", karpenter.sh/nodepool-hash: "77", karpenter.sh/nodepool-hash-version: v9}}
spec:
  limits: {nodes: 0, cpu: 100}
  disruption: {budgets: [{nodes: "0"}, {nodes: "2"}]}
  template:
    spec:
      expireAfter: 10h
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m]}
      - {key: team, operator: In, values: [bank, shop]}
      - {key: topology.kubernetes.io/zone, operator: In, values: [a, b], minValues: 2}
`

func TestAPoolOptsInOnlyOnceKarpenterHasLetGo(t *testing.T) {
	given := parsed[v1.NodePool](t, optedIn)
	pool, err := optIn(given)
	require.NoError(t, err)
	assert.Equal(t, []corev1.ResourceName{corev1.ResourceCPU}, lo.Keys(pool.Spec.Limits))
	assert.Equal(t, []v1.Budget{{Nodes: "2"}}, pool.Spec.Disruption.Budgets)
	assert.Equal(t, parsed[v1.NodePool](t, optedIn), given)

	for want, edit := range map[string]func(*v1.NodePool){
		"spec.limits":   func(p *v1.NodePool) { delete(p.Spec.Limits, "nodes") },
		"spec.replicas": func(p *v1.NodePool) { p.Spec.Replicas = new(int64(1)) },
		"budgets":       func(p *v1.NodePool) { p.Spec.Disruption.Budgets[0].Reasons = []v1.DisruptionReason{"Drifted"} },
		"max-nodes":     func(p *v1.NodePool) { p.Annotations[MaxNodesAnnotation] = "ten" },
	} {
		pool := given.DeepCopy()
		edit(pool)
		_, err := optIn(pool)
		assert.ErrorContains(t, err, want)
	}

	given.Annotations[MaxNodesAnnotation] = "12"
	pool, err = optIn(given)
	require.NoError(t, err)
	assert.True(t, resource.MustParse("12").Equal(pool.Spec.Limits["nodes"]))
}

func plannedClaim(t *testing.T, name string) *v1.NodeClaim {
	t.Helper()
	claim := newClaim(parsed[v1.NodePool](t, optedIn), binpack.Packing{
		NodeSpec: binpack.NodeSpec{
			Pool: "main", OfferingKey: binpack.OfferingKey{InstanceType: "c5.large", Zone: "a", CapacityType: "spot"},
			Labels: map[string]string{"team": "shop", "beta.kubernetes.io/arch": "amd64"},
		},
		Options: []binpack.InstanceTypeOption{{InstanceType: "c5.large"}, {InstanceType: "m5.large"}},
	})
	claim.Name, claim.CreationTimestamp = name, metav1.NewTime(noon)
	return claim
}

func TestAClaimLeavesTheProvidersLabelsToTheProvider(t *testing.T) {
	claim := plannedClaim(t, "one")
	assert.Equal(t, map[string]string{"karpenter.sh/nodepool": "main", "karpenter.k8s.aws/ec2nodeclass": "default", "team": "shop"}, claim.Labels)
	assert.Subset(t, claim.Annotations, map[string]string{v1.NodePoolHashAnnotationKey: "77", v1.NodePoolHashVersionAnnotationKey: "v9"})
	asked := lo.SliceToMap(claim.Spec.Requirements, func(r v1.NodeSelectorRequirementWithMinValues) (string, []string) { return r.Key, r.Values })
	assert.Subset(t, asked, map[string][]string{
		"team": {"shop"}, corev1.LabelTopologyZone: {"a"}, v1.CapacityTypeLabelKey: {"spot"},
		corev1.LabelInstanceTypeStable: {"c5.large", "m5.large"}, "karpenter.k8s.aws/instance-category": {"c", "m"},
	})
	for _, r := range claim.Spec.Requirements {
		assert.LessOrEqual(t, lo.FromPtr(r.MinValues), len(r.Values), "the API server would refuse %s", r.Key)
	}
}

func TestDriftedAndExpiringClaimsAreOutdatedOldestFirst(t *testing.T) {
	expiring, drifted, young := plannedClaim(t, "expiring"), plannedClaim(t, "drifted"), plannedClaim(t, "young")
	drifted.Spec.ExpireAfter = v1.MustParseNillableDuration("Never")
	drifted.Status.Conditions = []status.Condition{{
		Type: v1.ConditionTypeDrifted, Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(noon.Add(9 * time.Hour)),
	}}
	young.CreationTimestamp = metav1.NewTime(noon.Add(2 * time.Hour))
	assert.Equal(t, []string{"expiring", "drifted"}, disruptionOf(nil, []*v1.NodeClaim{young, drifted, expiring}, noon.Add(9*time.Hour)).Outdated)
}

func TestAClaimThatComesToNothingIsALackOfCapacity(t *testing.T) {
	both := []binpack.OfferingKey{{InstanceType: "c5.large", Zone: "a", CapacityType: "spot"}, {InstanceType: "m5.large", Zone: "a", CapacityType: "spot"}}
	for name, tc := range map[string]struct {
		befall   func(*launches, *v1.NodeClaim) (cached []*v1.NodeClaim)
		standing int
		out      []binpack.OfferingKey
	}{
		"not cached yet": {func(*launches, *v1.NodeClaim) []*v1.NodeClaim { return nil }, 1, nil},
		"vanished":       {func(l *launches, c *v1.NodeClaim) []*v1.NodeClaim { l.observe(c, true); return nil }, 0, both},
		"given up":       {func(l *launches, c *v1.NodeClaim) []*v1.NodeClaim { l.deleting(c.Name); l.observe(c, true); return nil }, 0, nil},
		"launched, then ended": {func(l *launches, c *v1.NodeClaim) []*v1.NodeClaim {
			c.Status.ProviderID = "machine"
			l.observe(c, true)
			return nil
		}, 0, nil},
		"failing": {func(_ *launches, c *v1.NodeClaim) []*v1.NodeClaim {
			c.Status.Conditions = []status.Condition{{Type: v1.ConditionTypeLaunched, Status: metav1.ConditionUnknown, Reason: "LaunchFailed"}}
			return []*v1.NodeClaim{c}
		}, 0, both},
	} {
		failures, claim := 0, plannedClaim(t, "one")
		claim.CreationTimestamp = metav1.NewTime(time.Now().Add(-2 * failingFor))
		l := newLaunches(func(*v1.NodeClaim, string) { failures++ })
		l.created(claim)
		cached := tc.befall(l, claim)
		first, _ := l.review(cached, time.Now())
		assert.Len(t, first, 1, "%s: each claim is listed once at least", name)
		standing, out := l.review(cached, time.Now())
		assert.Len(t, standing, tc.standing, name)
		assert.ElementsMatch(t, tc.out, out, name)
		assert.Equal(t, min(len(tc.out), 1), failures, name)
		_, out = l.review(nil, time.Now().Add(2*outageLasts))
		assert.Empty(t, out, name)
	}
}

func TestANodeGoesByItsClaimsName(t *testing.T) {
	claim := plannedClaim(t, "main-x")
	claim.Status.ProviderID = "machine"
	pod := parsed[corev1.Pod](t, "spec: {nodeName: ip-1}")
	devices := parsed[resourcev1.ResourceClaim](t,
		"status: {allocation: {nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [ip-1]}]}]}}}")
	before := devices.DeepCopy()
	req := binpack.Request{
		Nodes: []*corev1.Node{
			parsed[corev1.Node](t, "{metadata: {name: ip-1}, spec: {providerID: machine}}"),
			parsed[corev1.Node](t, "{metadata: {name: early}, spec: {taints: [{key: karpenter.sh/unregistered, effect: NoExecute}]}}"),
			parsed[corev1.Node](t, "{metadata: {name: system}}"),
		},
		Pods: []*corev1.Pod{pod}, ResourceClaims: []*resourcev1.ResourceClaim{devices},
		ResourceSlices: []*resourcev1.ResourceSlice{parsed[resourcev1.ResourceSlice](t, "spec: {nodeName: ip-1}")},
	}
	var names renamer
	names.rename(&req, []*v1.NodeClaim{claim, plannedClaim(t, "unlaunched")})
	assert.Equal(t, []string{"main-x", "system"}, lo.Map(req.Nodes, func(node *corev1.Node, _ int) string { return node.Name }))
	assert.Equal(t, "main-x", req.Pods[0].Spec.NodeName)
	assert.Equal(t, "main-x", *req.ResourceSlices[0].Spec.NodeName)
	assert.Equal(t, []string{"main-x"}, req.ResourceClaims[0].Status.Allocation.NodeSelector.NodeSelectorTerms[0].MatchFields[0].Values)
	assert.Equal(t, "ip-1", names.nodeName("main-x"))
	assert.Equal(t, "ip-1", pod.Spec.NodeName, "the informer's objects stay as they are")
	assert.Equal(t, before, devices)
}

func oneType(t *testing.T, pool constraints.Pool) *binpack.Packer {
	t.Helper()
	catalog := parsed[instancetype.Catalog](t,
		"instanceTypes: [{name: only, capacity: {cpu: 4, memory: 8Gi}, overhead: {memory: 1Gi}, offerings: [{price: 1}]}]")
	packer, err := binpack.New(catalog, binpack.WithPools(pool))
	require.NoError(t, err)
	return packer
}

func TestPodsThatKarpenterCanBuyForAreLeftToIt(t *testing.T) {
	pending := func(name, spec string) *corev1.Pod {
		pod := parsed[corev1.Pod](t, "spec: "+spec)
		pod.Name, pod.UID, pod.CreationTimestamp = name, types.UID(name), metav1.NewTime(noon)
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: name, Controller: new(true)}}
		return pod
	}
	pools := &supply{karpenters: oneType(t, constraints.Pool{Name: "theirs"})}
	var s share
	s.moving(pending("moved", "{}"), noon)
	oursAt := func(now time.Time) []string {
		pods, err := s.ours(t.Context(), binpack.Request{Pods: []*corev1.Pod{
			pending("any", "{}"), pending("moved", "{}"), pending("selects", "{nodeSelector: {karpenter.sh/nodepool: main}}"),
			pending("large", "{containers: [{name: a, resources: {requests: {cpu: 8}}}]}"),
		}}, pools, now)
		require.NoError(t, err)
		return lo.Map(pods, func(pod *corev1.Pod, _ int) string { return pod.Name })
	}
	assert.Equal(t, []string{"moved", "selects", "large"}, oursAt(noon))
	assert.Contains(t, oursAt(noon.Add(leftFor)), "any", "Karpenter has had its time")
}
