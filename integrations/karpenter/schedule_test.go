package karpenter_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/fake"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/integrations/karpenter"
)

func cpus(n int) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(n), resource.DecimalSI)}
}

func offering(zone, capacityType string, price float64) cloudprovider.Offering {
	return cloudprovider.Offering{Available: true, Price: price, Requirements: scheduling.NewLabelRequirements(map[string]string{
		corev1.LabelTopologyZone: zone, v1.CapacityTypeLabelKey: capacityType,
	})}
}

func reserved(id string, remaining int) cloudprovider.Offering {
	o := offering("a", v1.CapacityTypeReserved, 0.001)
	o.Requirements.Add(scheduling.NewRequirement(cloudprovider.ReservationIDLabel, corev1.NodeSelectorOpIn, id))
	o.ReservationCapacity, o.Available = remaining, remaining > 0
	return o
}

// machine returns a type that holds one fewer one-CPU pods than it has CPUs, as Karpenter's fake keeps 100m.
func machine(name string, n int, offerings ...cloudprovider.Offering) *cloudprovider.InstanceType {
	size := cpus(n)
	size[corev1.ResourcePods] = resource.MustParse("110")
	return fake.NewInstanceType(name, fake.WithResources(size), fake.WithOfferings(offerings...))
}

func requirement(key string, operator corev1.NodeSelectorOperator, values ...string) v1.NodeSelectorRequirementWithMinValues {
	return v1.NodeSelectorRequirementWithMinValues{Key: key, Operator: operator, Values: values}
}

func nodePool(name string, requirements ...v1.NodeSelectorRequirementWithMinValues) *v1.NodePool {
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.Template.Spec.NodeClassRef = &v1.NodeClassReference{Group: "karpenter.test.sh", Kind: "TestNodeClass", Name: "default"}
	pool.Spec.Template.Spec.Requirements = append([]v1.NodeSelectorRequirementWithMinValues{}, requirements...)
	return pool
}

func pods(name string, n int, selector map[string]string) []*corev1.Pod {
	return lo.Times(n, func(i int) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(name, "-", i), Namespace: "default", Labels: map[string]string{"app": name}},
			Spec: corev1.PodSpec{NodeSelector: selector, Containers: []corev1.Container{
				{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Requests: cpus(1)}},
			}},
		}
	})
}

func input(pool *v1.NodePool, pending []*corev1.Pod, types ...*cloudprovider.InstanceType) karpenter.Input {
	return karpenter.Input{
		NodePools: []*v1.NodePool{pool}, InstanceTypes: map[string][]*cloudprovider.InstanceType{pool.Name: types},
		Request: binpack.Request{Pods: pending},
	}
}

func schedule(t *testing.T, in karpenter.Input) []*v1.NodeClaim {
	t.Helper()
	claims, plan, err := karpenter.Schedule(t.Context(), in)
	require.NoError(t, err)
	require.Empty(t, plan.Unschedulable)
	for _, claim := range claims {
		claim.Name = fmt.Sprint(claim.GenerateName, len(in.NodeClaims), "-", slices.Index(claims, claim))
	}
	return claims
}

// asked lists, for each claim, the values that it allows for the keys, as in "a spot".
func asked(claims []*v1.NodeClaim, keys ...string) []string {
	return lo.Map(claims, func(claim *v1.NodeClaim, _ int) string {
		requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...)
		values := lo.FlatMap(keys, func(key string, _ int) []string { return slices.Sorted(slices.Values(requirements.Get(key).Values())) })
		return strings.Join(values, " ")
	})
}

const instanceType, zone = corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone

func TestAClaimAsksForWhatThePlanReliesOn(t *testing.T) {
	pool := nodePool("main", requirement("team", corev1.NodeSelectorOpIn, "bank", "shop"), requirement(fake.IntegerInstanceLabelKey, v1.NodeSelectorOpLte, "8"))
	pool.Spec.Template.Labels = map[string]string{"tier": "web"}
	pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: "agent", Effect: corev1.TaintEffectNoSchedule}}
	gone := offering("c", "spot", 0.01)
	gone.Available = false
	in := input(pool, pods("web", 2, map[string]string{"team": "shop", "tier": "web"}),
		machine("small", 2, offering("a", "spot", 0.9)),
		machine("medium", 4, offering("a", "spot", 2), offering("b", "spot", 1), offering("b", "on-demand", 3), gone),
		machine("large", 8, offering("b", "spot", 4)),
		machine("barred", 16, offering("b", "spot", 0.1)))
	daemon := pods("agent", 1, map[string]string{v1.NodeInitializedLabelKey: "true"})[0]
	in.Request.DaemonSets = []*appsv1.DaemonSet{{ObjectMeta: daemon.ObjectMeta, Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: daemon.Spec}}}}
	before := pool.DeepCopy()

	claims := schedule(t, in)
	require.Equal(t, []string{"large medium b spot linux shop"}, asked(claims, instanceType, zone, v1.CapacityTypeLabelKey, corev1.LabelOSStable, "team"))
	claim := claims[0]
	assert.Equal(t, map[string]string{"team": "shop", "tier": "web", v1.NodePoolLabelKey: "main", "karpenter.test.sh/testnodeclass": "default"}, claim.Labels)
	assert.Equal(t, "default/web-0,default/web-1", claim.Annotations[karpenter.PodsAnnotation])
	assert.Equal(t, pool.Hash(), claim.Annotations[v1.NodePoolHashAnnotationKey])
	assert.Equal(t, pool.Spec.Template.Spec.StartupTaints, claim.Spec.StartupTaints)
	assert.EqualValues(t, 3, claim.Spec.Resources.Requests.Cpu().Value(), "two pods and the daemon")
	assert.EqualValues(t, 3, claim.Spec.Resources.Requests.Pods().Value())
	assert.Equal(t, before, pool)
}

