package binpack_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
)

func TestUnavailableOfferingsAreLeftOutOfOneCall(t *testing.T) {
	packer := fastPacker(t, threeSizes())
	for _, c := range []struct {
		gone    []binpack.OfferingKey
		zone    string
		options []string
	}{
		{[]binpack.OfferingKey{specOf("", "small", "a").OfferingKey}, "b", []string{"small", "medium", "large"}},
		{[]binpack.OfferingKey{{Zone: "a"}, {Zone: "b"}}, "c", []string{"small", "medium", "large"}},
		{[]binpack.OfferingKey{{InstanceType: "small"}}, "a", []string{"medium", "large"}},
		{[]binpack.OfferingKey{{InstanceType: "medium"}}, "a", []string{"small", "large"}},
		{[]binpack.OfferingKey{{InstanceType: "unknown"}, {CapacityType: instancetype.Spot}}, "a", []string{"small", "medium", "large"}},
	} {
		plan, err := packer.Pack(t.Context(), binpack.Request{Pods: podsOf("web", 1, "1"), Unavailable: c.gone})
		require.NoError(t, err)
		assert.Equal(t, c.zone, plan.Packings[0].Zone, c.gone)
		assert.Equal(t, c.options, optionsOf(plan.Packings[0]), c.gone)
	}
}

func TestMembersCountAgainstAPoolsLimit(t *testing.T) {
	full := []corev1.Taint{{Key: "full", Effect: corev1.TaintEffectNoSchedule}}
	nodes := []*corev1.Node{nodeOf("member", "4", "group", "web"), nodeOf("stranger", "4", "group", "db"), nodeOf("claimed", "4", "group", "web", constraints.LabelPool, "other")}
	for _, node := range nodes {
		node.Spec.Taints = full
	}
	req, pool := binpack.Request{Pods: podsOf("web", 20, "1"), Nodes: nodes}, constraints.Pool{Name: "p", Limits: amounts("cpu", "12")}
	assert.Equal(t, 12, validPlan(t, threeSizes(), req, binpack.WithPools(pool)).PodCount())
	pool.Members = oneOf("group", "web")
	assert.Equal(t, 8, validPlan(t, threeSizes(), req, binpack.WithPools(pool)).PodCount())
}

func TestHeavierPoolServesUntilItsLimitWhateverThePrice(t *testing.T) {
	plan := validPlan(t, threeSizes(), binpack.Request{Pods: podsOf("web", 22, "1")}, binpack.WithPools(
		constraints.Pool{Name: "heavy", Weight: 10, Requirements: oneOf(corev1.LabelInstanceTypeStable, "small"), Limits: amounts("cpu", "7")},
		constraints.Pool{Name: "light"},
	))
	assert.Equal(t, map[string]int{"heavy": 3, "light": 2}, nodesBy(plan, byPool))
	assert.Equal(t, 1.02, plan.Cost)
}

func TestLimitReachesAcrossPools(t *testing.T) {
	plan := validPlan(t, threeSizes(), binpack.Request{Pods: podsOf("web", 40, "1")},
		binpack.WithPools(constraints.Pool{Name: "one"}, constraints.Pool{Name: "two"}), binpack.WithLimits(constraints.Limit{Name: "quota", Resources: amounts("nodes", "3")}))
	assert.Equal(t, map[string]int{"large": 3}, nodesBy(plan, byType))
	assert.Len(t, plan.Unschedulable, 16)
}

func TestPoolsShareAReservation(t *testing.T) {
	machine := typeOf("medium", 4, 0.19)
	machine.Offerings = append(machine.Offerings, instancetype.Offering{Zone: "a", CapacityType: instancetype.Reserved, Price: 0.01, Count: new(int32(3))})
	req := binpack.Request{Pods: slices.Concat(podsOf("web", 2, "4", selecting(constraints.LabelPool, "one")), podsOf("api", 3, "4", selecting(constraints.LabelPool, "two")))}
	pools := binpack.WithPools(constraints.Pool{Name: "one"}, constraints.Pool{Name: "two"})
	assert.Equal(t, map[string]int{"reserved": 3, "on-demand": 2}, nodesBy(validPlan(t, catalogOf(machine), req, pools), byCapacityType))

	req.Nodes = []*corev1.Node{nodeOf("n", "4", corev1.LabelInstanceTypeStable, "medium", corev1.LabelTopologyZone, "a", constraints.LabelCapacityType, "reserved")}
	assert.Equal(t, map[string]int{"reserved": 2, "on-demand": 3}, nodesBy(validPlan(t, catalogOf(machine), req, pools), byCapacityType))
}

func TestNodesStaySmallEnoughForTheLeastNumberOfOptions(t *testing.T) {
	minValues := binpack.WithPools(constraints.Pool{Name: "p", Requirements: []constraints.Requirement{
		{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpExists, MinValues: 2}}})
	for name, c := range map[string]struct {
		options []binpack.Option
		nodes   int
		listed  []string
	}{
		"none":               {nil, 2, []string{"large"}},
		"minValues":          {[]binpack.Option{minValues}, 4, []string{"medium", "large"}},
		"WithMinOptions":     {[]binpack.Option{binpack.WithMinOptions(3)}, 8, []string{"small", "medium", "large"}},
		"least outranks max": {[]binpack.Option{minValues, binpack.WithMaxOptions(1)}, 4, []string{"medium", "large"}},
	} {
		plan := validPlan(t, threeSizes(), binpack.Request{Pods: podsOf("web", 16, "1")}, c.options...)
		assert.Equal(t, c.nodes, plan.NodeCount(), name)
		for _, packing := range plan.Packings {
			assert.Equal(t, c.listed, optionsOf(packing), name)
		}
	}
}

