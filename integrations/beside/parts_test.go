package beside

import (
	"maps"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/manifests"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	model "github.com/nodepack/nodepack/internal/model/cluster"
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

func TestBrakesComeOffAsTheyWentOn(t *testing.T) {
	for _, spec := range []string{
		`{disruption: {budgets: [{nodes: 10%}]}}`,
		`{limits: {nodes: 3, cpu: 100}, disruption: {budgets: [{nodes: "2"}]}}`,
		`{disruption: {budgets: [{nodes: "0"}]}}`,
		`{disruption: {budgets: [{nodes: "0"}, {nodes: 10%}]}}`,
	} {
		given := parsed[v1.NodePool](t, `{metadata: {annotations: {nodepack/managed: "true"}}, spec: `+spec+`}`)
		braked := withBrakes(given)
		assert.True(t, isStopped(braked), spec)
		assert.True(t, equality.Semantic.DeepEqual(braked, withBrakes(braked)), spec)
		assert.True(t, equality.Semantic.DeepEqual(given, withoutBrakes(braked)), spec)

		// The command reads a dump as the controller reads the cluster.
		read := func(pool *v1.NodePool) constraints.Pool {
			pool = pool.DeepCopy()
			pool.APIVersion, pool.Kind, pool.Name = "karpenter.sh/v1", "NodePool", "main"
			got := lo.Must(manifests.ReadObjects([]runtime.Object{pool}, manifests.Options{})).Pools[0]
			return constraints.Pool{Disruption: got.Disruption, Limits: lo.Assign(got.Limits)}
		}
		assert.True(t, equality.Semantic.DeepEqual(read(given), read(braked)), spec)
	}
}

func TestAPoolThatCannotBeServedIsRefused(t *testing.T) {
	karpenter := func(release string) []*appsv1.Deployment {
		return []*appsv1.Deployment{parsed[appsv1.Deployment](t, "metadata: {labels: {app.kubernetes.io/name: karpenter, app.kubernetes.io/version: "+release+"}}")}
	}
	for want, edit := range map[string]func(*v1.NodePool){
		"spec.replicas": func(p *v1.NodePool) { p.Spec.Replicas = new(int64(1)) },
		"max-nodes":     func(p *v1.NodePool) { p.Annotations[MaxNodesAnnotation] = "ten" },
		"1.10.0":        func(*v1.NodePool) {},
	} {
		pool := parsed[v1.NodePool](t, optedIn)
		edit(pool)
		assert.ErrorContains(t, sortPools([]*v1.NodePool{pool}, karpenter("1.10.0"))[0].fault, want)
	}
	assert.NoError(t, sortPools([]*v1.NodePool{parsed[v1.NodePool](t, optedIn)}, karpenter("1.11.0"))[0].fault)
}

// supplyOf returns what the controller makes of the pool optedIn and these objects.
func supplyOf(t *testing.T, catalog *instancetype.Catalog, last *supply, objects ...string) *supply {
	t.Helper()
	s := &supplier{controller: &controller{}, catalog: catalog}
	s.supply.Store(last)
	pools := sortPools([]*v1.NodePool{parsed[v1.NodePool](t, optedIn)}, nil)
	sources := []runtime.Object{pools[0].source()}
	for _, object := range objects {
		sources = append(sources, parsed[unstructured.Unstructured](t, object))
	}
	next, _, err := s.build(pools, sources)
	require.NoError(t, err)
	return next
}

func TestASupplyTakesInOverlaysDeviceTaintsAndEditsOfClasses(t *testing.T) {
	class := func(rest string) string {
		return "{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, " + rest + "}"
	}
	first := supplyOf(t, instancetype.Builtin(), nil, class("spec: {role: a}"))
	assert.Contains(t, first.managed, "main")
	assert.False(t, first.hasPriceOverlays)
	second := supplyOf(t, instancetype.Builtin(), first, class("spec: {role: a}, status: {}"),
		`{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: deal}, spec: {priceAdjustment: "-10%"}}`,
		`{apiVersion: resource.k8s.io/v1alpha3, kind: DeviceTaintRule, metadata: {name: bad},
		  spec: {deviceSelector: {driver: gpu.example.com}, taint: {key: broken, effect: NoSchedule}}}`)
	assert.True(t, second.hasPriceOverlays)
	assert.Len(t, second.deviceTaintRules, 1)
	assert.Zero(t, second.classesChanged)
	assert.NotZero(t, supplyOf(t, instancetype.Builtin(), second, class("spec: {role: b}")).classesChanged)
}

func TestAnotherCloudsPricesAreRefused(t *testing.T) {
	azure := parsed[instancetype.Catalog](t,
		"instanceTypes: [{name: D4, labels: {karpenter.azure.com/sku-family: D}, capacity: {cpu: 4, memory: 8Gi}, offerings: [{price: 1}]}]")
	assert.Contains(t, supplyOf(t, azure, nil).refused["main"], "another cloud")
}

func TestAProvidersOwnGracePeriodIsToldFromAPools(t *testing.T) {
	pool, claim := parsed[v1.NodePool](t, optedIn), plannedClaim(t, "one")
	assert.False(t, hasProvidersGracePeriod(claim, pool))
	claim.Spec.TerminationGracePeriod = &metav1.Duration{Duration: time.Hour}
	assert.True(t, hasProvidersGracePeriod(claim, pool))
	claim.Annotations[v1.NodePoolHashAnnotationKey] = "of an earlier template"
	assert.False(t, hasProvidersGracePeriod(claim, pool))
}

func TestEachAlertIsOnAMetricThatExists(t *testing.T) {
	source, rules := lo.Must(os.ReadFile("metrics.go")), lo.Must(os.ReadFile("deploy/chart/alerts.yaml"))
	names := regexp.MustCompile(`nodepack_(\w+)`).FindAllSubmatch(rules, -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.Contains(t, string(source), `gauge("`+string(name[1])+`"`)
	}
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
	claims := []*v1.NodeClaim{young, drifted, expiring}
	nodes := lo.Map(claims, func(claim *v1.NodeClaim, _ int) *corev1.Node {
		claim.Status.ProviderID = claim.Name
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "ip-" + claim.Name}, Spec: corev1.NodeSpec{ProviderID: claim.Name}}
	})
	assert.Equal(t, []string{"ip-expiring", "ip-drifted"}, disruptionOf(nil, newMachines(claims, nodes), noon.Add(9*time.Hour)).Outdated)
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
		"deleted with its pool": {func(l *launches, c *v1.NodeClaim) []*v1.NodeClaim {
			l.isOrphan = func(*v1.NodeClaim) bool { return true }
			l.observe(c, true)
			return nil
		}, 0, nil},
		"failed after it had a provider ID": {func(l *launches, c *v1.NodeClaim) []*v1.NodeClaim {
			c.Status.ProviderID = "machine"
			maps.Copy(c.Labels, map[string]string{corev1.LabelInstanceTypeStable: "m5.large", corev1.LabelTopologyZone: "a", v1.CapacityTypeLabelKey: "spot"})
			l.observe(c, true)
			return nil
		}, 0, both[1:]},
		"registered, then ended": {func(l *launches, c *v1.NodeClaim) []*v1.NodeClaim {
			c.Status.Conditions = []status.Condition{{Type: v1.ConditionTypeRegistered, Status: metav1.ConditionTrue}}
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
		l := newLaunches(func(*v1.NodeClaim, string) { failures++ }, func(*v1.NodeClaim) bool { return false })
		l.created(claim)
		cached := tc.befall(l, claim)
		first, _ := l.review(cached, noon, time.Now())
		assert.Len(t, first, 1, "%s: each claim is listed once at least", name)
		standing, out := l.review(cached, noon, time.Now())
		assert.Len(t, standing, tc.standing, name)
		assert.ElementsMatch(t, tc.out, out, name)
		assert.Equal(t, min(len(tc.out), 1), failures, name)
		_, out = l.review(nil, noon, time.Now().Add(2*outageLasts))
		assert.Empty(t, out, name)
	}
}