func TestEachPoolKeepsToItsOwnOfferings(t *testing.T) {
	heavy, light := nodePool("heavy"), nodePool("light")
	heavy.Spec.Weight, heavy.Spec.Limits = new(int32(10)), v1.Limits(cpus(4))
	static := nodePool("static")
	static.Spec.Weight, static.Spec.Replicas = new(int32(99)), new(int64(1))
	noSubnet := offering("a", "spot", 1)
	noSubnet.Available = false
	claims := schedule(t, karpenter.Input{
		NodePools: []*v1.NodePool{light, static, heavy},
		InstanceTypes: map[string][]*cloudprovider.InstanceType{
			"heavy": {machine("m", 4, noSubnet, offering("b", "spot", 2))},
			"light": {machine("m", 4, offering("a", "spot", 1))},
		},
		Request: binpack.Request{Pods: pods("web", 9, nil)},
	})
	assert.ElementsMatch(t, []string{"heavy b", "light a", "light a"}, asked(claims, v1.NodePoolLabelKey, zone))
	assert.NotContains(t, fmt.Sprint(claims), "withheld")
}

func TestTheLeastAllocatableCounts(t *testing.T) {
	costly := offering("a", "spot", 1)
	costly.OverheadOverride = &cloudprovider.InstanceTypeOverhead{SystemReserved: cpus(2)}
	assert.Len(t, schedule(t, input(nodePool("main"), pods("web", 3, nil), machine("m", 4, costly))), 3)
}

func TestReservations(t *testing.T) {
	types := func(first, second int) *cloudprovider.InstanceType {
		return machine("m", 2, reserved("r1", first), reserved("r2", second), offering("a", "on-demand", 1))
	}
	keys := []string{v1.CapacityTypeLabelKey, cloudprovider.ReservationIDLabel}
	full := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "full", Labels: map[string]string{
		v1.NodePoolLabelKey: "main", instanceType: "m", zone: "a", v1.CapacityTypeLabelKey: "reserved",
	}}}

	in := input(nodePool("main"), pods("web", 4, nil), types(1, 2))
	in.Request.Nodes = []*corev1.Node{full}
	assert.ElementsMatch(t, []string{"reserved r1", "reserved r2", "reserved r2", "on-demand"}, asked(schedule(t, in), keys...),
		"the provider has already taken the running node off what remains")

	in.Request.Pods = pods("web", 1, nil)
	in.NodeClaims = schedule(t, in)
	require.Equal(t, []string{"reserved r1"}, asked(in.NodeClaims, keys...))
	in.Request.Pods = pods("web", 4, nil)
	want := []string{"reserved r2", "reserved r2", "on-demand"}
	assert.ElementsMatch(t, want, asked(schedule(t, in), keys...), "a claim holds its place before the provider knows of it")

	in.NodeClaims[0].Labels, in.NodeClaims[0].Status.ProviderID = full.Labels, "fake://1"
	in.InstanceTypes["main"][0] = types(0, 2)
	assert.ElementsMatch(t, want, asked(schedule(t, in), keys...), "and is not counted twice afterwards")
}

func TestAPoolCanNameItsReservation(t *testing.T) {
	pool := nodePool("main", requirement(cloudprovider.ReservationIDLabel, corev1.NodeSelectorOpIn, "r2"))
	in := input(pool, pods("web", 1, nil), machine("m", 2, reserved("r1", 5), reserved("r2", 1)), machine("other", 2, reserved("r3", 1)))
	assert.Equal(t, []string{"m r2"}, asked(schedule(t, in), instanceType, cloudprovider.ReservationIDLabel))
}