func TestPriorityDecidesWhoStaysOut(t *testing.T) {
	// Fifty large nodes hold all of high and then, beside them and on their own, 100 of middle.
	pods := slices.Concat(podsOf("low", 400, "250m", atPriority(-5)), podsOf("middle", 150, "1"), podsOf("high", 100, "3", atPriority(1000)))
	plan := validPlan(t, threeSizes(), binpack.Request{Pods: pods}, binpack.WithPools(constraints.Pool{Name: "p", Limits: amounts("cpu", "400")}))
	placed := map[string]int{}
	for _, pod := range plan.Order {
		app, _, _ := strings.Cut(pod, "-")
		placed[app]++
	}
	assert.Equal(t, map[string]int{"default/high": 100, "default/middle": 100}, placed)
}

func TestEqualPricesGoToTheEmptierZone(t *testing.T) {
	req := binpack.Request{Pods: podsOf("web", 6, "8")}
	assert.Equal(t, map[string]int{"a": 2, "b": 2, "c": 2}, nodesBy(validPlan(t, threeSizes(), req), byZone))

	req.Nodes = []*corev1.Node{nodeOf("n", "24", corev1.LabelTopologyZone, "a")}
	req.Pods = append(req.Pods, podsOf("old", 1, "24", runningOn("n"))...)
	assert.Equal(t, map[string]int{"b": 3, "c": 3}, nodesBy(validPlan(t, threeSizes(), req), byZone))

	cheaperInA := threeSizes()
	cheaperInA.InstanceTypes[2].Offerings[0].Price = 0.35
	assert.Equal(t, map[string]int{"a": 6}, nodesBy(validPlan(t, cheaperInA, req), byZone))
}

func TestObjectiveChoosesBetweenPriceAndNodes(t *testing.T) {
	req := binpack.Request{Pods: podsOf("web", 6, "1")}
	assert.Equal(t, map[string]int{"small": 1, "medium": 1}, nodesBy(validPlan(t, threeSizes(), req), byType))
	assert.Equal(t, map[string]int{"large": 1}, nodesBy(validPlan(t, threeSizes(), req, binpack.WithObjective(binpack.ObjectiveNodes)), byType))
}

func TestDefaultAWSPoolIsAmd64UnlessAskedAndNeverBurstable(t *testing.T) {
	catalog := instancetype.Builtin()
	archOf := map[string]string{}
	for _, machine := range catalog.InstanceTypes {
		archOf[machine.Name] = machine.Labels[corev1.LabelArchStable]
	}
	for arch, pods := range map[string][]*corev1.Pod{
		"amd64": podsOf("web", 1, "100m"),
		"arm64": podsOf("web", 1, "100m", selecting(corev1.LabelArchStable, "arm64")),
	} {
		plan := validPlan(t, catalog, binpack.Request{Pods: pods}, binpack.WithPools(constraints.DefaultAWSPool()))
		require.Len(t, plan.Packings, 1)
		assert.Equal(t, catalog.Source, plan.Prices)
		for _, name := range optionsOf(plan.Packings[0]) {
			assert.Equal(t, arch, archOf[name], name)
			assert.NotRegexp(t, `^t\d`, name)
		}
	}
}

func TestWithoutPoolsTheCatalogsDefaultOnesServe(t *testing.T) {
	req := binpack.Request{Pods: podsOf("web", 1, "3")}
	plan := validPlan(t, instancetype.Builtin(), req)
	assert.Equal(t, validPlan(t, instancetype.Builtin(), req, binpack.WithPools(constraints.DefaultAWSPool())), plan)

	anyType := validPlan(t, instancetype.Builtin(), req, binpack.WithPools(constraints.Pool{Name: "default"}))
	assert.Less(t, anyType.Cost, plan.Cost)
	assert.Error(t, binpack.Verify(instancetype.Builtin(), req, anyType), "the verifier applies them too")
}

func TestWithAddsOptionsToACopy(t *testing.T) {
	req, plain := binpack.Request{Pods: podsOf("web", 4, "1")}, fastPacker(t, threeSizes())
	narrow, err := plain.With(binpack.WithMaxOptions(1))
	require.NoError(t, err)
	assert.Len(t, lo.Must(narrow.Pack(t.Context(), req)).Packings[0].Options, 1)
	assert.Greater(t, len(lo.Must(plain.Pack(t.Context(), req)).Packings[0].Options), 1)

	pooled := lo.Must(plain.With(binpack.WithPools(constraints.Pool{Name: "more"})))
	assert.Equal(t, "more", lo.Must(pooled.Pack(t.Context(), req)).Packings[0].Pool)
	_, err = plain.With(binpack.WithEffort("none"))
	assert.Error(t, err)
}

func TestMinValuesOnTheZoneCountsThePoolsZones(t *testing.T) {
	catalog := threeSizes()
	for i := range catalog.InstanceTypes {
		price := catalog.InstanceTypes[i].Offerings[0].Price
		catalog.InstanceTypes[i].Offerings = []instancetype.Offering{{Zone: "a", Price: price}, {Zone: "b", Price: price}}
	}
	for least, placed := range map[int]int{2: 1, 3: 0} {
		zones := constraints.Requirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpExists, MinValues: least}
		pools := binpack.WithPools(constraints.Pool{Name: "p", Requirements: []constraints.Requirement{zones}})
		assert.Equal(t, placed, validPlan(t, catalog, binpack.Request{Pods: podsOf("web", 1, "1")}, pools).PodCount())
	}
}