func TestAnOutageLastsAsLongAsItsCause(t *testing.T) {
	l, claim := newLaunches(func(*v1.NodeClaim, string) {}, func(*v1.NodeClaim) bool { return false }), plannedClaim(t, "one")
	claim.Spec.NodeClassRef.Group = "karpenter.azure.com"
	l.observe(claim, true)
	_, out := l.review(nil, noon, time.Now().Add(30*time.Minute))
	assert.Len(t, out, 2, "Azure shuns a size for an hour")
	_, out = l.review(nil, time.Now(), time.Now())
	assert.Empty(t, out, "the claim went because its class was edited")
}

func TestANodeThatNoClaimTellsOfYetIsLeftOut(t *testing.T) {
	claim := plannedClaim(t, "main-x")
	claim.Status.ProviderID, claim.DeletionTimestamp = "machine", &metav1.Time{Time: noon}
	nodes := []*corev1.Node{
		parsed[corev1.Node](t, "{metadata: {name: ip-1}, spec: {providerID: machine}}"),
		parsed[corev1.Node](t, "{metadata: {name: early}, spec: {taints: [{key: karpenter.sh/unregistered, effect: NoExecute}]}}"),
		parsed[corev1.Node](t, "{metadata: {name: system}}"),
	}
	m := newMachines([]*v1.NodeClaim{claim, plannedClaim(t, "unlaunched")}, nodes)
	assert.Equal(t, []string{"ip-1", "system"}, model.Names(m.nodes))
	assert.NotNil(t, m.nodeOf["main-x"].DeletionTimestamp)
	assert.Nil(t, nodes[0].DeletionTimestamp, "the informer's objects stay as they are")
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
	karpenter := oneType(t, constraints.Pool{Name: "theirs"})
	var s share
	s.moving(pending("moved", "{}"), noon)
	oursAt := func(now time.Time) []string {
		pods, err := s.ours(t.Context(), binpack.Request{Pods: []*corev1.Pod{
			pending("any", "{}"), pending("moved", "{}"), pending("selects", "{nodeSelector: {karpenter.sh/nodepool: main}}"),
			pending("large", "{containers: [{name: a, resources: {requests: {cpu: 8}}}]}"),
		}}, karpenter, nil, now)
		require.NoError(t, err)
		return lo.Map(pods, func(pod *corev1.Pod, _ int) string { return pod.Name })
	}
	assert.Equal(t, []string{"moved", "selects", "large"}, oursAt(noon))
	assert.Contains(t, oursAt(noon.Add(claimedWithin)), "any", "Karpenter has had its time")
}