func TestAClaimAndItsNodeCountOnce(t *testing.T) {
	in := input(nodePool("main"), pods("web", 3, nil), machine("m", 4, offering("a", "spot", 1)))
	in.NodeClaims = schedule(t, in)
	claim := in.NodeClaims[0]
	claim.Labels = lo.Assign(claim.Labels, map[string]string{instanceType: "m", zone: "a", v1.CapacityTypeLabelKey: "spot"})
	claim.Status.ProviderID = "fake://1"
	in.Request.Nodes = []*corev1.Node{{
		ObjectMeta: metav1.ObjectMeta{Name: "node-1", Labels: claim.Labels},
		Spec:       corev1.NodeSpec{ProviderID: "fake://1", Taints: []corev1.Taint{v1.UnregisteredNoExecuteTaint}},
	}}
	assert.Empty(t, schedule(t, in))
	in.Request.Pods = pods("web", 4, nil)
	assert.Len(t, schedule(t, in), 1)
}

func TestALaunchedClaimCountsAfterItsOfferingRunsOut(t *testing.T) {
	gone := offering("a", "spot", 1)
	gone.Available = false
	for name, forOtherPool := range map[string]cloudprovider.Offering{"for all pools": gone, "for its own pool": offering("a", "spot", 1)} {
		in := input(nodePool("main"), pods("web", 3, nil), machine("m", 4, offering("a", "spot", 1)))
		in.NodeClaims = schedule(t, in)
		claim := in.NodeClaims[0]
		claim.Labels = lo.Assign(claim.Labels, map[string]string{instanceType: "m", zone: "a", v1.CapacityTypeLabelKey: "spot"})
		claim.Status.ProviderID = "fake://1"

		in.NodePools = append(in.NodePools, nodePool("other"))
		in.InstanceTypes["main"] = []*cloudprovider.InstanceType{machine("m", 4, gone, offering("b", "spot", 2))}
		in.InstanceTypes["other"] = []*cloudprovider.InstanceType{machine("m", 4, forOtherPool)}
		assert.Empty(t, schedule(t, in), name)
	}
}

func TestScheduleNamesTheFault(t *testing.T) {
	for want, spoil := range map[string]func(*karpenter.Input){
		"NodePools[0]: is nil":             func(in *karpenter.Input) { in.NodePools[0] = nil },
		"NodePools: none can launch":       func(in *karpenter.Input) { in.NodePools[0].StatusConditions().SetFalse("Ready", "x", "x") },
		"nodeClassRef: is missing":         func(in *karpenter.Input) { in.NodePools[0].Spec.Template.Spec.NodeClassRef = nil },
		"requirements[0].values: Gt needs": func(in *karpenter.Input) { in.NodePools[0] = nodePool("main", requirement("a", "Gt")) },
		`has no entry for NodePool "main"`: func(in *karpenter.Input) { clear(in.InstanceTypes) },
		`["main"][0]: "m": Overhead: is n`: func(in *karpenter.Input) { in.InstanceTypes["main"][0].Overhead = nil },
		"Offerings[0]: needs one zone":     func(in *karpenter.Input) { clear(in.InstanceTypes["main"][0].Offerings[0].Requirements) },
		"offerings[0].price: -1":           func(in *karpenter.Input) { in.InstanceTypes["main"][0].Offerings[0].Price = -1 },
		"has other labels in another NodePool": func(in *karpenter.Input) {
			in.NodePools = append(in.NodePools, nodePool("windows", requirement(corev1.LabelOSStable, corev1.NodeSelectorOpIn, "windows")))
			in.InstanceTypes["windows"] = in.InstanceTypes["main"]
		},
	} {
		in := input(nodePool("main"), nil, machine("m", 4, offering("a", "spot", 1)))
		spoil(&in)
		_, _, err := karpenter.Schedule(t.Context(), in)
		assert.ErrorContains(t, err, want)
	}
}

func TestAProvidersChoiceStaysOpenUnlessAPodNeedsIt(t *testing.T) {
	const tenancy, mode, hyperV = "karpenter.k8s.aws/instance-tenancy", "kubernetes.azure.com/mode", "karpenter.azure.com/sku-hyperv-generation"
	only := machine("only", 2, offering("a", "spot", 1))
	only.Requirements.Add(scheduling.NewRequirement(tenancy, corev1.NodeSelectorOpIn, "dedicated", "default"),
		scheduling.NewRequirement(mode, corev1.NodeSelectorOpIn, "system", "user"),
		scheduling.NewRequirement(hyperV, corev1.NodeSelectorOpIn, "1", "2"))
	for want, selector := range map[string]map[string]string{
		"": nil, "dedicated": {tenancy: "dedicated"}, "default": {tenancy: "default"}, "system": {mode: "system"}, "1": {hyperV: "1"},
	} {
		in := input(nodePool("main"), pods("web", 1, selector), only)
		in.NodeClaims = schedule(t, in)
		assert.Equal(t, []string{want}, asked(in.NodeClaims, tenancy, mode, hyperV))
		assert.Empty(t, schedule(t, in), "the claim on its way holds the pod")
	}
}
